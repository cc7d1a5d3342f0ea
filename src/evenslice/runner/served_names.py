"""A served name belongs to the config file that built it, for as long as that file serves it."""

import os
from collections.abc import Sequence
from contextlib import suppress

from evenslice.config.loading import Layer, load_settings, read_config
from evenslice.config.serve import SERVED_STUDY
from evenslice.config.settings import Settings
from evenslice.errors import EvensliceError
from evenslice.serving.folder import model_file
from evenslice.store import files, paths


def claim(settings: Settings, layers: Sequence[Layer], writes: bool) -> None:
    """Raises if these settings would put their own model in the place of another config's."""
    stored = _owners()
    owners = dict(stored)
    for name in settings.serve:
        ours = [
            os.path.relpath(one.file) for one in layers if one.file and _serves(one.given, name)
        ]
        owner = owners.get(name)
        if not owner or owner in ours or not _is_kept_by(owner, name):
            owners[name] = next(iter(ours), None)
        elif not _is_alike(owner, settings, name):
            raise EvensliceError(
                f"serve.{name}: {paths.served(name)} is the model of {owner}, and this config "
                "would replace it with another. Serve this one under another name, or first take "
                f"{name} out of `serve` in {owner}."
            )
    if writes and owners != stored:
        files.write_json(paths.SERVED_BY, {"configs": owners})


def _owners() -> dict[str, str | None]:
    with suppress(files.DamagedFile), files.reading(paths.SERVED_BY):
        return dict(files.read_json(paths.SERVED_BY)["configs"])
    return {}


def _serves(given: object, name: str) -> bool:
    served = given.get("serve") if isinstance(given, dict) else None
    return isinstance(served, dict) and name in served


def _is_kept_by(file: str, name: str) -> bool:
    if not (os.path.exists(model_file(name)) and os.path.exists(file)):
        return False
    with suppress(EvensliceError):
        return _serves(read_config([file]), name)
    return True  # a typo gives no name away


def _is_alike(file: str, settings: Settings, name: str) -> bool:
    def recipe(config: Settings) -> list[object]:
        study = config.served_studies[SERVED_STUDY + name]
        return [config.serve[name], study, config.datasets[study.dataset], config.seed]

    with suppress(EvensliceError):
        return recipe(load_settings([file])) == recipe(settings)
    return False
