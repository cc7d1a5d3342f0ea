"""What the advice rests on: worst cells, rare records, moved thresholds and paired contrasts."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np
import pandas as pd

from evenslice.evaluation.cells import FEWEST_RECORDS, Cell
from evenslice.evaluation.comparison import Comparison
from evenslice.evaluation.ensemble import has_diverged
from evenslice.evaluation.measurement import Measured, Measurement
from evenslice.evaluation.metrics import Metric, rare_classes, rare_metrics, without_values
from evenslice.evaluation.outcomes import AS_TRAINED, MOVED
from evenslice.evaluation.repair import best_offsets, logits_of, moved_metrics
from evenslice.evaluation.scopes import group_columns, strata


class _Where(TypedDict):
    arm: str
    repeat: int
    split: str


class Judging:
    """Adds its metrics to the measurement's."""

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

    def add(self, one: Measured) -> None:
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
        """`validated` says whether the validation records can judge most of it."""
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
        """Those that occur only in training or in the other split are listed with no records."""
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
