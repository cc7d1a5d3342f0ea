"""A finding, as a number for each repeat and a rule to judge it by."""

from dataclasses import dataclass
from typing import Any

from evenslice.reporting.numbers import Number


@dataclass
class Claim:
    words: str
    published: str
    repeats: Any
    # "above" or "below" the bound, or "within" plus or minus the bound.
    side: str
    bound: float = 0.0
    unit: str = "points"

    @property
    def ours(self):
        return Number.over(self.repeats, self.unit)

    def _allows(self, value):
        if self.side == "within":
            return abs(value) <= self.bound
        return value > self.bound if self.side == "above" else value < self.bound

    @property
    def rule(self):
        bound = f"{100 * self.bound:g}" if self.unit == "points" else f"{self.bound:g}"
        return f"{self.side} {'±' * (self.side == 'within')}{bound}"

    @property
    def verdict(self):
        low, high = self.ours.low, self.ours.high
        if not self.ours.interval:  # one repeat, or equal ones, say nothing of the noise
            return "too close to call"
        ends = [self._allows(low), self._allows(high)]
        if all(ends):
            return "holds"
        spans = self.side == "within" and low < 0 < high
        return "too close to call" if any(ends) or spans else "does not hold"


@dataclass
class Grid:
    """Figures that no rule judges."""

    header: list[str]
    rows: list[list[Any]]


def points(share):
    return Number(share, unit="points").alone
