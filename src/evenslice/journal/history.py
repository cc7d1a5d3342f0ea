"""What the journal's events add up to: who is barred where, and how far each request has come."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar, Self

from evenslice.journal import events, index
from evenslice.journal.aliases import Aliases
from evenslice.journal.chain import Chain
from evenslice.journal.events import Applied, Completed, Declared, Event, IdColumn, Requested
from evenslice.journal.requests import Request, Requests
from evenslice.store import paths

__all__ = ["History", "Request"]

_NAMING_AN_EXPORT = Requested, events.Export
_CHANGING_WHO_IS_BARRED = Requested, Declared, events.Withdrawn


class History:
    """The journal as it is now, and the way to add to it.

    New events stay in memory unless it `writes`, and also after a write has failed. With
    `checks_every_line`, it does not use the journal's index.
    """

    _writers: ClassVar[dict[str, "History"]] = {}

    def __init__(self, writes: bool = False, checks_every_line: bool = False) -> None:
        self.writes, self.chain, self.aliases = writes, Chain(), Aliases()
        self._is_locked = False
        self.failure: OSError | None = None
        self.datasets: dict[str, Declared] = {}
        self.requests = Requests()
        # By dataset: the number of its last `completed` line.
        self.last_completed: dict[str, int] = defaultdict(int)
        self.served: list[events.Served] = []
        self.verifications: list[events.Verified] = []
        # By dataset: the fingerprints of the exports that hold no departed row, the latest last.
        self.accepted: dict[str, list[str]] = defaultdict(list)
        self.last_export: dict[str, events.Export] = {}
        self.told_apart: dict[str, list[events.ToldApart]] = defaultdict(list)
        self.copies: dict[str, list[events.Copies]] = defaultdict(list)
        self._sources: dict[str, set[tuple[str, IdColumn]]] = defaultdict(set)
        # The answers of `barred`, until an event may change them.
        self._barred: dict[frozenset[str], list[str]] = {}
        if not checks_every_line:
            self._resume_from_index()
        self.read_on()

    def _resume_from_index(self) -> None:
        if not (stored := index.read()) or (entries := self.chain.resume(stored.journal)) is None:
            return
        self.aliases.read()
        for entry in entries:
            self._apply(*entry)
        # They are added last, because the lines above have been applied to them already.
        self.requests.add_blocks(stored.blocks, stored.request_lines)

    def _update_index(self) -> None:
        """Call with the journal locked and written."""
        is_due = len(self.requests.packable()) >= index.REQUESTS_BETWEEN_WRITES
        if not (is_due and self.chain.can_be_indexed()):
            return
        self.requests.pack()
        users: list[events.Served | events.Verified] = [*self.served, *self.verifications]
        hashes = {one.applied.request for one in users if one.applied}
        lines = {one: line for one in hashes if (line := self.requests.line_of(one))}
        part = self.chain.checked_part(self._lines_beside_the_blocks())
        with suppress(OSError):  # without it, commands are only slower
            index.write(index.Index(journal=part, blocks=self.requests.blocks, request_lines=lines))

    def _lines_beside_the_blocks(self) -> set[str]:
        """The hashes of the lines that say something which is in no block."""
        loose = self.requests.loose
        ids = {entry for one in loose.values() if one.is_listed for entry in one.asked.ids}

        def is_needed(event: Event) -> bool:
            match event:
                case Requested():
                    return event.line in loose
                case events.Found() | events.Withdrawn():
                    return not ids.isdisjoint(event.ids)
                case events.Erased():
                    return any(line in loose for line in event.requests)
            return not isinstance(event, events.Signed)

        return {digest for digest, event in self.chain.events.items() if is_needed(event)}

    @classmethod
    def writer(cls, reader: "History | None" = None) -> "History":
        """This folder's history, up to date and able to write.

        A process reads the journal only once, and its forks not again. If the caller has a `reader`
        that it no longer needs as one, that may become the writer.
        """
        folder = os.getcwd()
        if reader and folder not in cls._writers:
            reader.writes, cls._writers[folder] = True, reader
        known = cls._writers.get(folder)
        if known and known.writes and known.chain.is_as_stored():
            return known.read_on()
        cls._writers[folder] = cls(writes=True)
        return cls._writers[folder]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the journal's lock. All that is recorded meanwhile is written in one piece."""
        if self._is_locked or not self.writes:
            yield
            return
        from filelock import FileLock  # imported late, since `predict` runs without it

        lock = FileLock(f"{paths.RECEIPTS}/.lock")
        self._is_locked = self._try(lock.acquire)
        try:
            self.read_on()
            yield
        finally:
            self.flush()
            if self.writes:
                self._update_index()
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
                        event.number = self.requests.next_number(event.dataset)
                    self._apply(*self.chain.add(event))

    def read_on(self) -> Self:
        """Takes in what other processes have recorded meanwhile."""
        entries = self.chain.read_on()
        self.aliases.read()
        for entry in entries:
            self._apply(*entry)
        return self

    def is_latest_accepted(self, dataset: str, export: str | None) -> bool:
        """Whether this is the fingerprint of the export that was accepted last."""
        return self.accepted[dataset][-1:] == [export]

    def forget_exports(self, stored: Collection[str]) -> None:
        """Drops the fingerprints of all exports but the `stored` ones and each dataset's latest."""
        latest = [one for found in self.accepted.values() for one in found[-1:]]
        with self.locked():
            self.aliases.keep({*stored, *latest, *(e.export for e in self.last_export.values())})

    def _apply(self, digest: str, event: Event) -> None:
        if isinstance(event, _CHANGING_WHO_IS_BARRED):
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
                self.requests.loosen_all()
                for entry, request in self._listing(event.ids, {event.dataset}):
                    del request.ids[entry]
            case events.Found():
                for entry, request in self._listing(event.ids, self.people(event.dataset)):
                    if not request.completed:
                        request.found.add(entry)
                        request.found_in.add(event.dataset)
            case events.Erased():
                for request in self._to_change(event.requests):
                    request.erased = event.time
            case Completed():
                self.last_completed |= dict.fromkeys(event.datasets, event.line)
                self.requests.completions[digest] = event
                for request in self._to_change(event.requests):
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
        self.requests.add(request)
        if not request.is_listed:
            request.found = set(event.ids)
            request.readers |= {
                other.dataset
                for other in self.datasets.values()
                if declared and (other.source, other.column) == (declared.source, declared.column)
            }
            for reader in request.readers:
                self.accepted[reader] = [f for f in self.accepted[reader] if f == event.export]

    def _to_change(self, lines: list[int]) -> list[Request]:
        """The requests on these lines. In a sound journal they are open, and so in no block."""
        if self.requests.blocks and any(line not in self.requests.loose for line in lines):
            self.requests.loosen_all()
        return [self.requests.loose[line] for line in lines if line in self.requests.loose]

    def _listing(self, ids: list[str], datasets: set[str]) -> Iterator[tuple[str, Request]]:
        for entry in ids:
            for request in self.requests.naming([entry]):
                if request.is_listed and request.asked.dataset in datasets and entry in request.ids:
                    yield entry, request

    def spellings(self, entry: str) -> set[str]:
        """Every spelling under which a request may name this id."""
        return self.requests.spellings(entry)

    def naming(self, entry: str) -> list[Request]:
        """The requests that name this id in any spelling, the oldest first."""
        return self.requests.naming(self.spellings(entry))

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

    def reaching(self, dataset: str, among: Iterable[Request] | None = None) -> list[Request]:
        """The requests that apply to this dataset and are not withdrawn.

        Without `among` it looks at every request on record, which is slow if there are many.
        """
        people = self.people(dataset)
        return [
            one
            for one in (self.requests.all() if among is None else among)
            if (
                one.ids and one.asked.dataset in people if one.is_listed else dataset in one.readers
            )
        ]

    def reached_by(self, request: Request) -> set[str]:
        return self.people(request.asked.dataset) if request.is_listed else request.readers

    def open_requests(self, dataset: str | None = None) -> list[Request]:
        """All that are neither completed nor withdrawn, or only those that apply to one dataset."""
        found = [one for one in self.requests.loose.values() if not one.completed and one.stands]
        return self.reaching(dataset, found) if dataset else found

    def source_changes(self, dataset: str) -> list[Request]:
        """The requests that arose because rows left this dataset's source, or were edited there."""
        return self.reaching(dataset, (r for r in self.requests.loose.values() if not r.is_listed))

    def completed_after(self, line: int) -> list[Request]:
        return self.requests.completed_after(line)

    def barred(self, dataset: str, only_own: bool = False) -> list[str]:
        """The ids that are dropped from this dataset, oldest first."""
        datasets = frozenset([dataset] if only_own else self.people(dataset))
        if datasets not in self._barred:
            self._barred[datasets] = self.requests.listed_ids(datasets)
        return list(self._barred[datasets])

    def not_barred(self, dataset: str, ids: Collection[str], only_own: bool = False) -> list[str]:
        """Those of the ids that are not among `barred` in any spelling."""
        return self.requests.unlisted(ids, {dataset} if only_own else self.people(dataset))

    def applied(self, dataset: str) -> Applied:
        """What a plan of this dataset takes into account if it is made now."""
        people = self.people(dataset)
        blocks = (one for one in self.requests.blocks if one.dataset in people and one.lines)
        last_packed = max((block.lines[-1] for block in blocks), default=0)
        latest = self.reaching(dataset, self.requests.at_least_those_after(last_packed - 1))
        return Applied(datasets=sorted(people), request=latest[-1].hash if latest else "")

    def unapplied(self, applied: Applied | None, requests: list[Request]) -> list[Request]:
        """Those of these requests whose records may be in what was made under `applied`."""
        if not (applied and requests and (last := self.requests.line_of(applied.request))):
            return requests
        return [
            one
            for one in requests
            if one.asked.line > last or one.asked.dataset not in applied.datasets
        ]

    def missed_by(self, applied: Applied | None, dataset: str) -> list[Request]:
        """The dataset's requests whose records may be in what was made under `applied`."""
        covered_until = 0
        if applied and self.people(dataset) <= set(applied.datasets):
            covered_until = self.requests.line_of(applied.request) or 0
        candidates = self.requests.at_least_those_after(covered_until)
        return self.unapplied(applied, self.reaching(dataset, candidates))

    def requests_held_by(self, version: str, dataset: str) -> list[Request]:
        """The requests whose records this version of a served model may hold.

        This is the one test of whether a served model holds a forgotten record. A version that the
        journal does not know may hold them all.
        """
        for event in reversed(self.served):
            if (event.version, event.dataset) == (version, dataset):
                return self.missed_by(event.applied, dataset)
        return self.missed_by(None, dataset)
