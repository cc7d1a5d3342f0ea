"""How far apart the arms are on one split's cells, and how much of that could be noise."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd

from evenslice.evaluation.cells import Cell, judged_cells

# An arm's mean error over its worst cells, and over all of them.
MEASURES = ("worst", "mean")
# Among so many classes, every arm all but fails on one, so the worst tenth of the cells counts.
MANY_CLASSES = 20


def worst_cells_counted(cells: int, classes: int) -> int:
    return math.ceil(cells / 10) if classes >= MANY_CLASSES else 1


class Comparison:
    def __init__(self, rows: pd.DataFrame, classes: int = 2) -> None:
        self.cells, self._records = judged_cells(rows), len(rows)
        self._counted = worst_cells_counted(len(self.cells), classes)
        # By measure and arm: each repeat's value, and each record's pull on their sum.
        self._values: dict[str, dict[str, list[float]]] = {m: defaultdict(list) for m in MEASURES}
        self._pulls: dict[str, dict[str, np.ndarray]] = {m: {} for m in MEASURES}
        # The variance that one more disagreement in the deciding cells would add, by repeat.
        self._doubts: dict[str, dict[str, list[float]]] = {m: defaultdict(list) for m in MEASURES}

    def worst(self, wrong: np.ndarray) -> tuple[list[Cell], float]:
        """The cells that count, the worst first, and their mean error."""
        errors = np.array([wrong[cell.members].mean() for cell in self.cells])
        order = np.argsort(-errors, kind="stable")[: self._counted]
        return [self.cells[at] for at in order], float(errors[order].mean())

    def add(self, arm: str, wrong: np.ndarray) -> None:
        """One repeat: which records it predicts wrongly."""
        for measure, cells in [("worst", self.worst(wrong)[0]), ("mean", self.cells)]:
            pulls = self._pulls[measure].setdefault(arm, np.zeros(self._records, np.float32))
            errors = [wrong[cell.members].mean() for cell in cells]
            weights = np.array([1 / len(cell.members) / len(cells) for cell in cells])
            for cell, error, weight in zip(cells, errors, weights, strict=True):
                pulls[cell.members] += (wrong[cell.members] - error) * weight
            self._values[measure][arm].append(float(np.mean(errors)))
            self._doubts[measure][arm].append(float(weights @ weights))

    @property
    def arms(self) -> list[str]:
        return list(self._values["worst"])

    def drop(self, arms: set[str]) -> None:
        """Arms that lack a repeat cannot be paired with the others."""
        for values in self._values.values():
            for arm in arms:
                values.pop(arm, None)

    def contrasts(self) -> pd.DataFrame:
        """For each pair: `arm`'s error minus `other`'s, and the standard error of that.

        The noise is that of the finite records and that of the repeats. Both are paired: arms that
        err on the same records, or in the same repeats, are easier to tell apart.
        """
        frames = []
        for measure in MEASURES:
            arms = list(self._values[measure])
            values = np.array([self._values[measure][arm] for arm in arms])
            repeats, means = values.shape[1], values.mean(1)
            pulls = np.stack([self._pulls[measure][arm] for arm in arms]) / repeats
            spread = values - means[:, None]
            covariance = pulls @ pulls.T + spread @ spread.T / max(repeats * (repeats - 1), 1)
            doubts = np.array([np.mean(self._doubts[measure][arm]) for arm in arms])
            own = np.diag(covariance) + doubts / 2
            noise = np.sqrt(np.maximum(own[:, None] + own - 2 * covariance, 0))
            pairs = pd.MultiIndex.from_product([arms, arms], names=["arm", "other"])
            columns = {"difference": (means[:, None] - means).ravel(), "noise": noise.ravel()}
            frames.append(pd.DataFrame(columns, pairs).reset_index().assign(measure=measure))
        return pd.concat(frames, ignore_index=True)
