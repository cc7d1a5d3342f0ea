"""Receipts. Each is a view of the journal, so nothing in it depends on a record's content."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from evenslice.journal.events import Cause, Versions
from evenslice.journal.history import History, Request
from evenslice.store import artifacts, files, paths

NAME = r"\d{4}-\d\d-\d\dT\d{6}-\d{4,}\.json"


class JournalLine(BaseModel):
    line: int
    sha256: str


class Receipt(BaseModel):
    """docs/reference/journal.md explains the fields."""

    format_version: Literal[3] = 3
    dataset: str
    number: int
    outcome: Literal["erased", "erased earlier", "no record matched"]
    cause: Cause
    ids: list[str]
    column: str
    unmatched: list[str]
    erased_earlier: dict[str, str]
    subjects: list[str]
    edited: int | None
    requested: str
    files_erased: str | None
    completed: str
    reference: str | None
    # Left out if it is not known, so that older receipts stay as they are.
    received: str | None = Field(exclude_if=lambda time: time is None)
    later: bool
    datasets: list[str]
    served: list[Versions]
    journal: JournalLine


def erasure_of(history: History, spellings: set[str], request: Request) -> Request | None:
    """The request that erased this id's records: the given one, an earlier one, or None."""
    assert request.completed
    for one in reversed(history.requests.naming(spellings)):
        is_before = one.completed and one.completed.line < request.completed.line
        if one is request or (is_before and one.asked.dataset in request.completed.datasets):
            # A record that left the source says nothing of a subject with the same id.
            is_of_subjects = not (one.is_listed or one is request)
            if spellings & one.subjects if is_of_subjects else one.had(spellings):
                return one
    return None


def unmatched(history: History, dataset: str, ids: Iterable[str]) -> list[str]:
    """Those of the ids for which no request has found a record among this dataset's people."""
    people = history.people(dataset)
    return [
        entry
        for entry in ids
        if not any(
            one.asked.dataset in people and one.had(history.spellings(entry))
            for one in history.naming(entry)
        )
    ]


def receipt_of(history: History, request: Request) -> Receipt:
    """The receipt of a completed request.

    `check.py` works out the same by itself. So that an auditor's copy of it keeps working, a new
    field must only repeat one of `Requested`.
    """
    assert request.completed
    asked, completed, ids = request.asked, request.completed, request.completed_ids
    unfound = {one: erasure_of(history, {one}, request) for one in ids if one not in request.found}
    earlier = {entry: erasure.receipt_path for entry, erasure in unfound.items() if erasure}
    is_erasure = len(unfound) < len(ids) or not request.is_listed
    return Receipt(
        dataset=asked.dataset,
        number=asked.number,
        outcome="erased" if is_erasure else "erased earlier" if earlier else "no record matched",
        cause=asked.cause,
        ids=ids,
        column=str(request.column or ""),
        unmatched=sorted(unfound.keys() - earlier.keys()),
        erased_earlier=earlier,
        subjects=asked.subjects,
        edited=asked.edited,
        requested=asked.time,
        files_erased=request.erased,
        completed=completed.time,
        reference=asked.reference,
        received=asked.received,
        later=asked.later,
        datasets=completed.datasets,
        served=completed.served,
        journal=JournalLine(line=completed.line, sha256=request.completed_hash),
    )


def content_of(history: History, request: Request) -> bytes:
    return receipt_of(history, request).model_dump_json(indent=1).encode() + b"\n"


def issued(history: History) -> dict[str, Request]:
    return {one.receipt_path: one for one in history.requests.all() if one.completed}


def stored() -> Iterator[str]:
    for folder in sorted(Path(paths.RECEIPTS).glob("*/")):
        yield from artifacts.matching(str(folder), NAME)


def write(history: History, requests: Iterable[Request]) -> None:
    for request in requests:
        if request.completed and not request.completed.receipt:
            files.write_bytes(request.receipt_path, content_of(history, request))


def write_missing(history: History) -> None:
    """A receipt is missing if a command was killed before it wrote it, or if it was removed."""
    write(history, history.requests.without_receipt(set(stored())))
