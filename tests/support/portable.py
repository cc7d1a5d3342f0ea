"""Hashes of trees and tallies, calibrated and with a threshold, on records made by arithmetic.

python tests/support/portable.py [THREADS]
"""

import hashlib
import json
import sys

import numpy as np
import safetensors.numpy

from evenslice.config.arm import Model, Training
from evenslice.config.methods import with_defaults
from evenslice.config.serve import Target
from evenslice.datasets.tables.texts import packed
from evenslice.evaluation.calibration import fit_calibration
from evenslice.evaluation.ensemble import aggregate
from evenslice.evaluation.thresholds import threshold_for
from evenslice.learners import checkpoints, learner_named
from evenslice.learners.interface import Layout, Materials, RecipeOptions, Rows, Setup
from evenslice.learners.tally.integers import draw

# What a processor of 2009 would choose, in OpenBLAS, NumPy, Arrow and glibc.
OLD_KERNELS = {
    "OPENBLAS_CORETYPE": "Nehalem",
    "NPY_DISABLE_CPU_FEATURES": " ".join(
        np.show_config("dicts")["SIMD Extensions"].get("found", [])
    ),
    "ARROW_USER_SIMD_LEVEL": "NONE",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX,-AVX2,-AVX512F,-FMA,-FMA4",
}
COSTS = {"costs": {}}
ADJUSTED = {"logit-adjustment": {"by_group": True}}
TEXT_BYTES = 32


def table(count, classes):
    """Five numbers, one of them mostly zero and one with gaps, and two categories."""
    numbers = draw(2_001, (count, 5), "numbers") / 1_000 - 1
    numbers[:, 3] *= draw(10, (count,), "zeros") == 0
    kinds = draw(7, (count, 2), "kinds")
    risk = 3 * numbers[:, 0] + 2 * numbers[:, 1] * numbers[:, 2] + numbers[:, 3]
    risk += (kinds[:, 0] == 3) + draw(100, (count,), "noise") / 70
    numbers[draw(8, (count,), "gaps") == 0, 4] = np.nan
    labels = np.digitize(risk, [3.0, 0.0, -2.0][: classes - 1], right=True)
    return Layout("table", [7], 5), np.hstack([numbers, kinds * 977.0]), labels


def texts(count, classes):
    labels = draw(classes, (count,), "labels")
    words = draw(30, (count, 4), "words") + 9 * labels[:, None]
    written = [" ".join(f"w{word}" for word in row).encode() for row in words]
    inputs = np.hstack([np.ones((count, 1)), packed(written, TEXT_BYTES)])
    return Layout("table", [inputs.shape[1]], texts=1, text_bytes=TEXT_BYTES), inputs, labels


def trees(rounds=25, **params):
    return Model(name="trees", rounds=rounds, shrinkage=0.5, params=params)


# The records, their count and classes, the model and its methods.
CASES = {
    # Its gradients come to differ so much in size that the order of adding them shows.
    "trees with costs": (table, 12_000, 2, trees(60, min_split_gain=0, reg_lambda=0.1), COSTS),
    "trees by group, with bagging": (
        table,
        3_000,
        3,
        trees(subsample=0.7, subsample_freq=1),
        ADJUSTED,
    ),
    "trees with goss": (table, 6_000, 2, trees(data_sample_strategy="goss"), {}),
    "trees on n-grams": (texts, 3_000, 2, trees(), {}),
    "tally on a table": (table, 1_500, 2, Model(name="tally"), {}),
    "tally on n-grams": (texts, 400, 4, Model(name="tally"), {}),
}


def hash_of(case, threads):
    records, count, classes, model, methods = CASES[case]
    layout, inputs, labels = records(count, classes)
    groups = draw(3, (count,), "groups").astype(np.uint64)

    def rows(chosen):
        ids = np.flatnonzero(chosen).astype(np.uint64)
        return Rows(labels[chosen], ids, ids, groups[chosen], inputs[chosen].__getitem__)

    held_out = np.arange(count) % 4 == 0
    learner, names = learner_named(model.learner), [*"abcd"[:classes]]
    order = RecipeOptions(
        layout, names, model, Training(), Setup(), with_defaults(methods), 0, count, 3, 0, True
    )
    materials = Materials(rows(~held_out), validation=rows(held_out), threads=threads)
    checkpoint = learner.fit(learner.recipe(order), materials, "").checkpoint
    scores = aggregate(learner.open(checkpoint, Setup())(inputs[held_out])[None], "softmax")
    truth, weights = labels[held_out], 1 + labels[held_out] / 3
    calibration = fit_calibration(scores, truth, weights)
    found = [*calibration.factors, *calibration.offsets]
    if classes == 2:
        risks = calibration.apply(scores)[:, 0]
        threshold, _ = threshold_for(Target(recall=0.8), risks, truth == 0, weights)
        found += [threshold, calibration.at_even_scores(0)]
    arrays = checkpoints.arrays_in(checkpoint) | {"calibration": np.array(found)}
    return hashlib.sha256(safetensors.numpy.save(arrays)).hexdigest()[:16]


if __name__ == "__main__":
    threads = int(sys.argv[1]) if sys.argv[1:] else 1
    print(json.dumps({case: hash_of(case, threads) for case in CASES}, indent=4))
