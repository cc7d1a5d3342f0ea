"""Checks the record itself: the journal's chain, its signatures, and every receipt."""

from collections.abc import Iterable, Iterator

from evenslice.forgetting import upgrade
from evenslice.journal import receipts
from evenslice.journal.history import History, Request


def faults(history: History) -> list[str]:
    """Every place where the journal or a receipt is not as it was written."""
    issued = receipts.issued(history)
    added = [f"{path} is not in the journal." for path in receipts.stored() if path not in issued]
    changed = _of_receipts(history, issued.values())
    return history.chain.unaccepted([*history.chain.faults(), *added, *changed])


def faults_concerning(history: History, requests: Iterable[Request]) -> list[str]:
    """The faults in the journal, and in the receipts of only these requests."""
    return history.chain.unaccepted([*history.chain.faults(), *_of_receipts(history, requests)])


def _of_receipts(history: History, requests: Iterable[Request]) -> Iterator[str]:
    for request in requests:
        if not request.completed:
            continue
        # A receipt that is older than the journal cannot be written again from it.
        path, old_digest = request.receipt_path, request.completed.receipt
        if (content := _content(path)) is None:
            way = "" if old_digest else " `evenslice run` writes it again."
            yield f"{path} was removed.{way}"
        elif old_digest:
            if upgrade.digest_of(path) != old_digest:
                yield f"{path} was changed."
        elif content != receipts.content_of(history, request):
            yield f"{path} was changed. Remove it, and `evenslice run` writes it again."


def _content(path: str) -> bytes | None:
    try:
        # This is twice as quick as `Path.read_bytes`, and there may be tens of thousands.
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
