"""The mean time and disk of a step on 1,000 random rows, snapshots and shutdown included.

Usage: sparse.py checkpoint|every-step TABLE_ROWS
"""

import json
import sys
import time

import numpy as np
from private_server import PrivateServer

import stepwell

ROWS = 1000
WIDTH = 4
# So many gradients outgrow the larger table with its state, which makes the server save it anew.
STEPS = 20_000

durability, table_rows = sys.argv[1], int(sys.argv[2])
steps = min(STEPS, table_rows // 20)
random = np.random.default_rng(0)
gradient = random.standard_normal((ROWS, WIDTH), dtype=np.float32)
table = stepwell.Normal((table_rows, WIDTH), dtype="float32")

with PrivateServer() as server, stepwell.Client(server.address) as client:
    session = client.create_session("table", {"t": table}, "adagrad", durability=durability)
    written, start = server.bytes_written(), time.perf_counter()
    for _ in range(steps):
        session.step({"t": stepwell.Rows(random.integers(table_rows, size=ROWS), gradient)})
    seconds = time.perf_counter() - start
    client.close()
    server.stop()
    written = server.bytes_written() - written
print(json.dumps({"us": seconds * 1e6 / steps, "bytes": written / steps}))
