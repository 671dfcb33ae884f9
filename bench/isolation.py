"""Running a measurement in a process of its own, so that a crash or a hang loses nothing else."""

import multiprocessing
import re
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar

Value = TypeVar("Value")

TIMEOUT_SECONDS = 600


class MeasurementError(Exception):
    pass


def _answer(work: Callable[[], object], pipe: Connection) -> None:
    try:
        pipe.send(work())
    except Exception as error:  # Each library has exceptions of its own.
        traceback.print_exc()
        pipe.send(MeasurementError(f"{type(error).__name__}: {' '.join(str(error).split())}"))


def isolated(work: Callable[[], Value], timeout: int = TIMEOUT_SECONDS) -> Value:
    """Forks, so the caller may have imported libraries, but must not have started their threads."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_answer, args=(work, sender))
    child.start()
    sender.close()
    try:
        if not receiver.poll(timeout):
            raise MeasurementError(f"no answer came in {timeout} s")
        answer = receiver.recv()
    except EOFError:
        child.join()
        raise MeasurementError(f"its process ended with status {child.exitcode}") from None
    finally:
        child.kill()
        child.join()
    if isinstance(answer, MeasurementError):
        raise answer
    return answer


def status_bytes(field: str) -> int:
    """A size of this process, such as "VmRSS" or its peak, "VmHWM". Linux only."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])
