"""Chooses the settings of the `approximate` preset's methods. Run it in an empty folder.

It trains the preset's models under another seed, and judges each candidate on validation records
alone. A method gets the settings that leave the least trace while its balanced error stays within
one point of the retrained model's, whoever asks. If none does, it gets those with the least error.
The trace is the distance of the membership AUC from the retrained model's.
"""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from evenslice.config.arm import parse_unlearning
from evenslice.config.sweeps import combinations
from evenslice.datasets.records.selection import load_records
from evenslice.datasets.records.storage import Stored
from evenslice.evaluation.ensemble import aggregate
from evenslice.evaluation.membership import AUCS, FORGOTTEN, confidence, membership_metrics
from evenslice.learners import learner_named
from evenslice.learners.interface import Setup
from evenslice.plan import stored
from evenslice.plan.tasks import ensembles_in, read_spec
from evenslice.steps.audit import planned_deletion

PRESET = Path(__file__).parents[1] / "workflow/presets/approximate.yaml"
SEED, REPEATS, ALLOWED = 1, 3, 0.01
GRIDS = {
    "fine-tune": {"learning_rate": [1e-3, 3e-3, 1e-2, 3e-2]},
    "gradient-ascent": {"learning_rate": [1e-3, 1e-2], "ascent": [0.003, 0.01, 0.03, 0.1]},
    "scrub": {"learning_rate": [1e-3, 3e-3, 1e-2], "forget_passes": [2, 5, 15]},
    "ssd": {"selection": [3, 10, 30, 100], "dampening": [1, 10]},
}
# On MNIST, nothing in these methods' grids stayed within the point, so they got further candidates.
GENTLER = {
    ("mnist", "gradient-ascent"): {"learning_rate": [1e-3, 1e-2], "ascent": [0.0003, 0.001]},
    ("mnist", "scrub"): {"learning_rate": [1e-4, 3e-4], "forget_passes": [1, 2]},
    ("mnist", "ssd"): {"selection": [100], "dampening": [100, 200]},
}
NEURAL = learner_named("neural")


def train(preset):
    """The one arm's plan names the model before, the retrained one, and the rows."""
    arms = {"planned": {"unlearning": {"fine-tune": {"epochs": 0.001}}}}
    config = {
        "seed": SEED,
        "datasets": {name: one | {"validation": 0.1} for name, one in preset["datasets"].items()},
        "studies": {
            name: one | {"repeats": REPEATS, "arms": arms}
            for name, one in preset["studies"].items()
        },
    }
    Path("config.yaml").write_text(json.dumps(config))
    subprocess.run([sys.executable, "-m", "evenslice", "run", "train", *sys.argv[1:]], check=True)
    return list(stored.last_plans().values())[-1]


def judge_on_validation(spec):
    """A function from a checkpoint to its membership AUC and its balanced error."""
    records = load_records(spec["records"])
    index = records.index[["split", "label"]].astype("str")
    index.loc[spec["forgotten"], "split"] = FORGOTTEN
    rows = index[index["split"].isin([FORGOTTEN, "validation"])]
    inputs = Stored.open(spec["inputs"]).inputs(records.stored_at(rows.index.to_numpy()))
    rows = rows.reset_index()
    labels = pd.Index(records.classes).get_indexer(rows["label"])

    def judge(checkpoint):
        logits = NEURAL.open(checkpoint, Setup(**spec["setup"]))(inputs)
        probabilities = aggregate(logits[None], "softmax")
        sure = rows.assign(**dict.fromkeys(AUCS, confidence(probabilities, labels)))
        wrong = rows.assign(wrong=probabilities.argmax(1) != labels).query("split == 'validation'")
        error = wrong.groupby("label")["wrong"].mean().mean()
        return np.array([next(membership_metrics(sure, {})).value, error])

    return judge


def trials(run, name, study):
    for entry in ensembles_in(run, f"{name}-rehearsed"):
        spec = read_spec(run, entry["audit"]["unlearned"][0]["path"])
        before, judge = Path(spec["parent"]).read_bytes(), judge_on_validation(spec)
        deletion = planned_deletion(spec, before)
        retrained = judge(Path(entry["checkpoints"][-1]["path"]).read_bytes())
        where = study["dataset"], study["rehearsal"]["among"]
        yield *where, "none", "{}", *judge(before) - retrained
        for method, grid in GRIDS.items():
            given = parse_unlearning(study["arms"][method]["unlearning"])[1]
            more = GENTLER.get((study["dataset"], method))
            for choices in [*combinations(grid), *(combinations(more) if more else [])]:
                tried = replace(deletion, method=method, settings=given | choices)
                after = judge(NEURAL.unlearn(before, tried, "").checkpoint)
                yield *where, method, json.dumps(choices), *after - retrained


def main():
    preset = YAML(typ="safe").load(PRESET)
    run, key = train(preset), ["dataset", "method", "settings"]
    found = pd.DataFrame(
        [row for name, study in preset["studies"].items() for row in trials(run, name, study)],
        columns=["dataset", "among", "method", "settings", "auc", "error"],
    )
    means = found.groupby([*key, "among"], sort=False).mean().unstack()
    print("Membership AUC and balanced error, each minus the retrained model's:")
    print(means.round(3).to_string())
    scores = pd.DataFrame({"trace": means["auc"].abs().mean(axis=1)})
    scores["error"] = means["error"].max(axis=1)
    scores["excess"] = (scores["error"] - ALLOWED).clip(lower=0)
    best = scores.sort_values(["excess", "trace"]).groupby(key[:2]).head(1)
    print("Chosen:", best.sort_index().round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
