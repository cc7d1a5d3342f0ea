"""Scratch working folders, and the peak memory of the jobs in them."""

import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager, nullcontext, redirect_stdout
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pandas as pd
from generated import customers

from evenslice.night.options import TARGETS, Config, Options
from evenslice.night.order import run_night

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import project as for_tests
from project import patients

__all__ = ["Project", "customers", "patients"]
# By rule: the module of its step, unless that is `evaluation`.
MODULES = dict.fromkeys(["infer_schema", "read_parts", "read_export"], "exports")
MODULES |= {"extract_features": "data", "train_slice": "training", "score_model": "training"}


class Project(for_tests.Project):
    def cli(self, *arguments, **options):
        """With an option, a command gets a process of its own, and so pays for its imports."""
        return super().cli(*arguments, **{"umask": 0o022} | options)


@contextmanager
def workspace():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield Project(folder)


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


class OneByOne:
    """In place of Snakemake: runs each job in a fresh process, and notes what it took."""

    is_local, slots = True, 1

    def __init__(self):
        self.found = []

    def started(self, context):
        return nullcontext()

    def expect_training(self, context):
        pass

    def run(self, work, keep_going):
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        # A forked child starts out with its parent's peak, so a small process stands between.
        between = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
        between += "print(*r.getrusage(r.RUSAGE_CHILDREN)[:3])"
        for output in TopologicalSorter({o: j.needs for o, j in work.jobs.items()}).static_order():
            job = work.jobs[output]
            step = f"{MODULES.get(job.rule, 'evaluation')}.{job.rule}"
            command = [sys.executable, "-m", "evenslice.runner", step, "tables", job.plan, output]
            usage = subprocess.check_output(
                [sys.executable, "-c", between, *command, "job.log"], env=one_thread
            )
            user, system, peak = map(float, usage.split())
            asked = job.memory_mb if MODULES.get(job.rule) == "training" else np.nan
            self.found.append((job.rule, user + system, peak / 1024, asked))


def profile_jobs(target="evaluate"):
    """Run config.yaml's jobs up to this target. By rule: the most that one took."""
    scheduler = OneByOne()
    with redirect_stdout(io.StringIO()):
        run_night(Config.read(["config.yaml"]), Options(TARGETS[target]), scheduler)
    columns = ["rule", "CPU s", "peak MB", "MB asked of SLURM"]
    return pd.DataFrame(scheduler.found, columns=columns).groupby("rule", sort=False).max().round(1)
