"""`evenslice forget`: accept a request, erase what holds the records, and retrain.

`--later` must be quick, so what it does not need is imported where it is used.
"""

import sys
from collections.abc import Mapping
from dataclasses import replace

from pydantic import BaseModel

from evenslice.commands.answers import Reply
from evenslice.commands.calls import Call
from evenslice.commands.known_ids import check_known
from evenslice.commands.status import at_most, history_for, served_lines
from evenslice.config.dataset import Dataset
from evenslice.config.loading import valid_datasets
from evenslice.datasets.ids import lists
from evenslice.datasets.ids.request_rows import RequestRow
from evenslice.errors import EvensliceError, failures, show_failure
from evenslice.forgetting import intake, lookalikes
from evenslice.forgetting.lookalikes import Elsewhere, Lookalike
from evenslice.forgetting.status import ServedStatus, served_status
from evenslice.journal import receipts
from evenslice.journal.history import History
from evenslice.night import notices
from evenslice.night.folder import keep_private, lock_folder

# The exit status of a request that is on the list, but has no receipt yet.
UNFINISHED = 4


class Forgetting(BaseModel, extra="allow"):
    """The answer of `forget`. A request that is carried out adds the fields of `Effects`."""

    dataset: str
    ids: list[str]
    datasets: list[str] = []
    accepted: bool = False
    finished: bool = False
    receipts: list[str] = []
    served: list[ServedStatus] = []
    elsewhere: list[Elsewhere] = []
    # The stored ids that keep the request open, because they may name the same people.
    lookalikes: list[Lookalike] = []
    # The ids that no record matched. None until the request is finished.
    unmatched: list[str] | None = None
    # The lines that a dry run prints.
    dry_run: list[str] | None = None


def answer(
    call: Call,
    reply: Reply,
    dataset: str,
    ids: list[str],
    from_file: str | None,
    later: bool,
    reference: str | None,
    dry_run: bool,
    allow_unknown: bool,
) -> int:
    reply.answer = response = Forgetting(dataset=dataset, ids=ids)
    datasets, history = valid_datasets([call.configfile]), history_for(call.configfile, dataset)
    _check_settings(history, dataset, datasets)
    rows = [RequestRow(entry) for entry in lists.tidy_ids(ids)]
    if from_file:
        rows += _rows_in(from_file, history, dataset, datasets)
    response.ids = ids = _checked([row.id for row in rows], reference)
    check_known(history, dataset, datasets, ids, allow_unknown)
    response.datasets = sorted(history.people(dataset))
    response.elsewhere = list(lookalikes.elsewhere(history, dataset, ids))
    for found in response.elsewhere:
        notices.warn(found.message)
    if dry_run:
        from evenslice.commands.preview import preview

        response.dry_run = list(preview(call.configfile, history, dataset, ids))
        print(*response.dry_run, sep="\n")
        return 0

    keep_private(datasets, with_receipts=False)  # it writes none, and a night sees to the others
    history = intake.take_in(History.writer(reader=history), datasets)
    new = _accept(history, dataset, rows, reference, later)
    if later and history.failure:  # without --later it goes on, since erasing may free the disk
        raise history.failure
    response.accepted = True
    counts = f"{new:,}; there already: {len(ids) - new:,}"
    print(f"Accepted. New on {history.datasets[dataset].deletions}: {counts}.", flush=True)
    if later:
        print("Nothing is erased yet. The next `evenslice run` or `evenslice forget` does that.")
    else:
        try:
            effects = _carry_out(call, response.datasets)
            reply.answer = response = response.model_copy(update=dict(effects))
        except (EvensliceError, OSError) as error:
            show_failure(error)
        history = intake.open_history(datasets, writes=True)
    _note_outcome(history, response)
    if not (later or response.finished):
        response.lookalikes = lookalikes.stored(history, dataset, ids)
    reply.error = "\n".join(failures) or None
    if later or response.finished:
        return 0
    holding = [model for model in response.served if model.holds_forgotten]
    lines = ["The request is accepted, but not finished.", *served_lines(holding)]
    way = "Put the error right, and run this command again."
    if response.lookalikes:
        way = "Decide about the ids that look alike, as above, and then run `evenslice run`."
    print(*lines, way, sep="\n", file=sys.stderr)
    return UNFINISHED


def _check_settings(history: History, name: str, datasets: Mapping[str, Dataset]) -> None:
    if name in datasets:
        intake.require_ids(name, datasets[name])
        intake.check_column(history, name, datasets[name])
    own = history.datasets[name]
    for other in (history.datasets[one] for one in datasets):
        if other.source == own.source and other.column != own.column:
            raise EvensliceError(
                f"datasets.{other.dataset} reads the same source as {name}, but names its records "
                "differently, so it would keep them. Give both the same id and subject."
            )


def _rows_in(
    file: str, history: History, name: str, datasets: Mapping[str, Dataset]
) -> list[RequestRow]:
    from evenslice.datasets.ids.exported import read_request_table

    source = datasets[name].requests if name in datasets else None
    date_format = source.date_format if source else None
    table = read_request_table(file, history.datasets[name].column.name, date_format)
    for line in at_most(table.undated):
        notices.warn(line)
    return table.rows


def _accept(
    history: History, name: str, rows: list[RequestRow], reference: str | None, later: bool
) -> int:
    """Enters the rows in the journal, and returns how many ids are new.

    A row with its own reference or date is a request by itself. All others together are one.
    """
    together = [row.id for row in rows if not (row.reference or row.received)]
    apart = [
        replace(row, reference=row.reference or reference)
        for row in rows
        if row.reference or row.received
    ]
    with history.locked():
        new = history.not_barred(name, lists.tidy_ids(row.id for row in rows), only_own=True)
        intake.accept_rows(history, name, intake.unseen(history, name, apart), later)
        # Unlike a run, this command bars an id again whose request was withdrawn.
        withdrawn = set(history.not_barred(name, [row.id for row in apart]))
        intake.accept_rows(history, name, [row for row in apart if row.id in withdrawn], later)
        intake.accept(history, name, lists.tidy_ids(together), reference, later)
    return len(new)


def _checked(ids: list[str], reference: str | None) -> list[str]:
    if not (ids := lists.tidy_ids(ids)):
        raise EvensliceError("Name the ids to forget, or give --from a file that lists them.")
    # Either could pass for further lines of a receipt or a confirmation.
    if broken := [text for text in [*ids, reference] if text and len(text.splitlines()) > 1]:
        raise EvensliceError(
            f"{broken[0]!r} holds a line break. Give each id, and the reference, on one line."
        )
    return ids


def _carry_out(call: Call, people: list[str]) -> BaseModel:
    """Runs a night for what is served of these people, and returns its `Effects`."""
    from evenslice.commands.effects import FolderState
    from evenslice.commands.run import run
    from evenslice.night.options import Config

    lock_folder()
    before, settings = FolderState.take(people), Config.read([call.configfile]).settings
    targets = ["serve"] if settings and settings.serves_any_of(people) else []
    status = run([call.configfile], [*targets, *call.options], call.waivers, looks_at="files")
    if targets and not status:
        print(
            "Only what is served was rebuilt. The studies and the report wait for `evenslice run`."
        )
    print(*(effects := before.effects()).lines(), sep="\n")
    return effects


def _note_outcome(history: History, response: Forgetting) -> None:
    name, asked = response.dataset, set(response.ids)
    naming, people = history.requests.naming(asked), history.people(name)
    requests = [r for r in naming if r.asked.dataset in people and not asked.isdisjoint(r.ids)]
    response.receipts = [one.receipt_path for one in requests if one.completed]
    response.served = served_status(history, name, requests)
    is_held = any(model.holds_forgotten for model in response.served)
    response.finished = len(response.receipts) == len(requests) and not is_held
    if response.finished:
        response.unmatched = sorted(receipts.unmatched(history, name, response.ids))
