"""Whether the audit by record is calibrated: `python benchmarks/audit_calibration.py FOLDER`.

The folder holds a finished run of the config in docs/guides/audit.md, under "Is it calibrated?".
An exact arm is compared with itself there, which gives 0.5 by construction. So this also sets one
half of the repeats' retrained models against the other half, which were trained under other
seeds.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.config.settings import Report
from evenslice.evaluation.by_record import FALSE_ALARMS, RecordTest, log_ratios
from evenslice.evaluation.membership import confidence
from evenslice.reporting.numbers import Number
from evenslice.reporting.results import load_studies
from evenslice.reporting.tables.trace import aucs, record_tests

HALVINGS = 200


def never_trained_on(after):
    """The same test on the test records of the deleted ones' classes, which no model has seen."""
    rows = after.table("predictions").query("split == 'test'")
    rows = rows[rows["label"].isin(after.table("traces")["label"])]
    probabilities = rows.filter(like="probability_")
    labels = probabilities.columns.get_indexer("probability_" + rows["label"])
    rows = rows.assign(confidence=confidence(probabilities.to_numpy(float), labels))
    by_arm = {
        arm: own.pivot(index="repeat", columns="id", values="confidence").to_numpy()
        for arm, own in rows.groupby("arm", sort=False)
    }
    for arm, own in by_arm.items():
        yield arm, RecordTest(*log_ratios(own, by_arm["exact"]), np.arange(own.shape[1]))


def main(folder):
    (study,) = load_studies(["audit", "audit-rehearsed"], Report(), Path(folder))
    after = study.rehearsed
    membership = aucs(after)
    for arm, test in record_tests(after).items():
        print(
            arm, membership[arm], Number.of(test.auc(), "plain"), Number.of(test.found()), sep=" | "
        )

    for arm, test in never_trained_on(after):
        print(arm, "on test records", Number.of(test.auc(), "plain"), sep=" | ")

    traces = after.table("traces").query("arm == 'exact'")
    retrained = traces.pivot(index="repeat", columns="id", values="confidence_retrained")
    subjects = pd.factorize(traces.groupby("id")["subject"].first()[retrained.columns])[0]
    random = np.random.default_rng(0)
    halves = (np.split(random.permutation(retrained.to_numpy()), 2) for _ in range(HALVINGS))
    tests = [RecordTest(*log_ratios(*pair), subjects) for pair in halves]
    for measure, truth in [(RecordTest.auc, 0.5), (RecordTest.found, FALSE_ALARMS)]:
        found = [Number.of(measure(test)) for test in tests]
        mean = np.mean([one.value for one in found])
        covered = np.mean([one.low <= truth <= one.high for one in found])
        above = np.mean([one.low > truth for one in found])
        print(
            f"retrained against retrained, {measure.__name__}: mean {mean:.4f}; "
            f"{covered:.1%} of the intervals hold {truth}, and {above:.1%} lie above it"
        )


if __name__ == "__main__":
    main(sys.argv[1])
