"""How often the gate holds back an ordinary night, and how often a night that costs accuracy.

    EVENSLICE_DATA=... python benchmarks/gate.py [--seed 0] [--nights 25] [--save FILE]

Each real table starts with 70% of its rows. A night adds 1%, forgets 0.1% and corrects the label of
0.2%. Each night is also tried with faults, whose cost is measured on clean test records. Reading
and the checks are evenslice's own, but run in this process.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from workspace import workspace

from evenslice.config.loading import load_settings
from evenslice.config.products import StudyName
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.tables.schema import save_schema
from evenslice.errors import EvensliceError
from evenslice.evaluation.gaps import accuracy_gap, auc_gap
from evenslice.exports import acceptance
from evenslice.exports.part_reader import PartReader
from evenslice.exports.read_plans import ReadPlan
from evenslice.exports.verdicts import Verdict
from evenslice.forgetting import intake, survivors
from evenslice.forgetting.reading import Reading
from evenslice.learners.trees.fitting import fit
from evenslice.learners.trees.scoring import Scorer
from evenslice.learners.trees.settings import Rebalancing, TreeSettings
from evenslice.night.start import survey_of

TABLES = {
    "bank-additional.csv": ("y", ";", []),
    "telco-churn.csv.gz": ("Churn", ",", ["customerID"]),
    "vehicle-claims.csv.gz": ("FraudFound_P", ",", ["PolicyNumber"]),
    "card-default.csv.gz": ("default payment next month", ",", ["ID"]),
}
COSTLY = 0.03


def shuffled_labels(table, random, telling):
    rows = table.index[random.random(len(table)) < random.choice([0.3, 0.6, 0.9, 1])]
    table.loc[rows, "label"] = random.permutation(table["label"][rows])


def wrong_join(table, random, telling):
    table[telling] = table[telling].to_numpy()[random.permutation(len(table))]


def default_values(table, random, telling):
    table[telling] = table[telling].iloc[[0] * len(table)].to_numpy()


def blank_columns(table, random, telling):
    table.loc[random.random(len(table)) < random.choice([0.4, 0.9, 1]), telling] = ""


def other_codes(table, random, telling):
    for name in telling:
        numbers = pd.to_numeric(table[name], errors="coerce")
        table[name] = (numbers * 100).astype(str) if numbers.notna().all() else table[name] + "_"


def mislabelled_load(table, random, telling):
    """New rows, so no label changes."""
    extra = table.sample(frac=random.choice([0.3, 1]), random_state=random)
    swapped = dict(zip(*(labels := table["label"].unique(), labels[::-1]), strict=True))
    extra = extra.assign(id=extra["id"] + "x", label=extra["label"].map(swapped))
    return pd.concat([table, extra], ignore_index=True)


FAULTS = [shuffled_labels, wrong_join, default_values, blank_columns, other_codes, mislabelled_load]


class Night:
    """An export, read as a candidate, and the trees that it gives."""

    def __init__(self, table):
        table.to_csv("t.csv", index=False)
        settings = load_settings()
        self.history = intake.open_history(settings.datasets, writes=True)
        survey, verdict = survey_of(settings, [StudyName("s")]), Verdict()
        reader = PartReader(self.history, survey, "t")
        plan = ReadPlan(survey=survey.to_dict(), export=fingerprint(reader.dataset))
        try:
            acceptance.read_export(reader, plan, verdict)
            self.is_refused = False
        except EvensliceError:
            self.is_refused, plan.waivers = True, ["worse"]
            acceptance.read_export(reader, plan, verdict)
        self.reading = Reading.open(verdict.records)
        inputs, rows, records = self.split("train")
        self.classes = records.classes
        arrays = fit(
            inputs,
            pd.Index(self.classes).get_indexer(rows["label"]),
            np.zeros(len(rows), np.uint64),
            rows["subject_hash"].to_numpy(),
            numbers=records.description["layout"]["numbers"],
            classes=2,
            seed=0,
            settings=TreeSettings(),
            methods=Rebalancing(False, tau=1.0),
        )
        self.logits = Scorer(arrays).logits

    def split(self, name):
        records = survivors.Survivors(self.reading, self.history.barred("t")).records()
        positions = np.flatnonzero(records.index["split"] == name)
        return records.inputs(positions), records.index.iloc[positions], records

    def leads(self, inputs):
        logits = self.logits(inputs)
        return pd.DataFrame(logits - logits[:, ::-1], columns=self.classes)

    def auc(self, clean):
        inputs, rows, _ = clean.split("test")
        return roc_auc_score(rows["label"] == self.classes[1], self.leads(inputs)[self.classes[1]])

    def judged(self, last):
        inputs, rows, _ = last.split("validation")
        truth, leads = rows["label"].to_numpy(), [one.leads(inputs) for one in (last, self)]
        gap = auc_gap(truth, *leads)
        decided = accuracy_gap(truth, *(one.idxmax(axis=1).to_numpy() for one in leads))
        held = {
            "held": self.is_refused or gap.is_clear or decided.is_clear,
            "by cells": self.is_refused,
        }
        return held | {"loss": gap.before - gap.after, "error": gap.error}

    def accept(self):
        acceptance.accept(self.history, "t", self.reading, survivors.readings("t"))
        save_schema("t", self.reading.said.table_schema)
        for path in Path("artifacts/t/records").iterdir():
            if str(path) != self.reading.path:
                path.unlink()
        return self


def most_telling(table):
    """The columns, by how much the label's rate differs between their values."""
    is_one = table["label"] == table["label"].iloc[0]

    def spread(cells):
        numbers = pd.to_numeric(cells, errors="coerce")
        bins = pd.qcut(numbers, 10, duplicates="drop") if numbers.nunique() > 30 else cells
        return is_one.groupby(bins).transform("mean").var()

    return table.drop(columns=["id", "label"]).apply(spread).sort_values().index[::-1].tolist()


def simulate(file, seed, nights):
    label, delimiter, unused = TABLES[file]
    path, random = Path(os.environ["EVENSLICE_DATA"], "tables", file), np.random.default_rng(seed)
    table = pd.read_csv(path, sep=delimiter, dtype=str, keep_default_na=False)
    table = table.drop(columns=unused).rename(columns={label: "label"})
    table = table.sample(frac=1, random_state=random).reset_index(drop=True)
    table = table.assign(id="r" + table.index.astype(str))
    columns, size = most_telling(table), len(table)
    with workspace() as project:
        dataset = {"table": "t.csv", "label": "label", "id": "id"}
        studies = {"s": {"dataset": "t", "arms": {"a": {"model": "trees"}}}}
        project.config = {"seed": seed, "datasets": {"t": dataset}, "studies": studies}
        project.save()
        last, gone = Night(table[: int(0.7 * size)]).accept(), []
        for night in range(nights):
            rows = int((0.71 + night / 100) * size)
            gone += random.choice(rows, size // 1000).tolist()
            corrected = random.choice(rows, size // 500)
            table.loc[corrected, "label"] = random.choice(table["label"], len(corrected))
            export = table[:rows].drop(gone)
            broken = []
            for fault in random.choice(FAULTS, 2, replace=False):
                telling, copy = columns[: random.choice([1, 2, 4, 8])], export.copy()
                changed = fault(copy, random, telling)
                broken.append((fault.__name__, Night(copy if changed is None else changed)))
            clean = Night(export)
            yield {"table": file, "fault": "none", "cost": 0.0} | (verdict := clean.judged(last))
            for fault, one in broken:
                cost = clean.auc(clean) - one.auc(clean)
                yield {"table": file, "fault": fault, "cost": cost} | one.judged(last)
            last = last if verdict["held"] else clean.accept()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--nights", type=int, default=25)
    parser.add_argument("--save", type=lambda name: Path(name).absolute())
    given = parser.parse_args()
    found = pd.DataFrame(n for file in TABLES for n in simulate(file, given.seed, given.nights))
    if given.save:
        found.to_csv(given.save, index=False)
    kinds = np.select(
        [found["fault"] == "none", found["cost"] >= COSTLY], ["ordinary", "costly"], "mild"
    )
    print(found.groupby([kinds, "table"])["held"].agg(["sum", "size"]).unstack(0))
    print(found.groupby(kinds)[["held", "by cells"]].agg(["sum", "size"]))
