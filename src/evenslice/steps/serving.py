"""Build a served model's file."""

from evenslice.plan.assignments import naming
from evenslice.plan.specs import ServingSpec
from evenslice.plan.training_facts import TrainingFacts
from evenslice.serving import folder
from evenslice.serving.building import Builder, Untrainable
from evenslice.steps.job import Job
from evenslice.store import files


def build_served(job: Job[ServingSpec]) -> None:
    """If the records allow no model, the file is empty, and its checksum file says why."""
    from threadpoolctl import threadpool_limits

    spec = job.spec
    voters = [job.intact(path) for candidate in spec["candidates"] for path in candidate]
    builder = Builder(job.plan_inputs, spec)
    with naming(f"serve.{spec['name']}"), threadpool_limits(spec["setup"]["threads"]):
        try:
            content, report = builder.build()
        except Untrainable as error:
            content, report, builder.shortfall = b"", None, str(error)
    job.confirm_plan()
    files.write_bytes(job.output, content)
    trained = list(map(TrainingFacts.of, voters))
    job.discard(spec["discard"])
    facts = folder.ModelArtifactFacts(
        report=report,
        hardware=sorted({one.hardware for one in trained}),
        made_with=trained[0].made_with,
        shortfall=builder.shortfall,
    )
    job.write_checksums(facts=facts)
