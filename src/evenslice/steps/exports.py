"""Read a source into records. A refusal fails the run at its end, so it holds up no request."""

from contextlib import suppress
from pathlib import Path

from evenslice.datasets import progress
from evenslice.datasets.reading import inferred
from evenslice.datasets.sources.listing import is_read_in_parts, parts_of
from evenslice.datasets.tables.schema import Schema
from evenslice.errors import EvensliceError, message_of
from evenslice.exports import acceptance
from evenslice.exports.orders import ExportOutcome, Order
from evenslice.exports.part_reader import PartReader
from evenslice.journal.history import History
from evenslice.plan.survey import Survey
from evenslice.steps.job import Job, note_progress, tell
from evenslice.store import files, paths


def order_of(dataset: str) -> Order:
    return Order(**files.read_json(paths.order(dataset)))


def _reader(job: Job, name: str) -> PartReader:
    reader = PartReader(History.writer(), Survey.from_dict(job.intent.survey), name)
    if not reader.schema and Path(path := paths.inferred_schema(name)).exists():
        schema = files.read_json(path)["schema"]
        reader.schema = schema and Schema.model_validate(schema)
    return reader


def _infer(reader: PartReader) -> Schema | None:
    inputs = inferred(reader.dataset, reader.seed, reader.extras, reader.barred)
    for remark in inputs.remarks:
        tell("Note", remark)
    return inputs.schema


def infer_schema(job: Job) -> None:
    schema = None
    with suppress(EvensliceError, OSError):  # `read_export` meets the same error, and reports it
        schema = _infer(_reader(job, Path(job.output).stem))
    files.write_json(job.output, {"schema": schema and schema.model_dump(mode="json")})


def read_parts(job: Job) -> None:
    name, number = Path(job.output).parent.name, int(Path(job.output).name)
    with suppress(EvensliceError, OSError):  # likewise
        reader, own = _reader(job, name), order_of(name).jobs[number]
        for part in parts_of(reader.dataset) if reader.schema else ():
            if part.name in own:
                reader.store(part)
    files.write_bytes(job.output, b"")


def read_export(job: Job) -> None:
    name, outcome = Path(job.output).stem, ExportOutcome()
    try:
        reader, order = _reader(job, name), order_of(name)
        if order.outcome:
            raise EvensliceError(f"The source of {name} cannot be read in this run.")
        with progress.reported_to(note_progress):
            if not reader.schema and is_read_in_parts(reader.dataset):
                reader.schema = _infer(reader)
            outcome.records, remarks = acceptance.read_export(reader, order, job.intent.allowed)
        for remark in remarks:
            tell("Note", remark)
    except (EvensliceError, OSError) as error:
        outcome.refusal = message_of(error)
    files.remove(paths.PROGRESS)
    files.write_json(job.output, outcome.model_dump())
