"""Completes the requests that nothing holds any more, and writes their receipts."""

from collections import defaultdict
from collections.abc import Collection
from itertools import chain

from evenslice.forgetting import lookalikes
from evenslice.journal import receipts
from evenslice.journal.events import Completed, Versions
from evenslice.journal.history import History
from evenslice.serving.folder import InService, all_in_service


def outdated(history: History) -> list[InService]:
    """The served models that may still hold a record whose stored files are already erased."""
    return [
        model
        for model in all_in_service()
        if any(one.erased for one in history.requests_held_by(model.version, model.dataset))
    ]


def close_requests(
    history: History, retraining: Collection[str], only_matched: bool = False
) -> None:
    """Completes each request whose files are erased and whose records no served model holds.

    If no model of its people is served, a request also waits for the studies of the datasets in
    `retraining`. With `only_matched`, a request waits while one of its ids has matched no record.
    """
    with history.locked():
        models, batches = all_in_service(), defaultdict(list)
        held = {
            one
            for model in models
            for one in history.requests_held_by(model.version, model.dataset)
        }
        waiting, finished = set(retraining), []
        for request in history.open_requests():
            if only_matched and not request.found >= request.ids.keys():
                continue
            reached = frozenset(history.reached_by(request))
            is_served = any(model.dataset in reached for model in models)
            if request.erased and request not in held and (is_served or not reached & waiting):
                finished.append(request)
        for request in lookalikes.beyond_doubt(history, finished):
            batches[frozenset(history.reached_by(request))].append(request)
        completed = [
            Completed(
                requests=[one.asked.line for one in batch],
                datasets=sorted(reached),
                served=_versions(history, reached, models),
            )
            for reached, batch in batches.items()
        ]
        history.record(*completed)
        history.flush()
        if history.writes:
            receipts.write(history, chain(*batches.values()))


def _versions(
    history: History, datasets: Collection[str], models: list[InService]
) -> list[Versions]:
    """Each served model's version, and the ones that it has replaced since the last receipt."""
    since = max(history.last_completed[name] for name in datasets)
    had: dict[str, list[str | None]] = defaultdict(list)
    for event in (one for one in history.served if one.dataset in datasets):
        earlier = [*had[event.name], event.replaces] if event.line > since else []
        had[event.name] = [*earlier, event.version]
    now = {model.name: model.version for model in models if model.dataset in datasets}
    found = (
        Versions(
            name=name,
            version=now.get(name),
            superseded=[old for old in dict.fromkeys(had[name]) if old and old not in now.values()],
        )
        for name in sorted({*had, *now})
    )
    return [one for one in found if one.version or one.superseded]
