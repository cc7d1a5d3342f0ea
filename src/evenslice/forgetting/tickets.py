"""The requests by their reference: what a ticket system needs to close each ticket."""

from collections import defaultdict
from collections.abc import Collection
from typing import Literal

from pydantic import BaseModel

from evenslice.journal import receipts
from evenslice.journal.history import History, Request


class Ticket(BaseModel):
    reference: str
    # `barred` if no record matched any of its ids.
    state: Literal["open", "erased", "barred", "withdrawn"]
    ids: list[str]
    received: str | None
    requested: str
    # These three are filled in once the ticket can be closed.
    completed: str | None = None
    unmatched: list[str] | None = None
    receipts: list[str] = []


def tickets(
    history: History, requests: list[Request], unsettled: Collection[Request]
) -> list[Ticket]:
    by_reference: dict[str, list[Request]] = defaultdict(list)
    for request in requests:
        if request.asked.reference:
            by_reference[request.asked.reference].append(request)
    return [_ticket(history, *entry, unsettled) for entry in by_reference.items()]


def _ticket(
    history: History, reference: str, requests: list[Request], unsettled: Collection[Request]
) -> Ticket:
    standing = [one for one in requests if one.stands]
    ids = [entry for one in standing for entry in one.ids]
    ticket = Ticket(
        reference=reference,
        state="open" if standing else "withdrawn",
        ids=list(dict.fromkeys(ids or (entry for one in requests for entry in one.asked.ids))),
        received=min((one.asked.received for one in requests if one.asked.received), default=None),
        requested=requests[0].asked.time,
    )
    if standing and not any(one in unsettled for one in standing):
        ticket.completed = max(one.completed.time for one in standing if one.completed)
        ticket.unmatched = receipts.unmatched(history, requests[0].asked.dataset, ticket.ids)
        ticket.receipts = [one.receipt_path for one in standing]
        ticket.state = "barred" if ticket.unmatched == ticket.ids else "erased"
    return ticket
