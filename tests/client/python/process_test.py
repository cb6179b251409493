"""The package as a whole process meets it: forked, interrupted and left open."""

from programs import run_python

CREATE = """
import os, signal, sys, threading, stepwell
client = stepwell.Client(sys.argv[1])
def create():
    return client.create_session(sys.argv[2], {"n": 0}, "sgd", lr=1, exist_ok=True)
"""


def test_a_child_forked_after_connecting_gets_a_clear_error(server, name):
    script = """
session = create()
if os.fork() == 0:
    for use in (lambda: session.step({"n": -1}), stepwell.Client(sys.argv[1]).list_sessions):
        try:
            use()
        except stepwell.UsageError as error:
            print(error.reason, "spawn" in str(error), flush=True)
    os._exit(0)
os.wait()
print(session.step({"n": -1}).step)
"""
    output = run_python("-c", CREATE + script, server.address, name)
    assert output == "FORKED True\nFORKED True\n1\n"


def test_a_client_that_has_not_connected_survives_a_fork(server, name):
    script = """
if os.fork() != 0:
    os.wait()
print(create().step({"n": -1}).step)
"""
    assert run_python("-c", CREATE + script, server.address, name) == "1\n2\n"


def test_an_interrupted_step_leaves_the_session_usable(own_server):
    script = f"""
session = create()
os.kill({own_server.process.pid}, signal.SIGSTOP)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.2)
try:
    while True:
        session.step({{"n": 0}})
except KeyboardInterrupt:
    os.kill({own_server.process.pid}, signal.SIGCONT)
result = session.step({{"n": -5}})
print(result.repeated, result.parameters["n"])
"""
    assert run_python("-c", CREATE + script, own_server.address, "interrupt") == "False 5.0\n"


def test_dropped_clients_leave_no_threads_behind(server, name):
    script = """
for _ in range(20):
    client = stepwell.Client(sys.argv[1])
    create().step({"n": -1})
del client
import gc; gc.collect()
for thread in threading.enumerate()[1:]:
    thread.join(10)
print(threading.active_count())
"""
    assert run_python("-c", CREATE + script, server.address, name) == "1\n"
