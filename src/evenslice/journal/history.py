"""What the journal's events add up to: who is barred where, and how far each request has come."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar, Self

from evenslice.datasets.ids.normal import id_key
from evenslice.journal import events
from evenslice.journal.aliases import Aliases
from evenslice.journal.chain import Chain
from evenslice.journal.events import Applied, Completed, Declared, Event, IdColumn, Requested
from evenslice.store import paths

_NAMING_AN_EXPORT = Requested, events.Export
_CHANGING_WHO_IS_BARRED = Requested, Declared, events.Withdrawn


@dataclass(slots=True, eq=False)
class Request:
    asked: Requested
    hash: str
    # By a deletion list, and not by a change of the source.
    is_listed: bool
    # None if the line that declared the dataset is lost.
    column: IdColumn | None
    # Those that are not withdrawn, in their order. A request may name very many, and is searched.
    ids: dict[str, None]
    subjects: set[str]
    # After a change of the source: the datasets that then read it.
    readers: set[str]
    found: set[str] = field(default_factory=set)
    # The datasets in which any were found.
    found_in: set[str] = field(default_factory=set)
    erased: str | None = None
    completed: Completed | None = None
    # That line's hash, and the ids that stood then.
    completed_hash: str = ""
    completed_ids: list[str] = field(default_factory=list)

    @property
    def stands(self) -> bool:
        return bool(self.ids) or not self.is_listed

    def had(self, spellings: set[str]) -> bool:
        """Whether it found a record, or a subject, of the id that has these spellings."""
        return bool(spellings & self.found or spellings & self.subjects)


class History:
    """Unless it `writes`, new events stay in memory. So they do after a write has failed."""

    _writers: ClassVar[dict[str, "History"]] = {}

    def __init__(self, writes: bool = False) -> None:
        self.writes, self.chain, self.aliases = writes, Chain(), Aliases()
        self._is_locked = False
        self.failure: OSError | None = None
        self.datasets: dict[str, Declared] = {}
        # By line.
        self.requests: dict[int, Request] = {}
        self.by_id: dict[str, list[Request]] = defaultdict(list)
        # By an id's key: the other spellings that requests have for it.
        self._respelt: dict[str, set[str]] = defaultdict(set)
        # By dataset: the line.
        self.last_completed: dict[str, int] = defaultdict(int)
        self.served: list[events.Served] = []
        self.verifications: list[events.Verified] = []
        # By dataset: the fingerprints of the exports that hold no departed row, the latest last.
        self.accepted: dict[str, list[str]] = defaultdict(list)
        self.last_export: dict[str, events.Export] = {}
        self.told_apart: dict[str, list[events.ToldApart]] = defaultdict(list)
        self.copies: dict[str, list[events.Copies]] = defaultdict(list)
        self._sources: dict[str, set[tuple[str, IdColumn]]] = defaultdict(set)
        self._numbers: dict[str, int] = defaultdict(int)
        # Answers that take a pass over all requests, until an event may change them.
        self._reaching: dict[str, list[Request]] = {}
        self._barred: dict[tuple[str, bool], list[str]] = {}
        self.read_on()

    @classmethod
    def writer(cls) -> "History":
        """This folder's, up to date. A process reads the journal once, and its forks not again."""
        known = cls._writers.get(folder := os.getcwd())
        if known and known.writes and known.chain.is_as_stored():
            return known.read_on()
        cls._writers[folder] = cls(writes=True)
        return cls._writers[folder]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The journal's own short lock. What is recorded inside it is written at once, together."""
        if self._is_locked or not self.writes:
            yield
            return
        from filelock import FileLock  # which `predict` can lack

        lock = FileLock(f"{paths.RECEIPTS}/.lock")
        self._is_locked = self._try(lock.acquire)
        try:
            self.read_on()
            yield
        finally:
            self.flush()
            self._is_locked = False
            lock.release()

    def flush(self) -> None:
        if self.writes and self._try(self.aliases.write):
            self._try(self.chain.write)

    def _try(self, action: Callable[[], object]) -> bool:
        try:
            action()
        except OSError as error:  # a full disk must not hold up an erasure
            self.writes, self.failure = False, error
        return self.writes

    def record(self, *new: Event) -> None:
        if new:
            with self.locked():
                for event in new:
                    if isinstance(event, _NAMING_AN_EXPORT) and event.export:
                        event.export = self.aliases.of(event.export)
                    if isinstance(event, Requested) and not event.number:
                        event.number = self._numbers[event.dataset] + 1
                    self._apply(*self.chain.add(event))

    def read_on(self) -> Self:
        """Takes in what other processes have recorded meanwhile."""
        entries = self.chain.read_on()
        self.aliases.read()
        for entry in entries:
            self._apply(*entry)
        return self

    def forget_exports(self, stored: Collection[str]) -> None:
        """Drops the fingerprints of all but the latest exports, and these."""
        latest = [one for found in self.accepted.values() for one in found[-1:]]
        with self.locked():
            self.aliases.keep({*stored, *latest, *(e.export for e in self.last_export.values())})

    def _apply(self, digest: str, event: Event) -> None:
        if isinstance(event, _CHANGING_WHO_IS_BARRED):
            self._reaching.clear()
            self._barred.clear()
        if isinstance(event, _NAMING_AN_EXPORT) and event.export:
            event.export = self.aliases.fingerprints.get(event.export, event.export)
        match event:
            case Requested():
                self._open(digest, event)
            case Declared():
                self.datasets[event.dataset] = event
                self._sources[event.dataset].add((event.source, event.column))
            case events.Withdrawn():
                for entry, request in self._naming(event.ids, {event.dataset}):
                    del request.ids[entry]
            case events.Found():
                for entry, request in self._naming(event.ids, self.people(event.dataset)):
                    if not request.completed:
                        request.found.add(entry)
                        request.found_in.add(event.dataset)
            case events.Erased():
                for request in filter(None, map(self.requests.get, event.requests)):
                    request.erased = event.time
            case Completed():
                self.last_completed |= dict.fromkeys(event.datasets, event.line)
                for request in filter(None, map(self.requests.get, event.requests)):
                    request.completed, request.completed_hash = event, digest
                    request.completed_ids = list(request.ids)
            case events.Export():
                self.last_export[event.dataset] = event
                if event.outcome == "accepted" and event.export:
                    self.accepted[event.dataset].append(event.export)
            case events.ToldApart():
                self.told_apart[event.dataset].append(event)
            case events.Copies():
                self.copies[event.dataset].append(event)
            case events.Served():
                self.served.append(event)
            case events.Verified():
                self.verifications.append(event)

    def _open(self, digest: str, event: Requested) -> None:
        name, declared = event.dataset, self.datasets.get(event.dataset)
        request = Request(
            event,
            digest,
            event.cause == "deletion list",
            declared.column if declared else None,
            dict.fromkeys(event.ids),
            set(event.subjects),
            {name},
        )
        self.requests[event.line] = request
        self._numbers[name] = max(self._numbers[name], event.number)
        for entry in {*event.ids, *event.subjects}:
            self.by_id[entry].append(request)
            if (key := id_key(entry)) != entry:
                self._respelt[key].add(entry)
        if not request.is_listed:
            request.found = set(event.ids)
            request.readers |= {
                other.dataset
                for other in self.datasets.values()
                if declared and (other.source, other.column) == (declared.source, declared.column)
            }
            for reader in request.readers:
                self.accepted[reader] = [f for f in self.accepted[reader] if f == event.export]

    def _naming(self, ids: list[str], datasets: set[str]) -> Iterator[tuple[str, Request]]:
        for entry in ids:
            for request in self.by_id.get(entry, []):
                if request.is_listed and request.asked.dataset in datasets and entry in request.ids:
                    yield entry, request

    def spellings(self, entry: str) -> set[str]:
        """Those under which requests may name this id. Format 3 has ids as they were typed."""
        key = id_key(entry)
        return {entry, key, *self._respelt.get(key, ())}

    def naming(self, entry: str) -> list[Request]:
        """The requests that name this id in any spelling, the oldest first."""
        found = {one for spelling in self.spellings(entry) for one in self.by_id.get(spelling, ())}
        return sorted(found, key=lambda one: one.asked.line)

    def people(self, dataset: str) -> set[str]:
        """The datasets that name the same people by the same ids, this one included.

        They share `people`, whose default is the dataset's name, or a source and its id column.
        An earlier source counts too, unless `people` is given.
        """
        marks: dict[str, set[object]] = {
            name: {one.people or name, (one.source, one.column)}
            | (set() if one.people else self._sources[name])
            for name, one in self.datasets.items()
        }
        group, known = {dataset}, set(marks.get(dataset, ()))
        while linked := {name for name in marks.keys() - group if marks[name] & known}:
            group |= linked
            known = known.union(*(marks[name] for name in linked))
        return group

    def reaching(self, dataset: str) -> list[Request]:
        """The requests that stand, and that apply to this dataset."""
        if dataset not in self._reaching:
            people = self.people(dataset)
            self._reaching[dataset] = [
                one
                for one in self.requests.values()
                if (
                    one.ids and one.asked.dataset in people
                    if one.is_listed
                    else dataset in one.readers
                )
            ]
        return list(self._reaching[dataset])

    def reached_by(self, request: Request) -> set[str]:
        return self.people(request.asked.dataset) if request.is_listed else request.readers

    def open_requests(self) -> list[Request]:
        return [one for one in self.requests.values() if not one.completed and one.stands]

    def completed_after(self, line: int) -> list[Request]:
        return [r for r in self.requests.values() if r.completed and r.completed.line > line]

    def barred(self, dataset: str, only_own: bool = False) -> list[str]:
        """The ids that are dropped from this dataset, oldest first."""
        if (dataset, only_own) not in self._barred:
            ids = [
                entry
                for one in self.reaching(dataset)
                if one.is_listed and (not only_own or one.asked.dataset == dataset)
                for entry in one.ids
            ]
            self._barred[dataset, only_own] = list(dict.fromkeys(ids))
        return list(self._barred[dataset, only_own])

    def applied(self, dataset: str) -> Applied:
        """What a plan of this dataset takes into account if it is made now."""
        last = "".join(one.hash for one in self.reaching(dataset)[-1:])
        return Applied(datasets=sorted(self.people(dataset)), request=last)

    def unapplied(self, applied: Applied | None, requests: list[Request]) -> list[Request]:
        """Those of these requests whose records may be in what was made under `applied`."""
        if not applied or not (last := self.chain.events.get(applied.request)):
            return requests
        return [
            one
            for one in requests
            if one.asked.line > last.line or one.asked.dataset not in applied.datasets
        ]

    def held_by(self, version: str, dataset: str) -> list[Request]:
        """The requests that no `served` event of this version covers."""
        same = (
            one for one in reversed(self.served) if (one.version, one.dataset) == (version, dataset)
        )
        return self.unapplied(next((one.applied for one in same), None), self.reaching(dataset))
