"""Which arm to serve. `rule` says how it is chosen, and the page prints that."""

from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

import pandas as pd

from evenslice.reporting.results import Results

# A difference in error is clear from this many standard errors, and matters from this size.
CLEAR, MATTERS = 2.0, 0.01


class Standing(StrEnum):
    ADVISED = "advised"
    TIED = "tied"
    SLOWER = "tied, but slower"
    WORSE = "worse"
    WORSE_OVERALL = "worse on average"
    WORSE_ON_VALIDATION = "worse on validation"
    OVER_BUDGET = "over budget"
    APPROXIMATE = "not exact"
    DIVERGED = "diverged"
    UNJUDGED = "not judged"


@dataclass
class Advice:
    # None where there is nothing to choose, or too few records to choose by.
    arm: str | None
    standings: dict[str, Standing]
    # The split that decided, or `both` where the test records broke a tie on validation records.
    chosen_on: str | None = None
    # What the test records alone would choose, and whether they clearly reject the advised arm.
    test_choice: str | None = None
    is_disputed: bool = False


def rule(study: Results) -> str:
    """What `advise` does, in words. Change the two together."""
    split = "test" if advise(study).chosen_on == "test" else "validation"
    served = "the arm that you serve, or else " if study.served_arms else ""
    return (
        "Arms tie unless one is clearly worse than another, where it is worst or on average. "
        f"A tied arm that takes over {study.report.negligible_seconds:g} s longer than the "
        "quickest is passed over. "
        f"Of the rest, the advice is {served}the one with the least error on {split} records."
    )


@lru_cache
def advise(study: Results) -> Advice:
    barred = _barred(study)
    arms = [arm for arm in study.arms if arm not in barred]
    if len(study.arms) < 2 or not arms or not study.judged_splits or study.is_rehearsed:
        return Advice(None, dict.fromkeys(study.arms, Standing.UNJUDGED) | barred)

    tied = {split: _tied(study, arms, split) for split in study.judged_splits}
    choices = {split: _choose(study, tied[split], split)[0] for split in tied}
    # Validation records decide where they can, so that the test figures stay honest.
    split, check = study.judged_splits[0], study.judged_splits[-1]
    split = split if study.can_validate(choices[split]) else check
    agreed = [arm for arm in tied[split] if arm in tied[check]]
    arm, standings = _choose(study, agreed or tied[split], split)

    rest = dict.fromkeys(study.arms, Standing.WORSE)
    rest |= dict.fromkeys(tied[check], Standing.WORSE_ON_VALIDATION) | barred
    chosen_on = split if arm == choices[split] else "both"
    return Advice(arm, rest | standings, chosen_on, choices.get("test"), is_disputed=not agreed)


def _barred(study: Results) -> dict[str, Standing]:
    barred = {name: Standing.APPROXIMATE for name in study.arms if not study.is_exact(name)}
    barred |= dict.fromkeys(study.diverged, Standing.DIVERGED)
    times = study.seconds.drop(list(barred))
    # The budget is in counted work, but what it buys is time. So it too bars only for time that
    # matters, beside the slowest arm within it.
    allowed = times[times.index.isin(within_budget(study))].max() + study.report.negligible_seconds
    return barred | dict.fromkeys(times.index[times > allowed], Standing.OVER_BUDGET)


def within_budget(study: Results) -> list[str]:
    budget = study.report.cost_budget or float("inf")
    return [arm for arm in study.arms if study.is_exact(arm) and study.work[arm] <= budget + 1e-9]


def _clear_losses(study: Results, arms: list[str], split: str, measure: str) -> pd.DataFrame:
    """The pairs in which `arm` has clearly more error than `other`."""
    pairs = study.table("contrasts")
    among = pairs[["arm", "other"]].isin(arms).all(axis=1) & (pairs["split"] == split)
    is_clear = pairs["difference"] > (CLEAR * pairs["noise"]).clip(lower=MATTERS)
    return pairs[among & is_clear & (pairs["measure"] == measure)]


def _tied(study: Results, arms: list[str], split: str) -> list[str]:
    """An arm that does no better than a beaten one must not get by on being noisier."""
    errors = study.worst_errors(split).mean()[arms]
    beaten = errors[_clear_losses(study, arms, split, "worst")["arm"]]
    return list(errors.index[~(errors >= beaten.min())])


def _choose(study: Results, arms: list[str], split: str) -> tuple[str, dict[str, Standing]]:
    """One of the arms that tie where they are worst, and the standing of each."""
    errors, times = study.worst_errors(split).mean().round(9), study.seconds
    losses = _clear_losses(study, arms, split, "mean").itertuples()
    worse = {one.arm for one in losses if errors[one.other] < errors[one.arm] + MATTERS}
    kept = [arm for arm in arms if arm not in worse]
    slow = times > times[kept].min() + study.report.negligible_seconds
    best = min(
        kept, key=lambda arm: (slow[arm], arm not in study.served_arms, errors[arm], times[arm])
    )
    standings = {arm: Standing.SLOWER if slow[arm] else Standing.TIED for arm in kept}
    return best, standings | dict.fromkeys(worse, Standing.WORSE_OVERALL) | {best: Standing.ADVISED}
