"""Numbers with their uncertainty, and how they are written."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self

from evenslice.evaluation.intervals import over_repeats

Unit = Literal["percent", "whole percent", "points", "multiple", "plain", "count", "seconds"]
# No interval passes what its number can be.
_RANGES = {"percent": (0, 1), "points": (-1, 1), "multiple": (0, math.inf)}
_ENDINGS = {"percent": "%", "whole percent": "%", "multiple": "\u00d7", "seconds": " s"}


def percent(share: float) -> str:
    return str(Number(share))


def seconds(time: float) -> str:
    return str(Number(time, unit="seconds"))


@dataclass(frozen=True)
class Number:
    value: float
    low: float = math.nan
    high: float = math.nan
    unit: Unit = "percent"
    mark: str = ""
    # `±` is kept for a whole 95% Student interval. Any other is written by its ends.
    spread: Literal["student", "ends", "deviation"] = "student"

    @classmethod
    def over(cls, repeats: Any, unit: Unit = "percent") -> Self:
        """The mean and its 95% interval."""
        mean, half = over_repeats(repeats)
        least, most = _RANGES.get(unit, (-math.inf, math.inf))
        # A cost can pass 100%.
        if least <= mean <= most and (mean - half < least or mean + half > most):
            return cls(mean, max(mean - half, least), min(mean + half, most), unit, spread="ends")
        return cls(mean, mean - half, mean + half, unit)

    @classmethod
    def with_deviation(cls, mean: float, deviation: float) -> Self:
        return cls(mean, mean - deviation, mean + deviation, spread="deviation")

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    def _digits(self, value: float) -> str:
        if self.unit in {"percent", "points"}:
            return f"{100 * value:.{2 if 0 < abs(self.value) < 0.01 else 1}f}"
        if self.unit == "whole percent":
            return f"{100 * value:.0f}"
        if self.unit == "seconds" and value < 9.95:
            return f"{value:.1f}"
        if self.unit in {"seconds", "count"}:
            return f"{value:,.0f}"
        return f"{value:.{1 if self.unit == 'multiple' else 3}f}"

    @property
    def alone(self) -> str:
        if math.isnan(self.value):
            return "undefined"
        sign = "+" if self.unit == "points" and self.value > 0 else ""
        return sign + self._digits(self.value) + _ENDINGS.get(self.unit, "") + self.mark

    @property
    def interval(self) -> str:
        if math.isnan(self.low + self.high) or self.low == self.high:
            return ""
        if self.spread == "deviation":
            return f"(sd {self._digits(self.high - self.value)})"
        if self.spread == "ends":
            return f"({self._digits(self.low)} to {self._digits(self.high)})"
        return f"± {self._digits(self.high - self.value)}"

    def __str__(self) -> str:
        return f"{self.alone} {self.interval}".strip()
