"""From `init` to `predict` on three real datasets, beside a class-balanced logistic regression.

Needs tables/bank-additional.csv, tables/bank-resaved.csv, tables/german.data and BAR/ under
$EVENSLICE_DATA. The best arm is the one with the lowest balanced error on validation records.
"""

import os
import shutil
import sys
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from workspace import Project, workspace

from evenslice.config.loading import load_settings
from evenslice.datasets.reading import read_source
from evenslice.datasets.records.selection import load_records
from evenslice.datasets.records.storage import Stored
from evenslice.reporting.numbers import Number

DATA = Path(os.environ["EVENSLICE_DATA"]).resolve()


def bank(project):
    shutil.copy(DATA / "tables/bank-additional.csv", "bank.csv")
    project.cli("init", "bank.csv", "--label", "y")
    return "bank", "bank.csv"


def german(project):
    shutil.copy(DATA / "tables/german.data", "german.data")
    project.cli("init", "german.data", "--no-header", "--label", "column_21")
    return "german", "german.data"


def bar(project):
    for image in (DATA / "BAR").glob("*/*.jpg"):
        copy = Path("bar", image.parent.name, image.stem.rpartition("_")[0], image.name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, copy)
    project.cli("init", "bar")
    return "bar", "bar/test"


def regression_error(name):
    """On the same split, and from the table's own cells or the same backbone features."""
    records = load_records(str(next(Path(f"artifacts/{name}/records").glob("*.arrow"))))
    index, settings = records.with_names().index, load_settings()
    if features := next(Path(f"artifacts/{name}/features").glob("*.arrow"), None):
        inputs = pd.DataFrame(Stored.open(str(features)).inputs(index["stored_at"].to_numpy()))
    else:
        source = read_source(settings.datasets[name], 0, {})
        cells = source.cells.set_axis(source.rows["id"]).loc[index["id"]].reset_index(drop=True)
        inputs = cells.drop(columns=settings.datasets[name].label)
        numbers = inputs.apply(pd.to_numeric, errors="coerce").dropna(axis=1)
        inputs = inputs.assign(**numbers)
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    model = make_pipeline(encoder, LogisticRegression(class_weight="balanced", max_iter=2_000))
    train, test = (index["split"] == split for split in ("train", "test"))
    predicted = model.fit(inputs[train], index["label"][train]).predict(inputs[test])
    return 1 - balanced_accuracy_score(index["label"][test], predicted)


def measure(prepare):
    with workspace() as project:
        name, records = prepare(project)
        project.cli("run")
        metrics = project.result("metrics", name).query("metric == 'balanced_error'")
        best = metrics.query("split == 'validation'").groupby("arm")["value"].mean().idxmin()
        print(f"\n{name}: logistic regression {Number(regression_error(name))}; best arm {best}")
        costs = project.metric("deletion_cost", study=name)
        for arm, errors in metrics.query("split == 'test'").groupby("arm", sort=False):
            print(f"  {arm}: {Number.over(errors['value'])}, at a cost of {Number(costs[arm])}")
        print(project.cli("predict", name, records, "--arm", best, "--output", "out.csv"), end="")
        if name == "bank":
            other = Project(project.folder / "resaved")
            shutil.copy(DATA / "tables/bank-resaved.csv", other.folder / "bank.csv")
            shutil.copy("config.yaml", other.folder)
            other.cli("run", "train")
            same = other.checkpoint_bytes() == project.checkpoint_bytes()
            print(f"bank-resaved.csv gives the same checkpoints: {same}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["bank", "german", "bar"]:
        measure(globals()[name])
