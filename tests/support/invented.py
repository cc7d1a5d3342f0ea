"""Studies whose right answer is known by construction. Only their training is left out."""

from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd

from evenslice.config.settings import Report
from evenslice.evaluation import served as measuring
from evenslice.evaluation.ensemble import as_predictions
from evenslice.evaluation.judging import Judging
from evenslice.evaluation.measurement import Measurement
from evenslice.evaluation.metrics import Metric
from evenslice.evaluation.scopes import scopes
from evenslice.reporting.page import render_page
from evenslice.reporting.results import Results
from evenslice.reporting.tables import tables_of
from evenslice.sharding.synthesis import Sample

SPLITS = ("validation", "test")
REQUESTS = [1, 5, 20, 50, 100, 1_000]


@dataclass
class Arm:
    # By cell, in the order of the study's cells. `on_test` replaces them there.
    errors: list
    # Of the training that a batch of requests makes necessary.
    seconds: float = 1_000.0
    work: float = 1.0
    kind: str = "monolith"
    on_test: list | None = None
    settings: dict = field(default_factory=dict)
    reads_groups: bool = False
    # The repeats in which it diverges.
    diverges: tuple = ()


class _Measurement(Measurement):
    """Its `study` is the invented arms, which say what they cost."""

    def _costs(self, one):
        arm = self.study[one.arm]
        costs = {"cost": arm.work, "training": arm.seconds}
        self._batches[one.arm].append(pd.DataFrame(costs, REQUESTS))
        name = "deletion_cost" if self.requests_at_once == 1 else "batch_cost"
        return [Metric(*where, name, arm.work, 1) for *where, _ in scopes(one.sample.rows, {})]


def _rows(cells, at):
    """`cells` gives (validation records, test records) by "class" or "class|group"."""
    rows = pd.DataFrame({"cell": np.repeat(range(len(cells)), [n[at] for n in cells.values()])})
    names = np.array([(*name.split("|"), "")[:2] for name in cells])[rows["cell"]]
    return rows.assign(label=names[:, 0], **{"group:g": names[:, 1]} if "|" in min(cells) else {})


def _wrong(rows, errors, random=None):
    """Without `random`, each cell's error is exact, and the arms err on the same records."""
    ranks = (rows.groupby("cell").cumcount() + 0.5) / rows.groupby("cell")["cell"].transform("size")
    return np.asarray(
        (random.random(len(rows)) if random else ranks) < np.take(errors, rows["cell"])
    )


def _predictions(rows, errors, classes, random):
    guesses = pd.Index(classes).get_indexer(rows["label"]) + _wrong(rows, errors, random)
    return as_predictions(np.eye(len(classes))[guesses % len(classes)], classes)


# Scores of 0 and 1 rank nothing, and their AUC would take most of the time.
@patch("evenslice.evaluation.measurement.ranking_metrics", lambda *_: [])
def invented(cells, arms, random=None, repeats=1, records_a_subject=1, **report):
    held_out = {split: _rows(cells, at).assign(split=split) for at, split in enumerate(SPLITS)}
    training = pd.concat(held_out.values(), ignore_index=True).assign(split="train")
    classes, groups = sorted({*training["label"]}), ["g"] * ("group:g" in training)
    index = pd.concat([training, *held_out.values()], ignore_index=True)
    index["subject_hash"] = index.index // records_a_subject
    records = SimpleNamespace(index=index, classes=classes, group_columns=groups)
    study, dataset = Results("s", Report(**report)), SimpleNamespace(favourable=None, privileged={})
    measurement = _Measurement(records, dataset, arms, study.requests)
    measurement.privileged = {}  # AIF360 takes seconds to import
    judging = Judging(measurement)
    for name, arm in arms.items():
        for repeat in range(repeats):
            parts = [
                _predictions(
                    rows, (split == "test" and arm.on_test) or arm.errors, classes, random
                ).assign(selected_by="mean", split=split)
                for split, rows in held_out.items()
                if len(rows)
            ]
            if repeat in arm.diverges:
                lost = as_predictions(np.full((1, len(classes)), np.nan), classes).iloc[0]
                parts = [part.assign(**lost) for part in parts]
            sample = Sample(training, {}, 0, repeat)
            one = SimpleNamespace(arm=name, sample=sample, predictions=pd.concat(parts), audit=None)
            measurement.add(one)
            judging.add(one)

    study._tables = measurement.tables() | judging.tables()
    study.summary = {
        **{"seed": 0, "repeats": repeats, "settings": {}, "dataset_settings": {"table": "t.csv"}},
        **{"positive": measurement.positive, "favourable": None, "privileged": {}, "undefined": {}},
        **{"hardware": ["nothing"], "versions": {}, "groups": groups, "sizes": [{}] * repeats},
        "splits": {split: len(rows) for split, rows in held_out.items()},
        "records": {"classes": classes, "notes": []},
        "training_records": training["label"].value_counts().to_dict(),
        "arms": {name: _described(arm) for name, arm in arms.items()},
        "tables": list(study._tables),
    }
    return study


def _described(arm):
    return {
        **{"slices": 1, "methods": [], "shared": [], "rate_factor": 1},
        **{"model": {"name": "mlp"}, "training": {}, "made_with": {"setup": {}}},
        "kind": arm.kind,
        "diverged": bool(arm.diverges),
        "shards": 5 if arm.kind in {"sharded", "even"} else 1,
        "settings": arm.settings,
        "reads_groups": arm.reads_groups,
    }


def serve(study, cells, arm, errors, **more):
    """Put a model into service that has these errors, by cell, on the study's test records."""
    rows, classes = _rows(cells, 1), study.summary["records"]["classes"]
    labels, wrong = pd.Index(classes).get_indexer(rows["label"]), _wrong(rows, errors)
    weights, positive = np.ones(len(rows)), study.summary["positive"]
    predicted = (labels + wrong) % len(classes)
    report = {
        **{"name": "risk", "study": study.name, "arm": arm, "version": "3f9a1c", "split": "test"},
        **{"classes": classes, "positive": positive, "threshold": 0.2, "target": {}, "notes": []},
        "confusion": measuring.confusion_of(labels, predicted, weights, len(classes)),
        "calibration": measuring.calibration_bins(np.where(wrong, 0.3, 0.9), ~wrong, weights),
        "groups": measuring.catches_by_group(rows, wrong, weights, positive),
    }
    study.served.append(report | more)
    return study


def night(date, auc, group_aucs):
    figures = {"rows": 5000, "auc": auc, "recall": 0.8, "precision": 0.5, "group_aucs": group_aucs}
    return {"date": date, "version": "3f9a1c", "balanced_error": 0.31, "groups": {}} | figures


def page_of(study, pictures=()):
    return render_page([study], {"s": tables_of(study)}, {"s": list(pictures)})
