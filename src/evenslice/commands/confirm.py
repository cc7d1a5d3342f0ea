"""`evenslice confirm`: a statement for one person, which names nobody else."""

import shlex
import sys
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from evenslice.commands.answers import Reply
from evenslice.commands.calls import Call
from evenslice.commands.status import history_for, one_id, show_doubts
from evenslice.errors import EvensliceError, printable
from evenslice.forgetting.faults import faults
from evenslice.forgetting.lookalikes import Elsewhere
from evenslice.forgetting.status import IdStatus, ServedStatus, State, id_status, why_it_may_be_held
from evenslice.journal.chain import now
from evenslice.journal.history import History
from evenslice.journal.receipts import JournalLine
from evenslice.journal.signing import VARIABLE, Key

_NO_ERASURE = {
    "open": "its erasure is not finished",
    "withdrawn": "its request was withdrawn",
    "returned": "it is back in the source",
    "partly erased": "it left one source, but may still be in use",
}
_HELD = {
    "ids": "the same or a similar id",
    "photos": "a copy of one of the photos under another subject",
}


class Confirmation(BaseModel):
    """Only those fields of an `IdStatus` that say nothing of other people."""

    dataset: str
    datasets: list[str]
    id: str
    state: State
    requested: str | None
    erased: str | None
    verified: str | None
    served: list[ServedStatus]
    elsewhere: list[Elsewhere]
    # These three are None if the confirmation is refused.
    outcome: Literal["erased", "nothing held"] | None = None
    statement: str | None = None
    journal: JournalLine | None = None
    # The signature of the statement's UTF-8 bytes, in base64. None without a key.
    signature: str | None = None


def answer(call: Call, reply: Reply, name: str, entry: str) -> int:
    history, key = history_for(call.configfile, name, checks_every_line=True), Key.configured()
    found = id_status(history, name, one_id(entry))
    found.faults = faults(history)  # the statement vouches for the whole record
    reply.answer = confirmation = Confirmation.model_validate(found, from_attributes=True)
    # The path of a photo's copy names another subject, so it goes only to standard error.
    confirmation.elsewhere = [
        one.model_copy(update={"ids": [], "message": f"{one.dataset} holds {_HELD[one.kind]}."})
        if one.kind == "photos"
        else one
        for one in found.elsewhere
    ]
    show_doubts(found)
    if why := _why_refused(found, history):
        way = f"`evenslice status {name} {shlex.quote(found.id)}` says more."
        if why == _NO_ERASURE["open"]:
            way = f"`evenslice run` carries it out, and {way}"
        raise EvensliceError(f'"{found.id}" cannot be confirmed: {why}. {way}')
    confirmation.outcome = "erased" if found.erased else "nothing held"
    line, digest = history.chain.stored_head
    confirmation.journal = JournalLine(line=line, sha256=digest)
    lines = _statement(found, confirmation.journal, history)
    confirmation.statement = "".join(f"{printable(text)}\n" for text in lines)
    confirmation.signature = key.sign(confirmation.statement) if key else None
    if history.chain.signed_since and not key:
        print(
            f"Warning: the journal is signed, but this is not. Set {VARIABLE} to its key.",
            file=sys.stderr,
        )
    print(f"{confirmation.statement}Signature: {confirmation.signature or 'none'}")
    return 0


def _why_refused(found: IdStatus, history: History) -> str | None:
    if found.faults:
        return "the record has faults"
    if found.lookalikes and not found.stored:
        return f'"{found.lookalikes[0].stored_id}" is still stored, and may be the same person'
    if found.state in _NO_ERASURE:
        return _NO_ERASURE[found.state]
    if not found.erased and (why := why_it_may_be_held(history, found)):
        return why
    return "a verification failed" if found.verification_failed else None


def _statement(found: IdStatus, head: JournalLine, history: History) -> Iterator[str]:
    """The lines of the statement. They name no ticket, since one may be about other people too."""
    yield "Confirmation of erasure" if found.erased else "Confirmation that nothing is held"
    yield f"Id: {found.id}"
    yield f"Datasets: {', '.join(found.datasets)}"
    if found.received:
        yield f"Received: {found.received}"
    if found.requested:
        yield f"Requested: {found.requested}"
    if found.erased:
        yield f"Erased: {found.erased}"
        yield f"Verified by training afresh: {found.verified or 'not yet'}"
    else:
        yield "No record of this id was found, so there was nothing to erase."
    yield "For these datasets, evenslice keeps no record with this id, and no model trained on one."
    yield from (f"Model in service: {one.name}, version {one.version}" for one in found.served)
    if history.spellings(found.id).isdisjoint(history.barred(found.dataset)):
        left = "The records left the source. " if found.erased else ""
        yield f"{left}The id is not barred from later exports."
    else:
        yield "It keeps the id itself, to leave it out of later exports."
    yield from (
        f"Not covered: the dataset {one.dataset}, which holds {_HELD[one.kind]}."
        for one in found.elsewhere
    )
    yield "Not covered: the source, backups, and copies of earlier models."
    if accepted := len(found.accepted_faults):
        yield f"Faults in the journal that were accepted: {accepted}"
    if since := history.chain.signed_since:
        yield f"Journal signed since: {since}"
    yield f"Journal: line {head.line}, SHA-256 {head.sha256}" if head.line else "Journal: none yet"
    yield f"Issued: {now()}"
