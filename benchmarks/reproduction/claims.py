"""A finding, as an estimate and a rule to judge it by, and the estimates that findings share."""

from dataclasses import dataclass
from typing import Literal

from evenslice.evaluation.intervals import Estimate, mean_of
from evenslice.reporting.numbers import Number, Unit

UNDECIDED = "too close to call"


@dataclass
class Claim:
    words: str
    estimate: Estimate
    # The estimate is to be above or below zero, or within `margin` of it.
    side: Literal["above", "below", "within"]
    published: str = ""
    margin: float = 0.0
    unit: Unit = "points"

    @property
    def ours(self):
        return Number.of(self.estimate, self.unit)

    @property
    def rule(self):
        if self.side != "within":
            return f"{self.side} 0"
        return f"within ±{100 * self.margin if self.unit == 'points' else self.margin:g}"

    @property
    def verdict(self):
        """It is narrow if an interval twice as wide would leave it undecided."""
        ours = self.ours
        if not ours.interval:  # one repeat, or equal ones, say nothing of the noise
            return UNDECIDED
        verdict = self._judge(ours.low, ours.high)
        if verdict == self._judge(2 * ours.low - ours.value, 2 * ours.high - ours.value):
            return verdict
        return f"{verdict}, narrowly"

    def _judge(self, low, high):
        infinity = float("inf")
        least, most = {
            "above": (0, infinity),
            "below": (-infinity, 0),
            "within": (-self.margin, self.margin),
        }[self.side]
        if least < low and high < most:
            return "holds"
        if high < least or most < low:
            return "does not hold"
        return UNDECIDED


@dataclass
class Grid:
    """Figures that no rule judges."""

    header: list[str]
    rows: list[list[str | Number]]


def points(share):
    return Number(share, unit="points").alone


def errors_in(study, scope, *keys):
    """By arm: the mean of its errors in these classes, groups or size groups."""
    return {
        arm: mean_of(outcomes.error(scope, key) for key in keys)
        for arm, outcomes in study.outcomes().items()
    }


def balanced_errors(study):
    return {arm: outcomes.balanced_error() for arm, outcomes in study.outcomes().items()}


def worst_accuracies(study):
    return {arm: outcomes.worst_error().complement() for arm, outcomes in study.outcomes().items()}


def lowest(estimates, arms):
    return min(arms, key=lambda arm: estimates[arm].value)


def errors_and_costs(study, columns):
    """A row for each arm. `columns` has the errors by arm under each heading."""
    costs = study.costs().mean()
    rows = [
        [arm, *(Number.of(errors[arm]) for errors in columns.values()), Number(costs[arm])]
        for arm in study.arms
    ]
    return Grid(["arm", *columns, "deletion cost"], rows)
