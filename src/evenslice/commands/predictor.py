"""Finds the model that `predict` is to use, and turns its answers into a table."""

import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.config.loading import valid_datasets
from evenslice.datasets.records.selection import Learnt
from evenslice.datasets.tables.seen import Seen
from evenslice.datasets.tables.unlabelled import Batch
from evenslice.datasets.unlabelled import read_unlabelled
from evenslice.errors import EvensliceError, listing
from evenslice.evaluation.ensemble import as_predictions
from evenslice.forgetting.intake import open_history
from evenslice.serving import model_format
from evenslice.serving.folder import InService, all_in_service, in_service
from evenslice.serving.model import ServedModel, load_in_working_folder, load_version
from evenslice.store import paths


@dataclass
class Predictor:
    """What `predict` needs of a served model or of a study's arm."""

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
            frame = self._table_of(batch)
            if skip_bad:
                frame["error"] = pd.Series(batch.errors, dtype="str")
            yield frame

    def _table_of(self, batch: Batch) -> pd.DataFrame:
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


class OpenRequestWarning(UserWarning):
    """A served model answers although it may hold a record that is to be forgotten."""


def served_predictor(name: str, configfile: str, trust_code: bool) -> Predictor:
    """`name` is a served model of this working folder, or the path of a served folder anywhere.

    One version answers for all records, even if another is published meanwhile.
    """
    folder = Path(name)
    if folder.parent.resolve() == Path(paths.SERVED).resolve():
        name = folder.name
    if os.sep not in name and (served := in_service(name)):
        return _of_this_folder(served, configfile, trust_code)
    if os.sep in name or (folder / model_format.MODEL_FILE).is_file():
        return _predictor(load_version(name, trust_code), None)
    others = [one.name for one in all_in_service()]
    hint = (
        f"Served are {listing(sorted(others))}."
        if others
        else "Add serve: to the config and run it, or give the path of a served folder."
    )
    raise EvensliceError(f'No model "{name}" is served. For a study, give --arm. {hint}')


def _of_this_folder(served: InService, configfile: str, trust_code: bool) -> Predictor:
    model = load_in_working_folder(paths.served(served.name), trust_code)
    try:
        configured = valid_datasets([configfile])
    except ModuleNotFoundError:  # scoring needs no YAML, and the journal names the deletion lists
        configured = {}
    if held := open_history(configured).requests_held_by(model.version, served.dataset):
        message = (
            f"served/{served.name} may still hold a record that is to be forgotten, by a request "
            f"of {held[0].asked.time}. `evenslice status {served.dataset}` says more."
        )
        warnings.warn(message, OpenRequestWarning, stacklevel=5)
    trained = Dataset(**served.facts.settings) if served.facts else configured.get(served.dataset)
    return _predictor(model, trained)


def _predictor(model: ServedModel, trained: Dataset | None) -> Predictor:
    """`trained` says how the training file was laid out. Only a working folder knows that."""
    manifest = model.manifest
    notation = manifest.records.get("notation")
    has_header = not (notation and notation["width"])
    written = Dataset.model_construct(**manifest.notation)
    settings = trained or written.model_copy(update={"header": has_header})
    return Predictor(
        settings, manifest.records, manifest.seen_values, model.predict_encoded, model.version
    )
