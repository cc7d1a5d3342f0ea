"""Which config owns what, where several share a folder.

A served name belongs to the config file that built it, for as long as that file serves it. A source
belongs to the owner of the first name that was served from it.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from evenslice.config.build_targets import ServedName
from evenslice.config.loading import Layer, load_settings, read_config
from evenslice.config.settings import Settings
from evenslice.datasets.fingerprint import fingerprint
from evenslice.errors import EvensliceError
from evenslice.journal.history import History
from evenslice.night.options import Config
from evenslice.plan import stored
from evenslice.serving.folder import model_file
from evenslice.store import files, paths


@dataclass
class Owner:
    config_file: str
    # The model that it serves from the source, and its own name for the dataset.
    served_name: str
    dataset: str

    def has_accepted(self, history: History, dataset: str, export: str | None) -> bool:
        """Whether this export, read for another config's `dataset`, is the owner's accepted one."""
        if history.is_latest_accepted(self.dataset, export):
            return True
        if dataset == self.dataset:
            return False
        # The other dataset may have a test file of its own, and so another fingerprint.
        with suppress(EvensliceError, OSError):
            settings = last.datasets.get(self.dataset) if (last := self.last_settings()) else None
            if settings and not settings.query:
                return history.is_latest_accepted(self.dataset, fingerprint(settings))
        return False

    def last_settings(self) -> Settings | None:
        """The settings that its model was last planned with."""
        build_target = ServedName(self.served_name)
        with suppress(EvensliceError, KeyError):
            return stored.last_context(stored.last_plans()[build_target], [build_target]).settings
        return None


def other_owner(history: History, dataset: str, config: Config) -> Owner | None:
    """The owner of this dataset's source, unless it has none or this config is it."""
    source, config_files = history.datasets[dataset].source, _files_by_served_name()
    served_from = {event.name: event.dataset for event in history.served}
    for name, theirs in served_from.items():
        declared, file = history.datasets.get(theirs), config_files.get(name)
        if declared and declared.source == source and file and _still_serves(file, name):
            owner = Owner(file, name, theirs)
            return None if _speaks_for(owner, config) else owner
    return None


def _speaks_for(owner: Owner, config: Config) -> bool:
    """Whether this config is the owner. It is not if a second file, or --config, changes the
    owner's dataset or seed: that is an experiment, and must not accept an export."""
    if owner.config_file not in config.files:
        return False
    if not config.settings or sum(1 for layer in config.layers if layer.given) == 1:
        return True
    ours = config.settings.datasets.get(owner.dataset), config.settings.seed
    with suppress(EvensliceError):
        alone = load_settings([owner.config_file])
        if ours == (alone.datasets.get(owner.dataset), alone.seed):
            return True
    last = owner.last_settings()  # the model may always have been built with them
    return not last or ours == (last.datasets.get(owner.dataset), last.seed)


def claim_names(settings: Settings, layers: Sequence[Layer], history: History) -> None:
    """Raises if these settings would put their own model in the place of another config's."""
    before = _files_by_served_name()
    config_files, published = dict(before), {event.name for event in history.served}
    for name in settings.serve:
        ours = [
            os.path.relpath(one.file) for one in layers if one.file and _serves(one.given, name)
        ]
        its_file = config_files.get(name)
        was_built = name in published or os.path.exists(model_file(name))
        if not its_file or its_file in ours or not (was_built and _still_serves(its_file, name)):
            config_files[name] = next(iter(ours), None)
        elif not _is_alike(its_file, settings, name):
            raise EvensliceError(
                f"serve.{name}: {paths.served(name)} is the model of {its_file}, and this config "
                "would replace it with another. Serve this one under another name, or first take "
                f"{name} out of `serve` in {its_file}."
            )
    if history.writes and config_files != before:
        files.write_json(paths.SERVED_BY, {"configs": config_files})


def _files_by_served_name() -> dict[str, str | None]:
    with suppress(files.DamagedFile), files.reading(paths.SERVED_BY):
        return dict(files.read_json(paths.SERVED_BY)["configs"])
    return {}


def _serves(given: object, name: str) -> bool:
    served = given.get("serve") if isinstance(given, dict) else None
    return isinstance(served, dict) and name in served


def _still_serves(file: str, name: str) -> bool:
    if not os.path.exists(file):
        return False
    with suppress(EvensliceError):
        return _serves(read_config([file]), name)
    return True  # a config with a typo keeps its served names


def _is_alike(file: str, settings: Settings, name: str) -> bool:
    """Whether the file and these settings would serve the same model under this name."""

    def recipe(config: Settings) -> list[object]:
        study = config.study_of(ServedName(name))
        return [config.serve[name], study, config.datasets[study.dataset], config.seed]

    with suppress(EvensliceError):
        return recipe(load_settings([file])) == recipe(settings)
    return False
