"""The report's estimate of the `forget` command's seconds, against the real command.

    python benchmarks/forget_estimate.py [ROWS ...] [--arms tally trees ...] [--rounds 3]

Use an idle machine. Each arm is served alone, and forgets on one core. At the end, the constants
of evaluation/forget_time.py are fitted to the times, which takes at least two numbers of rows.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from workspace import customers, seconds, workspace

from evenslice.evaluation import forget_time

ARMS = {
    "tally": {"model": "tally"},
    "trees": {"model": "trees"},
    "trees-sharded": {"model": "trees", "shards": 10},
    "mlp": {"model": "mlp"},
    "mlp-sharded": {"model": "mlp", "shards": 5, "slices": 3},
}
BATCHES = (1, 100)


def compare(rows, name, rounds):
    """For each batch: the real seconds, and the estimate with its parts."""
    with workspace() as project:
        table = customers(rows)
        table.to_csv("customers.csv", index=False)
        project.config = {
            "datasets": {"customers": {"table": "customers.csv", "label": "left", "id": "id"}},
            "studies": {"s": {"dataset": "customers", "arms": {name: ARMS[name]}}},
        }
        project.serve(name).cli("run", "evaluate", "serve", "--cores", 1)
        batches = project.result("batches").set_index("requests")
        waiting = list(project.result("assignments")["id"].sample(frac=1, random_state=0))
        for requests in BATCHES:
            times = []
            for _ in range(rounds):
                Path("ids.txt").write_text("\n".join(waiting.pop() for _ in range(requests)))
                command = "forget", "customers", "--from", "ids.txt", "--cores", 1
                times.append(seconds(project.cli, *command))
            case = {"rows": rows, "arm": name, "requests": requests, "real": np.median(times)}
            yield case | batches.loc[requests].drop(["arm", "cost"]).to_dict()


def fitted_constants(found):
    """Each part of the estimate gets the factor that makes the relative errors least."""
    learners = found["arm"].map(lambda name: ARMS[name]["model"]).replace("mlp", "neural")
    terms = {
        f"START_SECONDS[{learner}]": (constant, found["start"] * (learners == learner))
        for learner, constant in forget_time.START_SECONDS.items()
    }
    terms |= {
        "JOB_SECONDS": (forget_time.JOB_SECONDS, found["jobs"]),
        "BYTE_SECONDS": (forget_time.BYTE_SECONDS, found["rewriting"]),
        "TREE_SECONDS": (forget_time.TREE_SECONDS, found["scoring"] * (learners == "trees")),
        "FORWARD_SHARE": (forget_time.FORWARD_SHARE, found["scoring"] * (learners == "neural")),
    }
    terms = {name: term for name, term in terms.items() if term[1].any()}
    parts = np.column_stack([part / found["real"] for _, part in terms.values()])
    factors, _ = nnls(parts, 1 - found["training"] / found["real"])
    now = pd.Series({name: constant for name, (constant, _) in terms.items()})
    return pd.DataFrame({"now": now, "fitted": now * factors})


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", nargs="*", type=int, default=[10_000, 500_000])
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    cases = []
    for rows in given.rows:
        for name in given.arms:
            cases += compare(rows, name, given.rounds)
            print(f"Timed {name} on {rows:,} rows.", file=sys.stderr)
    found = pd.DataFrame(cases).rename(columns={"forget_seconds": "estimate"})
    found["estimate / real"] = found["estimate"] / found["real"]
    print(found.round(2).to_string(index=False))
    print(fitted_constants(found).to_string(float_format="{:.2g}".format))
