"""Puts an export's records together, from its new parts and from those that are stored already."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from evenslice.datasets import progress
from evenslice.datasets.formats.files import no_records
from evenslice.datasets.ids.spelling import are_simple
from evenslice.datasets.images.space import check_room
from evenslice.datasets.records import checks, storage
from evenslice.datasets.records.index import (
    Index,
    IndexFile,
    index_batches,
    index_schema,
    stratum_sizes,
    write_index_file,
)
from evenslice.datasets.records.row_batches import RowBatch, joined
from evenslice.datasets.records.sampling import Quota, Sampler, Strata
from evenslice.datasets.records.selection import select_records
from evenslice.datasets.sources.part import Part, joint_fingerprint
from evenslice.errors import EvensliceError
from evenslice.exports.part_reader import Findings, Form, PartReader
from evenslice.forgetting import survivors
from evenslice.forgetting.decoder import open_snapshot
from evenslice.forgetting.snapshot import (
    PartFacts,
    Provenance,
    Snapshot,
    barred_mark,
    records_name,
)
from evenslice.forgetting.survivors import Survivors
from evenslice.store.hashing import among

# Below this share, looking the new ids up is quicker than sorting all of them.
FEW_NEW_ROWS = 0.1


@dataclass
class _Chosen:
    # The rows whose contents are to be stored.
    row_batches: list[RowBatch]
    # Only for a sample: how many other rows each stratum has, and the index of all rows.
    left_out: dict[int, int] = field(default_factory=dict)
    index_files: list[IndexFile] = field(default_factory=list)


class Candidate:
    """It takes over from `earlier` the rows of each part that is unchanged."""

    def __init__(
        self,
        reader: PartReader,
        quota: Quota | None,
        earlier: Snapshot | None,
        fingerprint: str | None,
    ) -> None:
        """Without a fingerprint, the export's is that of its parts."""
        if earlier and not earlier.can_be_continued:
            earlier = None
        self.reader, self.fingerprint = reader, fingerprint
        self.earlier = Survivors(earlier, reader.barred) if earlier else None
        self.strata = Strata(quota, reader.dataset, reader.seed) if quota else None
        self.parts: list[PartFacts] = []
        self.form = Form(**earlier.stored.description) if earlier else None
        self.near: set[str] = set()
        self.remarks: dict[str, None] = {}
        # For each part of `earlier`: its number here, or -1.
        self._renumbered = np.full(len(earlier.provenance.parts) if earlier else 0, -1)

    def of_parts(self, parts: Iterable[Part]) -> Snapshot | None:
        """None if the sample lacks records that the model needs."""
        return self._write(self._new_rows(parts))

    def of_whole(self, found: Findings, row_batch: RowBatch | None) -> Snapshot | None:
        return self._write(self._noted(found, row_batch))

    def _new_rows(self, parts: Iterable[Part]) -> Iterator[RowBatch]:
        known = self.earlier.snapshot.provenance.parts if self.earlier else []
        numbers = {facts.fingerprint: number for number, facts in enumerate(known)}
        for part in progress.tracked("Joining parts", parts) if isinstance(parts, list) else parts:
            if (number := numbers.pop(part.fingerprint, None)) is None:
                with progress.reported_to(lambda *_: None):
                    found, row_batch = self.reader.row_batch_of(part)
                yield from self._noted(found, row_batch)
            else:
                self._renumbered[number] = len(self.parts)
                self.parts.append(known[number])

    def _noted(self, found: Findings, row_batch: RowBatch | None) -> Iterator[RowBatch]:
        self.form, self.near = found.form or self.form, self.near.union(found.near)
        self.remarks |= dict.fromkeys(found.remarks)
        found.part.has_simple_subjects = not row_batch or are_simple(row_batch.rows["subject"])
        self.parts.append(found.part)
        if row_batch:
            yield RowBatch(
                row_batch.rows.assign(part=np.uint16(len(self.parts) - 1)), row_batch.load
            )

    def _taken_over(self) -> RowBatch | None:
        """The earlier rows with contents that are still there. Call once every part is seen."""
        if not (self.earlier and (self._renumbered >= 0).any()):
            return None
        row_batch = RowBatch.of(self.earlier.snapshot.stored)
        numbers = self._renumbered[row_batch.rows["part"]]
        row_batch.rows = row_batch.rows.drop(columns="stratum", errors="ignore")
        row_batch.rows["part"] = numbers.astype(np.uint16)
        return row_batch.only((numbers >= 0) & self.earlier.stays)

    def _sample(self, strata: Strata, fresh: Iterator[RowBatch]) -> _Chosen:
        """Keeps the contents of a sample, and lists all rows in an index."""
        sampler = Sampler(strata)
        schema = index_schema(self.reader.dataset)
        key = write_index_file(self.reader.name, schema, self._new_index_rows(sampler, fresh))
        new_file = IndexFile(key=key, parts=list(range(len(self.parts))))
        sizes: Counter[int] = Counter()
        for batch in Index.open(self.reader.name, [new_file]).batches(["stratum"]):
            sizes += stratum_sizes(batch["stratum"])
        index_files = [new_file] if sizes else []
        if self.earlier and self._shared_files:
            index_files = [*self._shared_files, *index_files]
            sizes += self.earlier.stratum_sizes()
        sampler.thin()
        for row_batch in sampler.row_batches:
            sizes -= stratum_sizes(row_batch.rows["stratum"].to_numpy())
        return _Chosen(sampler.row_batches, dict(sizes), index_files if sizes else [])

    def _new_index_rows(
        self, sampler: Sampler, fresh: Iterator[RowBatch]
    ) -> Iterator[pa.RecordBatch]:
        """Feeds the sampler, and yields the index rows that are in no shared file."""
        schema = index_schema(self.reader.dataset)
        for row_batch in fresh:
            yield from index_batches(sampler.add(row_batch), schema)
        if not (self.earlier and (taken_over := self._taken_over())):
            return
        snapshot = self.earlier.snapshot
        if not snapshot.is_sample:
            yield from index_batches(sampler.add(taken_over), schema)
            return
        sampler.continue_from(snapshot.sample(), snapshot.provenance.left_out)
        sampler.add(taken_over)
        if not self._shared_files:
            yield from self.earlier.index.batches(schema.names, self._renumbered)

    @cached_property
    def _shared_files(self) -> list[IndexFile] | None:
        """The earlier index's files, if they can stay as they are. Ask once every part is seen."""
        return self.earlier.index.files_to_share(self._renumbered) if self.earlier else None

    def _all(self, fresh: Iterator[RowBatch]) -> _Chosen:
        row_batches = list(fresh)
        if taken_over := self._taken_over():
            row_batches.append(taken_over)
        return _Chosen(row_batches)

    def _write(self, fresh: Iterator[RowBatch]) -> Snapshot | None:
        reader = self.reader
        chosen = self._sample(self.strata, fresh) if self.strata else self._all(fresh)
        left_out = chosen.left_out
        row_batches = [one for one in chosen.row_batches if len(one.rows)]
        if not (self.form and row_batches):
            if left_out:
                return None
            if any(part.counts for part in self.parts):
                checks.checked_classes([], 0, reader.dataset)
            raise no_records(reader.dataset.source)
        row_batch = joined(row_batches)
        if self.strata and not self.strata.are_covered(row_batch.rows, left_out):
            return None
        provenance, description = self._provenance(chosen), self.form.described()
        counts = sum((Counter(part.counts) for part in self.parts), Counter())
        description |= {"counts": counts, storage.NORMAL_IDS: True} | provenance.model_dump(
            mode="json"
        )
        select_records(
            row_batch.rows, self.form.encoding, [], reader.dataset, reader.seed, left_out
        )

        if reader.dataset.images:
            check_room(len(row_batch.rows), reader.dataset)
        index = Index.open(reader.name, chosen.index_files) if left_out else None
        subjects = row_batch.rows["subject_hash"].to_numpy()
        path = records_name(reader.name, provenance, subjects, index)
        storage.write_inputs(path, row_batch.rows, description, row_batch.load)
        snapshot = open_snapshot(path)
        _check_unique(snapshot, np.isin(range(len(self.parts)), self._renumbered, invert=True))
        return snapshot

    def _provenance(self, chosen: _Chosen) -> Provenance:
        assert self.form
        reader, schema = self.reader, self.form.table_schema
        context = replace(
            reader.context,
            schemas=reader.context.schemas | ({reader.name: schema} if schema else {}),
        )
        stored = survivors.snapshots(reader.name)
        marks = (part.fingerprint for part in self.parts)
        return Provenance(
            reader_key=context.reader_key(reader.name),
            fingerprint=self.fingerprint or joint_fingerprint(marks),
            column=reader.history.datasets[reader.name].column,
            barred=barred_mark(reader.barred),
            settings=reader.dataset.given(),
            seed=reader.seed,
            table_schema=schema,
            parts=self.parts,
            left_out=chosen.left_out,
            index_files=chosen.index_files,
            sequence=1 + max((one.provenance.sequence for one in stored), default=0),
        )


def _check_unique(snapshot: Snapshot, is_new_part: np.ndarray) -> None:
    """Each part has been checked by itself, and the old ones against each other."""
    if len(snapshot.provenance.parts) == 1:
        return
    index, every_part = snapshot.index, np.arange(len(is_new_part))
    new = index.column("id_hash", np.where(is_new_part, every_part, -1))
    if len(new) < FEW_NEW_ROWS * len(index):
        suspects = index.rows_with("id_hash", new.to_numpy(), ["id_hash"])["id_hash"]
    else:
        suspects = index.column("id_hash")
    ordered = np.concatenate([np.empty(0, np.uint64), *(one.to_numpy() for one in suspects.chunks)])
    ordered.sort()
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        rows = pd.concat(
            batch.filter(among(batch["id_hash"].to_numpy(), repeated[:100])).to_pandas()
            for batch in index.batches(["id", "id_hash", "part"], every_part)
        )
        for name, numbers in rows.groupby("id")["part"]:
            if len(numbers) > 1:
                places = dict.fromkeys(snapshot.provenance.parts[at].name for at in sorted(numbers))
                raise EvensliceError(
                    f'The id "{name}" occurs more than once, in {" and ".join([*places][:2])}. Ids '
                    f"must be unique, and {len(repeated):,} rows repeat one. If a part is left "
                    "from an earlier export, remove it."
                )
