"""What a job is told: its run and its output."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenslice.jobs.plan import read_spec
from evenslice.store import files, paths

if TYPE_CHECKING:
    from evenslice.jobs.blueprint import Blueprint


@dataclass
class Context:
    run: str
    output: str

    @cached_property
    def blueprint(self) -> "Blueprint":
        from evenslice.jobs.blueprint import Blueprint
        from evenslice.jobs.survey import Survey

        return Blueprint(Survey.from_dict(files.read_json(paths.survey(self.run))))

    @property
    def plan(self) -> str:
        return paths.plan(self.run)

    @cached_property
    def spec(self) -> dict[str, Any]:
        return read_spec(self.plan, self.output)

    def confirm_plan(self) -> None:
        """A job that outlived its run must not write what an erasure has since removed."""
        read_spec(self.plan, self.output)

    def clear_stamps(self) -> None:
        """Call before changing fixed-name files, and `stamp` after."""
        for stamp in Path(self.output).parent.glob("*"):
            stamp.unlink()

    def stamp(self) -> None:
        files.write_bytes(self.output, b"")
