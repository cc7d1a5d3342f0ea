"""Turns Snakemake's `config` into our settings, as if our own commands had read the files."""

from pathlib import Path
from typing import Any

from snakemake.common.configfile import load_configfile

from evenslice.config.base import Given
from evenslice.config.loading import Layer, default_file, merge, read_config
from evenslice.config.settings import Settings
from evenslice.errors import EvensliceError
from evenslice.night.options import Config

# Snakemake reads this key of any workflow's config.
PATHVARS = "pathvars"


def config_of(workflow: Any, config: Given, validates: bool) -> Config:
    """Return the checked settings. Without `validates`, only fill in `config` for the rules."""
    try:
        if not validates:
            _fill_config(workflow, config)
            return Config()
        return Config.of(*_given_in(workflow, config))
    except EvensliceError as error:
        return Config(error=error, layers=[Layer(default_file(), {}, default_file())])


def _fill_config(workflow: Any, config: Given) -> list[Layer]:
    """Read the default file into `config`, unless that has its settings from elsewhere.

    A `configfile:` line would not do: --configfile would then add to the file, not replace it.
    """
    overrides = workflow.config_settings.config
    if (config and workflow.configfiles) or "datasets" in config.keys() - overrides.keys():
        return []
    layer = Layer(default_file(), read_config([default_file()]), default_file())
    config.update(merge(layer.given, config))
    return [layer]


def _given_in(workflow: Any, config: Given) -> tuple[Given, list[Layer]]:
    """Return the settings as they were written, and each file or option that has given some."""
    layers, given = _fill_config(workflow, config), dict(config)
    # Those of the command line come first in Snakemake's list, and last in its merging.
    by_option = list(workflow.config_settings.configfiles)
    for file in reversed([*workflow.configfiles[len(by_option) :], *by_option]):
        for theirs, ours in _readings(file):
            given = _as_written(given, theirs, ours)
            layers.insert(0, Layer(Path(file).name, ours, file))
    given.pop(PATHVARS, None)
    return given, [*layers, Layer("--config", dict(workflow.config_settings.config))]


def _readings(file: str | Path) -> list[tuple[Any, Any]]:
    """Return pairs of what Snakemake reads in a file and what we read in it.

    There is one for the whole file, and one for each section that a module may get as its config.
    """
    theirs = load_configfile(file)
    if not any(map(_has_settings, [theirs, *theirs.values()])):
        return []
    if "__use_yte__" in (ours := read_config([file])):  # a template, which only Snakemake expands
        ours = theirs
    pairs = [(theirs, ours), *((theirs.get(key), ours[key]) for key in ours)]
    return [pair for pair in pairs if _has_settings(pair[1])]


def _has_settings(section: Any) -> bool:
    return isinstance(section, dict) and bool(section.keys() & Settings.model_fields)


def _as_written(value: Any, theirs: Any, ours: Any) -> Any:
    """Snakemake reads YAML 1.1, in which the class `yes` is true and the id `010` is 8.

    Our commands read YAML 1.2, and must find the same settings. So whatever is still as Snakemake
    read it from the file is replaced by our reading.
    """
    if not all(isinstance(one, dict) for one in (value, theirs, ours)):
        return ours if type(value) is type(theirs) and value == theirs else value
    respelled = zip(
        (key for key in theirs if key not in ours),
        (key for key in ours if key not in theirs),
        strict=False,
    )
    our_key = {key: key for key in theirs if key in ours} | dict(respelled)
    return {
        our_key.get(key, key): _as_written(one, theirs[key], ours[our_key[key]])
        if key in our_key
        else one
        for key, one in value.items()
    }
