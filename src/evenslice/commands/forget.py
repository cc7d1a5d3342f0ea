"""`evenslice forget`: accept a request, erase what holds the records, and retrain."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from evenslice.commands.answers import Answer
from evenslice.commands.effects import Snapshot
from evenslice.commands.known_ids import check_known
from evenslice.commands.run import run
from evenslice.commands.status import history_for, served_lines
from evenslice.config.dataset import Dataset
from evenslice.config.loading import load_settings, valid_datasets
from evenslice.datasets.ids import lists
from evenslice.errors import EvensliceError, failures, show_failure
from evenslice.forgetting import intake, lookalikes
from evenslice.forgetting.status import served_status
from evenslice.journal import receipts
from evenslice.journal.history import History
from evenslice.runner import admission, notices

# The exit status of a request that is on the list, but has no receipt yet.
UNFINISHED = 4


@dataclass
class ForgetRequest:
    dataset: str
    ids: list[str]
    from_file: str | None = None
    dry_run: bool = False
    allow_unknown: bool = False
    later: bool = False
    reference: str | None = None


def forget(configfile: str, request: ForgetRequest, options: Sequence[str], answer: Answer) -> int:
    name, datasets = request.dataset, valid_datasets([configfile])
    answer |= {"dataset": name, "ids": request.ids, "accepted": False, "finished": False}
    answer |= {"receipts": [], "served": [], "elsewhere": []}
    history = history_for(configfile, name)
    _check_settings(history, name, datasets)
    answer["ids"] = ids = _given_ids(request, history.datasets[name].column.name)
    check_known(history, name, datasets, ids, request.allow_unknown)
    answer["datasets"] = sorted(people := history.people(name))
    for found in lookalikes.elsewhere(history, name, ids):
        notices.warn(found.message)
        answer["elsewhere"].append(found.model_dump())
    if request.dry_run:
        from evenslice.commands.preview import preview

        answer["dry_run"] = list(preview(configfile, history, name, ids))
        print(*answer["dry_run"], sep="\n")
        return 0

    admission.keep_private(datasets)
    history = intake.open_history(datasets, writes=True)
    new = intake.accept(history, name, ids, request.reference, request.later)
    if request.later and history.failure:  # otherwise the erasure may free the disk
        raise history.failure
    answer["accepted"] = True
    counts = f"{new:,}; there already: {len(ids) - new:,}"
    print(f"Accepted. New on {history.datasets[name].deletions}: {counts}.", flush=True)
    if request.later:
        print("Nothing is erased yet. The next `evenslice run` or `evenslice forget` does that.")
    else:
        try:
            _carry_out(configfile, people, options, answer)
        except (EvensliceError, OSError) as error:
            show_failure(error)
        history = intake.open_history(datasets, writes=True)
    return _conclude(history, name, ids, request.later, answer)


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


def _given_ids(request: ForgetRequest, column: str | None) -> list[str]:
    ids = list(request.ids)
    if request.from_file:
        ids += lists.read_request(request.from_file, column)
    if not (ids := lists.tidy_ids(ids)):
        raise EvensliceError("Name the ids to forget, or give --from a file that lists them.")
    # Either could pass for further lines of a receipt or a confirmation.
    if broken := [
        text for text in [*ids, request.reference] if text and len(text.splitlines()) > 1
    ]:
        raise EvensliceError(
            f"{broken[0]!r} holds a line break. Give each id, and the reference, on one line."
        )
    return ids


def _carry_out(configfile: str, people: set[str], options: Sequence[str], answer: Answer) -> None:
    admission.lock_folder()
    before, targets = Snapshot.take(people), []
    with suppress(EvensliceError):  # the run reports it
        if any(
            one.dataset in people for one in load_settings([configfile]).served_studies.values()
        ):
            targets = ["serve"]
    if not run(configfile, [*targets, *options]) and targets:
        print(
            "Only what is served was rebuilt. The studies and the report wait for `evenslice run`."
        )
    answer |= (effects := before.effects()).model_dump()
    print(*effects.lines(), sep="\n")


def _conclude(history: History, name: str, ids: list[str], later: bool, answer: Answer) -> int:
    people, asked = history.people(name), set(ids)
    naming = {one.hash: one for entry in ids for one in history.by_id[entry]}.values()
    requests = [
        one for one in naming if one.asked.dataset in people and asked.intersection(one.ids)
    ]
    done, served = (
        [one for one in requests if one.completed],
        served_status(history, name, requests),
    )
    holding = [model for model in served if model.holds_forgotten]
    is_finished = len(done) == len(requests) and not holding
    answer |= {"finished": is_finished, "receipts": [receipts.path_of(one) for one in done]}
    answer |= {"unmatched": sorted(receipts.unmatched(history, name, ids)) if is_finished else None}
    answer |= {
        "served": [model.model_dump() for model in served],
        "error": "\n".join(failures) or None,
    }
    if later or is_finished:
        return 0
    lines = ["The request is accepted, but not finished.", *served_lines(holding)]
    print(*lines, "Put the error right, and give this command again.", sep="\n", file=sys.stderr)
    return UNFINISHED
