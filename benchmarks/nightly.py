"""Sampled trees in service on a table in parts, against scripts that fit LightGBM again.

    python benchmarks/nightly.py [ROWS ...] [--rounds 3] [--peers full-csv sampled-parquet ...]

Every command is a fresh process on the same single core. Each figure is the median over the
rounds, and a round times each command once, so that a machine's drift reaches them all.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from measuring import measure
from sklearn.metrics import roc_auc_score
from workspace import customers, workspace

import evenslice

PART_ROWS, PER_CLASS, REQUESTS = 250_000, 100_000, 1_000
ARM = {"model": "trees", "undersample": {"per_class": PER_CLASS}, "methods": ["logit-adjustment"]}
PEERS = ["full-csv", "full-parquet", "sampled-csv", "sampled-parquet"]
EVENSLICE = [sys.executable, "-m", "evenslice"]
REFIT = f"""
import sys, lightgbm, numpy as np, pyarrow as pa, pyarrow.compute as pc, pyarrow.dataset
rows, kind = sys.argv[1].split("-")
table = pyarrow.dataset.dataset(kind, format=kind).to_table()
kept = ~np.asarray(pc.is_in(table["id"], pa.array(open("deletions/customers.txt").read().split())))
left = np.asarray(pc.equal(table["left"], "yes"))
for label in [False, True] * (rows == "sampled"):
    own = np.flatnonzero(kept & (left == label))
    kept[own] = False
    kept[np.random.default_rng(0).choice(own, min(len(own), {PER_CLASS}), replace=False)] = True
table = table.drop_columns(["id", "left"]).filter(kept).to_pandas(strings_to_categorical=True)
model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(table, left[kept])
model.booster_.save_model(sys.argv[1] + ".txt")
"""


def export(first, rows, with_csv):
    table = pa.Table.from_pandas(customers(rows, first), preserve_index=False)
    pq.write_table(table, f"parquet/part-{first:010d}.parquet")
    if with_csv:
        pyarrow.csv.write_csv(table, f"csv/part-{first:010d}.csv")


def prepare(project, rows, with_csv):
    """Writes the table, and returns the seconds and peak GB of its first run."""
    for folder in ("parquet", "csv"):
        Path(folder).mkdir()
    for first in range(0, rows, PART_ROWS):
        export(first, min(PART_ROWS, rows - first), with_csv)
    project.config = {
        "datasets": {"customers": {"table": "parquet", "label": "left", "id": "id"}},
        "studies": {"s": {"dataset": "customers", "arms": {"sampled": ARM}}},
    }
    project.serve("sampled", target={"recall": 0.8})
    return measure([*EVENSLICE, "run", "serve", "--cores", "1"])


def rounds_of(project, rows, rounds, peers, with_csv):
    """Yields what was timed, its seconds, its peak GB, and the AUC of its model on new rows."""
    import lightgbm

    new = customers(500_000, 2 * rows)
    truth, leaving = new["left"] == "yes", np.random.default_rng(1).choice(rows, 10**5, False)
    batches, inputs = iter(leaving.reshape(-1, REQUESTS)), new.drop(columns=["id", "left"])

    def request():
        Path("ids.txt").write_text("\n".join(f"c{10**8 + n}" for n in next(batches)))
        return ["forget", "customers", "--from", "ids.txt"]

    def ours(*command):
        taken = measure([*EVENSLICE, *command, "--cores", "1"])
        return *taken, roc_auc_score(truth, evenslice.load("served/risk").predict_proba(new)[:, 1])

    for night in range(rounds):
        yield "forget", *ours(*request())
        for peer in peers:
            taken = measure([sys.executable, "-c", REFIT, peer])
            risks = lightgbm.Booster(model_file=f"{peer}.txt").predict(inputs)
            yield peer, *taken, roc_auc_score(truth, risks)
        export(rows + night * rows // 100, rows // 100, with_csv)
        project.cli(*request(), "--later")
        yield "night", *ours("run", "serve")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", nargs="*", type=int, default=[1_000_000, 10_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    given = parser.parse_args()
    with_csv = any("csv" in peer for peer in given.peers)
    for rows in given.rows:
        with workspace() as project:
            found = [("first run", *prepare(project, rows, with_csv), np.nan)]
            found += rounds_of(project, rows, given.rounds, given.peers, with_csv)
            stored = sum(path.stat().st_size for path in Path("artifacts").rglob("*"))
        each = pd.DataFrame(found, columns=["", "s", "GB", "AUC"]).groupby("", sort=False)
        table = each.median().assign(quickest=each["s"].min(), slowest=each["s"].max())
        for ours in ("forget", "night"):
            table[f"times {ours}"] = table["s"] / table["s"][ours]
        print(f"{rows:,} rows", table.round(4).to_string(), sep="\n")
        print(f"artifacts/ takes {stored / 1e9:.2f} GB.", flush=True)
