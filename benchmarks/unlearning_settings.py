"""Chooses the settings of the `approximate` preset's methods.

Run it in a folder that holds only vehicle-claims.csv.gz. Its arguments go to `evenslice run`.

It trains the preset's models under another seed, and judges each candidate on validation records
alone. A method gets the settings that leave the least trace while its balanced error stays within
one point of the retrained model's. If none does, it gets those with the least error. The trace is
the distance of the exposure from 0.5, as a mean over the rare classes and the majority.
"""

import json
import subprocess
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from reproduction.exposure import excess_confidence, exposure
from ruamel.yaml import YAML

from evenslice.config.arm import parse_unlearning
from evenslice.config.sweeps import combinations
from evenslice.datasets.records.selection import load_records
from evenslice.datasets.records.storage import Stored
from evenslice.evaluation.ensemble import aggregate
from evenslice.evaluation.membership import confidence
from evenslice.learners import learner_named
from evenslice.learners.interface import Setup
from evenslice.plan import stored
from evenslice.plan.tasks import ensembles_in, read_spec
from evenslice.steps.audit import planned_deletion

PRESET = Path(__file__).parents[1] / "workflow/presets/approximate.yaml"
CLAIMS = Path(__file__).parent / "reproduction/audit-claims.yaml"
STUDIES = ["audit-digits", "audit-adult", "audit-claims"]
SEED, ALLOWED_ERROR = 1, 0.01
# The exposure needs several retrained models. The candidates are tried in only some of the repeats.
REPEATS, TRIED_REPEATS = 4, 2
# A method takes this share of the epochs of training.
EPOCHS = 1 / 6
RATES = {"learning_rate": [3e-4, 1e-3, 3e-3, 1e-2, 3e-2]}
GRIDS = {
    "fine-tune": RATES,
    "gradient-ascent": RATES | {"ascent": [0.001, 0.01]},
    "scrub": RATES | {"forget_passes": [1, 5]},
    "salun": RATES | {"salient_share": [0.1, 0.5]},
    "ssd": {"selection": [10, 30, 100], "dampening": [1, 10, 100]},
}
NEURAL = learner_named("neural")


def run(config, target):
    Path("config.yaml").write_text(json.dumps(config))
    subprocess.run([sys.executable, "-m", "evenslice", "run", target, *sys.argv[1:]], check=True)


def without_test_records(dataset):
    """A table's split follows the seed, so a copy leaves out the records that the preset tests."""
    table = Path(dataset["table"]).resolve()
    Path("split").mkdir(exist_ok=True)
    with chdir("split"):
        study = {"dataset": "claims", "arms": {"any": {"model": "tally"}}}
        datasets = {"claims": dataset | {"table": str(table)}}
        run({"datasets": datasets, "studies": {"split": study}}, "evaluate")
        tested = pd.read_parquet("results/split/predictions.parquet")["id"]
    rows = pd.read_csv(table, dtype=str, keep_default_na=False)
    rows[~rows[dataset["id"]].isin(tested)].to_csv("untested.csv", index=False)
    return dataset | {"table": "untested.csv", "test": 0.02, "validation": 0.2}


def train(preset):
    """The one arm's plan names the model before, the retrained one, and the rows."""
    arms = {"planned": {"unlearning": {"fine-tune": {"epochs": 0.001}}}}
    datasets = {name: one | {"validation": 0.1} for name, one in preset["datasets"].items()}
    datasets["claims"] = without_test_records(preset["datasets"]["claims"])
    studies = {
        name: preset["studies"][name] | {"repeats": REPEATS, "arms": arms} for name in STUDIES
    }
    run({"seed": SEED, "datasets": datasets, "studies": studies}, "train")
    return list(stored.last_plans().values())[-1]


class Judge:
    """Scores checkpoints on the deleted and the validation records, which all repeats share."""

    def __init__(self, spec, kept_labels):
        records = load_records(spec["records"])
        validation = np.flatnonzero(records.index["split"] == "validation")
        rows = np.union1d(spec["forgotten"], validation)
        self.inputs = Stored.open(spec["inputs"]).inputs(records.stored_at(rows))
        self.labels = pd.Index(records.classes).get_indexer(records.index["label"].iloc[rows])
        self.is_deleted, self.setup = np.isin(rows, spec["forgotten"]), Setup(**spec["setup"])
        counts = np.bincount(kept_labels)
        is_rare = counts < counts.max() / 2
        self.sides = np.flatnonzero(is_rare), np.flatnonzero(~is_rare)

    def scores(self, checkpoints):
        """Each checkpoint's confidences, and their mean balanced error."""
        confidences, errors = [], []
        for checkpoint in checkpoints:
            logits = NEURAL.open(checkpoint, self.setup)(self.inputs)
            probabilities = aggregate(logits[None], "softmax")
            confidences.append(confidence(probabilities, self.labels))
            wrong = pd.Series(probabilities.argmax(1) != self.labels)[~self.is_deleted]
            errors.append(wrong.groupby(self.labels[~self.is_deleted]).mean().mean())
        return np.array(confidences), np.mean(errors)

    def exposures(self, confidences, retrained):
        excess = excess_confidence(confidences, retrained)
        return [exposure(excess, self.labels, self.is_deleted, side).value for side in self.sides]


def trials(plan, name, study):
    entries = list(ensembles_in(plan, f"{name}-rehearsed"))
    specs = [read_spec(plan, one["audit"]["unlearned"][0]["path"]) for one in entries]
    specs = specs[:TRIED_REPEATS]
    originals = [Path(spec["parent"]).read_bytes() for spec in specs]
    deletions = list(map(planned_deletion, specs, originals))
    judge = Judge(specs[0], deletions[0].kept.labels)
    retrained, retrained_error = judge.scores(
        Path(entry["checkpoints"][-1]["path"]).read_bytes() for entry in entries
    )

    def judged(checkpoints):
        confidences, error = judge.scores(checkpoints)
        return *judge.exposures(confidences, retrained), error - retrained_error

    yield name, "none", "{}", *judged(originals)
    for method, grid in GRIDS.items():
        fixed = {} if method == "ssd" else {"epochs": EPOCHS * study["training"]["epochs"]}
        for choices in combinations(grid):
            settings = parse_unlearning({method: fixed | choices})[1]
            tried = [replace(one, method=method, settings=settings) for one in deletions]
            unlearned = [
                NEURAL.unlearn(original, deletion, "").checkpoint
                for original, deletion in zip(originals, tried, strict=True)
            ]
            yield name, method, json.dumps(choices), *judged(unlearned)


def main():
    preset, claims = map(YAML(typ="safe").load, [PRESET, CLAIMS])
    preset = {section: preset[section] | claims[section] for section in ("datasets", "studies")}
    plan = train(preset)
    for name in STUDIES:
        found = pd.DataFrame(
            trials(plan, name, preset["studies"][name]),
            columns=["study", "method", "settings", "rare", "majority", "added error"],
        )
        found["trace"] = (found[["rare", "majority"]] - 0.5).abs().mean(axis=1)
        print(found.round(3).to_string(index=False))
        found["too much"] = (found["added error"] - ALLOWED_ERROR).clip(lower=0)
        best = found.dropna().sort_values(["too much", "trace"]).groupby("method").head(1)
        print("Chosen:", best.sort_index().round(3).to_string(index=False), sep="\n", flush=True)


if __name__ == "__main__":
    main()
