"""What the advice rests on: worst cells, rare records, moved thresholds and paired contrasts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import pandas as pd

from evenslice.evaluation.cells import FEWEST_RECORDS, Cell, judged_cells, worst_cells_counted
from evenslice.evaluation.ensemble import has_diverged
from evenslice.evaluation.intervals import effective_size
from evenslice.evaluation.measurement import Ensemble, Measurement
from evenslice.evaluation.metrics import Metric, rare_classes, rare_metrics, without_values
from evenslice.evaluation.outcomes import AS_TRAINED, MOVED
from evenslice.evaluation.repair import best_offsets, logits_of, moved_metrics
from evenslice.evaluation.scopes import group_columns, strata

# An arm's mean error over its worst cells, and over all of them.
MEASURES = ("worst", "mean")


class _Where(TypedDict):
    arm: str
    repeat: int
    split: str


class Judging:
    """Gathers the tables that the advice reads, and adds the metrics that go with them."""

    def __init__(self, measurement: Measurement) -> None:
        self.measurement, self.held_out = measurement, measurement.held_out
        self.classes = pd.Index(measurement.records.classes)
        self.labels = {s: self.classes.get_indexer(r["label"]) for s, r in self.held_out.items()}
        self.comparisons = {
            split: Comparison(rows, measurement.subjects[split], len(self.classes))
            for split, rows in self.held_out.items()
        }
        self._validated = {s for cell in self.comparisons["validation"].cells for s in cell.strata}
        self._worst: list[dict[str, object]] = []
        self._diverged: set[str] = set()

    def add(self, one: Ensemble) -> None:
        trained = one.sample.rows["label"].value_counts().reindex(self.classes, fill_value=0)
        rare = self.classes.get_indexer(rare_classes(trained.to_dict()))
        for selected_by, predictions in one.predictions.groupby("selected_by"):
            parts = dict(iter(predictions.groupby("split")))
            logits = {split: logits_of(part, [*self.classes]) for split, part in parts.items()}
            offsets, is_diverged = None, has_diverged(predictions["predicted"])
            if is_diverged:
                self._diverged.add(one.arm)
            elif "validation" in parts:
                offsets = best_offsets(
                    logits["validation"], self.labels["validation"], trained.to_numpy()
                )
            for split, part in parts.items():
                labels, guesses = self.labels[split], self.classes.get_indexer(part["predicted"])
                where = _Where(arm=one.arm, repeat=one.sample.repeat, split=split)
                metrics = [*rare_metrics(labels, guesses, rare)]
                is_compared = selected_by == AS_TRAINED and not is_diverged
                metrics += self._judge(where, guesses != labels, is_compared)
                if offsets is not None:
                    moved = (logits[split] + offsets).argmax(1)
                    rows = self.held_out[split]
                    metrics += moved_metrics(rows, moved != labels, one.sample.sizes)
                    if (selected_by, split) == (AS_TRAINED, "test"):
                        predicted = self.classes[moved]
                        self.measurement.keep_guesses(one.arm, one.sample.repeat, MOVED, predicted)
                self.measurement.rows["metrics"] += [
                    {**where, "selected_by": selected_by, **metric._asdict()}
                    for metric in (without_values(metrics) if is_diverged else metrics)
                ]

    def _judge(self, where: _Where, wrong: np.ndarray, is_compared: bool) -> list[Metric]:
        if not (comparison := self.comparisons[where["split"]]).cells:
            return []
        cells, error = comparison.worst(wrong)
        if is_compared:
            comparison.add(where["arm"], wrong)
            self._worst += [{**where, **self._describe(cell)} for cell in cells]
        records = sum(len(cell.members) for cell in cells)
        return [Metric("overall", "all", "worst_judged_error", error, records)]

    def _describe(self, cell: Cell) -> dict[str, object]:
        """The cell's columns of the table `worst`.

        `validated` says whether the validation records can judge most of the cell.
        """
        label, group = cell.strata[0]
        return {
            "label": label if len(cell.labels) == 1 else "",
            "group": group if len(cell.strata) == 1 else "",
            "is_pooled": len(cell.strata) > 1,
            "validated": 2 * len(self._validated & {*cell.strata}) >= len(cell.strata),
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        for comparison in self.comparisons.values():
            comparison.drop(self._diverged)
        contrasts = [
            comparison.contrasts().assign(split=split)
            for split, comparison in self.comparisons.items()
            if comparison.arms
        ]
        found = {"small-cells": pd.DataFrame(self._small_cells())}
        if contrasts:
            found |= {"contrasts": pd.concat(contrasts), "worst": pd.DataFrame(self._worst)}
        return {name: table for name, table in found.items() if len(table)}

    def _small_cells(self) -> Iterator[dict[str, object]]:
        """The rows of the table `small-cells`. It includes those that have no record in a split."""
        index = self.measurement.records.index
        known = index[["label", *group_columns(index)]].drop_duplicates()
        for split, rows in self.held_out.items():
            sizes = {(label, group): 0 for label, group, _ in strata(known)} if len(rows) else {}
            sizes |= {(label, group): len(members) for label, group, members in strata(rows)}
            pooled = {stratum for cell in self.comparisons[split].cells for stratum in cell.strata}
            for (label, group), size in sorted(sizes.items()):
                if size < FEWEST_RECORDS:
                    where = {"split": split, "label": label, "group": group}
                    yield where | {"records": size, "is_pooled": (label, group) in pooled}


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
        """The cells that an arm is judged by, the worst first, and their mean error."""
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
