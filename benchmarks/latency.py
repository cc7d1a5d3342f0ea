"""One row through a served model, against scikit-learn's HistGradientBoostingClassifier."""

import timeit

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits
from workspace import customers, workspace

import evenslice

ARMS = {
    "tally": {"model": "tally"},
    "trees": {"model": "trees"},
    "even": {"model": "trees", "shards": 5, "strategy": "even"},
}


def microseconds(predict, rows):
    return (
        1e6 * min(timeit.repeat(lambda: list(map(predict, rows)), number=1, repeat=5)) / len(rows)
    )


if __name__ == "__main__":
    with workspace() as project, threadpool_limits(1):
        table = customers(40_000)
        project.write_table(table).configure(ARMS, {"label": "left"}, model={})
        for arm in ARMS:
            project.serve(arm, arm)
        project.cli("run", "serve")
        inputs = table.drop(columns=["id", "left"])
        peer = HistGradientBoostingClassifier(random_state=0).fit(inputs, table["left"])
        frames = [inputs[row : row + 1] for row in range(200)]
        found = {"HistGradientBoosting, a frame": microseconds(peer.predict_proba, frames)}
        for arm in ARMS:
            model = evenslice.load(f"served/{arm}")
            found[f"{arm}, a frame"] = microseconds(model.predict_proba, frames)
            dicts, kept = inputs[:200].to_dict("records"), model.current()
            found[f"{arm}, a dict"] = microseconds(model.predict_proba, dicts)
            found[f"{arm}, a dict, not following"] = microseconds(kept.predict_proba, dicts)
    times = pd.Series(found)
    print(pd.DataFrame({"µs": times.round(), "ratio": (times / times.iloc[0]).round(3)}))
