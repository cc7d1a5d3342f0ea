"""Trees and the tally against their peers, on test records.

    python benchmarks/learners.py [tables] [leaves] [groups] [digits] [photos] [update]

Needs adult/, mnist/, BAR/ and the tables of docs/reference/tally.md under $EVENSLICE_DATA. The peer
is LightGBM with its defaults, on the same training records, cut at the class prior.
"""

import os
import re
import sys
import time
from pathlib import Path
from unittest.mock import patch

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from threadpoolctl import threadpool_limits
from workspace import Project, customers, workspace

from evenslice.config.dataset import Dataset
from evenslice.datasets.reading import read_source
from evenslice.datasets.records.building import build_records
from evenslice.learners.interface import lowest_hashed
from evenslice.learners.tally.feature_map import FeatureMap, chunks
from evenslice.learners.tally.moments import balanced_moments
from evenslice.learners.tally.solving import DEFAULT_PENALTY, solve
from evenslice.learners.tally.sums import Sums
from evenslice.learners.trees import fitting, pruning
from evenslice.learners.trees.scoring import Scorer
from evenslice.learners.trees.settings import Rebalancing, TreeSettings
from evenslice.reporting.numbers import Number

# File, label and id.
TABLES = {
    "bank": ("bank-additional.csv", "y", None),
    "telco": ("telco-churn.csv.gz", "Churn", "customerID"),
    "claims": ("vehicle-claims.csv.gz", "FraudFound_P", "PolicyNumber"),
    "card": ("card-default.csv.gz", "default payment next month", "ID"),
}
ARMS = {
    "trees": {"methods": ["logit-adjustment"]},
    "even": {"shards": 5, "strategy": "even"},
    "tally": {"model": "tally"},
}
# Each seed draws other splits.
SEEDS = range(1, 4)


def sources():
    adult = read_source(Dataset(name="adult"), 0, {}).cells
    rich = adult.index[adult["income"] == ">50K"]
    thinned = adult.drop(rich[round((len(adult) - len(rich)) * 4 / 96) :])
    for name, table in [("Adult", adult), ("Adult at 4%", thinned)]:
        table.to_csv("adult.csv", index=False)
        yield name, {"table": os.path.abspath("adult.csv"), "label": "income", "id": "id"}
    folder = Path(os.environ["EVENSLICE_DATA"], "tables")
    for name, (file, label, id_) in TABLES.items():
        yield name, {"table": str(folder / file), "label": label, "id": id_}


def peer(given, seed):
    dataset = Dataset(**given)
    source = read_source(dataset, seed, {})
    records = build_records(source, dataset, seed)[0]
    types, index = records.description["types"], records.index
    cells = source.cells.set_axis(source.rows["id"]).loc[index["id"], list(types)]
    rows = cells.apply(
        lambda c: (
            c.astype("category") if types[c.name] == "category" else pd.to_numeric(c, "coerce")
        )
    ).set_axis(range(len(types)), axis=1)
    train, test = ((index["split"] == split).to_numpy() for split in ("train", "test"))
    truth = (index["label"] == index["label"].value_counts().idxmin()).to_numpy()
    model = lightgbm.LGBMClassifier(n_jobs=1, verbosity=-1).fit(rows[train], truth[train])
    risk = model.predict_proba(rows[test])[:, 1]
    error = 1 - balanced_accuracy_score(truth[test], risk > truth[train].mean())
    return {"auc": roc_auc_score(truth[test], risk), "balanced_error": error}


def tables():
    found = []
    with workspace() as scratch:
        for name, source in sources():
            project = Project(scratch.folder / name)
            for seed in SEEDS:
                project.configure(ARMS, source=source, model={"name": "trees"})
                project.config["seed"] = seed
                project.save().build("results")
                for metric, value in peer(source, seed).items():
                    found.append({"table": name, "metric": metric, "peer": value})
                    found[-1] |= project.metric(metric).to_dict()
    for metric, rows in pd.DataFrame(found).groupby("metric"):
        means = rows.groupby("table", sort=False)[["peer", *ARMS]].mean()
        means.loc["mean"] = means.mean()
        print(f"\n{metric}\n{means.round(4).to_string()}")


def leaves():
    """The points of balanced error that it costs to remove leaves of under five records."""
    methods = {"plain": Rebalancing(), "costs": Rebalancing(True), "adjusted": Rebalancing(tau=1)}
    found = []
    with workspace():
        for table, source in sources():
            for seed in SEEDS:
                for name, method in methods.items():
                    row = {"table": table, "method": name}
                    found.append(row | pruned_and_not(Dataset(**source), seed, method))
    means = pd.DataFrame(found).groupby(["method", "table"], sort=False).mean()
    for summary in (
        means.sort_index(level=0, sort_remaining=False),
        means.groupby("method").mean(),
    ):
        print(summary.round(2).to_string())


def pruned_and_not(dataset, seed, method):
    records, inputs = build_records(read_source(dataset, seed, {}), dataset, seed)
    index = records.index
    rows, labels = inputs.load(np.arange(len(index))), index["label"].factorize()[0]
    train, test = (np.flatnonzero(index["split"] == split) for split in ("train", "test"))
    given = {"numbers": records.description["layout"]["numbers"], "classes": 2, "seed": seed}
    given |= {"settings": TreeSettings(), "methods": method}
    with patch.object(fitting, "stored_form", str):
        whole = fitting.fit(rows[train], labels[train], 0 * train, train, **given)
    text = whole["trees"].tobytes().decode()
    pruned = whole | {"trees": np.frombuffer(pruning.stored_form(text).encode(), np.uint8)}
    counts = np.array(" ".join(re.findall("leaf_count=(.*)", text)).split(), int)
    before, after = (
        100 - 100 * balanced_accuracy_score(labels[test], Scorer(one).logits(rows[test]).argmax(1))
        for one in (whole, pruned)
    )
    small = np.count_nonzero(counts < pruning.FEWEST_RECORDS)
    return {"leaves": len(counts), "small": small, "before": before, "cost": after - before}


def groups():
    """What a tally gains and loses on Adult by balancing the sexes within each class."""
    arms = {"by-class": ARMS["tally"] | {"protect_groups": False}, "by-group": ARMS["tally"]}
    with workspace() as project:
        project.configure(arms, source={"name": "adult"}, repeats=5).build("results")
        found = {metric: project.metric(metric) for metric in ("worst_group_accuracy", "auc")}
    print(pd.DataFrame(found).round(4).to_string())


def compare(arms, source, **study):
    with workspace() as project:
        project.configure(arms, source=source, **study).cli("run", "evaluate")
        metrics = project.result("metrics").query("split == 'test'")
    shown = metrics.query("metric == 'balanced_error' or (metric == 'error' and scope == 'size')")
    for key, rows in shown.groupby("key"):
        values = rows.pivot(index="repeat", columns="arm", values="value")
        errors = ", ".join(f"{arm} {Number.over(values[arm])}" for arm in arms)
        gap = Number.over(values["tally"] - values[next(iter(arms))], "points")
        print(f"{'balanced' if key == 'all' else key}: {errors}; difference {gap}")


def digits():
    winner = {"slices": 3, "undersample": {"like_shards": 5}, "methods": ["costs"]}
    arms = {"rus-costs": winner, "tally": {"model": "tally"}}
    study = {"imbalance": [10, 100, 1000], "model": "cnn", "training": {}, "repeats": 10}
    compare(arms, {"name": "mnist", "validation": 0}, **study)


def photos():
    arms = {"head": {"methods": ["logit-adjustment"]}, "tally": {"model": "tally"}}
    study = {"model": {"frozen": True}, "training": {"learning_rate": 1e-3}, "repeats": 6}
    compare(arms, {"name": "bar", "image_size": 128}, **study)


def update():
    """A million rows, from which a thousand leave, a hundred times in turn."""
    with workspace():
        customers(1_000_000).to_csv("t.csv", index=False)
        dataset = Dataset(table="t.csv", label="left", id="id")
        records, inputs = build_records(read_source(dataset, 0, {}), dataset, 0)
        frame = pd.read_csv("t.csv", engine="pyarrow").drop(columns="id")
    rows, layout = inputs.load(np.arange(len(records.index))), records.description["layout"]
    labels, ids = records.index["label"].factorize()[0], records.index["id_hash"].to_numpy()
    blank, groups = FeatureMap.unfitted(**layout, seed=0), np.zeros(len(rows), np.uint64)

    def fitted(alive):
        sample = alive[lowest_hashed(ids[alive], blank.sample_rows)]
        return blank.fitted(rows[sample], ids[sample])

    features = frame.drop(columns="left")
    features = features.astype(dict.fromkeys(features.select_dtypes("str"), "category"))
    started = time.process_time()
    lightgbm.LGBMClassifier(n_jobs=1, verbosity=-1).fit(features, frame["left"])
    peer_seconds = time.process_time() - started
    alive, random = np.arange(len(rows)), np.random.default_rng(0)
    sums, times, moves = Sums(feature_map := fitted(alive)), [], 0
    for batch in chunks(len(rows), 250_000):
        sums = sums.plus(rows[batch], labels[batch], groups[batch])
    for _ in range(100):
        leaving = random.choice(len(alive), 1_000, replace=False)
        gone, alive = alive[leaving], np.delete(alive, leaving)
        started = time.process_time()
        sums = sums.minus(rows[gone], labels[gone], groups[gone])
        solve(balanced_moments(sums), DEFAULT_PENALTY["table"], 2)
        times.append(time.process_time() - started)
        earlier, feature_map = feature_map, fitted(alive)
        moves += feature_map != earlier
    seconds = float(np.median(times))
    print(
        f"Update and solve: {seconds:.3f} s, {seconds / peer_seconds:.2%} of {peer_seconds:.1f} s"
    )
    print(f"Batches that forced a full sum: {moves} of 100")


if __name__ == "__main__":
    with threadpool_limits(1):
        for name in sys.argv[1:] or ["tables", "leaves", "groups", "digits", "photos", "update"]:
            globals()[name]()
