"""`evenslice predict` on a served name: score a file with the model that is in service."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.config.loading import valid_datasets
from evenslice.datasets.unlabelled import read_unlabelled
from evenslice.errors import EvensliceError, listing
from evenslice.evaluation.ensemble import as_predictions
from evenslice.forgetting.intake import open_history
from evenslice.serving.folder import all_in_service, in_service
from evenslice.serving.model import load_in_working_folder
from evenslice.store import paths
from evenslice.store.locations import Location


class OpenRequestWarning(UserWarning):
    """A served model answers although it may hold a record that is to be forgotten."""


def predict_served(
    name: str,
    source: Path | Location | pd.DataFrame | Dataset,
    configfile: str,
    reading: dict[str, str | None],
    trust_code: bool,
) -> pd.DataFrame:
    if not (served := in_service(name)):
        others = [one.name for one in all_in_service()]
        hint = (
            f"Served are {listing(sorted(others))}."
            if others
            else "Add serve: to the config, and run it."
        )
        raise EvensliceError(f'No model "{name}" is served. For a study, give --arm. {hint}')
    model = load_in_working_folder(paths.served(name), trust_code)
    configured = valid_datasets([configfile])
    if held := open_history(configured).held_by(served.version, served.dataset):
        message = (
            f"served/{name} may still hold a record that is to be forgotten, by a request of "
            f"{held[0].asked.time}. `evenslice status {served.dataset}` says more."
        )
        warnings.warn(message, OpenRequestWarning, stacklevel=3)
    # The file is read as the training file was, which the model itself does not record.
    trained = Dataset(**served.facts.settings) if served.facts else configured.get(served.dataset)
    settings = (trained or model._settings).model_copy(
        update={k: v for k, v in reading.items() if v}
    )
    ids, batches = read_unlabelled(
        source, settings, model._description, model._manifest.seen_values
    )
    predicted, probabilities = map(np.concatenate, zip(*map(model._outcomes, batches), strict=True))
    predictions = as_predictions(probabilities, model.classes_.tolist())
    predictions["predicted"] = pd.array(model.classes_[predicted], dtype="str")
    predictions.insert(0, "id", pd.array(ids, dtype="str"))
    return predictions
