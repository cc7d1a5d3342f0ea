"""Kills and wrong clocks, and the seeds of the random histories that use them."""

import os
import time
from pathlib import Path

FIRST = int(os.getenv("EVENSLICE_FIRST_HISTORY", "0"))


SEEDS = range(FIRST, FIRST + int(os.getenv("EVENSLICE_HISTORIES", "1")))


KILLED_IN = """
import os, signal
from evenslice.steps import {module}
{module}.{step} = lambda job: os.kill(os.getpid(), signal.SIGKILL)
"""


def date_every_file(seconds_from_now):
    when = time.time() + seconds_from_now
    for folder in ("artifacts", "results", "served", "receipts", ".snakemake"):
        for path in Path(folder).rglob("*"):
            os.utime(path, (when, when))
