"""Checks the record itself: the journal's chain, its signatures, and every receipt."""

from collections.abc import Iterator

from evenslice.forgetting import upgrade
from evenslice.journal import receipts
from evenslice.journal.history import History


def faults(history: History) -> list[str]:
    """Where the journal and its receipts are not as they were written."""
    return history.chain.unaccepted([*history.chain.faults(), *_of_receipts(history)])


def _of_receipts(history: History) -> Iterator[str]:
    issued, stored = receipts.issued(history), set(receipts.stored())
    yield from (f"{path} is not in the journal." for path in sorted(stored - issued.keys()))
    for path, request in issued.items():
        old = request.completed and request.completed.receipt
        if path not in stored:
            way = "" if old else " `evenslice run` writes it again."
            yield f"{path} was removed.{way}"
        elif old and upgrade.digest_of(path) != old:
            yield f"{path} was changed."
        elif not old and _content(path) != receipts.content_of(history, request):
            yield f"{path} was changed. Remove it, and `evenslice run` writes it again."


def _content(path: str) -> bytes:
    """Twice as quick as `Path.read_bytes`, and there may be tens of thousands."""
    with open(path, "rb", buffering=0) as file:
        return file.read()
