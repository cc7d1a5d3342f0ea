"""The tasks of a served model: its arm's checkpoints, and the file that is made from them."""

from evenslice.config.arm import Arm, Model
from evenslice.config.dataset import Dataset
from evenslice.learners import learner_named
from evenslice.learners.text import encoder_files
from evenslice.plan import specs
from evenslice.plan.plan_inputs import PlanInputs
from evenslice.plan.tasks import Plan, Task
from evenslice.store import files, paths
from evenslice.store.keys import key_of


def libraries_to_load(model: Model, dataset: Dataset) -> list[str]:
    """What `evenslice.load` needs for this model. The served file lists their versions."""
    libraries = {"numpy", "pandas", "pyarrow", "pydantic", "safetensors"}
    libraries.update(learner_named(model.learner).scores_with)
    if not dataset.is_table:
        libraries.add("pillow")
    if model.pretrained:
        libraries.update(["timm", "torch"])
    if model.encoder:
        libraries.update(encoder_files.LIBRARIES)
    return sorted(libraries)


def add_model_artifact(
    plan: Plan,
    plan_inputs: PlanInputs,
    name: str,
    arm: Arm,
    model: Model,
    checkpoints: list[specs.CheckpointEntry],
) -> str:
    context, candidates = plan_inputs.context, specs.voters_in(checkpoints)
    first = candidates[0][0]
    trained, rule = specs.model_spec_in(plan.specs[first]), arm.aggregation_rule
    libraries = libraries_to_load(model, context.datasets[paths.dataset_of(first)])
    # The records are in the key because calibration depends on the validation ones. The libraries
    # of training and of an encoder are in the candidates' keys.
    key = key_of(
        name,
        context.settings.serve[name].given(),
        candidates,
        trained["records"],
        [rule, context.code.get(rule)],
        [context.numerics["SERVING"], context.numerics["EVALUATION"], files.FORMAT_VERSION],
        {library: context.versions.get(library) for library in libraries},
    )
    output = paths.artifact("bundles", paths.dataset_of(first), key)
    features = plan.tasks[first].needed_features
    plan.tasks[output] = Task(
        list(dict.fromkeys([*(path for voters in candidates for path in voters), *features])),
        seconds=1,
        memory_mb=plan.tasks[first].memory_mb + 1_000,
        heavy_import=plan.tasks[first].heavy_import,
        serves=name,
    )
    plan.specs[output] = specs.ServingSpec(
        **trained, name=name, candidates=candidates, aggregation=rule, discard=[]
    )
    return output
