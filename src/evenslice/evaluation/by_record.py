"""The audit by record: a likelihood-ratio test for each deleted record (U-LiRA, arXiv 2403.01218).

Every repeat deletes the same records, so each has one confidence a repeat after unlearning, and one
after exact retraining. The test learns those two distributions from the other repeats, and then
tries to tell apart the two models of the repeat that it has not seen.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from evenslice.config.study import FEWEST_REPEATS_BY_RECORD
from evenslice.evaluation.intervals import Estimate, rate, undefined
from evenslice.evaluation.membership import shares_below
from evenslice.evaluation.metrics import Metric
from evenslice.evaluation.scopes import scopes

FALSE_ALARMS = 0.01
# A record's variance from few repeats is rough. So it is drawn toward the median record's, which
# counts as this many more repeats.
BORROWED_REPEATS = 4
# A model that draws nothing at random has no variance at all.
LEAST_VARIANCE = 1e-12
# Log odds beyond this have overflowed.
MOST_CONFIDENCE = 750


def log_ratios(unlearned: np.ndarray, retrained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of these confidences: how much likelier it is after unlearning than retraining.

    All are (repeats, records), with NaN where a repeat lacks the record.
    """
    from scipy.stats import t

    sides = np.clip([unlearned, retrained], -MOST_CONFIDENCE, MOST_CONFIDENCE)
    scores = np.full(sides.shape, np.nan)
    is_tested = (~np.isnan(sides)).all(0).sum(0) >= FEWEST_REPEATS_BY_RECORD
    if is_tested.any():
        sides = sides[..., is_tested]
        for repeat in range(len(unlearned)):
            # Both of its models are left out, since they began with the same weights.
            others = np.delete(sides, repeat, axis=1)
            fits = [t.logpdf(sides[:, repeat], *_next_draw(side)) for side in others]
            scores[:, repeat, is_tested] = fits[0] - fits[1]
    return scores[0], scores[1]


def _next_draw(seen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The degrees of freedom, centre and scale of Student's t for each record's next confidence."""
    count, variance = (~np.isnan(seen)).sum(0), np.nanvar(seen, 0, ddof=1)
    freedom = count - 1 + BORROWED_REPEATS
    variance = ((count - 1) * variance + BORROWED_REPEATS * np.median(variance)) / freedom
    scale = np.sqrt(np.maximum(variance, LEAST_VARIANCE) * (1 + 1 / count))
    return freedom, np.nanmean(seen, 0), scale


def with_scores(traces: pd.DataFrame) -> pd.DataFrame:
    """Adds the scores to one arm's rows of `traces`. They are missing if any repeat diverged."""
    repeats, records = (pd.factorize(traces[name])[0] for name in ("repeat", "id"))
    confidences = traces[["confidence", "confidence_retrained"]].to_numpy().T
    sides = np.full((2, repeats.max() + 1, records.max() + 1), np.nan)
    if not np.isnan(confidences).any():
        sides[:, repeats, records] = confidences
    unlearned, retrained = log_ratios(*sides)
    return traces.assign(
        score=unlearned[repeats, records], score_retrained=retrained[repeats, records]
    )


@dataclass
class RecordTest:
    """The scores of one arm's deleted records, as (repeats, records)."""

    unlearned: np.ndarray
    retrained: np.ndarray
    subjects: np.ndarray

    @classmethod
    def of(cls, traces: pd.DataFrame, repeats: int) -> Self:
        traces = traces[traces["score"].notna()]
        columns, records = pd.factorize(traces["id"])
        scores = np.full((2, repeats, len(records)), np.nan)
        scores[:, traces["repeat"], columns] = traces[["score", "score_retrained"]].to_numpy().T
        return cls(scores[0], scores[1], pd.factorize(traces.drop_duplicates("id")["subject"])[0])

    @property
    def is_scored(self) -> np.ndarray:
        return ~np.isnan(self.unlearned)

    def _rate(self, hits: np.ndarray) -> Estimate:
        """The mean of `hits`, which has one value for each score that is not missing."""
        spread = np.zeros(self.unlearned.shape)
        spread[self.is_scored] = hits
        return rate(spread, self.subjects, self.is_scored)

    @property
    def _sides(self) -> tuple[np.ndarray, np.ndarray]:
        return self.unlearned[self.is_scored], self.retrained[self.is_scored]

    def auc(self) -> Estimate:
        """The test's AUC. Its interval counts the noise of both models' scores."""
        unlearned, retrained = self._sides
        if not len(unlearned):
            return undefined(len(self.unlearned))
        above = self._rate(shares_below(unlearned, retrained))
        below = self._rate(1 - shares_below(retrained, unlearned))
        return Estimate((above.values + below.values) / 2, above.terms + below.terms, (0.0, 1.0))

    def found(self) -> Estimate:
        """The share that the test finds at `FALSE_ALARMS`. The threshold's own luck counts too."""
        if not self.is_scored.any():
            return undefined(len(self.unlearned))
        hits, alarms = (self._flagged(one, FALSE_ALARMS) for one in self._sides)
        fewer, more = self.roc(FALSE_ALARMS * np.array([0.5, 1.5]))
        # A record with false alarms raises the threshold, which costs hits by the curve's slope.
        net = self._rate(hits - (more - fewer) / FALSE_ALARMS * (alarms - FALSE_ALARMS))
        return Estimate(self._rate(hits).values, net.terms, (0.0, 1.0))

    def roc(self, false_alarms: np.ndarray) -> np.ndarray:
        """The share found at each of these shares of false alarms."""
        unlearned = self._sides[0]
        return np.array([self._flagged(unlearned, share).mean() for share in false_alarms])

    def _flagged(self, scores: np.ndarray, false_alarms: float) -> np.ndarray:
        """Which scores the test flags, at the threshold that gives this share of false alarms.

        A score on the threshold counts in part, so that the share is met exactly.
        """
        retrained = self._sides[1]
        threshold = np.quantile(retrained, 1 - false_alarms, method="inverted_cdf")
        part = (false_alarms - np.mean(retrained > threshold)) / np.mean(retrained == threshold)
        return np.where(scores == threshold, part, scores > threshold)


def record_metrics(
    traces: pd.DataFrame, repeats: int, sizes: dict[str, str]
) -> Iterator[tuple[int, Metric]]:
    """One arm's `record_auc` and `record_tpr` in every scope, each with its repeat."""
    for scope, key, members in scopes(traces, sizes):
        test = RecordTest.of(traces.iloc[members], repeats)
        for name, estimate in [("record_auc", test.auc()), ("record_tpr", test.found())]:
            for repeat, count in enumerate(test.is_scored.sum(1).tolist()):
                if count:
                    yield repeat, Metric(scope, key, name, float(estimate.values[repeat]), count)
