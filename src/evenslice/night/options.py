"""What a night is given: a config, the files that are wanted, and what the command line adds."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Literal, Self

from evenslice.config.base import Given
from evenslice.config.dataset import Dataset
from evenslice.config.loading import Layer, datasets_in, merge, read_layers, validate
from evenslice.config.settings import Settings
from evenslice.errors import EvensliceError, suggestion
from evenslice.journal.events import Waiver
from evenslice.store import paths

READING_RULES = {"infer_schema", "read_parts", "read_export"}


@dataclass
class Config:
    """It has either its `settings` or an `error`."""

    settings: Settings | None = None
    error: EvensliceError | None = None
    # The datasets whose own settings are valid, whatever is wrong with the rest.
    datasets: dict[str, Dataset] = field(default_factory=dict)
    layers: list[Layer] = field(default_factory=list)

    @classmethod
    def of(cls, given: Given, layers: list[Layer]) -> Self:
        try:
            settings = validate(given, layers)
        except EvensliceError as error:
            return cls(error=error, datasets=datasets_in(given), layers=layers)
        return cls(settings, None, settings.datasets, layers)

    @classmethod
    def read(cls, files: Sequence[str], overrides: Given | None = None) -> Self:
        try:
            layers = [*read_layers(files), Layer("--config", overrides or {})]
        except EvensliceError as error:
            return cls(error=error, layers=[Layer(file, {}, file) for file in files])
        return cls.of(reduce(merge, (layer.given for layer in layers)), layers)

    @property
    def files(self) -> list[str]:
        return [os.path.relpath(layer.file) for layer in self.layers if layer.file]


@dataclass(frozen=True)
class Goals:
    """What is to be up to date at the end. With none, the night stops once it has planned."""

    checkpoints: bool = False
    served: bool = False
    # The results of these studies, or of all.
    studies: frozenset[str] = frozenset()
    all_studies: bool = False
    figures: bool = False
    report: bool = False

    @property
    def only_plan(self) -> bool:
        return self == Goals()

    def __or__(self, other: "Goals") -> "Goals":
        return Goals(**{name: value | getattr(other, name) for name, value in vars(self).items()})

    @staticmethod
    def together(several: Iterable["Goals"]) -> "Goals":
        return reduce(Goals.__or__, several, Goals())


_FIGURES = Goals(all_studies=True, figures=True)
_REPORT = _FIGURES | Goals(served=True, report=True)
# By the name of a target rule.
TARGETS = {
    "plan": Goals(),
    "train": Goals(checkpoints=True),
    "evaluate": Goals(all_studies=True),
    "figures": _FIGURES,
    "report": _REPORT,
    "serve": Goals(checkpoints=True, served=True),
    "all": _REPORT | Goals(checkpoints=True),
}


def goals_for_file(file: str) -> Goals | None:
    """What must be built to get this file. None unless it lies where evenslice publishes."""
    match Path(file).parts:
        case (paths.SERVED, _, _):
            return Goals(served=True)
        case (paths.RESULTS, study, _, *_):
            return Goals(studies=frozenset([study]))
        case (paths.REPORTS, "figures", _, name) if not name.startswith("served-"):
            return _FIGURES  # a served model's figures are drawn with the page
        case (paths.REPORTS, "index.html") | (paths.REPORTS, "figures" | "tables", _, _):
            return _REPORT
    return None


def no_such_file(file: str) -> EvensliceError:
    beside = sorted(path.name for path in Path(file).parent.glob("[!.]*.*"))
    return EvensliceError(f"This config makes no {file}. {suggestion(Path(file).name, beside)}")


def are_only_served(targets: Iterable[str]) -> bool:
    return all(one == "serve" or one.startswith(f"{paths.SERVED}/") for one in targets)


@dataclass(frozen=True)
class Selection:
    """Snakemake's --forceall, --forcerun, --until and --omit-from: our rules' names, and files."""

    forces_all: bool = False
    forced: frozenset[str] = frozenset()
    until: frozenset[str] = frozenset()
    omitted: frozenset[str] = frozenset()

    @property
    def is_limited(self) -> bool:
        return bool(self.until or self.omitted)


@dataclass(frozen=True)
class Options:
    goals: Goals
    # Whether the studies are left out of the plan, so that a sample of the records may do.
    only_served: bool = False
    # The checks that a new export need not pass.
    waivers: frozenset[Waiver] = frozenset()
    # Which sources are checked for a new export even if the stored records are enough. `forget`
    # gives "files", so that it waits for no query. Sources of requests are read only with "all".
    looks_at: Literal["all", "files", "none"] = "all"
    selection: Selection = Selection()
