"""The lines of the journal. It cannot be redacted, so none holds a cell, class, group or metric."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

Cause = Literal["deletion list", "source changed"]
# The checks of an export that the user can waive, with --allow-vanished and --allow-worse.
Waiver = Literal["vanished", "worse"]
Result = Literal["verified", "failed", "not comparable"]


class Line(BaseModel):
    format_version: Literal[3, 4] = 4
    line: int = 0
    time: str = ""
    # The SHA-256 of the line before.
    previous: str = ""


class IdColumn(BaseModel, frozen=True):
    """What the ids on a dataset's deletion list refer to."""

    # None where the records bring their own names, as images do, or have no ids.
    name: str | None
    has_ids: bool = True

    def __str__(self) -> str:
        if self.name:
            return f'column "{self.name}"'
        return "the records' own names" if self.has_ids else "no column"


class Declared(Line):
    """Says where a dataset's records come from and whose they are, as its config has it."""

    event: Literal["declared"] = "declared"
    dataset: str
    source: str
    column: IdColumn
    label: str | None = None
    people: str | None = None
    # Whether the config says that ids which only look alike name different people.
    distinct_ids: bool = False
    deletions: str


class Requested(Line):
    event: Literal["requested"] = "requested"
    dataset: str
    # The dataset's requests are numbered from 1.
    number: int = 0
    cause: Cause = "deletion list"
    # The listed ids, or the records that are gone from the source.
    ids: list[str]
    reference: str | None = None
    # When it reached the user, if its row in a table of requests says so.
    received: str | None = None
    later: bool = False
    # After a change of the source: the subjects with no record left, how many records were edited
    # (None if the settings changed too, so that they cannot be counted), and the new export.
    subjects: list[str] = []
    edited: int | None = None
    export: str | None = None


class Withdrawn(Line):
    event: Literal["withdrawn"] = "withdrawn"
    dataset: str
    ids: list[str]


class ToldApart(Line):
    """The user has said that these ids, or these datasets, are about other people."""

    event: Literal["told apart"] = "told apart"
    dataset: str
    ids: list[str] = []
    # For each of them, the listed id that it looks like. A line without these was written without
    # asking the user, so its `ids` settle nothing.
    listed: list[str] = []
    datasets: list[str] = []


class Export(Line):
    event: Literal["export"] = "export"
    dataset: str
    # In memory its fingerprint, and in the file an alias. None if the source was unreadable.
    export: str | None
    outcome: Literal["accepted", "held"]
    # The waivers that it was accepted with, or the one that would have let it through.
    waived: list[Waiver] = []
    needs_waiver: Waiver | None = None


class Found(Line):
    """These requested ids match a record."""

    event: Literal["found"] = "found"
    dataset: str
    ids: list[str]


class Copies(Line):
    """Some photos of this id are also stored under other subjects."""

    event: Literal["copies"] = "copies"
    dataset: str
    id: str
    # The hashes of those copies' contents, and the hashes of their ids.
    photos: list[str]
    records: list[str]


class Erased(Line):
    """The stored files of the requests on these lines are erased, apart from any served model."""

    event: Literal["erased"] = "erased"
    requests: list[int]


class Applied(BaseModel):
    """What a plan took into account: these datasets' requests, up to the one with this hash."""

    datasets: list[str]
    request: str


class Served(Line):
    event: Literal["served"] = "served"
    name: str
    dataset: str
    # None if the model was withdrawn.
    version: str | None
    replaces: str | None = None
    applied: Applied | None


class Versions(BaseModel):
    name: str
    # None once it is out of service.
    version: str | None
    superseded: list[str]


class Completed(Line):
    """Nothing of these datasets holds the records of the requests on these lines."""

    event: Literal["completed"] = "completed"
    requests: list[int]
    datasets: list[str]
    served: list[Versions]
    # The digest of the request's receipt, if that is older than the journal.
    receipt: str | None = None


class Verified(Line):
    event: Literal["verified"] = "verified"
    dataset: str
    name: str
    # A served model's, or None for a study.
    version: str | None = None
    # Set if a study's other arms were left out.
    arm: str | None = None
    result: Result
    applied: Applied

    def covers(self, other: "Verified") -> bool:
        """Whether this verification checked at least what the other one did."""
        is_same = (self.name, self.version) == (other.name, other.version)
        return is_same and self.arm in {None, other.arm}


class Signed(Line):
    """Signs `previous`, and through it every line so far."""

    event: Literal["signed"] = "signed"
    signature: str


class FaultsAccepted(Line):
    event: Literal["faults accepted"] = "faults accepted"
    faults: list[str]


Event = (
    Declared
    | Requested
    | Withdrawn
    | ToldApart
    | Export
    | Found
    | Copies
    | Erased
    | Served
    | Completed
    | Verified
    | Signed
    | FaultsAccepted
)
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="event")])
