"""The time and memory of a whole command, in a fresh process on one core."""

import ctypes
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from statistics import median

import psutil

PR_SET_CHILD_SUBREAPER = 36
# As a user's shell would have it, whatever this one says.
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
} | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass
class Usage:
    seconds: float
    peak_gb: float | None = None
    output: str = ""

    @classmethod
    def median_of(cls, usages):
        return cls(median(one.seconds for one in usages), max(one.peak_gb for one in usages))


@dataclass
class Stopwatch:
    # CPU seconds in place of elapsed ones, for a machine that has other work to do.
    counts_cpu: bool = False

    def python(self, *arguments):
        """Run Python with these arguments. The memory is watched from another core."""
        # A process's CPU time counts only once it has been waited for, so orphans must come here.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
        core = str(max(os.sched_getaffinity(0)))
        command = ["taskset", "--cpu-list", core, sys.executable, *map(str, arguments)]
        os.sync()
        started, cpu_before = time.perf_counter(), sum(os.times()[2:4])
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(command, env=ENVIRONMENT, **pipes)
        sizes, has_ended = [0], threading.Event()
        threading.Thread(target=_watch_memory, args=(process.pid, sizes, has_ended)).start()
        try:
            output, errors = process.communicate()
        finally:
            has_ended.set()
        elapsed = time.perf_counter() - started
        if process.returncode:
            sys.exit(f"{' '.join(command[4:])} failed:\n{output}{errors}")
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        cpu = sum(os.times()[2:4]) - cpu_before
        return Usage(cpu if self.counts_cpu else elapsed, max(sizes) / 1e9, output)

    def evenslice(self, *arguments):
        cores = ["--cores", 1] if arguments[0] in {"run", "forget", "verify"} else []
        return self.python("-m", "evenslice", *arguments, *cores)


def _watch_memory(pid, sizes, has_ended):
    """Note the proportional set size of a process and of all that it has started, in bytes."""
    while not has_ended.wait(0.25):
        with suppress(psutil.Error):
            family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
            sizes.append(sum(one.memory_full_info().pss for one in family))
