"""Running lowbit on PyTorch's threads.

PyTorch's OpenMP workers spin for milliseconds after each operator. Workers of lowbit's own would
compete with them for the cores, so each call borrows PyTorch's instead.
"""

import ctypes
import functools
import os
from collections.abc import Callable
from typing import TypeVar

import torch

from .. import _core

Result = TypeVar("Result")

# Less takes about as long as starting a parallel region.
_LEAST_SHARED_WORK = 1 << 18


def _find_openmp() -> tuple[int, ...]:
    """The addresses of the entry points in the runtime that PyTorch is linked to, if any."""
    if "backend: OpenMP" not in torch.__config__.parallel_info():
        return ()
    try:
        library = ctypes.CDLL(torch._C.__file__)
        functions = library.GOMP_parallel, library.omp_get_thread_num
    except (OSError, AttributeError):
        return ()
    return tuple(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions)


_openmp = list(_find_openmp())
os.register_at_fork(after_in_child=_openmp.clear)  # GCC's runtime would wait for ever there.


def on_torch_threads(threads: int, call: Callable[[], Result]) -> Result:
    """Calls lowbit, whose pool or session must allow `threads` threads."""
    if threads == 1 or not _openmp:
        return call()
    result: Result = _core.call_on_openmp(_openmp[0], _openmp[1], threads, call)
    return result


def with_pool(work: int, call: Callable[[_core.ThreadPool | None], Result]) -> Result:
    """Calls an operator of about `work` multiply-adds, with a pool of PyTorch's size."""
    threads = 1 if work < _LEAST_SHARED_WORK else torch.get_num_threads()
    if threads == 1:
        return call(None)
    return on_torch_threads(threads, functools.partial(call, _pool_of(threads)))


@functools.lru_cache(maxsize=4)
def _pool_of(threads: int) -> _core.ThreadPool:
    """Its own workers sleep, unless there are none to borrow."""
    return _core.ThreadPool(threads)
