"""The loop round a Fortran simulation ends with the same bits, however it is killed."""

import os
import random
import signal
import subprocess
import time

import pytest
from programs import BIN, ROOT, run
from relay import Relay

import stepwell

FOLDER = ROOT / "client/examples/fortran"
STEPS = 12


def start_loop(address, simulation, session="throw"):
    return subprocess.Popen(
        [FOLDER / "loop.sh", simulation, session, str(STEPS)],
        env={**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "STEPWELL_SERVER": address},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(loop):
    return loop.communicate(timeout=120)[0]


@pytest.fixture(scope="module")
def simulate(tmp_path_factory):
    program = tmp_path_factory.mktemp("fortran") / "simulate"
    run("gfortran", "-Wall", "-Werror", FOLDER / "simulate.f90", "-o", program)
    return program


@pytest.fixture(scope="module")
def unbroken(server, simulate):
    output = finish(start_loop(server.address, simulate, "unbroken"))
    slope = subprocess.check_output(simulate, input=output, text=True)
    assert [float(word) for word in slope.split()] == pytest.approx([0, 0], abs=2), "from 80"
    return output


def troubled(simulate, folder, trouble):
    """The simulation, which runs these shell commands first when three steps have been taken."""
    path = folder / "troubled"
    when = '[ "$(stepwell sessions count throw)" = 3 ]'
    path.write_text(f"#!/bin/sh\nx=$(cat)\nif {when}; then {trouble}; fi\necho $x | {simulate}\n")
    path.chmod(0o700)
    return path


def test_the_simulation_is_killed_within_its_last_number(own_server, simulate, unbroken, tmp_path):
    dying = troubled(simulate, tmp_path, "printf '1.5 2.2'; kill -KILL $$")
    assert finish(start_loop(own_server.address, dying)) == ""
    assert finish(start_loop(own_server.address, simulate)) == unbroken


def test_another_loops_step_lands_during_the_simulation(own_server, simulate, unbroken, tmp_path):
    overtaken = troubled(simulate, tmp_path, f"{FOLDER}/loop.sh {simulate} throw 4 >/dev/null")
    assert finish(start_loop(own_server.address, overtaken)) == unbroken


def test_both_are_killed_between_a_step_and_its_reply(own_server, simulate, unbroken):
    def kill_both():
        os.killpg(loop.pid, signal.SIGKILL)
        own_server.kill()

    relay = Relay(own_server.address)
    # After the replies to a create, a read, the first step and another read.
    relay.lose_reply("Stream", after=4, then=kill_both)
    loop = start_loop(relay.address, simulate)
    assert finish(loop) == ""
    relay.close()
    own_server.start()
    with stepwell.Client(own_server.address) as client:
        assert client.open_session("throw").step_count == 2
    assert finish(start_loop(own_server.address, simulate)) == unbroken


def test_either_is_killed_at_random_moments(own_server, simulate, unbroken):
    draw = random.Random(0)
    for _ in range(8):
        loop = start_loop(own_server.address, simulate)
        time.sleep(draw.uniform(0.02, 0.15))
        if draw.random() < 0.5:
            own_server.kill()
            own_server.start()
        os.killpg(loop.pid, signal.SIGKILL)
        finish(loop)
    assert finish(start_loop(own_server.address, simulate)) == unbroken
