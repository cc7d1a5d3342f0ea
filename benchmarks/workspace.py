"""Scratch working folders, and the peak memory of the jobs in them."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.config.loading import load_settings
from evenslice.exports.orders import order_for
from evenslice.plan.tasks import Plan
from evenslice.runner.admission import admit, survey_of, take_folder
from evenslice.store import files, paths
from evenslice.store.paths import kind_of

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import project as for_tests
from project import patients

__all__ = ["Project", "patients"]
# By kind of artifact: the step that makes it.
STEPS = {
    "features": "data.extract_features",
    "checkpoints": "training.train_slice",
    "scores": "training.score_model",
    "selections": "evaluation.select_candidate",
    "predictions": "evaluation.evaluate_ensemble",
    "summaries": "evaluation.compute_metrics",
}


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


def profile_jobs(kinds=STEPS):
    """Run config.yaml's jobs one by one, each in a fresh process. By rule: the most it took."""
    settings, found = load_settings(), []
    history, survey = take_folder(settings.datasets), survey_of(settings, settings.all_studies)
    orders = {name: order_for(history, survey, name, True, False) for name in survey.datasets}
    admit(history, survey, orders)
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

    def run(rule, output):
        command = [
            sys.executable,
            "-m",
            "evenslice.runner",
            rule,
            "tables",
            output,
            "job.log",
        ]
        # A forked child starts out with its parent's peak, so a small process stands between.
        between = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
        between += "print(*r.getrusage(r.RUSAGE_CHILDREN)[:3])"
        usage = subprocess.check_output([sys.executable, "-c", between, *command], env=one_thread)
        user, system, peak = map(float, usage.split())
        found.append((rule.partition(".")[2], user + system, peak / 1024))

    for outcome in map(paths.export, settings.datasets):
        if not os.path.exists(outcome):
            run("exports.read_export", outcome)
    run("planning.plan_jobs", paths.PLANNED)
    for path, task in Plan.read(files.read_json(paths.PLANNED)["key"]).tasks.items():
        if kind_of(path) not in kinds:
            continue
        run(STEPS[kind_of(path)], path)
        found[-1] += (task.memory_mb if kind_of(path) in {"checkpoints", "scores"} else np.nan,)
    table = pd.DataFrame(found, columns=["rule", "CPU s", "peak MB", "MB asked of SLURM"])
    return table.groupby("rule", sort=False).max().round(1)
