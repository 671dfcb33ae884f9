"""What the extension must survive of Python's arrays and threads."""

import ctypes
import subprocess
import sys

import numpy as np
import pytest

import lowbit
from lowbit import QuantizedTensor, QuantParams, _core

HALVES = QuantParams.per_tensor(0.5, 0)


def test_a_buffer_without_strides_is_read_and_written_in_place():
    rows = ((ctypes.c_float * 2) * 2)((1, 2), (3, 4))
    assert lowbit.Reduction("sum", 0)(rows).tolist() == [4, 6]
    levels = ((ctypes.c_uint8 * 2) * 2)()
    QuantizedTensor(levels, HALVES).assign(np.array(rows))
    assert bytes(levels) == bytes([2, 4, 6, 8])


@pytest.mark.parametrize(
    ("shape", "message"),
    [([1] * 70, "70 axes"), ([1] * 200, "200 axes"), ([0, 2**62], "overflows")],
)
def test_a_result_that_no_array_can_hold_is_refused(shape, message):
    with pytest.raises(lowbit.LimitExceededError, match=message):
        QuantizedTensor.empty(shape, np.int32, HALVES).int_repr()


def test_packed_data_is_never_copied_in_silence():
    with pytest.raises(lowbit.InvalidArgumentError, match="contiguous"):
        QuantizedTensor.from_packed(np.zeros(8, np.uint8)[::2], [8], "uint4", HALVES)


def test_rounding_countless_empty_rows_takes_no_time():
    levels, scales = _core.round_blocks(np.zeros((2**60, 0), np.float32), 4, 32, True)
    assert levels.shape == scales.shape == (2**60, 0)


DAEMON = """
import threading, numpy as np, lowbit
x = np.ones((64, 64), np.float32)
product, started = lowbit.MatMul(x), threading.Event()
def work():
    started.set()
    while True:
        product(x)
threading.Thread(target=work, daemon=True).start()
started.wait()
"""


def test_a_program_may_exit_while_a_daemon_thread_runs():
    result = subprocess.run([sys.executable, "-c", DAEMON], capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
