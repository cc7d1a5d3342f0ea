"""Read a source into records, and judge the models that they give.

What is wrong with the data is a job's verdict. Anything else, such as a full disk, fails the job.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evenslice.datasets import progress
from evenslice.datasets.reading import inferred
from evenslice.datasets.records.selection import load_records
from evenslice.datasets.records.storage import Stored
from evenslice.datasets.sources.listing import is_read_in_parts, parts_of
from evenslice.datasets.tables.schema import Schema
from evenslice.errors import EvensliceError, is_disk_full, message_of
from evenslice.evaluation.quality import below_floor
from evenslice.exports import gate, reading
from evenslice.exports.part_reader import PartReader
from evenslice.exports.read_plans import ReadPlan
from evenslice.exports.verdicts import FailedCheck, Verdict
from evenslice.forgetting.decoder import open_snapshot
from evenslice.forgetting.survivors import Survivors
from evenslice.journal.history import History
from evenslice.learners.frozen import cached_outputs
from evenslice.plan.context import BuildContext
from evenslice.plan.tasks import read_spec
from evenslice.serving import folder, model_format
from evenslice.serving.model import ServedModel
from evenslice.steps.job import Job, note, note_progress
from evenslice.steps.work import Work
from evenslice.store import files, paths


@contextmanager
def _refusals_into(verdict: Verdict) -> Iterator[None]:
    """Note a fault of the source in the verdict. A fault of our own files or disk is raised."""
    try:
        yield
    except (EvensliceError, OSError) as error:
        is_our_file = paths.ARTIFACTS in Path(str(getattr(error, "filename", ""))).parts[:1]
        if is_disk_full(error) or is_our_file or isinstance(error, files.DamagedFile):
            raise
        verdict.records, verdict.refusal = None, message_of(error)
        verdict.waiver = error.waiver if isinstance(error, FailedCheck) else None


def _reader(name: str) -> tuple[PartReader, ReadPlan]:
    plan = Work.read().reads[name]
    reader = PartReader(History.writer(), BuildContext.from_dict(plan.context), name)
    if not reader.schema and Path(path := paths.inferred_schema(name)).exists():
        schema = files.read_json(path)["schema"]
        reader.schema = schema and Schema.model_validate(schema)
    return reader, plan


def _infer(reader: PartReader) -> Schema | None:
    inputs = inferred(reader.dataset, reader.seed, reader.extras, reader.barred)
    for remark in inputs.remarks:
        note(remark)
    return inputs.schema


def infer_schema(job: Job[None]) -> None:
    (reader, _), schema = _reader(Path(job.output).stem), None
    with _refusals_into(Verdict()):  # `read_export` meets the same fault, and reports it
        schema = _infer(reader)
    files.write_json(job.output, {"schema": schema and schema.model_dump(mode="json")})


def read_parts(job: Job[None]) -> None:
    reader, plan = _reader(Path(job.output).parent.name)
    own = plan.jobs[int(Path(job.output).name)]
    with _refusals_into(Verdict()):  # `read_export` meets the same fault, and reports it
        if reader.schema:
            for part in parts_of(reader.dataset):
                if part.name in own:
                    reader.store(part)
    files.write_bytes(job.output, b"")


def read_export(job: Job[None]) -> None:
    reader, plan = _reader(name := Path(job.output).stem)
    verdict = Verdict(export=plan.export, applied=reader.history.applied(name))
    with _refusals_into(verdict), progress.reported_to(note_progress):
        if not reader.schema and is_read_in_parts(reader.dataset):
            reader.schema = _infer(reader)
        reading.read_export(reader, plan, verdict)
    files.remove(paths.PROGRESS)
    verdict.write(job.output)


def judge_export(job: Job[None]) -> None:
    """Compare one served model with the one that the new export gives."""
    comparison = Work.read().comparisons[name := Path(job.output).stem]
    verdict, path = Verdict(records=comparison.records), Path(comparison.baseline)
    old, new = path.read_bytes(), Path(job.intact(comparison.model_artifact)).read_bytes()
    built, settings = (
        folder.ModelArtifactFacts.of(comparison.model_artifact),
        job.plan_inputs.context.settings,
    )
    if not (new and built.report):
        verdict = verdict.held(f"serve.{name}: {built.shortfall}")
    elif missed := below_floor(settings.serve[name].floor, built.report):
        verdict = verdict.held(f"serve.{name}: {missed}")
    elif old:
        spec = read_spec(job.plan_key, comparison.model_artifact)
        trained_on = load_records(spec["records"])
        held_out = trained_on.stored_at(trained_on.held_out())
        known = cached_outputs(Stored.open(spec["records"]), Stored.open(spec["inputs"]), held_out)
        is_shared = known and _frozen_network_of(old) == _frozen_network_of(new)
        served = ServedModel(old, path, known if is_shared else None)
        successor = ServedModel(new, path, known)
        if served.reads_inputs_as(successor):
            barred = History.writer().barred(paths.dataset_of(comparison.records))
            last = Survivors(open_snapshot(comparison.compared_with), barred).records()
            export, nights = load_records(comparison.records), folder.nights_of(name)
            found = gate.compare_models(served, successor, last, export, nights, settings.seed)
            verdict.is_a_repair = found.is_a_repair
            if found.worse:
                verdict = verdict.held(gate.refusal_for(name, found.worse))
    verdict.write(job.output)


def _frozen_network_of(content: bytes) -> object:
    """Equal for two served models whose encoder or frozen backbone gives the same vectors."""
    parts = model_format.parts_of(content, model_format.MODEL_FILE)
    backbone = model_format.manifest_of(content, model_format.MODEL_FILE).backbone
    return backbone, parts.get(model_format.BACKBONE), model_format.encoder_in(parts)
