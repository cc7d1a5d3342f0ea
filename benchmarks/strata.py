"""A tally with many classes or strata: what it estimates, and what a fit and a deletion then take.

    python benchmarks/strata.py

Each case is a fresh process. Class sizes fall off as 1 / rank, so the strata lie in many bands.
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

from evenslice.learners.interface import HeadStart, Layout, Materials, Rows, Setup
from evenslice.learners.tally.learner import LEARNER, Recipe

TABLE, WIDEST = Layout("table", [20], 14), Layout("features", [2_048])
# The input, and the classes and groups.
CASES = {
    "20 columns, 5 classes, 100 groups": (TABLE, 5, 100),
    "2,048 features, 1,000 classes": (WIDEST, 1_000, 1),
    "2,048 features, 1,000 classes, 5 groups": (WIDEST, 1_000, 5),
}
ROWS, VALIDATION_ROWS, DELETED = 16_000, 4_000, 100


def measure(layout, classes, groups):
    random, count = np.random.default_rng(0), ROWS + VALIDATION_ROWS
    shares = 1 / np.arange(1, classes + 1)
    labels = random.choice(classes, count, p=shares / shares.sum())
    labels[: classes * groups] = np.arange(classes * groups) // groups
    group = (np.arange(count) % groups).astype(np.uint64)
    inputs = random.standard_normal((count, *layout.shape), np.float32)
    inputs = inputs if layout is WIDEST else np.abs(inputs).astype(float)

    def rows(at):
        ids = at.astype(np.uint64)
        return Rows(labels[at], ids, ids, group[at], lambda chosen: inputs[at[chosen]])

    recipe = Recipe(layout, list(map(str, range(classes))), Setup(), 0, False)
    sizes = pd.Series(labels[:ROWS] * groups + group[:ROWS].astype(int)).value_counts().tolist()
    estimate, started = LEARNER.estimate(recipe, ROWS, 0, sizes), time.process_time()
    validation = rows(np.arange(ROWS, count))
    first = LEARNER.fit(recipe, Materials(rows(np.arange(ROWS)), validation=validation), "")
    seconds, written = time.process_time() - started, len(first.checkpoint)
    start = HeadStart(LEARNER.without(first.checkpoint, rows(np.arange(DELETED))), np.arange(0))
    del first
    left = Materials(rows(np.arange(DELETED, ROWS)), validation=validation, head_start=start)
    LEARNER.fit(recipe, left, "")
    return {
        "strata": len(sizes),
        "disk MB": written / 1e6,
        "estimated": estimate.disk_bytes / 1e6,
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "asked for": estimate.memory_mb,
        "first fit, CPU s": seconds,
        "estimated s": estimate.seconds,
    }


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name, case in CASES.items():
            found = pool.submit(measure, *case).result()
            print(name, *(f"{what}: {found[what]:,.0f}" for what in found), sep="; ", flush=True)
