"""A second config in the same working folder."""

import json
from pathlib import Path

from project import patients

TREES = {"model": {"name": "trees", "rounds": 3}, "arms": {"a": {}}}


def second_config(name, dataset):
    config = {
        "datasets": {name: {"label": "stroke", "validation": 0.3} | dataset},
        "studies": {"t": TREES | {"dataset": name}},
        "serve": {"risk2": {"study": "t", "arm": "a"}},
    }
    Path("b.yaml").write_text(json.dumps(config))
    return config


def claims(project, **more):
    """Two rows for each of the first hundred patients, under other column names."""
    table = patients(200, seed=3).rename(columns={"id": "claim"})
    table = table.assign(claim="c" + table["claim"], member=[f"r{n // 2:04d}" for n in range(200)])
    table.to_csv("claims.csv", index=False)
    config = second_config(
        "claims", {"table": "claims.csv", "id": "claim", "subject": "member"} | more
    )
    project.cli("run", "serve", "--configfile", "b.yaml")
    return table, config
