"""`evenslice predict` on a served name: score a file with the model that is in service."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.unlabelled import read_unlabelled
from evenslice.errors import EvensliceError, listing
from evenslice.evaluation.ensemble import as_predictions
from evenslice.forgetting import declared
from evenslice.forgetting.ledger import Ledger
from evenslice.forgetting.status import open_requests
from evenslice.serving.folder import in_service
from evenslice.serving.model import load_in_working_folder
from evenslice.store import paths


class OpenRequestWarning(UserWarning):
    """A served model answers although a request to forget is still open."""


def predict_served(
    name: str, source: Path | pd.DataFrame, configfile: str, reading: dict[str, str | None]
) -> pd.DataFrame:
    if not (served := in_service(name)):
        others = [
            folder.name for folder in Path(paths.SERVED).glob("*/") if in_service(folder.name)
        ]
        hint = (
            f"Served are {listing(sorted(others))}."
            if others
            else "Add serve: to the config, and run it."
        )
        raise EvensliceError(f'No model "{name}" is served. For a study, give --arm. {hint}')
    model = load_in_working_folder(paths.served(name))
    configured = declared.in_config([configfile]).get(served.dataset)
    # The file is read as the training file was, which the model itself does not record.
    trained = Dataset.model_validate(served.seal.facts["settings"]) if served.seal else configured
    if waiting := open_requests(served.dataset, configured or trained or model._settings):
        message = (
            f"A request to forget has been open since {waiting[0]['requested']}, so {name} may "
            f"still hold the record. `evenslice status {served.dataset}` says more."
        )
        warnings.warn(message, OpenRequestWarning, stacklevel=3)
    elif not served.seal and Ledger.load(served.dataset).receipts:
        message = (
            f"served/{name} is not the version that was last built, so it may hold a forgotten "
            "record. Run `evenslice run serve`."
        )
        warnings.warn(message, OpenRequestWarning, stacklevel=3)
    settings = (trained or model._settings).model_copy(
        update={k: v for k, v in reading.items() if v}
    )
    ids, batches = read_unlabelled(
        source, settings, model._description, model._manifest["seen_values"]
    )
    predicted, probabilities = map(np.concatenate, zip(*map(model._outcomes, batches), strict=True))
    predictions = as_predictions(probabilities, model.classes_.tolist())
    predictions["predicted"] = pd.array(model.classes_[predicted], dtype="str")
    predictions.insert(0, "id", pd.array(ids, dtype="str"))
    return predictions
