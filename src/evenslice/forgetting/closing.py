"""Completes the requests that nothing holds any more, and writes their receipts."""

from collections import defaultdict
from collections.abc import Collection

from evenslice.journal import receipts
from evenslice.journal.events import Completed, Versions
from evenslice.journal.history import History
from evenslice.serving.folder import InService, all_in_service


def outdated(history: History) -> list[InService]:
    """The served models that may hold a record whose other files are erased."""
    return [
        model
        for model in all_in_service()
        if any(one.erased for one in history.held_by(model.version, model.dataset))
    ]


def close_requests(history: History, retraining: Collection[str]) -> None:
    """A request also waits for the datasets in `retraining`, unless a model of them is served."""
    with history.locked():
        models, batches = all_in_service(), defaultdict(list)
        held = {one.hash for m in models for one in history.held_by(m.version, m.dataset)}
        for request in history.open_requests():
            reached = frozenset(history.reached_by(request))
            is_served = any(model.dataset in reached for model in models)
            if (
                request.erased
                and request.hash not in held
                and (is_served or reached.isdisjoint(retraining))
            ):
                batches[reached].append(request.asked.line)
        history.record(
            *(
                Completed(
                    requests=lines,
                    datasets=sorted(reached),
                    served=_versions(history, reached, models),
                )
                for reached, lines in batches.items()
            )
        )
        history.flush()
        if history.writes:
            receipts.write_missing(history)


def _versions(
    history: History, datasets: Collection[str], models: list[InService]
) -> list[Versions]:
    """Each model's version, and the others that it has had since the last receipt."""
    done = (one.completed[1] for one in history.requests.values() if one.completed)
    since = max((one.line for one in done if not set(one.datasets).isdisjoint(datasets)), default=0)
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
