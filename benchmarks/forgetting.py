"""The whole `evenslice forget` command against a script that reads the CSV and fits LightGBM again.

    python benchmarks/forgetting.py [ROWS ...] [--arms tally trees] [--rounds 3]

Both run on the same single core, as fresh processes. Each figure is the median over the rounds.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from measuring import measure
from workspace import customers, workspace

REFIT = """
import lightgbm, pandas as pd
table = pd.read_csv("customers.csv", engine="pyarrow")
table = table[~table["id"].isin(open("ids.txt").read().split())]
inputs = table.drop(columns=["id", "left"])
inputs = inputs.astype(dict.fromkeys(inputs.select_dtypes("str"), "category"))
model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(inputs, table["left"] == "yes")
model.booster_.save_model("refitted.txt")
"""
ARMS = {"tally": {"model": "tally"}, "trees": {"model": "trees", "shards": 20}}
# How many requests, and whether the source is exported again without their rows first.
CASES = [(1, False), (1_000, False), (1_000, True)]
FORGET = [sys.executable, "-m", "evenslice", "forget", "customers", "--from", "ids.txt"]


def export(table):
    pyarrow.csv.write_csv(table, "customers.csv", pyarrow.csv.WriteOptions(quoting_style="none"))


def compare(rows, arms, rounds):
    table = pa.Table.from_pandas(customers(rows), preserve_index=False)
    order, refits = np.random.default_rng(1).permutation(rows), None
    for arm in arms:
        with workspace() as project:
            export(table)
            project.config = {
                "datasets": {"customers": {"table": "customers.csv", "label": "left", "id": "id"}},
                "studies": {"s": {"dataset": "customers", "arms": {arm: ARMS[arm]}}},
            }
            project.serve(arm, target={"recall": 0.8}).cli("run", "serve")
            gone, timings = 0, {case: [] for case in CASES}
            for case in (case for case in CASES for _ in range(rounds)):
                ids = table["id"].take(order[gone : gone + case[0]])
                gone += case[0]
                Path("ids.txt").write_text("\n".join(ids.to_pylist()))
                if case[1]:
                    left = table["id"].take(order[:gone]).combine_chunks()
                    export(table.filter(pc.invert(pc.is_in(table["id"], left))))
                timings[case].append(measure([*FORGET, "--cores", "1"]))
            refits = refits or [measure([sys.executable, "-c", REFIT]) for _ in range(rounds)]
        script, script_peak = np.median(refits, 0)
        for (requests, exported), found in timings.items():
            seconds, peak = np.median(found, 0)
            yield (
                rows,
                arm,
                requests,
                exported,
                seconds,
                script,
                script / seconds,
                peak,
                script_peak,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", nargs="*", type=int, default=[40_000, 1_000_000])
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    columns = [
        "rows",
        "served",
        "requests",
        "exported again",
        "forget s",
        "script s",
        "times as fast",
    ]
    for rows in given.rows:
        found = compare(rows, given.arms, given.rounds)
        print(
            pd.DataFrame(found, columns=[*columns, "GB", "script GB"])
            .round(2)
            .to_string(index=False),
            flush=True,
        )
