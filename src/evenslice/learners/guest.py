"""Runs a trained network as a guest in somebody else's process, whose torch settings must stay.

Training has a process of its own, and uses `neural.runtime.configure`. The same settings are made
here, so that the bits are the same, but only for the calling thread and for the length of a call.
"""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

from evenslice.learners import openmp

T = TypeVar("T")
# `torch.set_num_threads` would also change the count of every thread that starts later.
_LIBRARY = ctypes.CDLL(torch._C.__file__)


def build(create: Callable[[], T]) -> T:
    """Create a network without disturbing the application's random state.

    A new network draws random weights, before the stored ones replace them.
    """
    with torch.random.fork_rng(devices=[]):
        return compute(1, create)


def compute(threads: int, work: Callable[[], T]) -> T:
    """Run `work` with this many threads, and with denormal numbers flushed to zero."""

    def prepared() -> T:
        # torch resets a thread's counts when it first runs there, which would undo the limit.
        torch.get_num_threads()
        with openmp.limit(_LIBRARY, threads), _mkl_threads(threads), _flushing_denormals():
            return work()

    return openmp.surviving_forks(threads, prepared)


@contextmanager
def _mkl_threads(threads: int) -> Iterator[None]:
    # It returns the count that it replaces. torch for ARM has no MKL.
    swap = getattr(_LIBRARY, "MKL_Set_Num_Threads_Local", lambda count: count)
    before = swap(threads)
    try:
        yield
    finally:
        swap(before)


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    was_flushing = sys.float_info.min / 2 == 0  # torch cannot be asked
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
