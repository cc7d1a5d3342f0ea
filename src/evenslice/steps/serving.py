"""Build each served model, and put it into service."""

from pathlib import Path

from evenslice.errors import EvensliceError
from evenslice.forgetting import closing
from evenslice.journal.history import History
from evenslice.plan.inputs import naming
from evenslice.plan.specs import ServingSpec
from evenslice.plan.tasks import Plan
from evenslice.plan.training_facts import TrainingFacts
from evenslice.serving import bundle, folder
from evenslice.serving.building import Builder, Untrainable
from evenslice.steps import planning
from evenslice.steps.job import Job, tell
from evenslice.store import files, paths


def build_served(job: Job) -> None:
    """Where the records allow no model, the bundle is empty, and its seal says why."""
    from threadpoolctl import threadpool_limits

    spec: ServingSpec = job.spec
    voters = [job.intact(path) for candidate in spec["candidates"] for path in candidate]
    builder = Builder(job.blueprint, spec)
    with naming(f"serve.{spec['name']}"), threadpool_limits(spec["setup"]["threads"]):
        try:
            content, report = builder.build()
        except Untrainable as error:
            content, report, builder.shortfall = b"", None, str(error)
    job.confirm_plan()
    files.write_bytes(job.output, content)
    trained = list(map(TrainingFacts.of, voters))
    job.discard(spec["discard"])
    facts = folder.BundleFacts(
        report=report,
        hardware=sorted({one.hardware for one in trained}),
        made_with=trained[0].made_with,
        shortfall=builder.shortfall,
    )
    job.seal(facts=facts)


def publish_served(job: Job) -> None:
    """A model that falls short of its settings replaces only one that holds a forgotten record."""
    name, history, plan = Path(job.output).name, History.writer(), Plan.read(job.planned.key)
    path, survey = job.intact(plan.bundles()[name]), job.blueprint.survey
    content, sealed = Path(path).read_bytes(), folder.BundleFacts.of(path)
    dataset = paths.dataset_of(path)
    outdated = next((model for model in closing.outdated(history) if model.name == name), None)
    serving, version = folder.in_service(name), bundle.version_of(content)
    is_due = not sealed.shortfall or outdated or (serving and serving.version == version)
    if content and is_due:
        facts = folder.Facts(
            version=version,
            bundle=path,
            dataset=dataset,
            settings=survey.settings.datasets[dataset].given(),
            libraries=survey.versions,
            report=sealed.report,
            hardware=sealed.hardware,
            made_with=sealed.made_with,
        )
        try:
            for warning in folder.publish(
                history, name, content, facts, job.blueprint.applied[dataset]
            ):
                tell("Warning", warning)
        except EvensliceError as error:
            tell("Error", str(error))
    if outdated and not content:
        planning.withdraw(history, outdated, str(sealed.shortfall))
    elif sealed.shortfall:
        nearest = " The nearest threshold is served." * bool(is_due)
        tell("Error", f"serve.{name}: {sealed.shortfall}{nearest}")
    planning.close(history, job.planned, plan)
    if history.failure:
        raise history.failure
    files.write_bytes(job.output, b"")
