"""Readable names for jobs, whose outputs are named by hashes: study, arm, shard and slice."""

from evenslice.plan.specs import all_checkpoints, with_rounds
from evenslice.plan.tasks import Plan
from evenslice.store import paths

Label = dict[str, str | int]


def in_words(label: Label) -> str:
    return ", ".join(f"{key} {value}" for key, value in label.items())


def labels_in(key: str, plan: Plan) -> dict[str, Label]:
    """Label each output of the plan. A job that several arms share takes the name of the first."""
    labels: dict[str, Label] = {}
    for study, summary in plan.summaries().items():
        labels[summary] = {"study": study}
        for entry in with_rounds(plan.spec(key, summary)["ensembles"]):
            arm: Label = {"study": study, "arm": entry["arm"], "repeat": entry["repeat"]}
            for one in all_checkpoints(entry):
                labels.setdefault(one["path"], arm | {"shard": one["shard"], "slice": one["slice"]})
            audit = entry.get("audit", {}).get("path")
            for path in filter(None, [entry["selection"], entry["predictions"], audit]):
                labels.setdefault(path, arm)
    for name, model_artifact in plan.model_artifacts().items():
        labels[model_artifact] = {"served": name}
        for path in plan.outstanding(plan.tasks[model_artifact].needs, exists=labels.__contains__):
            if paths.kind_of(path) == "checkpoints":
                spec = plan.spec(key, path)
                labels[path] = {"served": name, "shard": spec["shard"], "slice": spec["slices"][1]}
    for path, task in plan.of_kind("scores").items():
        labels[path] = next((labels[need] for need in task.needs if need in labels), {})
    return labels
