"""Which test records each arm gets right in each repeat, and the estimates that follow from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Concatenate, NamedTuple, ParamSpec

import numpy as np
import pandas as pd

from evenslice.datasets.source import GROUP
from evenslice.evaluation.cells import judged_cells, worst_cells_counted
from evenslice.evaluation.intervals import Estimate, mean_of, rate, undefined
from evenslice.evaluation.scopes import scopes, strata

# The versions of an arm's guesses: as it was trained, with its threshold moved, and after the exact
# retraining of an audit. A rehearsal's rounds have versions too: see `after_round`.
AS_TRAINED, MOVED, RETRAINED = "mean", "moved", "retrained"
# How often noise is drawn to find how much picking the worst cells exaggerates their error.
NOISE_DRAWS = 100


def after_round(number: int) -> str:
    return f"round {number}"


class Guesses(NamedTuple):
    """A row of the table `guesses`. An ensemble that diverged has none."""

    arm: str
    repeat: int
    version: str
    # The number of the predicted class, for each row of the table `test-records`.
    classes: np.ndarray


@dataclass(eq=False)
class ScoredRecords:
    """The test records of a study."""

    # Columns: label, the groups, and a number for each subject.
    rows: pd.DataFrame
    classes: list[str]
    # For each repeat, each class's size group.
    sizes: list[dict[str, str]]

    @cached_property
    def labels(self) -> np.ndarray:
        """Each record's class number. It is -1, and never guessed, if no model knows the class."""
        return pd.Index(self.classes).get_indexer(self.rows["label"])

    @cached_property
    def subjects(self) -> np.ndarray:
        return self.rows["subject"].to_numpy()

    @cached_property
    def scopes(self) -> dict[tuple[str, str], np.ndarray]:
        return {(scope, key): members for scope, key, members in scopes(self.rows, {})}

    @cached_property
    def strata(self) -> dict[tuple[str, str], np.ndarray]:
        return {(label, group): members for label, group, members in strata(self.rows)}

    @cached_property
    def judged(self) -> list[np.ndarray]:
        return [cell.members for cell in judged_cells(self.rows)]

    def of_size(self, size: str, repeat: int) -> np.ndarray:
        labels = [label for label, own in self.sizes[repeat].items() if own == size]
        found = [self.scopes[key] for label in labels if (key := ("class", label)) in self.scopes]
        return np.concatenate([np.empty(0, int), *found])


Arguments = ParamSpec("Arguments")


def _needs_guesses(
    method: Callable[Concatenate["Outcomes", Arguments], Estimate],
) -> Callable[Concatenate["Outcomes", Arguments], Estimate]:
    """Makes a method of `Outcomes` return an undefined estimate if a repeat diverged."""

    @wraps(method)
    def guarded(self: "Outcomes", /, *args: Arguments.args, **named: Arguments.kwargs) -> Estimate:
        if not self.is_complete:
            return undefined(len(self.test.sizes))
        return method(self, *args, **named)

    return guarded


@dataclass(eq=False)
class Outcomes:
    """One arm's guesses for the test records.

    If a repeat diverged, every estimate is undefined, because the others alone would flatter it.
    """

    test: ScoredRecords
    # Class numbers, as (repeats, records).
    guesses: np.ndarray

    @property
    def is_complete(self) -> bool:
        return len(self.guesses) == len(self.test.sizes)

    @cached_property
    def _wrong(self) -> np.ndarray:
        return np.asarray(self.guesses != self.test.labels)

    def _rate(self, hits: np.ndarray, members: np.ndarray) -> Estimate:
        return rate(hits[:, members], self.test.subjects[members])

    def _rate_by_repeat(self, hits: np.ndarray, members: Sequence[np.ndarray]) -> Estimate:
        """The share of hits among records that differ from repeat to repeat."""
        among = np.zeros(hits.shape, bool)
        for repeat, own in enumerate(members):
            among[repeat, own] = True
        used = np.flatnonzero(among.any(0))
        return rate(hits[:, used], self.test.subjects[used], among[:, used])

    def _share(self, hits: np.ndarray, scope: str, key: str) -> Estimate:
        if scope == "size":
            members = [self.test.of_size(key, repeat) for repeat in range(len(hits))]
            return self._rate_by_repeat(hits, members)
        return self._rate(hits, self.test.scopes.get((scope, key), np.empty(0, int)))

    def _number_of(self, label: str) -> int:
        return self.test.classes.index(label) if label in self.test.classes else -1

    @_needs_guesses
    def error(self, scope: str = "overall", key: str = "all") -> Estimate:
        return self._share(self._wrong, scope, key)

    @_needs_guesses
    def cell_error(self, label: str, group: str) -> Estimate:
        return self._rate(self._wrong, self.test.strata.get((label, group), np.empty(0, int)))

    def cell_means(self) -> list[float]:
        """The error in each of `test.strata`, for ranking them before any interval is taken."""
        if not self.is_complete:
            return [np.nan] * len(self.test.strata)
        return [float(self._wrong[:, members].mean()) for members in self.test.strata.values()]

    @_needs_guesses
    def balanced_error(self) -> Estimate:
        return mean_of(self.error(*where) for where in self.test.scopes if where[0] == "class")

    @_needs_guesses
    def precision(self, label: str, scope: str = "overall", key: str = "all") -> Estimate:
        members = self.test.scopes[scope, key]
        flagged = self.guesses[:, members] == self._number_of(label)
        return self._rate_by_repeat(~self._wrong, [members[own] for own in flagged])

    @_needs_guesses
    def recall(self, label: str, group: str) -> Estimate:
        return self.cell_error(label, group).complement()

    @_needs_guesses
    def agreement(self, other: "Outcomes", scope: str = "overall", key: str = "all") -> Estimate:
        if not other.is_complete:
            return undefined(len(self.guesses))
        return self._share(self.guesses == other.guesses, scope, key)

    @_needs_guesses
    def worst_error(self) -> Estimate:
        """The error in the worst cell that is large enough to judge, or else the worst of all."""
        cells = self.test.judged or list(self.test.strata.values())
        counted = worst_cells_counted(len(self.test.judged), len(self.test.classes)) or 1
        errors = np.stack([self._wrong[:, members].mean(1) for members in cells], 1)
        ranked = np.argsort(-errors, axis=1, kind="stable")[:, :counted]
        worst = mean_of(
            self._rate_by_repeat(self._wrong, [cells[at] for at in rank]) for rank in ranked.T
        )
        subjects = np.array([len(pd.unique(self.test.subjects[members])) for members in cells])
        return replace(worst, bias=(-_exaggeration(errors, subjects, counted), 0.0))

    @_needs_guesses
    def fairness(self, difference: str, column: str, privileged: str, favourable: str) -> Estimate:
        """One of AIF360's differences. It has the value that `fairness.py` gets from AIF360."""
        favoured = self.guesses == self._number_of(favourable)
        deserving = self.test.labels == self._number_of(favourable)
        inside = (self.test.rows[GROUP + column] == privileged).to_numpy()
        compared = {
            "statistical_parity_difference": [np.full(len(inside), True)],
            "equal_opportunity_difference": [deserving],
            "average_odds_difference": [deserving, ~deserving],
        }
        return mean_of(
            self._rate(favoured, np.flatnonzero(among & ~inside))
            - self._rate(favoured, np.flatnonzero(among & inside))
            for among in compared[difference]
        )


def _exaggeration(errors: np.ndarray, subjects: np.ndarray, counted: int) -> float:
    """How much of the worst cells' error may be bad luck. `errors` is (repeats, cells)."""
    from scipy.special import chdtri

    if errors.shape[1] <= counted:
        return 0.0
    variances = errors * (1 - errors) / subjects
    # Luck matters most among equal cells, so move them as close together as they may truly be.
    centre = errors.mean(1, keepdims=True)
    squares = np.square(errors - centre).sum(1).mean()
    spread = max(squares / chdtri(len(subjects) - 1, 0.05), 1e-12)
    likely = centre + (errors - centre) * np.sqrt(max(1 - variances.mean() / spread, 0))
    luck = np.random.default_rng(0).standard_normal((NOISE_DRAWS, 1, len(subjects)))
    drawn = likely + np.concatenate([luck, -luck]) * np.sqrt(variances)
    with_luck, without = (np.sort(one)[..., -counted:].mean() for one in (drawn, likely))
    return max(float(with_luck - without), 0.0)


def outcomes_in(table: pd.DataFrame, test: ScoredRecords, arm: str, version: str) -> Outcomes:
    own = table[(table["arm"] == arm) & (table["version"] == version)].sort_values("repeat")
    return Outcomes(test, np.array(own["classes"].tolist()))
