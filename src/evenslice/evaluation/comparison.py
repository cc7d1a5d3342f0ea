"""How far apart the arms are on one split's cells, and how much of that could be noise."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from evenslice.evaluation.cells import Cell, judged_cells
from evenslice.evaluation.intervals import effective_size

# An arm's mean error over its worst cells, and over all of them.
MEASURES = ("worst", "mean")
# Among so many classes, every arm all but fails on one, so the worst tenth of the cells counts.
MANY_CLASSES = 20


def worst_cells_counted(cells: int, classes: int) -> int:
    return math.ceil(cells / 10) if classes >= MANY_CLASSES else 1


@dataclass
class _Errors:
    """One arm's error by one measure."""

    # How far each subject moves the sum of `values`.
    influence: np.ndarray
    # The error in each repeat.
    values: list[float] = field(default_factory=list)
    # In each repeat, the variance that one more subject would add on whom two arms disagree. It
    # keeps the noise above zero where they happen to agree on everyone.
    least_variances: list[float] = field(default_factory=list)


class Comparison:
    """Gathers the arms' errors on one split, repeat by repeat, and then compares every pair."""

    def __init__(self, rows: pd.DataFrame, subjects: np.ndarray, classes: int = 2) -> None:
        """`subjects` has a number for each record's subject."""
        self.cells, self._subjects = judged_cells(rows), pd.factorize(subjects)[0]
        self._counted = worst_cells_counted(len(self.cells), classes)
        self._sizes = {
            cell: effective_size(np.bincount(self._subjects[cell.members])) for cell in self.cells
        }
        # By measure, and then by arm.
        self._errors: dict[str, dict[str, _Errors]] = {measure: {} for measure in MEASURES}

    def worst(self, wrong: np.ndarray) -> tuple[list[Cell], float]:
        """The cells that count, the worst first, and their mean error."""
        errors = np.array([wrong[cell.members].mean() for cell in self.cells])
        order = np.argsort(-errors, kind="stable")[: self._counted]
        return [self.cells[at] for at in order], float(errors[order].mean())

    def add(self, arm: str, wrong: np.ndarray) -> None:
        """Adds one repeat of an arm. `wrong` marks the records that it predicts wrongly."""
        for measure, cells in [("worst", self.worst(wrong)[0]), ("mean", self.cells)]:
            errors = [wrong[cell.members].mean() for cell in cells]
            by_record = np.zeros(len(wrong))
            for cell, error in zip(cells, errors, strict=True):
                by_record[cell.members] += (wrong[cell.members] - error) / len(cell.members)
            influence = np.bincount(self._subjects, by_record / len(cells)).astype(np.float32)
            one_subject = np.array([1 / self._sizes[cell] / len(cells) for cell in cells])
            found = self._errors[measure].setdefault(arm, _Errors(np.zeros_like(influence)))
            found.influence += influence
            found.values.append(float(np.mean(errors)))
            found.least_variances.append(float(one_subject @ one_subject))

    @property
    def arms(self) -> list[str]:
        return list(self._errors["worst"])

    def drop(self, arms: set[str]) -> None:
        """Leaves out arms that lack a repeat, since they cannot be paired with the others."""
        for by_arm in self._errors.values():
            for arm in arms:
                by_arm.pop(arm, None)

    def contrasts(self) -> pd.DataFrame:
        """For each pair: `arm`'s error minus `other`'s, and as `noise` the standard error of that.

        It counts the luck of the subjects and that of the repeats. Both are paired: arms that err
        on the same subjects, or in the same repeats, are easier to tell apart.
        """
        frames = []
        for measure, by_arm in self._errors.items():
            values = np.array([one.values for one in by_arm.values()])
            repeats, means = values.shape[1], values.mean(1)
            influence = np.stack([one.influence for one in by_arm.values()]) / repeats
            spread = values - means[:, None]
            covariance = influence @ influence.T + spread @ spread.T / max(
                repeats * (repeats - 1), 1
            )
            least = np.array([np.mean(one.least_variances) for one in by_arm.values()])
            variances = np.diag(covariance) + least / 2
            noise = np.sqrt(np.maximum(variances[:, None] + variances - 2 * covariance, 0))
            pairs = pd.MultiIndex.from_product([self.arms, self.arms], names=["arm", "other"])
            columns = {"difference": (means[:, None] - means).ravel(), "noise": noise.ravel()}
            frames.append(pd.DataFrame(columns, pairs).reset_index().assign(measure=measure))
        return pd.concat(frames, ignore_index=True)
