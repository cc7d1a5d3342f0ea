"""Numbers with their uncertainty, and how they are written."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from evenslice.evaluation.intervals import Estimate, Interval, interval

Unit = Literal["percent", "whole percent", "points", "multiple", "plain", "count", "seconds"]
TOO_SMALL, ABOUT = "\N{DAGGER}", "\N{ALMOST EQUAL TO}"
_RANGES = {"percent": (0, 1), "points": (-1, 1), "multiple": (0, math.inf)}
_ENDINGS = {"percent": "%", "whole percent": "%", "multiple": "\u00d7", "seconds": " s"}


def percent(share: float) -> str:
    return str(Number(share))


def seconds(time: float) -> str:
    return str(Number(time, unit="seconds"))


@dataclass(frozen=True)
class Number:
    """A figure as the report writes it, with the ends of its interval if it has one."""

    value: float
    low: float = math.nan
    high: float = math.nan
    # Whether it rests on too few test subjects for its interval to be trusted.
    is_too_small: bool = field(default=False, kw_only=True)
    unit: Unit = "percent"
    # A sign after the value, which the table's note explains.
    mark: str = ""
    # Whether `low` and `high` are one standard deviation away, and not a 95% interval.
    is_deviation: bool = False
    # Whether noise was added to it on purpose. It is then written roughly.
    is_blurred: bool = field(default=False, kw_only=True)
    # What is written if it has no value.
    missing: str = "undefined"

    @classmethod
    def of(cls, estimate: Estimate | Interval, unit: Unit = "percent") -> Self:
        """The estimate with its 95% interval."""
        found = interval(estimate) if isinstance(estimate, Estimate) else estimate
        return cls(found.value, found.low, found.high, unit, is_too_small=found.is_too_small)

    @classmethod
    def over(cls, repeats: Iterable[float], unit: Unit = "percent") -> Self:
        """The mean of a figure that rests on no test record, with an interval over the repeats."""
        estimate = Estimate(np.fromiter(repeats, float))
        least, most = _RANGES.get(unit, estimate.limits)
        if least <= estimate.value <= most:  # a cost can pass 100%
            estimate = replace(estimate, limits=(least, most))
        return cls.of(estimate, unit)

    @classmethod
    def with_deviation(cls, mean: float, deviation: float) -> Self:
        return cls(mean, mean - deviation, mean + deviation, is_deviation=True)

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    def _digits(self, value: float) -> str:
        if self.is_blurred:
            return f"{ABOUT}{value:.2f}" if self.unit == "plain" else f"{ABOUT}{100 * value:.0f}"
        if self.unit in {"percent", "points"}:
            width = self.high - self.low  # NaN without an interval
            is_tiny = 0 < abs(self.value) < 0.01 and not width > 0.01
            decimals = 2 if is_tiny or 0 < width < 0.002 else 1
            return f"{100 * value:z.{decimals}f}"
        if self.unit == "whole percent":
            return f"{100 * value:.0f}"
        if self.unit == "seconds" and value < 9.95:
            return f"{value:.1f}" if value >= 0.995 else f"{value:.2f}"
        if self.unit in {"seconds", "count"}:
            return f"{value:,.0f}"
        return f"{value:z.{1 if self.unit == 'multiple' else 3}f}"

    @property
    def alone(self) -> str:
        """The value with its unit, and without its interval."""
        if math.isnan(self.value):
            return self.missing
        sign = "+" if self.unit == "points" and self.value > 0 else ""
        marks = self.mark + (TOO_SMALL if self.is_too_small else "")
        return sign + self._digits(self.value) + _ENDINGS.get(self.unit, "") + marks

    @property
    def interval(self) -> str:
        if math.isnan(self.low + self.high) or self.low == self.high:
            return ""
        if self.is_deviation:
            return f"(sd {self._digits(self.high - self.value)})"
        return f"({self._digits(self.low)} to {self._digits(self.high)})"

    def __str__(self) -> str:
        return f"{self.alone} {self.interval}".strip()
