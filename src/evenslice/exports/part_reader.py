"""Reads a source's parts into row batches, without the forgotten. A job may have stored one."""

from collections.abc import Iterator
from functools import cached_property

from pydantic import BaseModel

from evenslice.datasets.reading import read_source
from evenslice.datasets.records import storage
from evenslice.datasets.records.building import build_rows
from evenslice.datasets.records.row_batches import RowBatch
from evenslice.datasets.records.storage import Stored
from evenslice.datasets.source import Encoding, Source
from evenslice.datasets.sources.listing import parts_of
from evenslice.datasets.sources.part import Part, joint_fingerprint
from evenslice.datasets.tables.in_parts import read_part
from evenslice.datasets.tables.own_notation import remember
from evenslice.datasets.tables.schema import Schema
from evenslice.datasets.tables.table import read_table
from evenslice.forgetting import lookalikes, survivors
from evenslice.forgetting.snapshot import PartFacts
from evenslice.journal.history import History
from evenslice.plan.context import BuildContext
from evenslice.plan.records import filter_key, row_batch_path
from evenslice.store import checksums


class Form(BaseModel):
    """What all row batches of an export have in common."""

    encoding: Encoding
    notes: list[str]
    table_schema: Schema | None

    def described(self) -> dict[str, object]:
        stored = self.model_dump(mode="json")
        return stored | {key: stored["encoding"][key] for key in ("layout", "dtype")}


class Findings(BaseModel):
    """What reading a part gives besides its rows."""

    part: PartFacts
    # None if no row survives.
    form: Form | None = None
    # The subjects that are, or look like, a forgotten one.
    near: list[str] = []
    remarks: list[str] = []


class PartReader:
    def __init__(self, history: History, context: BuildContext, name: str) -> None:
        self.history, self.context, self.name = history, context, name
        self.dataset, self.seed = context.datasets[name], context.settings.seed
        self.barred, self.schema = history.barred(name), context.schemas.get(name)
        self.extras = context.settings.columns_read_by_studies(name)

    def whole(self, expected: str | None) -> tuple[Findings, RowBatch | None]:
        """For a source that is not read in parts."""
        parts = list(parts_of(self.dataset)) if self.dataset.is_own_table else []
        if self.dataset.query:
            expected = joint_fingerprint(part.fingerprint for part in parts)
        if parts:
            source = read_table(self.dataset, self.extras, self.schema, parts)
        else:
            source = read_source(self.dataset, self.seed, self.extras, self.schema)
        facts = PartFacts(name=self.dataset.source, fingerprint=str(expected))
        found, row_batch = self._built(source, facts, is_part=False)
        found.remarks = [*found.remarks, *(part.remark for part in parts if part.remark)]
        return found, row_batch

    def row_batch_of(self, part: Part) -> tuple[Findings, RowBatch | None]:
        if checksums.is_intact(path := self._path_of(part), thorough=False):
            stored = Stored.open(path)
            return Findings(**stored.description["findings"]), RowBatch.of(stored)
        assert self.schema
        facts = PartFacts(name=part.file or part.name, fingerprint=part.fingerprint)
        if source := read_part(part, self.dataset, self.extras, self.schema):
            return self._built(source, facts, is_part=True)
        return Findings(part=facts, remarks=[part.remark] if part.remark else []), None

    def store(self, part: Part) -> None:
        """No plan names the file, so it goes as soon as the export is accepted or held back."""
        if checksums.is_intact(path := self._path_of(part), thorough=False):
            return
        found, row_batch = self.row_batch_of(part)
        if found.form and row_batch:
            description = found.form.described() | {"findings": found.model_dump(mode="json")}
            storage.write_inputs(path, row_batch.rows, description, row_batch.load)
            checksums.write(path)

    def _path_of(self, part: Part) -> str:
        return row_batch_path(self.name, self._key, part)

    @cached_property
    def _key(self) -> str:
        return filter_key(self.context.reader_key(self.name), self.barred, self._watched)

    @cached_property
    def _watched(self) -> list[str]:
        return lookalikes.watched(self.history, self.name)

    def _built(
        self, source: Source, facts: PartFacts, is_part: bool
    ) -> tuple[Findings, RowBatch | None]:
        subjects = source.subjects_as_listed(self.barred)
        found = Findings(part=facts, near=lookalikes.near(subjects, self._watched))
        facts.counts, rows = source.counts(self.barred), source.surviving(self.barred)
        facts.is_partial = (
            not (rows | source.listed(self.barred)).all() or source.other_spellings is not None
        )
        if is_part and not rows.any():
            return found, None
        rows, inputs = build_rows(source, self.dataset, self.seed, self.barred, is_part)
        for grid in source.table.grids if source.table is not None and self.schema else ():
            remember(grid)
        found.form = Form(
            encoding=inputs.described(), notes=inputs.notes, table_schema=inputs.schema
        )
        found.remarks, load = inputs.remarks, inputs.load
        if inputs.is_costly:
            load = storage.reusing(next(self._alike(inputs.layout), None), inputs.content, load)
        return found, RowBatch(rows, load)

    def _alike(self, layout: object) -> Iterator[Stored]:
        stored = (one.stored for one in survivors.snapshots(self.name))
        return (one for one in stored if one.description["layout"] == layout)
