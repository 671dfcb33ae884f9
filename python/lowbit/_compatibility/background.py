"""The threads of `InferenceSession.run_async`, which all sessions share."""

import functools
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

from .._cpu import cpu_info

Callback: TypeAlias = Callable[[list[Any], Any, str], object]


def start(run: Callable[[], list[Any]], callback: Callback, user_data: object) -> None:
    _executor(os.getpid()).submit(_run_and_call_back, run, callback, user_data)


@functools.cache
def _executor(process: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(max(2, cpu_info().default_threads), thread_name_prefix="lowbit")


def _run_and_call_back(run: Callable[[], list[Any]], callback: Callback, user_data: object) -> None:
    try:
        outputs, failure = run(), ""
    except Exception as error:
        outputs, failure = [], str(error) or type(error).__name__
    try:
        callback(outputs, user_data, failure)
    except Exception as error:  # Nobody reads the future, so it would go unseen.
        sys.excepthook(type(error), error, error.__traceback__)
