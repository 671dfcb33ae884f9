"""Stopping a run that would never end."""

import subprocess
import sys
import threading

import numpy as np
import pytest

import lowbit

FOREVER = 2**63 - 1


@pytest.fixture
def counter(write_model):
    return write_model("""
        counter (int64 trips, float start) => (float total) {
            last = Loop(trips, "", start) <
            body = step (int64 i, bool go, float sum) => (bool again, float next) {
                again = Identity(go)
                one = Constant <value = float {1}> ()
                next = Add(sum, one)
            }>
            total = Relu(last)
        }""")


def feeds(trips):
    return {"trips": np.array(trips), "start": np.array(0, np.float32)}


def test_another_thread_stops_a_run(counter):
    session, options = lowbit.InferenceSession(counter, threads=1), lowbit.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(lowbit.CancelledError, match="cancelled"):
        session.run(None, feeds(FOREVER), options)
    assert session.run(None, feeds(3)) == [3]
    with pytest.raises(lowbit.CancelledError):
        session.run(None, feeds(3), options)
    options.terminate = False
    assert session.run(None, feeds(4), run_options=options) == [4]


def test_run_options_of_another_kind_are_refused(counter):
    with pytest.raises(lowbit.InvalidArgumentError, match=r"lowbit\.RunOptions, not dict"):
        lowbit.InferenceSession(counter, threads=1).run(None, feeds(1), {"terminate": True})


SCRIPT = """
import os, signal, sys, threading, numpy as np, lowbit
signal.signal(signal.SIGINT, signal.default_int_handler)
session = lowbit.InferenceSession(sys.argv[1], threads=1)
feeds = {"trips": np.array(2**62), "start": np.array(0, np.float32)}
for call in (lambda: session.run(None, feeds), lambda: session.profile(feeds)):
    try:
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        call()
    except KeyboardInterrupt:
        print(session.run(None, feeds | {"trips": np.array(5)})[0])
"""


def test_ctrl_c_stops_an_endless_loop(counter):
    command = [sys.executable, "-c", SCRIPT, counter]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.stdout.split() == ["5.0", "5.0"], result.stderr
