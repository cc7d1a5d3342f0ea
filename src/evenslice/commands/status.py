"""`evenslice status`: what is open for a dataset's people, or what has become of one id."""

import sys
from collections.abc import Iterable, Iterator
from datetime import timedelta

from evenslice.commands.answers import Reply
from evenslice.commands.calls import Call
from evenslice.config.loading import load_settings, valid_datasets
from evenslice.datasets.ids.lists import tidy_ids
from evenslice.errors import EvensliceError, listing, printable, suggestion
from evenslice.evaluation.served import Night
from evenslice.forgetting import intake
from evenslice.forgetting.status import (
    DatasetStatus,
    IdStatus,
    ServedStatus,
    Status,
    dataset_status,
    id_status,
)
from evenslice.journal.history import History

MOST_LINES = 20
NIGHTS_SHOWN = 7
NIGHT_HEADER = ["night", "version", "rows", "AUC", "recall", "precision", "least AUC of a group"]


def history_for(configfile: str, name: str, checks_every_line: bool = False) -> History:
    """A history that writes nothing. It knows a dataset even if the config no longer does."""
    history = History(checks_every_line=checks_every_line)
    intake.take_in(history, valid_datasets([configfile]))
    if name not in history.datasets:
        hint = suggestion(name, history.datasets or load_settings([configfile]).datasets)
        raise EvensliceError(f'There is no dataset "{name}". {hint}')
    return history


def answer(call: Call, reply: Reply, name: str, entry: str | None) -> int:
    """Prints the status. It takes no lock, so it answers while another command runs."""
    history = history_for(call.configfile, name, checks_every_line=entry is None)
    reply.answer = found = (
        dataset_status(history, name) if entry is None else id_status(history, name, one_id(entry))
    )
    lines = _of_id(found) if isinstance(found, IdStatus) else _of_dataset(found)
    print(*map(printable, [*lines, *_of_the_disk(found)]), sep="\n")
    show_doubts(found)
    return 1 if found.faults else 0


def one_id(entry: str) -> str:
    if not (ids := tidy_ids([entry])):
        raise EvensliceError("The id is empty. Name the person.")
    return ids[0]


def show_doubts(found: Status) -> None:
    lines = [f"Warning: {one.message}" for one in found.elsewhere]
    if not isinstance(found, IdStatus) or found.state == "open":
        lines += at_most(f"Warning: {one.message}" for one in found.lookalikes)
    lines += at_most(f"Fault in the record: {fault}" for fault in found.faults)
    if found.faults:
        lines += ["Restore receipts/ from a backup. If you cannot, run `evenslice accept-journal`."]
    sys.stderr.writelines(f"{printable(line)}\n" for line in lines)


def at_most(lines: Iterable[str]) -> list[str]:
    found = list(lines)
    if len(found) > MOST_LINES:
        found[MOST_LINES:] = [f"And {len(found) - MOST_LINES:,} more."]
    return found


def _of_dataset(found: DatasetStatus) -> Iterator[str]:
    yield (
        f"{', '.join(found.datasets)}: open requests: {len(found.open):,}; "
        f"receipts: {found.receipts:,}; ids on the deletion list: {found.forgotten:,}; "
        f"last verified: {found.last_verified or 'never'}."
    )
    yield from at_most(
        f"Open for {timedelta(seconds=one.open_seconds)}, since {one.received or one.requested}: "
        f"{listing(one.ids) or 'edited records'}{f' ({one.reference})' if one.reference else ''}. "
        + ("Stored files are erased." if one.files_erased else "Nothing is erased yet.")
        for one in found.open
    )
    if found.held_back_since:
        yield f"An export is held back since {found.held_back_since}. `evenslice run` says why."
    for name, nights in found.nights.items():
        if nights:
            yield (
                f"The nights of served/{name}, on validation records. All but the last line have a "
                "little noise."
            )
            rows = [NIGHT_HEADER, *map(_cells_of, nights[-NIGHTS_SHOWN:])]
            has_groups = any(night.get("group_aucs") for night in nights)
            yield from _in_columns(rows if has_groups else [row[:-1] for row in rows])


def _cells_of(night: Night) -> list[str]:
    """A figure that the night lacks is shown as a dash."""
    groups = night.get("group_aucs", {})
    worst = min(groups, key=groups.__getitem__, default=None)
    shares = night.get("auc"), night.get("recall"), night.get("precision")
    return [
        night["date"],
        night.get("version", "-"),
        f"{night['rows']:,}" if "rows" in night else "-",
        *("-" if share is None else f"{share:.3f}" for share in shares),
        f"{groups[worst]:.3f} ({worst})" if worst else "-",
    ]


def _in_columns(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _of_id(found: IdStatus) -> Iterator[str]:
    yield f'"{found.id}" in {", ".join(found.datasets)}: {found.state}.'
    if found.state == "returned":
        yield "It was erased, but is back in the source and in use. `evenslice forget` bars it."
    elif found.state == "partly erased":
        yield "It left one source, but may still be in use. `evenslice forget` reaches them all."
    elif found.state == "withdrawn":
        yield "The request was withdrawn, so the records may be in use."
    elif found.state == "barred" or not (found.requested or found.stored):
        yield "No record matched this id. If you expected one, check its spelling."
    if found.lookalikes and found.state != "open":
        yield f"Stored ids that look like it: {listing(one.stored_id for one in found.lookalikes)}."
    if found.received:
        yield f"  received   {found.received}"
    if found.requested:
        yield f"  requested  {found.requested}" + (
            f" ({found.reference})" if found.reference else ""
        )
    if found.receipt:
        yield f"  erased     {found.erased or 'nothing'} ({found.receipt})"
        yield f"  verified   {found.verified or 'not yet'}"


def _of_the_disk(found: DatasetStatus | IdStatus) -> Iterator[str]:
    yield from served_lines(found.served)
    if found.verification_failed:
        yield f"The latest verification failed, at {found.verification_failed}."
    if found.leftovers:
        yield f"These files may hold a forgotten record: {listing(found.leftovers, 3)}."
    is_open = found.state == "open" if isinstance(found, IdStatus) else bool(found.open)
    if found.lookalikes:
        is_open = False  # no run can finish it before the user has decided
    if is_open or found.leftovers or any(model.holds_forgotten for model in found.served):
        yield "`evenslice run` finishes what is open, or says what a request is waiting for."
    yield from at_most(f"Accepted fault in the record: {one}" for one in found.accepted_faults)


def served_lines(models: list[ServedStatus]) -> Iterator[str]:
    for model in models:
        holds = (
            ", and may still hold a record that is to be forgotten" if model.holds_forgotten else ""
        )
        yield f"served/{model.name} is version {model.version}{holds}."
