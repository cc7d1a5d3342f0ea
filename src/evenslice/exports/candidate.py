"""Puts an export's records together, from its new parts and from those that are stored already."""

import os
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from evenslice.datasets import progress
from evenslice.datasets.formats.files import no_records
from evenslice.datasets.ids.spelling import are_simple
from evenslice.datasets.images.space import check_room
from evenslice.datasets.records import checks, storage
from evenslice.datasets.records.row_batches import RowBatch, joined
from evenslice.datasets.records.sampling import Quota, Sampler, Strata
from evenslice.datasets.records.selection import select_records
from evenslice.datasets.sources.part import Part, joint_fingerprint
from evenslice.errors import EvensliceError
from evenslice.exports.part_reader import Findings, Form, PartReader
from evenslice.forgetting import survivors
from evenslice.forgetting.snapshot import (
    PartFacts,
    Provenance,
    Snapshot,
    barred_mark,
    hash_ids,
    records_name,
    subject_sum,
    with_subjects,
)
from evenslice.store import files, paths
from evenslice.store.hashing import among
from evenslice.store.keys import key_of

# Below this share, looking the new ids up is quicker than sorting all of them.
FEW_NEW_ROWS = 0.1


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
        if earlier and not earlier.provenance.normal_ids:
            earlier = None
        self.reader, self.earlier, self.fingerprint = reader, earlier, fingerprint
        self.strata = Strata(quota, reader.dataset, reader.seed) if quota else None
        self.parts: list[PartFacts] = []
        self.form = Form(**earlier.stored.description) if earlier else None
        self.near: set[str] = set()
        self.remarks: dict[str, None] = {}
        # For each part of `earlier`: its number here, or -1.
        self._renumbered = np.full(len(earlier.provenance.parts) if earlier else 0, -1)

    def of_parts(self, parts: Iterable[Part]) -> Snapshot | None:
        """None if the sample lacks records that the model needs."""
        return self._write(self._pieces(parts))

    def of_whole(self, found: Findings, row_batch: RowBatch | None) -> Snapshot | None:
        return self._write(self._noted(found, row_batch))

    def _pieces(self, parts: Iterable[Part]) -> Iterator[RowBatch]:
        known = self.earlier.provenance.parts if self.earlier else []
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

    def _taken_over(self) -> Iterator[RowBatch]:
        """Call once every part has been seen."""
        if (earlier := self.earlier) and (self._renumbered >= 0).any():
            row_batch = RowBatch.of(earlier.stored)
            numbers = self._renumbered[row_batch.rows["part"]]
            row_batch.rows = row_batch.rows.drop(columns="stratum", errors="ignore")
            row_batch.rows["part"] = numbers.astype(np.uint16)
            yield row_batch.only(
                (numbers >= 0) & ~among(earlier.stored["subject_hash"], self._barred)
            )

    @property
    def _barred(self) -> np.ndarray:
        return hash_ids(self.reader.barred)

    def _left_out(self, sampler: Sampler, fresh: Iterator[RowBatch]) -> Iterator[pa.RecordBatch]:
        for row_batch in fresh:
            yield from sampler.add(row_batch)
        for row_batch in self._taken_over():
            assert self.earlier
            sampler.continue_from(self.earlier.sample(), self.earlier.provenance.left_out)
            barred, at = self._barred, sampler.schema.get_field_index("part")
            for batch in self.earlier.rest.table.to_batches() if self.earlier.rest else ():
                numbers = self._renumbered[batch["part"].to_numpy()]
                subjects = with_subjects(batch)["subject_hash"]
                stays = (numbers >= 0) & ~among(subjects.to_numpy(), barred)
                batch = batch.set_column(at, "part", pa.array(numbers.astype(np.uint16)))
                yield sampler.counted(batch if stays.all() else batch.filter(stays))
            yield from sampler.add(row_batch)
        yield from sampler.thin()

    def _write(self, fresh: Iterator[RowBatch]) -> Snapshot | None:
        reader, left_out = self.reader, dict[int, int]()
        # Until its name is known. No plan names this one either.
        index = paths.artifact("indexes", reader.name, key_of(uuid.uuid4().hex))
        if self.strata:
            sampler = Sampler(self.strata)
            batches = self._left_out(sampler, fresh)
            storage.write_batches(index, sampler.schema, batches, {"normal_ids": True})
            row_batches, left_out = sampler.row_batches, dict(+sampler.left_out)
        else:
            row_batches = [*fresh, *self._taken_over()]
        if not (
            self.form
            and (row_batches := [row_batch for row_batch in row_batches if len(row_batch.rows)])
        ):
            if left_out:
                return None
            if any(part.counts for part in self.parts):
                checks.checked_classes([], 0, reader.dataset)
            raise no_records(reader.dataset.source)
        row_batch = joined(row_batches)
        if self.strata and not self.strata.are_covered(row_batch.rows, left_out):
            files.remove(index)
            return None
        provenance, description = self._provenance(left_out), self.form.described()
        counts = sum((Counter(part.counts) for part in self.parts), Counter())
        description |= {"counts": counts} | provenance.model_dump(mode="json")
        select_records(
            row_batch.rows, self.form.encoding, [], reader.dataset, reader.seed, left_out
        )

        if reader.dataset.images:
            check_room(len(row_batch.rows), reader.dataset)
        rest = storage.Stored.open(index) if left_out else None
        subjects = row_batch.rows["subject_hash"].to_numpy()
        path = records_name(reader.name, provenance, subjects, subject_sum(rest))
        storage.write_inputs(path, row_batch.rows, description, row_batch.load)
        if left_out:
            os.replace(index, paths.beside("indexes", path))
        files.remove(index)
        snapshot = Snapshot.open(path)
        _check_unique(snapshot, np.isin(range(len(self.parts)), self._renumbered, invert=True))
        return snapshot

    def _provenance(self, left_out: dict[int, int]) -> Provenance:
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
            left_out=left_out,
            normal_ids=True,
            sequence=1 + max((one.provenance.sequence for one in stored), default=0),
        )


def _check_unique(snapshot: Snapshot, is_new_part: np.ndarray) -> None:
    """Each part has been checked by itself, and the old ones against each other."""
    if len(snapshot.provenance.parts) == 1:
        return
    if (is_new := is_new_part[snapshot.index["part"]]).mean() < FEW_NEW_ROWS:
        suspects = snapshot.where("id_hash", snapshot.values("id_hash", is_new))
        ordered = np.sort(snapshot.values("id_hash", suspects))
    else:
        ordered = np.sort(snapshot.index["id_hash"])
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        positions = np.flatnonzero(snapshot.where("id_hash", repeated[:100]))
        rows = snapshot.index.rows(positions, ["id", "part"])
        for name, numbers in rows.groupby("id")["part"]:
            if len(numbers) > 1:
                places = dict.fromkeys(snapshot.provenance.parts[at].name for at in sorted(numbers))
                raise EvensliceError(
                    f'The id "{name}" occurs more than once, in {" and ".join([*places][:2])}. Ids '
                    f"must be unique, and {len(repeated):,} rows repeat one. If a part is left "
                    "from an earlier export, remove it."
                )
