"""What the terminal is told during a run, and at its end."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from evenslice.errors import listing, printable
from evenslice.forgetting.lookalikes import Elsewhere, elsewhere
from evenslice.journal import receipts, signing
from evenslice.journal.history import History, Request
from evenslice.store import paths

MOST_RECEIPTS = 20
_shown: set[str] = set()


def warn(text: str) -> None:
    if text not in _shown:
        _shown.add(text)
        print(f"Warning: {printable(text)}", file=sys.stderr)


def note(text: str) -> None:
    if text not in _shown:
        _shown.add(text)
        print(f"Note: {printable(text)}", flush=True)


def show_notes() -> None:
    """Prints the notes that the jobs have left."""
    with suppress(FileNotFoundError):
        for line in Path(paths.NOTES).read_text().splitlines():
            note(json.loads(line))
        os.unlink(paths.NOTES)


def show_receipts(history: History, after_line: int) -> None:
    done = history.completed_after(after_line)
    lines = [line for one in done for line in _lines_about(history, one)]
    lines += [f"Receipt: {one.receipt_path}" for one in done[:MOST_RECEIPTS]]
    if len(done) > MOST_RECEIPTS:
        lines.append(f"And {len(done) - MOST_RECEIPTS:,} more receipts.")
    if lines:
        print("", *map(printable, dict.fromkeys(lines)), sep="\n")
    if history.chain.head[0] > after_line and history.chain.has_lapsed():
        warn(
            f"this run could not sign the journal. Set {signing.VARIABLE} to its key, and "
            "see `evenslice status`."
        )
    for found in living_on(history, done):
        warn(found.message)


def living_on(history: History, requests: list[Request]) -> Iterator[Elsewhere]:
    """Where these requests' people may still be stored, out of the requests' reach."""
    for name in sorted({one.asked.dataset for one in requests}):
        listed = (one for one in requests if one.is_listed and one.asked.dataset == name)
        yield from elsewhere(history, name, [entry for one in listed for entry in one.ids])


def _lines_about(history: History, request: Request) -> Iterator[str]:
    receipt = receipts.receipt_of(history, request)
    source = history.datasets[receipt.dataset].source
    for model in (model for model in receipt.served if model.superseded):
        versions = ", ".join(model.superseded)
        yield f"Delete any copy of served/{model.name} that has the old version {versions}."
    if not request.is_listed:
        edited = "unknown" if receipt.edited is None else f"{receipt.edited:,}"
        yield f"Records gone from {source}: {len(receipt.ids):,}; edited there: {edited}."
    for earlier in sorted(set(receipt.erased_earlier.values())):
        ids = listing(entry for entry, path in receipt.erased_earlier.items() if path == earlier)
        yield f"The records of {ids} had been erased earlier: see {earlier}."
    if receipt.unmatched:
        warn(
            f"no record matches {listing(receipt.unmatched)}, so nothing was erased for that. It "
            "stays on the deletion list. If you expected a match, check the spelling and leading "
            "zeros."
        )
    for source in sorted({history.datasets[name].source for name in request.found_in}):
        source = os.path.abspath(source) if source.startswith("..") else source
        yield (
            f"evenslice never edits your source: remove the records from {source}, and from any "
            "copy of it or of this folder, yourself."
        )
