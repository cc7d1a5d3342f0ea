"""The time and memory of a whole command on one core."""

import os
import subprocess
import sys
import time


def memory_of(process):
    """The proportional set size of a process and all that it has started, in bytes."""
    import psutil

    total = 0
    for one in [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]:
        try:
            total += one.memory_full_info().pss
        except psutil.Error:
            continue
    return total


def measure(command):
    """Seconds and peak GB. The watcher runs on another core."""
    pinned = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), *command]
    os.sync()
    started, peak = time.perf_counter(), 0
    process = subprocess.Popen(pinned, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, memory_of(process))
        try:
            process.wait(0.2)
        except subprocess.TimeoutExpired:
            continue
    if process.returncode:
        sys.exit(f"{command[:4]} failed.")
    return time.perf_counter() - started, peak / 1e9
