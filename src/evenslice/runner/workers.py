"""The processes that a fork server runs its jobs in.

A job usually gets a fresh process. But forking torch, and its first use in the fork, take several
times as long as a tiny training job. So a process that has done a quick job of a kind that leaves
nothing behind (`dispatch.may_share_process`) waits a moment for another of the same step and plan.
"""

import os
import select
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from evenslice.runner.dispatch import may_share_process, run_job

# A server's standard input, which closes when the main process ends.
LIFELINE = 0
# After a longer job the process ends, which gives its memory back and costs little by comparison.
QUICK_SECONDS = 2
# The waiting processes end once no job has begun or ended for this long.
IDLE_SECONDS = 0.5
_LONGEST_REQUEST = 1 << 16


@dataclass
class _Worker:
    pid: int
    step: str
    plan_key: str
    is_idle: bool = False


class Workers:
    """Hands each client of `listener` to a process. Snakemake has decided which job runs when."""

    def __init__(self, listener: socket.socket) -> None:
        self.listener = listener
        # By the channel on which the worker gets its jobs, and says that it is idle.
        self.workers: dict[socket.socket, _Worker] = {}

    def serve(self) -> None:
        """Returns when the main process has ended."""
        while True:
            watched: list[int | socket.socket] = [LIFELINE, self.listener, *self.workers]
            ready = select.select(watched, [], [], IDLE_SECONDS)[0]
            if LIFELINE in ready:
                return
            if not ready:
                self._dismiss_idle()
            for channel in [one for one in self.workers if one in ready]:
                self._hear_from(channel)
            if self.listener in ready:
                with self.listener.accept()[0] as client:
                    self._hand_over(client)

    def _dismiss_idle(self) -> None:
        for channel, worker in self.workers.items():
            if worker.is_idle:
                worker.is_idle = False
                channel.shutdown(socket.SHUT_WR)

    def _hear_from(self, channel: socket.socket) -> None:
        with suppress(ConnectionError):
            if channel.recv(1):
                self.workers[channel].is_idle = True
                return
        os.waitpid(self.workers.pop(channel).pid, 0)
        channel.close()

    def _hand_over(self, client: socket.socket) -> None:
        # If either end has been killed, closing the client is all that is left to do.
        with suppress(ConnectionError), client.makefile("rb") as stream:
            if not (request := stream.readline()):  # it only woke the server
                return
            step, _, plan_key, *_ = _arguments_in(request)
            channel = self._idle_worker(step, plan_key) or self._new_worker(step, plan_key, client)
            self.workers[channel].is_idle = False
            socket.send_fds(channel, [request], [client.fileno()])

    def _idle_worker(self, step: str, plan_key: str) -> socket.socket | None:
        for channel, worker in self.workers.items():
            if worker.is_idle and (worker.step, worker.plan_key) == (step, plan_key):
                return channel
        return None

    def _new_worker(self, step: str, plan_key: str, client: socket.socket) -> socket.socket:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if (pid := os.fork()) == 0:
            try:
                for inherited in [ours, client, self.listener, *self.workers]:
                    os.close(inherited.detach())
                _work(theirs)
            finally:
                os._exit(0)
        theirs.close()
        self.workers[ours] = _Worker(pid, step, plan_key)
        return ours


def _arguments_in(request: bytes) -> list[str]:
    """Those of `run_job`, as `steps/client.py` sends them."""
    return request.decode().removesuffix("\n").split("\0")


def _work(server: socket.socket) -> None:
    takes_another = True
    while takes_another:
        request, descriptors, _, _ = socket.recv_fds(server, _LONGEST_REQUEST, 1)
        if not request:
            return
        step, libraries, plan_key, output, log = _arguments_in(request)
        with socket.socket(fileno=descriptors[0]) as client:
            client.set_inheritable(False)
            is_done, started = threading.Event(), time.monotonic()
            watcher = threading.Thread(target=_exit_if_abandoned, args=(client, is_done))
            watcher.start()
            status = run_job(step, libraries, plan_key, output, log)
            is_done.set()
            was_quick = time.monotonic() - started < QUICK_SECONDS
            takes_another = status == 0 and was_quick and may_share_process(step, plan_key)
            if takes_another:  # before the client hears, or the next job could arrive first
                server.send(b"i")
            client.send(bytes([status]))
            if takes_another:
                watcher.join()


def _exit_if_abandoned(client: socket.socket, is_done: threading.Event) -> None:
    """A job must not go on writing after its client or the run has been killed."""
    select.select([client.fileno(), LIFELINE], [], [])
    if not is_done.is_set():
        os._exit(1)
