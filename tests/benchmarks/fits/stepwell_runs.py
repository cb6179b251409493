"""The same fits through a server of its own, on the data that peers.py left in FOLDER.

Usage: stepwell_runs.py FOLDER COPIES, where the rows are repeated COPIES times.
"""

import json
import statistics
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np
from harness import BIN
from private_server import PrivateServer
from timing import median_seconds, report

import stepwell

folder, copies = Path(sys.argv[1]), int(sys.argv[2])
columns = {name: np.tile(data, copies) for name, data in np.load(folder / "columns.npz").items()}
decay = {name: columns.pop(name) for name in ("time", "decay")}
rows = len(decay["time"])
figures = {}


def time_fit(client, job, data, formula, **options):
    def fit():
        result = client.fit(data, formula, **options)
        assert result.succeeded, result.message
        figures[f"{job} loss"] = result.loss

    if copies == 1:
        report("Stepwell", job, rows, median_seconds(fit, budget=0.5))
    else:
        report("Stepwell", job, rows, statistics.median(timeit.repeat(fit, number=1, repeat=3)))


def time_command(job, *arguments):
    def run():
        subprocess.run([BIN / "stepwell", *arguments], check=True, stdout=subprocess.DEVNULL)

    report("Stepwell", job, rows, median_seconds(run, budget=0.5))


with PrivateServer() as server, stepwell.Client(server.address) as client:
    figures["idle bytes"] = server.peak_bytes()
    data = client.upload(columns)
    for job, descent in {
        "shuffled": {"batch_size": 1, "lr": 0.005, "epochs": 1},
        "batches": {"batch_size": 32, "sampling": "in-order", "lr": 0.01, "epochs": 1},
        "one step": {"lr": 0.01, "max_steps": 1},
        "step and loss": {"lr": 0.01, "max_steps": 1},
        "twenty steps": {"lr": 0.01, "max_steps": 20},
    }.items():
        time_fit(client, job, data, "target ~ .", optimizer="sgd", **descent)
    time_fit(client, "least squares", data, "target ~ .")
    client.delete_data(data)
    data = client.upload({**columns, "target": columns["target"] > 0})
    time_fit(client, "logistic", data, "target ~ .", loss="logistic")
    figures["arrays bytes"] = server.peak_bytes()
    time_fit(client, "curve", client.upload(decay), "decay ~ a*exp(-b*time) + c")

if copies == 1:
    with PrivateServer() as server, stepwell.Client(server.address) as client:
        time_fit(client, "path", folder / "data.csv", "target ~ .")
        figures["path bytes"] = server.peak_bytes()
    time_command("file", "fit", folder / "data.csv", "target ~ .")
    time_command("minimize", "minimize", "(x1-2)^2 + (x2-3)^2", "--start", "x1=0,x2=0")
(folder / f"figures-{copies}.json").write_text(json.dumps(figures))
