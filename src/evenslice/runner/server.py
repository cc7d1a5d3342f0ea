"""Fork servers: each imports its libraries once, and forks a fresh process for every job.

There are several, so that reading and planning need not wait for torch to load. Nothing here may
start CUDA or a thread pool before the fork.
"""

import atexit
import gc
import os
import select
import shutil
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module

from threadpoolctl import ThreadpoolController

from evenslice.runner.dispatch import run_job
from evenslice.runner.interrupts import on_interrupt
from evenslice.steps.client import SERVED, SOCKETS, TABLES, TORCH, socket_in

_STEPS = [
    f"evenslice.steps.{name}"
    for name in ("exports", "planning", "training", "evaluation", "serving")
]
PRELOADED = {
    TABLES: _STEPS,
    "scipy": [*_STEPS, "scipy.linalg", "evenslice.learners.tally.learner"],
    "lightgbm": [*_STEPS, "lightgbm", "evenslice.learners.trees.learner"],
    TORCH: ["evenslice.steps.training", "evenslice.learners.neural.fitting", "torch._dynamo"],
}
FORKED = TABLES, "scipy", "lightgbm"
# A server's standard input, which closes when the main process ends.
_LIFELINE = 0
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# The socket folder of the servers that were forked from this process, while there are any.
_forked: list[str] = []
_started: list[subprocess.Popen[bytes]] = []


@contextmanager
def forked_servers() -> Iterator[None]:
    """Fork servers from this process, to share its imports. Each waits for its first job.

    Call it before Snakemake starts any thread.
    """
    _preload(_STEPS)
    libraries = ThreadpoolController()
    folder, (its_end, our_end), servers = _socket_folder(), os.pipe(), []
    sys.stdout.flush()
    for name in FORKED:
        with _listening(folder, name) as listener:
            if (server := os.fork()) == 0:
                try:
                    _detach(its_end, listener.fileno())
                    libraries.limit(limits=1)
                    _announce(folder)
                    _serve(str(listener.fileno()), "on demand", *PRELOADED[name])
                finally:
                    os._exit(1)
        servers.append(server)
        on_interrupt(partial(os.killpg, server, signal.SIGKILL))
    os.close(its_end)
    _forked.append(folder)
    try:
        yield
    finally:
        _forked.pop()
        os.close(our_end)
        for server in servers:
            os.kill(server, signal.SIGKILL)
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


def _socket_folder() -> str:
    folder = tempfile.mkdtemp(prefix="evenslice-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    on_interrupt(partial(shutil.rmtree, folder))
    return folder


def _listening(folder: str, name: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(socket_in(folder, name))
    listener.listen(socket.SOMAXCONN)
    return listener


def start_servers(wanted: Collection[str], needs_timm: bool, preload: bool) -> None:
    """Start the fork servers. They exit when their stdin closes, so they never outlive the run."""
    folder = _forked[-1] if _forked else _socket_folder()
    _announce(folder)
    shared = {*FORKED} if _forked else set()
    if _forked and TORCH in wanted and TORCH in sys.modules:  # they have what this process had
        os.symlink(TABLES, f"{folder}/{TORCH}")
        shared.add(TORCH)
    for name in sorted({TABLES, *wanted} - shared):
        with _listening(folder, name) as listener:
            extra = ["timm"] if needs_timm and name == TORCH else []
            command = [
                sys.executable,
                "-P",
                "-m",
                __name__,
                str(listener.fileno()),
                "now" if name == TABLES or preload else "on demand",
                *PRELOADED[name],
                *extra,
            ]
            _started.append(
                subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[listener.fileno()],
                    env=os.environ | _ONE_THREAD,
                    start_new_session=True,
                )
            )
            atexit.register(_started[-1].kill)
            on_interrupt(partial(os.killpg, _started[-1].pid, signal.SIGKILL))


def _announce(folder: str) -> None:
    """To the jobs, and to those that a job starts itself."""
    os.environ[SOCKETS] = folder
    os.environ[SERVED] = os.environ.get("SLURM_JOB_ID", "")


def _exit_when_closed(*descriptors: int) -> None:
    select.select(descriptors, [], [])
    os._exit(1)


class _Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        arguments = self.rfile.readline().decode().removesuffix("\n").split("\0")
        # A job must not go on writing after its client or the run has been killed.
        watched = (self.connection.fileno(), _LIFELINE)
        threading.Thread(target=_exit_when_closed, args=watched, daemon=True).start()
        self.wfile.write(bytes([run_job(*arguments)]))


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    max_children = 10_000

    def service_actions(self) -> None:
        super().service_actions()
        if select.select([_LIFELINE], [], [], 0)[0]:
            os._exit(0)


def _preload(modules: Collection[str]) -> None:
    for module in modules:
        with suppress(OSError):  # a missing system library: the job that needs it will explain
            import_module(module)
    # Arrow loads its pandas support on first use, which every job would otherwise pay for.
    import_module("pyarrow").table({"text": [""]}).to_pandas(use_threads=False)


def _serve(descriptor: str, when: str, *modules: str) -> None:
    if when != "now" and _LIFELINE in select.select([int(descriptor), _LIFELINE], [], [])[0]:
        return
    if "lightgbm" in modules:
        # LightGBM imports scikit-learn if it can, which takes a second and serves nothing here.
        sys.modules.setdefault("sklearn", None)  # type: ignore[arg-type]
    gc.disable()
    _preload(modules)
    gc.freeze()  # or a job's first collection would copy every page that it shares with the server
    gc.set_threshold(100_000)
    gc.enable()
    server = _Server("", _Handler, bind_and_activate=False)
    server.socket = socket.socket(fileno=int(descriptor))
    server.serve_forever(poll_interval=0.2)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
