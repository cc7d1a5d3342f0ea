"""Studies drawn from a population whose true error rates are known, to test the intervals on.

A record is wrong if a standard normal lies under the probit of its cell's true error. That normal
is the sum of independent parts, so the true error is known exactly, whatever their shares.

    python tests/support/simulated.py [STUDIES]

prints the coverage of every figure in every setting.
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from evenslice.evaluation.fairness import DIFFERENCES
from evenslice.evaluation.intervals import interval, ratio_interval
from evenslice.evaluation.outcomes import Outcomes, ScoredRecords

RARE_SHARE, MINORITY_SHARE = 0.25, 0.35
# By arm, as [class][group]. Class 1 is rare and favourable, and group 0 is privileged.
ERRORS = {
    "monolith": np.array([[0.08, 0.12], [0.25, 0.35]]),
    "sisa": np.array([[0.05, 0.08], [0.4, 0.5]]),
}
# Shares of the normal's variance. The rest is new for each record in each model.
OF_SUBJECT, OF_RECORD = 0.5, 0.25


@dataclass(frozen=True)
class Setting:
    repeats: int
    # The mean number of records of a subject. Some have many more.
    records: float = 1
    subjects: int = 600
    # The share of the variance by which a whole model is better or worse at a class.
    of_model: float = 0.02


def draw(setting, random):
    """Each arm's outcomes, and its true errors."""
    owners = np.repeat(
        np.arange(setting.subjects), random.geometric(1 / setting.records, setting.subjects)
    )
    labels = (random.random(setting.subjects) < RARE_SHARE).astype(int)[owners]
    groups = (random.random(setting.subjects) < MINORITY_SHARE).astype(int)[owners]
    rows = {"label": np.take(["no", "yes"], labels), "group:g": np.take(["a", "b"], groups)}
    rows = pd.DataFrame(rows | {"subject": owners})
    test = ScoredRecords(rows, ["no", "yes"], [{}] * setting.repeats)
    ease = random.normal(0, OF_SUBJECT**0.5, setting.subjects)[owners]
    ease += random.normal(0, OF_RECORD**0.5, len(owners))
    models = setting.repeats
    outcomes, truths = {}, {}
    for arm, errors in ERRORS.items():
        skill = random.normal(0, setting.of_model**0.5, (models, 2))
        rest = (1 - OF_SUBJECT - OF_RECORD - setting.of_model) ** 0.5
        normal = ease + skill[:, labels] + random.normal(0, rest, (models, len(owners)))
        guesses = labels ^ (normal < ndtri(errors)[labels, groups])
        outcomes[arm] = Outcomes(test, guesses)
        # One model says nothing of others, so its interval is for its own true error.
        own = ndtr((ndtri(errors) - skill[0][:, None]) / (1 - setting.of_model) ** 0.5)
        truths[arm] = own if models == 1 else errors
    return outcomes, truths


def figures(outcomes, truths):
    """By name: the interval, and the true value."""
    sisa, errors = outcomes["sisa"], truths["sisa"]
    by_class = {arm: true @ [1 - MINORITY_SHARE, MINORITY_SHARE] for arm, true in truths.items()}
    by_group = [1 - RARE_SHARE, RARE_SHARE] @ errors
    false_alarms, catches = np.diff([errors[0], 1 - errors[1]])[:, 0]
    parity = RARE_SHARE * catches + (1 - RARE_SHARE) * false_alarms
    differences = zip(DIFFERENCES, [parity, catches, (catches + false_alarms) / 2], strict=True)
    common, rare = sisa.error("class", "no"), sisa.error("class", "yes")
    estimates = {
        "common class": (common, by_class["sisa"][0]),
        "rare class": (rare, by_class["sisa"][1]),
        "group": (sisa.error("group", "g=b"), by_group[1]),
        **{name: (sisa.fairness(name, "g", "a", "yes"), true) for name, true in differences},
        "penalty": (
            sisa.balanced_error() - outcomes["monolith"].balanced_error(),
            np.mean(by_class["sisa"] - by_class["monolith"]),
        ),
    }
    found = {name: (interval(estimate), true) for name, (estimate, true) in estimates.items()}
    multiple = ratio_interval(rare, common), by_class["sisa"][1] / by_class["sisa"][0]
    return found | {"multiple": multiple}


def coverage(setting, studies):
    """By figure: the share of the studies whose interval holds the truth."""
    random, held = np.random.default_rng(0), []
    for _ in range(studies):
        found = figures(*draw(setting, random))
        held.append({name: one.low <= true <= one.high for name, (one, true) in found.items()})
    return pd.DataFrame(held).mean()


SETTINGS = {
    "1 repeat": Setting(1),
    "10 repeats": Setting(10),
    "1 repeat, 4 records": Setting(1, 4),
    "10 repeats, 4 records": Setting(10, 4),
    "3 repeats, 4 records": Setting(3, 4),
    "2 repeats": Setting(2),
    "1 repeat, 120 subjects": Setting(1, 1, 120),
    "10 repeats, 4 records, 120 subjects": Setting(10, 4, 120),
}

if __name__ == "__main__":
    studies = int(sys.argv[1]) if sys.argv[1:] else 2_000
    table = pd.DataFrame({name: coverage(one, studies) for name, one in SETTINGS.items()})
    print((100 * table.T).round(1).rename(columns=lambda name: name[:14]).to_string())
