"""Fork servers: each imports its libraries once, and forks the processes that run its jobs.

There are several, so that no job waits for a library that it does not use. Nothing here may start
CUDA or a thread pool before the fork.
"""

import gc
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Collection
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from typing import Self

from threadpoolctl import ThreadpoolController

from evenslice.learners.importing import preload_lightgbm
from evenslice.runner.interrupts import undone_on_interrupt
from evenslice.runner.workers import LIFELINE, Workers
from evenslice.steps.client import SERVED, SOCKETS, TABLES, TORCH, socket_in

_STEPS = [f"evenslice.steps.{name}" for name in ("exports", "training", "serving")]
PRELOADED = {
    TABLES: ["evenslice.learners.tally.learner"],
    "lightgbm": ["lightgbm", "evenslice.learners.trees.learner"],
    TORCH: ["evenslice.learners.neural.fitting", "torch._dynamo"],
}
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class ForkServers(ExitStack):
    """Starts the servers, and kills them and their jobs when the context ends.

    Each is a fork of this process, and so has its imports. It imports its own libraries only when
    its first job comes, or when `wake` says that one will.
    """

    def __init__(self, needs_timm: bool) -> None:
        super().__init__()
        self.needs_timm = needs_timm

    def __enter__(self) -> Self:
        _preload(_STEPS)
        self.folder = tempfile.mkdtemp(prefix="evenslice-")
        self._at_the_end(partial(shutil.rmtree, self.folder, ignore_errors=True))
        os.environ[SOCKETS], os.environ[SERVED] = self.folder, os.getenv("SLURM_JOB_ID", "")
        libraries, (its_end, our_end) = ThreadpoolController(), os.pipe()
        sys.stdout.flush()
        for name, modules in PRELOADED.items():
            if name == TORCH and self.needs_timm:
                modules = [*modules, "timm"]
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(socket_in(self.folder, name))
                listener.listen(socket.SOMAXCONN)
                if (server := os.fork()) == 0:
                    try:
                        _detach(its_end, listener.fileno())
                        libraries.limit(limits=1)
                        _serve(listener, modules)
                    finally:
                        os._exit(1)
            self._at_the_end(partial(_kill, server))
        os.close(its_end)
        self.callback(os.close, our_end)
        return self

    def _at_the_end(self, action: partial[None]) -> None:
        self.callback(action)
        self.enter_context(undone_on_interrupt(action))

    def wake(self, name: str) -> None:
        with socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
            connection.connect(socket_in(self.folder, name))


def _kill(server: int) -> None:
    """Kill a server and its jobs. Just after its fork, it has no process group yet."""
    os.kill(server, signal.SIGKILL)
    with suppress(ProcessLookupError):
        os.killpg(server, signal.SIGKILL)
    os.waitpid(server, 0)


def _detach(lifeline: int, listener: int) -> None:
    """Reset the forked process to the state of a newly started server."""
    os.setsid()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    os.dup2(lifeline, 0)
    os.dup2(nothing := os.open(os.devnull, os.O_WRONLY), 1)
    # Drop inherited descriptors, above all the folder's lock and the lifeline's write end.
    for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {0, 1, 2, listener}:
        os.dup2(nothing, descriptor)
    os.environ.update(_ONE_THREAD)


def _preload(modules: Collection[str]) -> None:
    for module in modules:
        with suppress(OSError):  # a missing system library: the job that needs it will explain
            import_module(module)
    # Arrow loads its pandas support on first use, which every job would otherwise pay for.
    import_module("pyarrow").table({"text": [""]}).to_pandas(use_threads=False)


def _serve(listener: socket.socket, modules: Collection[str]) -> None:
    if LIFELINE in select.select([listener.fileno(), LIFELINE], [], [])[0]:
        return
    gc.disable()
    if "lightgbm" in modules:
        preload_lightgbm()
    _preload(modules)
    gc.freeze()  # or a job's first collection would copy every page that it shares with the server
    gc.set_threshold(100_000)
    gc.enable()
    Workers(listener).serve()
