"""The one routine for 95% intervals. It counts the test subjects and the repeats together.

Every figure is a weighted sum of rates: an error is one rate, and a balanced error, a fairness
difference or a gap between two arms is several. All repeats are scored on the same subjects, and
all arms in the same repeats, so a sum keeps both pairings. `tests/evaluation/test_intervals.py`
measures how often the intervals hold a known truth.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

# With fewer test subjects than this, an interval is only rough.
FEWEST_SUBJECTS = 20
# Each interval imagines this many more hits, and as many misses, as Agresti and Coull's does.
# Without them, a cell that happens to have no error would get an interval of no width.
IMAGINED = 2.0


class Interval(NamedTuple):
    value: float
    low: float = np.nan
    high: float = np.nan
    is_too_small: bool = False


@dataclass(frozen=True, eq=False)
class Rate:
    """The share of some test records that are hits, in each repeat."""

    # NaN for a repeat that has no such record.
    values: np.ndarray
    # The numbers of its subjects.
    subjects: np.ndarray
    # As (repeats, subjects): how far each subject moves the rate.
    influence: np.ndarray
    # How many subjects of equal weight it amounts to, and how many independent records.
    equal_subjects: float
    independent_records: float


@dataclass(frozen=True, eq=False)
class Estimate:
    """A figure that can be added, subtracted and scaled before its interval is taken."""

    # One for each repeat.
    values: np.ndarray
    # The rates within it, each with its weight. Without any, only the repeats count.
    terms: tuple[tuple[float, Rate], ...] = field(default=(), repr=False)
    # The least and the most that it can be.
    limits: tuple[float, float] = (-np.inf, np.inf)
    # How far the truth may lie below and above it, because its cells were picked for their errors.
    bias: tuple[float, float] = (0.0, 0.0)

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.values + other.values,
            self.terms + other.terms,
            (self.limits[0] + other.limits[0], self.limits[1] + other.limits[1]),
            (self.bias[0] + other.bias[0], self.bias[1] + other.bias[1]),
        )

    def __mul__(self, factor: float) -> "Estimate":
        least, most = sorted(factor * limit for limit in self.limits)
        below, above = sorted(factor * bias for bias in self.bias)
        terms = tuple((factor * weight, rate) for weight, rate in self.terms)
        return Estimate(factor * self.values, terms, (least, most), (below, above))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1

    def complement(self) -> "Estimate":
        """One minus it: an accuracy from an error."""
        return Estimate(np.ones(len(self.values)), limits=(1, 1)) - self

    @property
    def value(self) -> float:
        """The mean over the repeats in which it is defined."""
        known = self.values[~np.isnan(self.values)]
        return float(known.mean()) if len(known) else np.nan


def undefined(repeats: int) -> Estimate:
    return Estimate(np.full(repeats, np.nan))


def mean_of(estimates: Iterable[Estimate]) -> Estimate:
    first, *rest = estimates
    return sum(rest, first) * (1 / (len(rest) + 1))


def rate(hits: np.ndarray, subjects: np.ndarray, among: np.ndarray | None = None) -> Estimate:
    """The mean of `hits`, which is (repeats, records), with values from 0 to 1.

    `subjects` numbers each record's subject from 0. `among` says which records count in each
    repeat, or how much, where that is not all of them.
    """
    weights = np.ones((1, len(subjects))) if among is None else among.astype(float)
    if not weights.any() or np.isnan(hits).any():
        return undefined(len(hits))
    totals = weights.sum(1, keepdims=True)
    is_defined = np.broadcast_to(totals[:, 0] > 0, len(hits))
    totals[totals == 0] = 1
    values, weights = (hits * weights).sum(1) / totals[:, 0], weights / totals

    # A jackknife: each subject is left out in turn, with all of their records.
    owners, distinct = pd.factorize(subjects)
    shares = _by_subject(weights, owners, len(distinct))
    excess = _by_subject((hits - values[:, None]) * weights, owners, len(distinct))
    influence = excess / np.sqrt(np.maximum(1 - shares, 1e-9))

    equal_subjects, equal_records = effective_size(shares.sum(0)), effective_size(weights.sum(0))
    # A subject's records count as one until they are seen to differ, so one imagined subject is
    # all hits or all misses.
    mean, one_subject = values[is_defined].mean(), 1 / equal_subjects**2
    variance = np.square(influence.sum(0) / is_defined.sum()).sum() + one_subject
    independent = (mean * (1 - mean) + 1 / equal_subjects) / variance
    independent = float(np.clip(independent, equal_subjects, max(equal_records, equal_subjects)))
    values = np.where(is_defined, values, np.nan)
    term = Rate(values, distinct, influence, equal_subjects, independent)
    return Estimate(values, ((1.0, term),), (0.0, 1.0))


def counted_rate(share: float, subjects: float) -> Estimate:
    """A rate of which only counts are known: `share` of so many subjects are hits."""
    count = max(round(subjects), 1)
    influence = np.full((1, count), np.sqrt(share * (1 - share) / count / max(count - 1, 1)))
    term = Rate(np.array([share]), np.arange(count), influence, count, count)
    return Estimate(term.values, ((1.0, term),), (0.0, 1.0))


def _by_subject(values: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    if count == len(owners):
        return values
    return np.stack([np.bincount(owners, repeat, count) for repeat in values])


def effective_size(weights: np.ndarray) -> float:
    """How many equal weights these amount to: Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights @ weights))


def interval(estimate: Estimate) -> Interval:
    """The 95% interval. It has no ends if nothing shows the noise, as for a cost in one repeat."""
    from scipy.special import stdtrit

    is_defined = ~np.isnan(estimate.values)
    if not (repeats := int(is_defined.sum())):
        return Interval(np.nan)
    noise = _test_noise(estimate, is_defined) if estimate.terms else _TestNoise()
    for_subjects = stdtrit(noise.subjects + 2 * IMAGINED, 0.975) ** 2
    squared_reach = for_subjects * noise.variance
    if repeats > 1:
        between = estimate.values[is_defined].var(ddof=1) / repeats
        # Repeats also differ by erring on other subjects, which is counted already.
        beyond = stdtrit(repeats - 1, 0.975) ** 2 * between - for_subjects * noise.counted_twice
        squared_reach += max(beyond, 0)
    value, reach = estimate.value, float(np.sqrt(squared_reach))
    if not estimate.terms and np.ptp(estimate.values[is_defined]) == 0:
        return Interval(value)
    low = min(value + noise.shift - reach + estimate.bias[0], value)
    high = max(value + noise.shift + reach + estimate.bias[1], value)
    low, high = np.clip([low, high], *estimate.limits).tolist()
    return Interval(value, low, high, round(noise.subjects, 6) < FEWEST_SUBJECTS)


@dataclass
class _TestNoise:
    """What drawing other test subjects would do to an estimate."""

    variance: float = 0.0
    # The part of that which the variance between the repeats holds too.
    counted_twice: float = 0.0
    # How far the imagined records move the interval's centre.
    shift: float = 0.0
    # How many subjects it rests on. The smallest of several cells counts most.
    subjects: float = np.inf


def _test_noise(estimate: Estimate, is_defined: np.ndarray) -> _TestNoise:
    weights = np.array([weight for weight, _ in estimate.terms])
    rates = [rate for _, rate in estimate.terms]
    means = np.array([rate.values[is_defined].mean() for rate in rates])
    records = np.array([rate.independent_records for rate in rates])
    subjects = np.array([rate.equal_subjects for rate in rates])

    # The imagined records are shared out by how much noise each rate can bring.
    imagined = IMAGINED * (weights**2 / records) / (weights**2 / records).sum()
    padded = records + 2 * imagined
    smoothed = (means * records + imagined) / padded
    imagined_variance = weights**2 * imagined * (smoothed**2 + (1 - smoothed) ** 2) / padded**2

    influence = _summed_influence(rates, weights * records / padded)[is_defined]
    mean_influence, repeats = influence.mean(0), len(influence)
    parts = weights**2 / subjects
    return _TestNoise(
        variance=float(mean_influence @ mean_influence + imagined_variance.sum()),
        counted_twice=float(
            np.square(influence - mean_influence).sum() / max(repeats * (repeats - 1), 1)
        ),
        shift=float(weights @ (smoothed - means)),
        subjects=min(float(parts.sum() ** 2 / (parts**2 / subjects).sum()), len(mean_influence)),
    )


def _summed_influence(rates: list[Rate], weights: np.ndarray) -> np.ndarray:
    """How far each subject moves the weighted sum of these rates, as (repeats, subjects)."""
    columns, distinct = pd.factorize(np.concatenate([rate.subjects for rate in rates]))
    influence = np.hstack(
        [weight * rate.influence for weight, rate in zip(weights, rates, strict=True)]
    )
    return _by_subject(influence, columns, len(distinct))


def ratio_interval(above: Estimate, below: Estimate) -> Interval:
    """The interval of the ratio of two means, by the delta method on its logarithm."""
    if not below.value > 0 or np.isnan(above.value):
        return Interval(np.nan)
    if above.value == 0:
        return interval(above * (1 / below.value))
    change = above * (1 / above.value) - below * (1 / below.value)
    found, ratio = interval(replace(change, limits=(-np.inf, np.inf))), above.value / below.value
    return Interval(
        ratio, ratio * np.exp(found.low), ratio * np.exp(found.high), found.is_too_small
    )
