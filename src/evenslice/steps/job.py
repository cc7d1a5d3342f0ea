"""A running job: its output, the plan that it belongs to, and its spec in that plan."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Generic, TypeVar

from evenslice.errors import EvensliceError
from evenslice.plan.plan_inputs import PlanInputs
from evenslice.plan.tasks import read_spec
from evenslice.store import checksums, files, paths

Spec = TypeVar("Spec")


def note(text: str) -> None:
    """Leave a note that the terminal shows once the step's jobs have ended."""
    with open(paths.NOTES, "a") as file:
        file.write(json.dumps(text) + "\n")


def note_progress(doing: str, fraction: float) -> None:
    Path(paths.PROGRESS).write_text(f"{doing}: {fraction:.0%}")


@dataclass
class Job(Generic[Spec]):
    output: str
    plan_key: str
    # Writes the output's checksum file. The runner calls it once the step has succeeded.
    checksum_writer: Callable[[], None] | None = None

    @cached_property
    def plan_inputs(self) -> PlanInputs:
        return PlanInputs.read(self.plan_key)

    @cached_property
    def spec(self) -> Spec:
        return read_spec(self.plan_key, self.output)

    def confirm_plan(self) -> None:
        """Raise if the plan is gone, so that a job cannot write what an erasure has removed."""
        read_spec(self.plan_key, self.output)

    def intact(self, needed: str) -> str:
        """Return the path of an input, after checking that it is undamaged."""
        if not checksums.is_intact(needed):
            Path(paths.checksum_file(needed)).unlink(missing_ok=True)
            raise EvensliceError(f"{needed} is damaged. Run again to rebuild it.")
        return needed

    def discard(self, spent: list[str]) -> None:
        """Remove artifacts that were needed only on the way to this job's output."""
        files.remove(*(name for one in spent for name in (one, paths.checksum_file(one))))
        files.remove(
            *(paths.beside("curves", one) for one in spent if paths.kind_of(one) == "checkpoints")
        )

    def write_checksums(
        self, companions: Iterable[str] = (), facts: checksums.Facts | None = None
    ) -> None:
        """Have the output's checksum file written once the step has succeeded."""
        self.checksum_writer = partial(checksums.write, self.output, companions, facts)
