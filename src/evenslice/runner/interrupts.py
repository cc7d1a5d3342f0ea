"""Ctrl-C and SIGTERM: stop every job at once, say so in one line, and exit.

Nothing needs to be unwound, because every file appears by a rename and the system frees the lock.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_SIGNALS = signal.SIGINT, signal.SIGTERM
_actions: list[Callable[[], object]] = []


def on_interrupt(action: Callable[[], object]) -> None:
    """Run this on Ctrl-C or SIGTERM. The action that was registered last runs first."""
    _actions.append(action)


@contextmanager
def undone_on_interrupt(action: Callable[[], object]) -> Iterator[None]:
    on_interrupt(action)
    try:
        yield
    finally:
        _actions.remove(action)


def stop_on_signals() -> None:
    for number in _SIGNALS:
        signal.signal(number, _stop)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Like `stop_on_signals`, until the context ends. It works only in the main thread."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, _stop) for number in _SIGNALS if is_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _stop(number: int, frame: object) -> None:
    for ignored in _SIGNALS:
        signal.signal(ignored, signal.SIG_IGN)
    terminal = os.dup(2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Snakemake would report each job as a failure
    for action in reversed(_actions):
        with suppress(Exception):
            action()
    # A progress bar leaves its line unfinished and the cursor hidden.
    tidy = b"\r\x1b[2K\x1b[?25h" if os.isatty(terminal) else b""
    os.write(terminal, tidy + b"Stopped. Run the same command again to go on.\n")
    os._exit(128 + number)
