"""Many clients for five minutes: no step may fail, and the server's memory should stay flat."""

import resource
import time

from bench_command import result_of, start_bench
from harness import print_table
from private_server import PrivateServer

ENVIRONMENTS = []
SIZES = [1_000]  # Clients, each with a connection and a session.

MINUTES = 5


def row(clients):
    with PrivateServer() as server:
        bench = start_bench(server, size=1000, clients=clients, seconds=60 * MINUTES)
        resident = []
        for _ in range(MINUTES):
            time.sleep(60)
            resident.append(f"{server.resident_bytes() / 2**20:.0f}")
        return [f"{clients:,}", f"{result_of(bench)['steps']:,}", ", ".join(resident)]


def run(sizes):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print_table(
        "Durable steps of 1,000 parameters",
        ["Clients", "Steps, none failed", "Resident MiB after each minute"],
        [row(clients) for clients in sizes],
    )
