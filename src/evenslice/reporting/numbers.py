"""Numbers with their uncertainty, and how they are written."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self

import pandas as pd

from evenslice.evaluation.intervals import over_repeats

Unit = Literal["percent", "points", "multiple", "plain"]


def percent(share: float) -> str:
    return str(Number(share))


@dataclass(frozen=True)
class Number:
    value: float
    low: float = math.nan
    high: float = math.nan
    unit: Unit = "percent"
    mark: str = ""
    # A bootstrap interval is written by its ends, even where it happens to be symmetric.
    by_ends: bool = False

    @classmethod
    def over(cls, repeats: Any, unit: Unit = "percent") -> Self:
        """The mean and its 95% interval."""
        mean, half = over_repeats(repeats)
        return cls(mean, mean - half, mean + half, unit)

    @classmethod
    def with_deviation(cls, repeats: pd.Series) -> Self:
        return cls(repeats.mean(), repeats.mean() - repeats.std(), repeats.mean() + repeats.std())

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    def _digits(self, value: float) -> str:
        if self.unit in {"percent", "points"}:
            return f"{100 * value:.{2 if 0 < abs(self.value) < 0.01 else 1}f}"
        return f"{value:.{1 if self.unit == 'multiple' else 3}f}"

    @property
    def alone(self) -> str:
        if math.isnan(self.value):
            return "undefined"
        sign = "+" if self.unit == "points" and self.value > 0 else ""
        ending = {"percent": "%", "multiple": "\N{MULTIPLICATION SIGN}"}.get(self.unit, "")
        return sign + self._digits(self.value) + ending + self.mark

    @property
    def interval(self) -> str:
        if math.isnan(self.low + self.high) or self.low == self.high:
            return ""
        if self.by_ends:
            return f"({self._digits(self.low)} to {self._digits(self.high)})"
        return f"± {self._digits(self.high - self.value)}"

    def __str__(self) -> str:
        return f"{self.alone} {self.interval}".strip()
