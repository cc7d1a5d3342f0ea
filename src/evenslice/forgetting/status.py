"""What has become of the requests. Every answer is a view of the journal and of the disk."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from evenslice.datasets.ids.normal import is_rounded
from evenslice.evaluation.served import Night
from evenslice.forgetting import intake, lookalikes, survivors, upgrade
from evenslice.forgetting.decoder import may_hold
from evenslice.forgetting.faults import faults, faults_concerning
from evenslice.forgetting.garbage import find_garbage
from evenslice.forgetting.lookalikes import Elsewhere, Lookalike
from evenslice.forgetting.tickets import Ticket, tickets
from evenslice.journal import receipts
from evenslice.journal.events import Cause, Verified
from evenslice.journal.history import History, Request
from evenslice.plan.stored import StoredPlan
from evenslice.serving import folder
from evenslice.store import artifacts, paths

_ROWS = "pieces", "records", "indexes"
State = Literal[
    "not requested",
    "open",
    "erased",
    "verified",
    "barred",
    "withdrawn",
    "returned",
    "partly erased",
]


class ServedStatus(BaseModel):
    name: str
    version: str
    # True unless the journal shows that the model holds no forgotten record.
    holds_forgotten: bool


class OpenRequest(BaseModel):
    dataset: str
    number: int
    cause: Cause
    ids: list[str]
    reference: str | None
    received: str | None
    requested: str
    # Since it was received if that is known, and else since it was entered in the journal.
    open_seconds: int
    # Whether the stored files that held the records are gone, apart from a served model.
    files_erased: bool


class Status(BaseModel):
    dataset: str
    # All datasets of the same people. The other fields cover all of them.
    datasets: list[str]
    served: list[ServedStatus]
    # Files that may hold a record whose erasure is done, as after restoring a backup.
    leftovers: list[str]
    # Stored ids that look like a requested one, which keep its request open.
    lookalikes: list[Lookalike]
    elsewhere: list[Elsewhere]
    # When a model in service, or a study's results, last failed `verify`, unless it passed since.
    verification_failed: str | None
    faults: list[str]
    accepted_faults: list[str]


class DatasetStatus(Status):
    # The oldest first.
    open: list[OpenRequest]
    oldest_open_seconds: int | None
    tickets: list[Ticket]
    forgotten: int
    receipts: int
    last_verified: str | None
    # Since when a source's latest export is held back, if one is.
    held_back_since: str | None
    # By served model, the oldest first.
    nights: dict[str, list[Night]]


class IdStatus(Status):
    id: str
    state: State
    # Whether the stored records have it now.
    stored: bool
    received: str | None = None
    requested: str | None = None
    erased: str | None = None
    verified: str | None = None
    reference: str | None = None
    receipt: str | None = None


def served_status(
    history: History, name: str, requests: list[Request] | None
) -> list[ServedStatus]:
    """The models of this dataset's people. Only the given requests count, or all if None."""
    found = []
    for model in folder.all_in_service():
        if model.dataset in history.people(name):
            held = set(history.requests_held_by(model.version, model.dataset))
            if requests is not None:
                held.intersection_update(requests)
            found.append(
                ServedStatus(name=model.name, version=model.version, holds_forgotten=bool(held))
            )
    return found


def _leftovers(history: History, name: str, requests: list[Request]) -> Iterator[str]:
    """The files that may hold these requests' records, although those should be erased by now.

    These are the files that no plan names, among the plans that took the requests into account.
    """
    plans = StoredPlan.all().values()
    for dataset in sorted(history.people(name)):
        if not (erased := [one for one in history.reaching(dataset, requests) if one.erased]):
            continue
        if upgrade.is_unconverted_and_free_of(history, dataset, erased):
            continue
        clean = (one for one in plans if not history.unapplied(one.applied.get(dataset), erased))
        keys = {key for one in clean for key in one.plan.keys}
        keys |= _keys_of_files_without(history, dataset, erased)
        yield from find_garbage(keys, [dataset], checked=None).holders


def _keys_of_files_without(history: History, dataset: str, requests: list[Request]) -> set[str]:
    """The keys of the files of rows that lack these requests' records.

    They are searched directly, because no plan names the files of an export that is being read.
    """
    found = [path for kind in _ROWS for path in artifacts.of_kind(dataset, kind)]
    listed = [entry for one in requests if one.is_listed for entry in one.ids]
    keys = set(map(paths.key_in, found))
    if not all(one.is_listed for one in requests):  # an edited row has no id to look for
        accepted = survivors.accepted(history, dataset, survivors.snapshots(dataset))
        index_keys = {file.key for one in accepted for file in one.provenance.index_files}
        keys &= index_keys | {paths.key_in(one.path) for one in accepted}
    return keys - {paths.key_in(path) for path in found if may_hold(path, listed)}


def _status(
    history: History, name: str, ids: list[str], requests: list[Request], found_faults: list[str]
) -> Status:
    """What the disk still holds of these ids and of these requests' records."""
    leftovers = _leftovers(history, name, requests)
    return Status(
        dataset=name,
        datasets=sorted(history.people(name)),
        served=served_status(history, name, requests),
        leftovers=list(dict.fromkeys(leftovers)),
        lookalikes=lookalikes.stored(history, name, ids),
        elsewhere=list(lookalikes.elsewhere(history, name, ids)),
        verification_failed=_failed(history, name),
        faults=found_faults,
        accepted_faults=history.chain.accepted_faults,
    )


def _verifications(history: History, name: str) -> list[Verified]:
    people = history.people(name)
    return [
        v for v in history.verifications if v.dataset in people and v.result != "not comparable"
    ]


def _failed(history: History, name: str) -> str | None:
    """The time of the last failed verification, unless the same models have passed one since."""
    standing: list[Verified] = []
    for one in _verifications(history, name):
        if one.result == "failed":
            standing.append(one)
        else:
            standing = [failure for failure in standing if not one.covers(failure)]
    served = {(model.name, model.version) for model in folder.all_in_service()}

    def is_there(one: Verified) -> bool:
        is_study = not one.version and Path(paths.study_summary(one.name)).exists()
        return is_study or (one.name, one.version) in served

    return max((one.time for one in standing if is_there(one)), default=None)


def _reopen_what_an_upgrade_will(history: History, name: str) -> None:
    """Opens, in memory, the requests that the first run after an upgrade would open again."""
    older = {
        dataset: upgrade.with_ids_as_typed(survivors.snapshots(dataset))
        for dataset in history.people(name)
    }
    intake.note_matches(history, older)


def dataset_status(history: History, name: str) -> DatasetStatus:
    _reopen_what_an_upgrade_will(history, name)
    people, barred = history.people(name), history.barred(name)
    requests = [one for one in history.requests.all() if one.asked.dataset in people]
    passed = [one.time for one in _verifications(history, name) if one.result == "verified"]
    held = (e.time for n, e in history.last_export.items() if n in people and e.outcome == "held")
    common = _status(history, name, barred, history.requests.all(), faults(history))
    still_open = [_as_open(one) for one in requests if not one.completed and one.stands]
    still_open.sort(key=lambda one: -one.open_seconds)
    return DatasetStatus(
        **dict(common),
        open=still_open,
        oldest_open_seconds=still_open[0].open_seconds if still_open else None,
        tickets=tickets(history, requests, _unsettled(history, requests, common)),
        forgotten=len(barred),
        receipts=sum(1 for one in requests if one.completed),
        last_verified=passed[-1] if passed else None,
        held_back_since=min(held, default=None),
        nights={
            model.name: model.facts.report.get("nights", [])
            for model in folder.all_in_service()
            if model.dataset in people and model.facts and model.facts.report
        },
    )


def _unsettled(history: History, requests: list[Request], found: Status) -> set[Request]:
    """The requests that are open, or whose records may have come back, as from a backup."""
    if found.leftovers:
        return set(requests)
    unsettled = {one for one in requests if not one.completed and one.stands}
    for model in folder.all_in_service():
        unsettled.update(history.requests_held_by(model.version, model.dataset))
    in_doubt = [one.id for one in found.lookalikes]
    # A record that has come back gets a further request, with no reference.
    for one in unsettled:
        if one.is_listed and not one.asked.reference:
            in_doubt += one.ids
    return unsettled.union(*map(history.naming, in_doubt))


def _as_open(request: Request) -> OpenRequest:
    asked = request.asked
    since = min(map(datetime.fromisoformat, [asked.time, asked.received or asked.time]))
    return OpenRequest(
        dataset=asked.dataset,
        number=asked.number,
        cause=asked.cause,
        ids=list(request.ids),
        reference=asked.reference,
        received=asked.received,
        requested=asked.time,
        open_seconds=round((datetime.now(UTC) - since).total_seconds()),
        files_erased=bool(request.erased),
    )


def id_status(history: History, name: str, entry: str) -> IdStatus:
    """What has become of one id.

    The latest request that names it decides. A request from a deletion list counts before any that
    arose from a change of the source.
    """
    _reopen_what_an_upgrade_will(history, name)
    people, spellings = history.people(name), history.spellings(entry)
    named = [one for one in history.naming(entry) if one.asked.dataset in people]
    standing = [one for one in named if one.ids.keys() & spellings or not one.is_listed]
    requests = [one for one in standing if one.is_listed] or standing
    snapshots = {dataset: survivors.snapshots(dataset) for dataset in people}
    stored_in = {
        dataset
        for dataset in people
        for one in snapshots[dataset]
        if one.holds([entry])
        or (not any(r.is_listed for r in requests) and one.holds([entry], "id"))
    }
    # The first request that erased it is enough: a second ticket finds nothing more.
    first = [one for one in requests if one.had(spellings)][-1:] or requests[:1]
    common = _status(history, name, [entry], first, faults_concerning(history, named))
    status = IdStatus(**dict(common), id=entry, state="not requested", stored=bool(stored_in))
    if not (last := next(reversed(requests or named), None)):
        return status
    asked = [one.asked for one in (requests if requests and last.is_listed else [last])]
    status.requested = asked[0].time
    status.received = min((one.received for one in asked if one.received), default=None)
    status.reference = next((one.reference for one in reversed(asked) if one.reference), None)
    # Leaving one source bars nobody, so only stored records can show that a dataset lacks them.
    is_unsure = not last.is_listed and (
        stored_in - last.readers
        or not all(snapshots[one] for one in people & history.last_export.keys())
    )
    is_held = status.leftovers or any(model.holds_forgotten for model in status.served)
    is_in_doubt = status.lookalikes or lookalikes.being_erased(
        history, name, [entry], history.open_requests()
    )
    if not requests or (named[-1] not in standing and not last.is_listed):
        status.state = "withdrawn"
    elif not last.completed or is_held or (last.is_listed and (stored_in or is_in_doubt)):
        status.state = "open"
    elif (is_unsure or is_in_doubt) and not stored_in & last.readers:
        status.state = "partly erased"
    elif stored_in:
        status.state = "returned"
    else:
        erasure = receipts.erasure_of(history, spellings, last)
        status.erased = _last_held(history, erasure) if erasure else None
        status.receipt, status.verified = last.receipt_path, _verified(history, status, last)
        status.state = "barred" if not erasure else "verified" if status.verified else "erased"
    return status


def why_it_may_be_held(history: History, status: IdStatus) -> str | None:
    """Why nobody may be told that nothing is held of this id, or None if that is certain.

    It is meant for an id of which no request has found a record.
    """
    name, people = status.dataset, history.people(status.dataset)
    snapshots = {dataset: survivors.snapshots(dataset) for dataset in people}
    if not history.datasets[name].column.has_ids:
        return "the records have no ids to look it up by"
    if any(one.holds([status.id]) for one in chain(*snapshots.values())):
        return "nobody has asked to forget it"
    if any(one.holds([status.id], "id") for one in chain(*snapshots.values())):
        return "it names a record, and not a subject"
    if status.requested:  # all that was made since has left the id out
        return None
    if is_rounded(status.id):
        return "it is a floating-point number that may have lost digits"
    in_use = {name} | people & history.last_export.keys()
    for dataset in sorted(in_use):
        exports = (one.provenance.fingerprint for one in snapshots[dataset])
        if not any(history.is_latest_accepted(dataset, export) for export in exports):
            return f"the records of {dataset} are not stored, so it cannot be looked up"
    # A change of the source does not name the subjects whose rows were only edited.
    changes = [one for dataset in people for one in history.source_changes(dataset)]
    is_served = any(model.holds_forgotten for model in served_status(history, name, changes))
    if (
        is_served
        or not all(r.completed for r in changes)
        or any(_leftovers(history, name, changes))
    ):
        return "records that have left the source are not erased yet"
    return None


def _last_held(history: History, request: Request) -> str:
    """Until when the request's records were held.

    That is its completion, unless an old model came back from a backup and was replaced later.
    """
    assert request.completed
    done, applied = request.completed, {one.version: one.applied for one in history.served}
    later = (one for one in history.served if one.line > done.line and one.dataset in done.datasets)
    relapses = (
        one
        for one in later
        if one.replaces and history.unapplied(applied.get(one.replaces), [request])
    )
    return max([done.time, *(one.time for one in relapses)])


def _verified(history: History, status: IdStatus, request: Request) -> str | None:
    """When the last of the served models passed a verification that covers this request.

    If no model is served, the first study that passed counts.
    """
    passed: dict[str | None, str] = {}
    for one in _verifications(history, status.dataset):
        if one.result == "failed":
            passed = {}
        elif not one.arm and not history.unapplied(one.applied, [request]):
            passed.setdefault(one.name if one.version else None, one.time)
    times = [passed.get(model.name) for model in status.served] or [
        min(passed.values(), default=None)
    ]
    return max(map(str, times)) if all(times) else None
