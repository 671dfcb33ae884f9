"""The process's threads, as sessions come and go. Each test has a process of its own."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
import os, sys, threading, time
import numpy, lowbit

def load(threads):
    return lowbit.InferenceSession(sys.argv[1], threads=threads)

def is_right(session):
    x = numpy.arange(-200_000, 200_000, dtype="f4").reshape(-1, 4)
    return numpy.array_equal(session.run(None, {"x": x})[0], numpy.maximum(x, 0))

def has_workers(count, others=len(os.listdir("/proc/self/task"))):
    for _ in range(3000):  # A thread stays listed for a moment after it is joined.
        if len(os.listdir("/proc/self/task")) == others + count:
            return True
        time.sleep(0.01)

cores = lowbit.cpu_info().default_threads
"""


def check(script, model):
    subprocess.run([sys.executable, "-c", PRELUDE + script, model], check=True, timeout=120)


def test_a_pipeline_has_one_set_of_workers_for_as_long_as_it_lives(relu):
    script = """
first, second, third = load(0), load(cores), load(0)
assert all(map(is_right, [first, second, third])) and has_workers(cores - 1)
wide = load(cores + 2)
assert is_right(wide) and has_workers(cores + 1)
del first, wide, third
assert is_right(second) and has_workers(cores - 1)
del second
assert has_workers(0)
"""
    check(script, relu)


def test_the_process_forks_and_exits_while_daemon_threads_load_and_run(relu):
    script = """
def serve(threads):
    while True:
        if not is_right(load(threads)):
            os._exit(3)

kept = load(2)
for threads in (1, 2, 5):
    threading.Thread(target=serve, args=[threads], daemon=True).start()
for _ in range(10):
    if (child := os.fork()) == 0:
        os._exit(0 if is_right(kept) and is_right(load(3)) else 1)
    assert os.waitpid(child, 0)[1] == 0
"""
    check(script, relu)
