"""What the advice rests on: worst cells, rare records, moved thresholds and paired contrasts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from evenslice.evaluation.cells import FEWEST_RECORDS, Cell
from evenslice.evaluation.comparison import Comparison
from evenslice.evaluation.measurement import Measured, Measurement
from evenslice.evaluation.metrics import Metric, rare_classes, rare_metrics
from evenslice.evaluation.repair import best_offsets, logits_of, moved_metrics
from evenslice.evaluation.scopes import group_columns, strata


class Judging:
    """Adds its metrics to the measurement's."""

    def __init__(self, measurement: Measurement) -> None:
        self.measurement, self.held_out = measurement, measurement.held_out
        self.classes = pd.Index(measurement.records.classes)
        self.labels = {s: self.classes.get_indexer(r["label"]) for s, r in self.held_out.items()}
        self.comparisons = {
            split: Comparison(rows, len(self.classes)) for split, rows in self.held_out.items()
        }
        self._validated = {s for cell in self.comparisons["validation"].cells for s in cell.strata}
        self._worst: list[dict[str, Any]] = []

    def add(self, one: Measured) -> None:
        trained = one.sample.rows["label"].value_counts().reindex(self.classes, fill_value=0)
        rare = self.classes.get_indexer(rare_classes(trained.to_dict()))
        for selected_by, predictions in one.predictions.groupby("selected_by"):
            parts = dict(iter(predictions.groupby("split")))
            logits = {split: logits_of(part, [*self.classes]) for split, part in parts.items()}
            offsets = None
            if "validation" in parts:
                offsets = best_offsets(
                    logits["validation"], self.labels["validation"], trained.to_numpy()
                )
            for split, part in parts.items():
                labels, guesses = self.labels[split], self.classes.get_indexer(part["predicted"])
                where = {"arm": one.arm, "repeat": one.sample.repeat, "split": split}
                metrics = [*rare_metrics(labels, guesses, rare)]
                metrics += self._judge(where, guesses != labels, is_compared=selected_by == "mean")
                if offsets is not None:
                    wrong = (logits[split] + offsets).argmax(1) != labels
                    metrics += moved_metrics(self.held_out[split], wrong, one.sample.sizes)
                self.measurement.rows["metrics"] += [
                    where | {"selected_by": selected_by} | metric._asdict() for metric in metrics
                ]

    def _judge(self, where: dict[str, Any], wrong: np.ndarray, is_compared: bool) -> list[Metric]:
        if not (comparison := self.comparisons[where["split"]]).cells:
            return []
        cells, error = comparison.worst(wrong)
        if is_compared:
            comparison.add(where["arm"], wrong)
            self._worst += [where | self._describe(cell) for cell in cells]
        records = sum(len(cell.members) for cell in cells)
        return [Metric("overall", "all", "worst_judged_error", error, records)]

    def _describe(self, cell: Cell) -> dict[str, Any]:
        """`validated` says whether the validation records can judge most of it."""
        label, group = cell.strata[0]
        return {
            "label": label if len(cell.labels) == 1 else "",
            "group": group if len(cell.strata) == 1 else "",
            "is_pooled": len(cell.strata) > 1,
            "validated": 2 * len(self._validated & {*cell.strata}) >= len(cell.strata),
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        contrasts = [
            comparison.contrasts().assign(split=split)
            for split, comparison in self.comparisons.items()
            if comparison.cells
        ]
        found = {"small-cells": pd.DataFrame(self._small_cells())}
        if contrasts:
            found |= {"contrasts": pd.concat(contrasts), "worst": pd.DataFrame(self._worst)}
        return {name: table for name, table in found.items() if len(table)}

    def _small_cells(self) -> Iterator[dict[str, Any]]:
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
