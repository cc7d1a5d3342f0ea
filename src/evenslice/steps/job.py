"""What a running job is told, and what the jobs of one run tell each other."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

from evenslice.errors import EvensliceError
from evenslice.plan.specs import StoredSurvey
from evenslice.plan.tasks import read_spec
from evenslice.store import files, paths, seals

if TYPE_CHECKING:
    from evenslice.plan.blueprint import Blueprint


class Intent(BaseModel):
    """What the run is to build, and from which exports."""

    survey: StoredSurvey
    # By dataset. None for a source that this run does not read.
    fingerprints: dict[str, str | None]
    # The checks of an export that are waived: "vanished", "worse".
    allowed: list[str]


class PlanOutcome(BaseModel):
    key: str
    # The datasets that could not be planned, but can be once an error is put right.
    blocked: list[str]


def tell(kind: Literal["Error", "Warning", "Note"], text: str) -> None:
    """For the terminal. An error fails the run, but only after all else has been done."""
    with open(paths.MESSAGES, "a") as file:
        file.write(json.dumps([kind, text]) + "\n")


def note_progress(doing: str, fraction: float) -> None:
    Path(paths.PROGRESS).write_text(f"{doing}: {fraction:.0%}")


@dataclass
class Job:
    output: str
    # Writes the output's seal. The runner calls it once the step has succeeded.
    sealing: Callable[[], None] | None = None

    @cached_property
    def intent(self) -> Intent:
        return Intent(**files.read_json(paths.INTENT))

    @cached_property
    def planned(self) -> PlanOutcome:
        is_trial = not Path(paths.PLANNED).exists() and paths.is_artifact(self.output)
        path = paths.trial(paths.dataset_of(self.output)) if is_trial else paths.PLANNED
        return PlanOutcome(**files.read_json(path))

    @cached_property
    def blueprint(self) -> "Blueprint":
        from evenslice.plan.blueprint import Blueprint

        return Blueprint.read(self.planned.key)

    @cached_property
    def spec(self) -> Any:
        return read_spec(self.planned.key, self.output)

    def confirm_plan(self) -> None:
        """A job that outlived its run must not write what an erasure has since removed."""
        read_spec(self.planned.key, self.output)

    def intact(self, needed: str) -> str:
        if not seals.is_intact(needed):
            Path(paths.seal(needed)).unlink(missing_ok=True)
            raise EvensliceError(f"{needed} is damaged. Run again to rebuild it.")
        return needed

    def discard(self, spent: list[str]) -> None:
        """What the plan names only as a step on the way."""
        files.remove(*(name for one in spent for name in (one, paths.seal(one))))
        files.remove(
            *(paths.beside("curves", one) for one in spent if paths.kind_of(one) == "checkpoints")
        )

    def seal(self, companions: Iterable[str] = (), facts: seals.Facts | None = None) -> None:
        self.sealing = partial(seals.seal, self.output, companions, facts)
