"""Runs native code on a chosen number of threads, in a process that may be someone else's.

OpenMP keeps a count and a team of workers for each calling thread. A fork copies the record of the
team but not its workers, and libgomp then waits for them for ever. So our work either needs no
team, or gets one that ends with it.
"""

import ctypes
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def surviving_forks(threads: int, work: Callable[[], T]) -> T:
    """Run `work`, which uses at most this many threads, so that a later fork cannot hang."""
    return work() if threads == 1 else in_new_thread(work)


def in_new_thread(work: Callable[[], T]) -> T:
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    (thread := Thread(target=copy_context().run, args=(run,))).start()
    thread.join()
    return outcome.result()


@contextmanager
def limit(library: ctypes.CDLL, threads: int) -> Iterator[None]:
    """Limit the calling thread's OpenMP threads, in the copy of OpenMP that `library` uses."""
    if not hasattr(library, "omp_set_num_threads"):  # it was built without OpenMP
        yield
        return
    before = library.omp_get_max_threads()
    library.omp_set_num_threads(threads)
    try:
        yield
    finally:
        library.omp_set_num_threads(before)
