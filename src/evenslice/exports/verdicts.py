"""What has come of an export so far."""

import os
from typing import Self

from pydantic import BaseModel

from evenslice.errors import EvensliceError
from evenslice.journal.events import Applied, Waiver
from evenslice.store import files


class FailedCheck(EvensliceError):
    """An export's data fails a check that the user can waive."""

    def __init__(self, message: str, waiver: Waiver) -> None:
        super().__init__(message)
        self.waiver: Waiver = waiver


class Verdict(BaseModel):
    """With neither `records` nor a `refusal`, nothing is known of the export's data."""

    # Its fingerprint, if the source could be read.
    export: str | None = None
    # Its stored records, if it has passed so far.
    records: str | None = None
    # Why its data is held back, and the waiver that would let it through.
    refusal: str | None = None
    waiver: Waiver | None = None
    # Why it was not looked at. A job that fails has shown its own cause.
    error: str | None = None
    # The requests that were known when it was read.
    applied: Applied | None = None
    # The last accepted records, if the served models are to be compared on them.
    compared_with: str | None = None
    # Why it is to be held back, unless a served model's trial shows that it is a repair.
    doubt: str | None = None
    is_a_repair: bool = False
    remarks: list[str] = []

    def held(self, refusal: str, waiver: Waiver | None = None) -> "Verdict":
        return Verdict(export=self.export, refusal=refusal, waiver=waiver)

    @classmethod
    def stored_at(cls, path: str) -> Self:
        """As a job has left it, if the job came that far."""
        return cls(**files.read_json(path)) if os.path.exists(path) else cls()

    def write(self, path: str) -> None:
        files.write_json(path, self.model_dump())
