"""Train a new export's served models, and hold it back if one is clearly worse than today's.

They are trained under their own keys, so an export that passes is not trained on again.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from graphlib import TopologicalSorter
from pathlib import Path

from evenslice.datasets.records.selection import load_records
from evenslice.errors import EvensliceError, message_of
from evenslice.exports import acceptance, gate
from evenslice.exports.change import Change
from evenslice.exports.orders import ExportOutcome, users_of
from evenslice.forgetting import head_starts, survivors
from evenslice.forgetting.reading import Reading, hash_ids
from evenslice.journal.history import History
from evenslice.learners.text.embeddings import cached_in
from evenslice.plan import stored
from evenslice.plan.blueprint import Blueprint
from evenslice.plan.planner import make_plan
from evenslice.plan.stored import StoredPlan
from evenslice.plan.survey import Survey
from evenslice.plan.tasks import Plan, Task
from evenslice.serving import folder
from evenslice.serving.bundle import MODEL_FILE, encoder_in, parts_of
from evenslice.serving.model import ServedModel
from evenslice.steps import client, memory
from evenslice.steps.exports import order_of
from evenslice.steps.job import Job, PlanOutcome, tell
from evenslice.store import files, paths, seals

STEPS = {
    "features": "data.extract_features",
    "checkpoints": "training.train_slice",
    "bundles": "serving.build_served",
}


def judge_export(job: Job) -> None:
    name = Path(job.output).stem
    outcome = ExportOutcome(**files.read_json(paths.export(name)))
    history, readings = History.writer(), survivors.readings(name)
    if new := next((one for one in readings if one.path == outcome.records), None):
        try:
            change = _change_to(new, history, name)
            if change and not gate.are_comparable(change):
                tell("Note", f"The settings of {name} changed, so no models are compared.")
            # An export that only lacks rows is a deletion, which no model's accuracy may hold up.
            elif change and len(change.gained("origin")):
                _try_models(job, history, name, new)
        except (EvensliceError, OSError) as error:
            job.discard([new.path])
            outcome = ExportOutcome(refusal=message_of(error))
    files.write_json(job.output, outcome.model_dump())
    files.remove(paths.trial(name))


def _change_to(new: Reading, history: History, name: str) -> Change | None:
    others = [one for one in survivors.readings(name) if one.path != new.path]
    return acceptance.change_to(new, history, name, others)


def _try_models(job: Job, history: History, name: str, new: Reading) -> None:
    survey, order = Survey.from_dict(job.intent.survey), order_of(name)
    users = users_of(survey, name)
    for alone in (users[rival] for rival in order.rivals):
        assert order.applied
        blueprint = Blueprint(alone, {name: new.path}, {name: order.applied})
        plan = make_plan(blueprint, lambda _: load_records(new.path), stores=True)
        earlier = {key: old.plan for key, old in StoredPlan.all().items()}
        stored.store(blueprint, plan)
        head_starts.prepare(blueprint.key, plan, earlier, hash_ids(history.barred(name)))
        files.write_json(paths.trial(name), PlanOutcome(key=blueprint.key, blocked=[]).model_dump())
        (bundle,) = plan.bundles().values()
        _run_all(plan, bundle, order.cores // alone.settings.compute.threads)
        _run("gate.compare_models", bundle, plan.tasks[bundle])


def _run_all(plan: Plan, bundle: str, workers: int) -> None:
    due = plan.outstanding([bundle], exists=seals.is_intact)
    graph = TopologicalSorter({path: due.keys() & task.needs for path, task in due.items()})
    graph.prepare()
    fitting = memory.available_mb() // max([1, *(task.memory_mb for task in due.values())])
    with ThreadPoolExecutor(max(min(workers, fitting), 1)) as pool:
        while ready := graph.get_ready():
            list(pool.map(lambda path: _run(STEPS[paths.kind_of(path)], path, due[path]), ready))
            graph.done(*ready)


def _run(step: str, output: str, task: Task) -> None:
    """As a rule does, so that each has a fresh process with its own libraries."""
    log = Path(paths.log(step.partition(".")[2], paths.dataset_of(output), paths.key_in(output)))
    log.parent.mkdir(exist_ok=True)
    libraries = task.heavy_import or client.TABLES
    if subprocess.call([sys.executable, "-IS", client.__file__, step, libraries, output, log]):
        cause = log.read_text().rpartition(client.FAILED)[2].strip() if log.exists() else ""
        log.unlink(missing_ok=True)
        raise EvensliceError(cause or client.KILLED)


def compare_models(job: Job) -> None:
    """Its output is the new model's bundle, which it only reads."""
    name, dataset, history = job.spec["name"], paths.dataset_of(job.output), History.writer()
    if not (content := Path(job.output).read_bytes()):
        raise EvensliceError(f"serve.{name}: {folder.BundleFacts.of(job.output).shortfall}")
    new = Reading.open(job.spec["records"])
    change, serving = _change_to(new, history, dataset), folder.in_service(name)
    if not (change and serving and serving.dataset == dataset):
        return
    # A file that we did not publish may run any code. Its facts may have gone back to a backup.
    if not (serving.facts or serving.version in {one.version for one in history.served}):
        tell("Note", f"served/{name} is not as it was published, so no models are compared.")
    else:
        path = Path(folder.model_file(name))
        old, known = path.read_bytes(), cached_in(job.spec["inputs"])
        is_shared = known and _encoder_of(old) == _encoder_of(content)
        served = ServedModel(old, path, known if is_shared else None)
        rival = ServedModel(content, path, known)
        if served.reads_inputs_as(rival):
            gate.check_model(name, served, rival, change.before)


def _encoder_of(content: bytes) -> dict[str, bytes]:
    return encoder_in(parts_of(content, MODEL_FILE))
