"""Separates what a better threshold or loss repairs from what sharding itself loses."""

from collections.abc import Iterator
from dataclasses import dataclass

from evenslice.config.methods import rebalances
from evenslice.evaluation import outcomes
from evenslice.evaluation.intervals import Estimate
from evenslice.reporting.results import Results

AS_TRAINED, MOVED = "as trained", "both thresholds moved"
SAME_LOSS, SHARED = "both with a rebalancing loss", "rare records shared"
BALANCED = "balanced error"


@dataclass
class Pair:
    """A monolith, and the sharded arm that is trained most like it."""

    how: str
    monolith: str
    sharded: str
    # By measure, and then by these two arms.
    errors: dict[str, dict[str, Estimate]]

    def gap(self, measure: str) -> Estimate:
        return self.errors[measure][self.sharded] - self.errors[measure][self.monolith]


def pairs(study: Results) -> list[Pair]:
    """For each way to compare, the first sharded arm that has a monolith to be compared with."""
    found: dict[str, Pair] = {}
    for name in study.arms_of("sharded", "even"):
        arm, monolith = study.arms[name], study.monolith_like(name)
        if monolith is None or study.arms[monolith]["model"] != arm["model"]:
            continue
        if arm["kind"] == "even":
            ways = [SHARED]
        elif rebalances(arm["methods"]):
            ways = [SAME_LOSS]
        else:
            ways = [AS_TRAINED, MOVED]
        for how in ways:
            version = outcomes.MOVED if how == MOVED else outcomes.AS_TRAINED
            if how not in found and study.outcomes(version)[name].is_complete:
                errors = dict(_errors(study, version, [monolith, name]))
                found[how] = Pair(how, monolith, name, errors)
    return [found[how] for how in (AS_TRAINED, MOVED, SAME_LOSS, SHARED) if how in found]


def _errors(
    study: Results, version: str, arms: list[str]
) -> Iterator[tuple[str, dict[str, Estimate]]]:
    both = [(arm, study.outcomes(version)[arm]) for arm in arms]
    yield BALANCED, {arm: one.balanced_error() for arm, one in both}
    for key in study.keys("size")[1:]:
        yield f"error at {key}", {arm: one.error("size", key) for arm, one in both}
    if study.summary["groups"] and version == outcomes.AS_TRAINED:
        yield f"error in the {study.worst}", {arm: one.worst_error() for arm, one in both}
