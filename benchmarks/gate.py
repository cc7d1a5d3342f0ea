"""How often the gate holds back an ordinary night, a fault, a slow decay and a repair.

    EVENSLICE_DATA=... python benchmarks/gate.py [--seed 0] [--nights 25] [--save FILE]

Each real table has two runs of ordinary nights, which start with 70% of its rows. A night adds 1%,
forgets 0.1% and corrects the label of 0.2%. In the run that drifts, the rows come roughly in the
order of the most telling column, and the oldest 1% leave each night. Faults and decays branch off
the first run, and their cost is measured on clean test records against that night's clean model.

The models are trees with a target recall of 0.8. Reading, fitting and the checks are evenslice's
own, but run in this process.
"""

import argparse
import os
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from workspace import workspace

from evenslice.config.build_targets import StudyName
from evenslice.config.loading import load_settings
from evenslice.config.serve import Target
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.tables.schema import save_schema
from evenslice.evaluation.calibration import fit_calibration
from evenslice.evaluation.ensemble import softmax
from evenslice.evaluation.gaps import Answers, auc_of
from evenslice.evaluation.nights import add_quality
from evenslice.evaluation.quality import quality_of
from evenslice.evaluation.regression import Evidence, compare
from evenslice.evaluation.thresholds import threshold_for
from evenslice.exports import gate, reading
from evenslice.exports.change import Change
from evenslice.exports.part_reader import PartReader
from evenslice.exports.read_plans import ReadPlan
from evenslice.exports.verdicts import FailedCheck, Verdict
from evenslice.forgetting import intake
from evenslice.forgetting.decoder import open_snapshot
from evenslice.forgetting.survivors import Survivors
from evenslice.learners.trees.fitting import fit
from evenslice.learners.trees.scoring import Scorer
from evenslice.learners.trees.settings import Rebalancing, TreeSettings
from evenslice.night.start import context_of

# The label, the delimiter, the columns to drop, and a group column.
TABLES = {
    "bank-additional.csv": ("y", ";", [], "marital"),
    "telco-churn.csv.gz": ("Churn", ",", ["customerID"], "PaymentMethod"),
    "vehicle-claims.csv.gz": ("FraudFound_P", ",", ["PolicyNumber"], "BasePolicy"),
    "card-default.csv.gz": ("default payment next month", ",", ["ID"], "EDUCATION"),
}
COSTLY_AUC, COSTLY_PRECISION = 0.03, 0.15
# A decay that has neither cost that much nor been stopped by then is given up.
LONGEST_DECAY = 12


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
        table[name] = numbers * 100 if numbers.notna().mean() > 0.9 else table[name] + "_"


def mislabelled_load(table, random, telling):
    """New rows, so no label changes."""
    extra = table.sample(frac=random.choice([0.3, 1]), random_state=random)
    extra = extra.assign(id=extra["id"] + "x", label=extra["label"].map(swaps(table)))
    return pd.concat([table, extra], ignore_index=True)


def inverted_labels(table, random, telling):
    table["label"] = table["label"].map(swaps(table))


def inverted_group(table, random, telling):
    shares = table["group"].value_counts(normalize=True)
    rows = table["group"] == random.choice(shares.index[shares >= 0.02])
    table.loc[rows, "label"] = table["label"][rows].map(swaps(table))


def repeated_rare_class(table, random, telling):
    """It hardly changes the order of the risks, and makes them all far too high."""
    rare = table[table["label"] == table["label"].value_counts().idxmin()]
    return pd.concat([table, *(rare.assign(id=rare["id"] + mark) for mark in "xyz")])


def swaps(table):
    labels = table["label"].unique()
    return dict(zip(labels, labels[::-1], strict=True))


FAULTS = [
    shuffled_labels,
    wrong_join,
    default_values,
    blank_columns,
    other_codes,
    mislabelled_load,
    inverted_labels,
    inverted_group,
    repeated_rare_class,
]


def decaying_labels(table, rows, random, telling):
    table.loc[rows, "label"] = random.permutation(table["label"][rows])


def decaying_join(table, rows, random, telling):
    table.loc[rows, telling] = table.loc[random.permutation(rows), telling].to_numpy()


def decaying_cells(table, rows, random, telling):
    table.loc[rows, telling] = ""


def decaying_rare_class(table, rows, random, telling):
    table.loc[rows, "label"] = table["label"].value_counts().idxmax()


DECAYS = [decaying_labels, decaying_join, decaying_cells, decaying_rare_class]


def read(table):
    """The stored records. No export is ever accepted, so reading compares it with none."""
    table.to_csv("t.csv", index=False)
    settings, verdict = load_settings(), Verdict()
    history = intake.open_history(settings.datasets, writes=True)
    context = context_of(settings, [StudyName("s")])
    reader = PartReader(history, context, "t")
    plan = ReadPlan(context=context.to_dict(), export=fingerprint(reader.dataset))
    reading.read_export(reader, plan, verdict)
    snapshot = open_snapshot(verdict.records)
    save_schema("t", snapshot.provenance.table_schema)
    os.remove(snapshot.path)  # it stays open
    return Survivors(snapshot, []), reader.dataset


def split_of(records, name):
    positions = np.flatnonzero(records.index["split"] == name)
    return records.inputs(positions), records.index.iloc[positions].reset_index(drop=True)


class Model:
    """An export, and the served model that it gives."""

    def __init__(self, table):
        self.export, self.dataset = read(table)
        records = self.export.records()
        self.classes, self.rows = pd.Index(records.classes), len(records.index)
        inputs, rows = split_of(records, "train")
        labels = self.classes.get_indexer(rows["label"])
        arrays = fit(
            inputs,
            labels,
            np.zeros(len(rows), np.uint64),
            rows["subject_hash"].to_numpy(),
            numbers=records.description["layout"]["numbers"],
            classes=2,
            seed=0,
            settings=TreeSettings(),
            methods=Rebalancing(False, tau=1.0),
        )
        self.logits, self.positive = Scorer(arrays).logits, np.bincount(labels).argmin()
        self.validation = inputs, rows = split_of(records, "validation")
        scores, labels = softmax(self.logits(inputs)), self.classes.get_indexer(rows["label"])
        self.calibration = fit_calibration(scores, labels, weights := np.ones(len(rows)))
        risks = self.calibration.apply(scores)[:, self.positive]
        self.threshold, _ = threshold_for(
            Target(recall=0.8), risks, labels == self.positive, weights
        )
        self.own = self.answers(*self.validation)

    def answers(self, inputs, rows):
        chances = self.calibration.apply(softmax(self.logits(inputs)))
        is_flagged = chances[:, self.positive] >= self.threshold
        predicted = self.classes.to_numpy()[np.where(is_flagged, self.positive, 1 - self.positive)]
        return Answers(
            rows, np.ones(len(rows)), predicted, pd.DataFrame(chances, None, self.classes)
        )

    def is_costly(self, clean, test):
        rare, found = clean.classes[clean.positive], []
        for one in clean.answers(*test), self.answers(*test):
            flagged = one.labels[one.predicted == rare]
            precision = np.mean(flagged == rare) if len(flagged) else 0.0
            found.append([auc_of(one.labels, one.probabilities).value, precision])
        auc, precision = np.subtract(*found)
        return auc >= COSTLY_AUC or precision >= COSTLY_PRECISION


class Service:
    """The model in service, and the nights that the gate remembers."""

    def __init__(self, model, random, earlier=(), waived=False):
        self.model, self.random = model, random
        # Blurred at once, because the gate reads only those before the model in service.
        night = {"date": "", "waived": waived}
        quality = quality_of(model.own, model.classes[model.positive], model.rows)
        add_quality(night, quality, random)
        self.nights = [*earlier, night]

    def then(self, model, waived=False):
        return Service(model, self.random, self.nights, waived)

    def holds_back(self, new):
        old = self.model
        try:
            doubt = gate.check_cells(new.dataset, Change(old.export, new.export.snapshot))
        except FailedCheck:
            return True
        answers = old.own, new.answers(*old.validation), old.answers(*new.validation), new.own
        found = compare(Evidence(*answers, "new", new.rows, self.nights))
        return bool(found.worse or (doubt and not found.is_a_repair))


def most_telling(table):
    """The columns, by how much the label's rate differs between their values."""
    is_one = table["label"] == table["label"].iloc[0]

    def spread(cells):
        numbers = pd.to_numeric(cells, errors="coerce")
        bins = pd.qcut(numbers, 10, duplicates="drop") if numbers.nunique() > 30 else cells
        return is_one.groupby(bins).transform("mean").var()

    return (
        table.drop(columns=["id", "person", "label", "group"])
        .apply(spread)
        .sort_values()
        .index[::-1]
        .tolist()
    )


def load(file, random):
    label, delimiter, unused, group = TABLES[file]
    path = Path(os.environ["EVENSLICE_DATA"], "tables", file)
    table = pd.read_csv(path, sep=delimiter, dtype=str, keep_default_na=False)
    table = table.drop(columns=unused).rename(columns={label: "label", group: "group"})
    table = table.sample(frac=1, random_state=random).reset_index(drop=True)
    ids = "r" + table.index.astype(str)
    return table.assign(id=ids, person=ids)


def drifting(table, column, random):
    numbers = pd.to_numeric(table[column], errors="coerce")
    ranks = (numbers if numbers.notna().all() else table[column]).rank(pct=True)
    return table.iloc[np.argsort(ranks + random.normal(size=len(table)))].reset_index(drop=True)


def ordinary_exports(table, nights, random, leaving=0.0):
    table, size, gone = table.copy(), len(table), []
    for night in range(nights + 1):
        first, rows = int(night * leaving * size), min(int((0.7 + night / 100) * size), size)
        gone += random.choice(rows, size // 1000).tolist()
        corrected = random.choice(rows, size // 500)
        table.loc[corrected, "label"] = random.choice(table["label"], len(corrected))
        yield table[:rows].drop(gone).loc[first:]


def decayed(exports, decay, share, random, telling):
    """Each night spoils that share of the rows, and they stay spoilt."""
    spoilt = exports[0][:0]
    for export in exports:
        export = export.copy()
        export.update(spoilt)
        rows = export.index[random.random(len(export)) < share]
        decay(export, rows, random, telling)
        spoilt = export.loc[spoilt.index.union(rows).intersection(export.index)]
        yield export


def ordinary_nights(models, random):
    """What is in service after each night, and whether each was held back, and then allowed."""
    services, held = [Service(models[0], random)], []
    for model in models[1:]:
        held.append(services[-1].holds_back(model))
        services.append(services[-1].then(model, waived=held[-1]))
    return services, held


def simulate(file, seed, nights):
    """(kind of night, its fault or decay, whether it was held back)"""
    random = np.random.default_rng(seed)
    table = load(file, random)
    columns, test = most_telling(table), split_of(read(table)[0].records(), "test")
    drift = ordinary_exports(drifting(table, columns[0], random), nights, random, leaving=0.01)
    for held in ordinary_nights(list(map(Model, drift)), random)[1]:
        yield "ordinary", "drift", held
    exports = list(ordinary_exports(table, nights, random))
    clean = list(map(Model, exports))
    services, verdicts = ordinary_nights(clean, random)
    for held in verdicts:
        yield "ordinary", "growth", held

    for fault in FAULTS * 2:
        night, telling = random.integers(1, nights), columns[: random.choice([1, 2, 4, 8])]
        changed = fault(copy := exports[night].copy(), random, telling)
        model, service = Model(copy if changed is None else changed), services[night - 1]
        held = service.holds_back(model)
        kind = "costly fault" if model.is_costly(clean[night], test) else "mild fault"
        yield kind, fault.__name__, held
        kind = "repair of an allowed fault" if held else "repair of what passed"
        yield kind, fault.__name__, service.then(model, waived=held).holds_back(clean[night + 1])

    for decay, share in product(DECAYS, [0.08, 0.2]):
        first = random.integers(1, max(nights - LONGEST_DECAY, 2))
        service, telling = services[first - 1], columns[: random.choice([4, 8])]
        spoilt = decayed(exports[first:-1][:LONGEST_DECAY], decay, share, random, telling)
        kind = "decay that cost little"
        for night, model in enumerate(map(Model, spoilt), first):
            if held := service.holds_back(model):
                kind = "decay"
                break
            service = service.then(model)
            if model.is_costly(clean[night], test):
                kind = "decay"
                break
        yield kind, decay.__name__, held
        if service is not services[first - 1]:
            yield "repair of what passed", decay.__name__, service.holds_back(clean[night + 1])


def configure(project, seed):
    dataset = {"table": "t.csv", "label": "label", "id": "id", "subject": "person"}
    dataset["groups"] = ["group"]
    studies = {"s": {"dataset": "t", "arms": {"a": {"model": "trees"}}}}
    project.config = {"seed": seed, "datasets": {"t": dataset}, "studies": studies}
    project.save()


def measure(seed, nights):
    for file in TABLES:
        with workspace() as project:
            configure(project, seed)
            yield from ((file, *one) for one in simulate(file, seed, nights))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--nights", type=int, default=25)
    parser.add_argument("--save", type=lambda name: Path(name).absolute())
    given = parser.parse_args()
    found = pd.DataFrame(measure(given.seed, given.nights), None, ["table", "kind", "case", "held"])
    if given.save:
        found.to_csv(given.save, index=False)
    for keys in ["kind", "case"], ["kind", "table"], ["kind"]:
        print(found.groupby(keys)["held"].agg(held="sum", of="size").to_string(), end="\n\n")
