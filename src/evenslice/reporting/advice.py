"""Which arm of a study to serve. `advise` decides, and `rule` says how, for the page."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

import pandas as pd

from evenslice.evaluation.cells import FEWEST_RECORDS
from evenslice.reporting.results import Results

# A difference in error is clear if it is over this many standard errors, and also large enough to
# matter: one percentage point.
STANDARD_ERRORS = 2.0
SMALLEST_GAP = 0.01


class Standing(StrEnum):
    ADVISED = "advised"
    TIED = "tied"
    SLOWER = "tied, but slower"
    WORSE = "worse"
    RULED_OUT = "ruled out"


@dataclass
class Advice:
    # None if there is nothing to choose from, or there are too few records to choose by.
    arm: str | None
    # Without advice, only the arms that are ruled out have a standing.
    standings: dict[str, Standing]
    # For each arm that is worse or ruled out: why, as words that can follow its name.
    reasons: dict[str, str] = field(default_factory=dict)
    # `validation` or `test`. It is `both` if the test records rejected the first choice.
    chosen_on: str | None = None
    # What the test records alone would choose, and whether they clearly reject the advised arm.
    test_choice: str | None = None
    is_disputed: bool = False


def rule(study: Results) -> str:
    """What `advise` does, in words. Change the two together."""
    advice = advise(study)
    deciding = "test" if advice.chosen_on == "test" else "validation"
    compared = " or ".join(study.judged_splits)
    if advice.chosen_on == "test" or advice.is_disputed:
        compared = deciding
    served = "the arm that you serve, or else " if study.served_arms else ""
    return (
        f"An arm is worse if another has clearly less error in its {study.worst}, on {compared} "
        "records. Of the others, an arm is also worse if one that matches it there has clearly "
        "less error on average. The rest tie, and one is passed over if it retrains for over "
        f"{study.report.negligible_seconds:g} s longer than the quickest. The advice is then "
        f"{served}the one with the least error in its {study.worst} on {deciding} records."
    )


@lru_cache
def advise(study: Results) -> Advice:
    ruled_out = _ruled_out(study)
    standings = dict.fromkeys(ruled_out, Standing.RULED_OUT)
    arms = [arm for arm in study.arms if arm not in ruled_out]
    can_compare = len(study.arms) > 1 and arms and study.judged_splits and not study.is_rehearsed
    if not can_compare or catches_nothing(study):
        return Advice(None, standings, ruled_out)

    beaten_on = {split: _beaten_where_worst(study, arms, split) for split in study.judged_splits}
    choice_on = {split: _choose(study, arms, beaten_on[split], split) for split in beaten_on}
    # Validation records decide, so that the test figures stay honest. They cannot if they lack the
    # class or group in which their choice does worst.
    deciding = study.judged_splits[0]
    if not study.can_validate(choice_on[deciding].arm):
        deciding = study.judged_splits[-1]
    beaten = beaten_on.get("test", {}) | beaten_on[deciding]
    is_disputed = len(beaten) == len(arms)
    choice = choice_on[deciding] if is_disputed else _choose(study, arms, beaten, deciding)
    standings |= choice.standings
    return Advice(
        arm=choice.arm,
        standings={arm: standings[arm] for arm in study.arms},
        reasons=ruled_out | choice.reasons,
        chosen_on=deciding if choice.arm == choice_on[deciding].arm else "both",
        test_choice=choice_on["test"].arm if "test" in choice_on else None,
        is_disputed=is_disputed,
    )


def catches_nothing(study: Results) -> bool:
    """Whether every arm that could be served misses all test records of the rare classes."""
    caught, _ = study.catches()
    return study.rare_records >= FEWEST_RECORDS and caught[study.servable_arms].max() == 0


def within_budget(study: Results) -> list[str]:
    """The exact arms whose counted work meets `report.cost_budget`."""
    budget = study.report.cost_budget or float("inf")
    return [arm for arm in study.arms if study.is_exact(arm) and study.work[arm] <= budget + 1e-9]


def _ruled_out(study: Results) -> dict[str, str]:
    """The arms that cannot be advised whatever their error, each with the reason."""
    reasons = {arm: "does not forget exactly" for arm in study.arms if not study.is_exact(arm)}
    reasons |= dict.fromkeys(study.diverged, "diverged")
    times = study.seconds.drop(list(reasons))
    # The budget counts work, but its purpose is to save time. So an arm is over it only if it is
    # also noticeably slower than every arm within it.
    slowest_within = times[times.index.isin(within_budget(study))].max()
    too_slow = times.index[times > slowest_within + study.report.negligible_seconds]
    return reasons | dict.fromkeys(too_slow, "is over your budget")


def _beaten_where_worst(study: Results, arms: list[str], split: str) -> dict[str, str]:
    """The arms that have clearly too much error in their worst class or group, with that reason."""
    errors = study.worst_errors(split).mean()[arms]
    losers = _clear_losses(study, arms, split, "worst")["arm"]
    # An arm with no less error than one of those must not tie just because it is noisier.
    beaten = errors.index[errors >= errors[losers].min()]
    return dict.fromkeys(beaten, f"has clearly more error than another arm on {split} records")


class _Choice(NamedTuple):
    arm: str
    standings: dict[str, Standing]
    reasons: dict[str, str]


def _choose(study: Results, arms: list[str], beaten: dict[str, str], split: str) -> _Choice:
    """Chooses among the arms that are not beaten, by their errors on this split."""
    errors, times = study.worst_errors(split).mean().round(9), study.seconds
    worse = dict(beaten)
    contenders = [arm for arm in arms if arm not in beaten]
    for loss in _clear_losses(study, contenders, split, "mean").itertuples():
        # A better average counts only if it is not bought with the worst class or group.
        if errors[loss.other] < errors[loss.arm] + SMALLEST_GAP:
            worse[loss.arm] = f"is worse on average on {split} records"
    tied = [arm for arm in arms if arm not in worse]
    longest = times[tied].min() + study.report.negligible_seconds
    quick = [arm for arm in tied if times[arm] <= longest]
    served = [arm for arm in quick if arm in study.served_arms]
    # Counted work settles equal errors, because measured seconds would differ from run to run.
    best = min(served or quick, key=lambda arm: (errors[arm], study.work[arm]))

    standings = dict.fromkeys(worse, Standing.WORSE) | dict.fromkeys(tied, Standing.SLOWER)
    standings |= dict.fromkeys(quick, Standing.TIED) | {best: Standing.ADVISED}
    return _Choice(best, standings, worse)


def _clear_losses(study: Results, arms: list[str], split: str, measure: str) -> pd.DataFrame:
    """The pairs of these arms in which `arm` has clearly more error than `other`."""
    pairs = study.table("contrasts")
    pairs = pairs[(pairs["split"] == split) & (pairs["measure"] == measure)]
    pairs = pairs[pairs["arm"].isin(arms) & pairs["other"].isin(arms)]
    return pairs[pairs["difference"] > (STANDARD_ERRORS * pairs["noise"]).clip(lower=SMALLEST_GAP)]
