"""A served model for `predict`: one of this working folder's, or a folder anywhere."""

import os
import warnings
from pathlib import Path

from evenslice.commands.predictor import Predictor
from evenslice.config.dataset import Dataset
from evenslice.config.loading import valid_datasets
from evenslice.errors import EvensliceError, listing
from evenslice.forgetting.intake import open_history
from evenslice.serving import model_format
from evenslice.serving.folder import InService, all_in_service, in_service
from evenslice.serving.model import ServedModel, load_in_working_folder, load_version
from evenslice.store import paths


class OpenRequestWarning(UserWarning):
    """A served model answers although it may hold a record that is to be forgotten."""


def served_predictor(name: str, configfile: str, trust_code: bool) -> Predictor:
    """One version answers for all records, though another be published meanwhile."""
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
    if held := open_history(configured).held_by(model.version, served.dataset):
        message = (
            f"served/{served.name} may still hold a record that is to be forgotten, by a request "
            f"of {held[0].asked.time}. `evenslice status {served.dataset}` says more."
        )
        warnings.warn(message, OpenRequestWarning, stacklevel=5)
    trained = Dataset(**served.facts.settings) if served.facts else configured.get(served.dataset)
    return _predictor(model, trained)


def _predictor(model: ServedModel, trained: Dataset | None) -> Predictor:
    """The model does not record how its training file was laid out, but its working folder does."""
    description = model._description
    has_header = not (notation := description.get("notation")) or not notation["width"]
    settings = trained or model._settings.model_copy(update={"header": has_header})
    seen = model._manifest.seen_values
    return Predictor(settings, description, seen, model._outcomes, model.version)
