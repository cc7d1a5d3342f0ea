"""Separates what a better threshold or loss repairs from what sharding itself loses."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from evenslice.config.methods import rebalances
from evenslice.reporting.results import Results

AS_TRAINED, MOVED = "as trained", "both thresholds moved"
SAME_LOSS, SHARED = "both with a rebalancing loss", "rare records shared"
BALANCED = "balanced error"


@dataclass
class Pair:
    """One model, and shards that are trained as like it as the study allows."""

    how: str
    monolith: str
    sharded: str
    # By measure: a row for each repeat and a column for each arm.
    errors: dict[str, pd.DataFrame]

    def gap(self, measure: str) -> pd.Series:
        return self.errors[measure][self.sharded] - self.errors[measure][self.monolith]


def pairs(study: Results) -> list[Pair]:
    found: dict[str, Pair] = {}
    for name in study.arms_of("sharded", "even"):
        arm, monolith = study.arms[name], study.counterpart(name)
        if monolith is None or study.arms[monolith]["model"] != arm["model"]:
            continue
        kinds = [SAME_LOSS] if rebalances(arm["methods"]) else [AS_TRAINED, MOVED]
        for how in [SHARED] if arm["kind"] == "even" else kinds:
            errors = dict(_errors(study, "moved_" * (how == MOVED)))
            if errors[BALANCED][name].notna().any():
                found.setdefault(how, Pair(how, monolith, name, errors))
    return [found[how] for how in (AS_TRAINED, MOVED, SAME_LOSS, SHARED) if how in found]


def _errors(study: Results, prefix: str) -> Iterator[tuple[str, pd.DataFrame]]:
    yield BALANCED, study.values(f"{prefix}balanced_error")
    for key in study.keys("size")[1:]:
        yield f"error at {key}", study.values(f"{prefix}error", "size", key)
    if study.summary["groups"] and not prefix:
        yield f"error in the {study.worst}", study.worst_errors()
