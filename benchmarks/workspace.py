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

from evenslice.night.options import TARGETS, Config, Options
from evenslice.night.order import run_night

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import project as for_tests
from project import patients

__all__ = ["Project", "patients"]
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


def customers(rows, first=0):
    """An id, 20 columns (14 of numbers, 6 of categories), and a label that about 8% have."""
    random = np.random.default_rng(first)
    numbers = random.normal(size=(rows, 14))
    kinds = random.integers(0, [2, 3, 5, 8, 12, 50], (rows, 6))
    risk = numbers[:, 0] + 0.7 * numbers[:, 1] * numbers[:, 2] + np.sin(2 * numbers[:, 3])
    risk += 0.4 * (kinds[:, 2] == 1) + random.logistic(size=rows)
    table = pd.DataFrame((numbers * 10.0 ** (np.arange(14) % 4)).round(2)).add_prefix("x")
    for column, values in enumerate(kinds.T):
        table[f"kind{column}"] = pd.Categorical.from_codes(values, [f"k{n}" for n in range(50)])
    table.insert(0, "id", "c" + pd.Series(np.arange(rows) + first + 10**8).astype("str"))
    return table.assign(left=np.where(risk > 3.2, "yes", "no"))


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
