"""The requests in the journal. Completed ones are packed into blocks, and unpacked on demand.

Most commands need only the open requests and a few ids, however many are on record. Every method
here gives the same answer whether or not a request is packed.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from operator import itemgetter
from typing import Self

from pydantic import BaseModel, TypeAdapter

from evenslice.datasets.ids.normal import id_key, normal_id
from evenslice.journal.events import Completed, IdColumn, Requested
from evenslice.store import paths

REQUESTS_IN_A_BLOCK = 1_000


@dataclass(slots=True, eq=False)
class Request:
    """One `requested` line, and what later lines have said about it."""

    asked: Requested
    hash: str
    # True if it came from a deletion list, and False if rows left the source.
    is_listed: bool
    # None if the line that declared the dataset is lost.
    column: IdColumn | None
    # The ids that are not withdrawn, in order. It is a dict so that a long list is quick to search.
    ids: dict[str, None]
    subjects: set[str]
    # After a change of the source: the datasets that then read it.
    readers: set[str]
    # The ids that matched a record, and the datasets in which they did.
    found: set[str] = field(default_factory=set)
    found_in: set[str] = field(default_factory=set)
    # When its stored files were erased.
    erased: str | None = None
    completed: Completed | None = None
    # The hash of the `completed` line, and the ids that were not withdrawn at that time.
    completed_hash: str = ""
    completed_ids: list[str] = field(default_factory=list)

    @property
    def stands(self) -> bool:
        """False once all of its ids are withdrawn."""
        return bool(self.ids) or not self.is_listed

    @property
    def receipt_path(self) -> str:
        time = self.asked.time[:19].replace(":", "")
        return f"{paths.RECEIPTS}/{self.asked.dataset}/{time}-{self.asked.number:04d}.json"

    def had(self, spellings: set[str]) -> bool:
        """Whether it found a record, or a subject, of the id that has these spellings."""
        return bool(spellings & self.found or spellings & self.subjects)


class Block(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    """Completed requests from one dataset's deletion list: a summary, and their packed details."""

    dataset: str
    # The ids that they bar, in order, and the line of the request that names each.
    ids: list[str]
    lines: list[int]
    # The ids that they named and no longer bar.
    withdrawn: list[str]
    # The ids that are not in their normal spelling.
    respelt: list[str]
    # The paths of their receipts, one a line, compressed.
    packed_receipts: bytes
    last_number: int
    last_line: int
    last_completed_line: int
    packed: bytes = b""

    @classmethod
    def of(cls, requests: list[Request]) -> Self:
        named = [entry for one in requests for entry in one.asked.ids]
        details = _request_list().dump_json(requests, exclude={"__all__": {"completed"}})
        return cls(
            dataset=requests[0].asked.dataset,
            ids=[entry for one in requests for entry in one.ids],
            lines=[one.asked.line for one in requests for _ in one.ids],
            withdrawn=[e for one in requests for e in one.asked.ids if e not in one.ids],
            respelt=[entry for entry in named if normal_id(entry) != entry],
            packed_receipts=zlib.compress("\n".join(r.receipt_path for r in requests).encode()),
            last_number=max(one.asked.number for one in requests),
            last_line=max(one.asked.line for one in requests),
            last_completed_line=max(one.completed.line for one in requests if one.completed),
            packed=zlib.compress(details, level=1),
        )

    @property
    def receipts(self) -> list[str]:
        return zlib.decompress(self.packed_receipts).decode().split("\n")

    @cached_property
    def named(self) -> frozenset[str]:
        return frozenset([*self.ids, *self.withdrawn])


@cache
def _request_list() -> TypeAdapter[list[Request]]:
    return TypeAdapter(list[Request])


class Requests:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        # By line: the requests that are in no block. Every open request is among them.
        self.loose: dict[int, Request] = {}
        # By hash: the journal's `completed` lines, which many requests share.
        self.completions: dict[str, Completed] = {}
        # By hash: the lines of the requests in memory, and of any others that the index names.
        self.lines: dict[str, int] = {}
        self._still_packed: list[Block] = []
        self._unpacked: list[Request] = []
        self._by_id: dict[str, list[Request]] = defaultdict(list)
        # By an id's key: the spellings that requests have for it, other than the normal ones.
        self._respelt: dict[str, set[str]] = defaultdict(set)
        self._last_numbers: dict[str, int] = defaultdict(int)

    def add(self, request: Request) -> None:
        asked = request.asked
        self.loose[asked.line] = request
        self._note_number(asked.dataset, asked.number)
        self._note_respelt([e for e in (*asked.ids, *asked.subjects) if normal_id(e) != e])
        self._make_findable(request)

    def add_blocks(self, blocks: list[Block], lines: Mapping[str, int]) -> None:
        self.blocks += blocks
        self._still_packed += blocks
        self.lines.update(lines)
        for block in blocks:
            self._note_number(block.dataset, block.last_number)
            self._note_respelt(block.respelt)

    def _note_number(self, dataset: str, number: int) -> None:
        self._last_numbers[dataset] = max(self._last_numbers[dataset], number)

    def _note_respelt(self, ids: list[str]) -> None:
        for entry in ids:
            self._respelt[id_key(entry)].add(entry)

    def _make_findable(self, request: Request) -> None:
        self.lines[request.hash] = request.asked.line
        for entry in {*request.asked.ids, *request.asked.subjects}:
            self._by_id[entry].append(request)

    def __bool__(self) -> bool:
        return bool(self.loose or self.blocks)

    def next_number(self, dataset: str) -> int:
        return self._last_numbers[dataset] + 1

    def spellings(self, entry: str) -> set[str]:
        """Every spelling under which a request may name this id."""
        key = id_key(entry)
        found = {entry, key, *self._respelt.get(key, ())}
        without_hyphens = key.replace("-", "")
        if id_key(without_hyphens) == key:  # it is a UUID
            found.add(without_hyphens)
        return found

    def naming(self, spellings: Collection[str]) -> list[Request]:
        """The requests that name, or once named, one of exactly these texts. The oldest first."""
        self._unpack(lambda block: not block.named.isdisjoint(spellings))
        return _oldest_first({one for entry in spellings for one in self._by_id.get(entry, ())})

    def all(self) -> list[Request]:
        return self.at_least_those_after(0)

    def at_least_those_after(self, line: int) -> list[Request]:
        """Every loose request, and every other one that is on a later line. The oldest first."""
        self._unpack(lambda block: block.last_line > line)
        later = (one for one in self._unpacked if one.asked.line > line)
        return _oldest_first([*later, *self.loose.values()])

    def completed_after(self, line: int) -> list[Request]:
        self._unpack(lambda block: block.last_completed_line > line)
        in_memory = [*self._unpacked, *self.loose.values()]
        return _oldest_first([r for r in in_memory if r.completed and r.completed.line > line])

    def without_receipt(self, stored: set[str]) -> list[Request]:
        """The completed requests whose receipts are not among these paths."""
        self._unpack(lambda block: not stored.issuperset(block.receipts))
        in_memory = [*self._unpacked, *self.loose.values()]
        return [one for one in in_memory if one.completed and one.receipt_path not in stored]

    def line_of(self, request_hash: str) -> int | None:
        """A hash that is asked for is usually recent, so the newest blocks are searched first."""
        while request_hash and request_hash not in self.lines and self._still_packed:
            self._unpack(lambda block: block is self._still_packed[-1])
        return self.lines.get(request_hash)

    def listed_ids(self, datasets: Collection[str]) -> list[str]:
        """The ids that these datasets' deletion lists bar, each once and the oldest first."""
        pairs = sorted(self._listed(datasets), key=itemgetter(0))
        return list(dict.fromkeys(map(itemgetter(1), pairs)))

    def unlisted(self, ids: Collection[str], datasets: Collection[str]) -> list[str]:
        """Those of the ids that these datasets' deletion lists do not bar in any spelling."""
        # Nearly all ids of a long list are barred as they are written, which needs no unpacking.
        rest = set(ids)
        for block in self.blocks:
            if block.dataset in datasets:
                rest.difference_update(block.ids)
        for one in self.loose.values():
            if one.is_listed and one.asked.dataset in datasets:
                rest.difference_update(one.ids)
        if not rest:
            return []
        return [entry for entry in ids if entry in rest and not self._bars(entry, datasets)]

    def _bars(self, entry: str, datasets: Collection[str]) -> bool:
        spellings = self.spellings(entry)
        return any(
            one.is_listed and one.asked.dataset in datasets and spelling in one.ids
            for one in self.naming(spellings)
            for spelling in spellings
        )

    def _listed(self, datasets: Collection[str]) -> Iterator[tuple[int, str]]:
        for block in self.blocks:
            if block.dataset in datasets:
                yield from zip(block.lines, block.ids, strict=True)
        for line, one in self.loose.items():
            if one.is_listed and one.asked.dataset in datasets:
                yield from ((line, entry) for entry in one.ids)

    def _unpack(self, is_wanted: Callable[[Block], bool]) -> None:
        for block in list(filter(is_wanted, self._still_packed)):
            self._still_packed = [other for other in self._still_packed if other is not block]
            for request in _request_list().validate_json(zlib.decompress(block.packed)):
                request.completed = self.completions[request.completed_hash]
                self._unpacked.append(request)
                self._make_findable(request)

    def packable(self) -> list[Request]:
        """The loose requests that may go into a block.

        One for a change of the source may not: it names an export by its fingerprint, which must
        not be stored. Nor may one whose receipt is older than the journal: every erasure reads it.
        """
        return [
            one
            for one in self.loose.values()
            if one.is_listed and one.completed and not one.completed.receipt
        ]

    def pack(self) -> None:
        by_dataset = defaultdict(list)
        for request in self.packable():
            by_dataset[request.asked.dataset].append(request)
            self._unpacked.append(self.loose.pop(request.asked.line))
        for requests in by_dataset.values():
            for start in range(0, len(requests), REQUESTS_IN_A_BLOCK):
                self.blocks.append(Block.of(requests[start : start + REQUESTS_IN_A_BLOCK]))

    def loosen_all(self) -> None:
        """Call this before changing a request that may be in a block, since a block is fixed."""
        if self.blocks:
            self.loose = {one.asked.line: one for one in self.all()}
            self.blocks, self._unpacked = [], []


def _oldest_first(requests: Collection[Request]) -> list[Request]:
    return sorted(requests, key=lambda one: one.asked.line)
