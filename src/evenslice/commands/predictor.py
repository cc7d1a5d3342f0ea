"""What `predict` needs of a model, be it a served one or a study's arm."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.records.selection import Learnt
from evenslice.datasets.tables.seen import Seen
from evenslice.datasets.tables.unlabelled import Batch
from evenslice.datasets.unlabelled import read_unlabelled
from evenslice.evaluation.ensemble import as_predictions


@dataclass
class Predictor:
    # How a file of new records is read.
    settings: Dataset
    description: Learnt
    seen: Seen | None
    # From inputs: the numbers of the predicted classes, and the probabilities.
    outcomes: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    # None for a study's arm.
    version: str | None = None
    # Whether the user has named the id column, so that it must be there.
    needs_ids: bool = False

    def predictions(self, source: Path | Any, skip_bad: bool) -> Iterator[pd.DataFrame]:
        """A row for each record. With `skip_bad`, a bad one has only its id and its error."""
        for batch in read_unlabelled(
            source, self.settings, self.description, self.seen, skip_bad, self.needs_ids
        ):
            frame = self._of(batch)
            if skip_bad:
                frame["error"] = pd.Series(batch.errors, dtype="str")
            yield frame

    def _of(self, batch: Batch) -> pd.DataFrame:
        classes = self.description["classes"]
        numbers = np.full(len(batch.ids), -1)
        probabilities = np.full((len(batch.ids), len(classes)), np.nan)
        if len(batch.inputs):
            good = np.delete(np.arange(len(batch.ids)), list(batch.errors))
            numbers[good], probabilities[good] = self.outcomes(batch.inputs)
        frame = as_predictions(probabilities, classes)
        frame["predicted"] = pd.array(classes, dtype="str").take(numbers, allow_fill=True)
        frame.insert(0, "id", pd.array(batch.ids, dtype="str"))
        return frame
