"""The advice in words. Each of its numbers and ranks can be read from the table beside it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from evenslice.evaluation.cells import FEWEST_RECORDS
from evenslice.reporting.advice import (
    MATTERS,
    Advice,
    Standing,
    advise,
    within_budget,
)
from evenslice.reporting.numbers import percent, seconds
from evenslice.reporting.results import Results
from evenslice.reporting.wording import (
    arm_name,
    arm_names,
    cell_names,
    count,
    describe_arms,
    rare_name,
    worst_cell_name,
)

# From this error in its worst class or group, even the best arm gets a warning.
POOR = 0.5
_WHY_NOT = {
    Standing.OVER_BUDGET: "is over your budget",
    Standing.WORSE_OVERALL: "is worse on average",
    Standing.WORSE_ON_VALIDATION: "did worse on validation records",
    Standing.SLOWER: "is slower, and the gap may be noise",
    Standing.TIED: "the gap may be noise",
}


@dataclass
class Verdict:
    headline: str
    # Why, and what it gives up.
    reasons: list[str]
    # How far to trust it.
    notes: list[str]
    # The advised arm's entry under `serve:`, if nothing is served yet.
    entry: str = ""
    # Whether to take it with care.
    is_doubtful: bool = False

    @property
    def serve(self) -> str:
        return serve_lines([self.entry])


def verdict_on(study: Results) -> Verdict:
    advice = advise(study)
    notes = [*_basis(study, advice), *_no_shards(study, advice.arm)]
    small = study.small_cells("test")
    pooled, left_out = (small[small["is_pooled"] == is_pooled] for is_pooled in (True, False))
    if len(pooled):
        notes += [f"Judged together, for lack of test records: {cell_names(study, pooled)}."]
    if (arm := advice.arm) is None:
        headline, reason = _no_advice(study)
        return Verdict(headline, [reason], notes, is_doubtful=True)
    warnings = [*_warnings(study, advice, arm)]
    reasons = [_why(study, arm, left_out), *_group_labels(study, arm)]
    reasons += [*_given_up(study, advice, arm), *warnings]
    if study.served or study.served_arms:
        keeping = "keeping " if arm in study.served_arms else ""
        headline = f"The comparison advises {keeping}{_introduced(study, arm)}."
        notes += ["These are the arms before serving, which calibrates one and sets its threshold."]
        return Verdict(headline, reasons, notes, is_doubtful=bool(warnings))
    entry = f"{_yaml(study.name)}: {{study: {_yaml(study.name)}, arm: {_yaml(arm)}}}"
    return Verdict(f"Serve {_introduced(study, arm)}.", reasons, notes, entry, bool(warnings))


def serve_lines(entries: list[str]) -> str:
    lines = "".join(f"  {entry}\n" for entry in entries if entry)
    return lines and f"serve:\n{lines}"


def _yaml(text: str) -> str:
    """Bare only if every version of YAML reads it as text."""
    is_word = re.fullmatch(r"[A-Za-z][\w-]*", text, re.ASCII)
    if is_word and not re.fullmatch("y|n|yes|no|on|off|true|false|null", text.lower()):
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _introduced(study: Results, arm: str) -> str:
    return f"{arm_name(arm)} ({describe_arms(study)[arm]})"


def _no_advice(study: Results) -> tuple[str, str]:
    if study.is_rehearsed:
        original = study.summary["settings"]["rehearses"]
        return "No advice: this study is a rehearsal.", f"The study {original} has the advice."
    if len(study.arms) < 2:
        only = _introduced(study, next(iter(study.arms)))
        return "No advice: there is only one arm.", f"Add others to compare with {only}."
    if study.judged_splits or len(study.diverged) == len(study.arms):
        return "No advice: no arm can be served.", "Each diverged, or does not forget exactly."
    return (
        "No advice: too few records are held out to compare the arms.",
        f"At least two classes need {FEWEST_RECORDS} validation or test records each. Add records, "
        "or raise the dataset's test share.",
    )


def _why(study: Results, arm: str, left_out: pd.DataFrame) -> str:
    (caught, alarms), errors = study.catches(), study.worst_errors().mean()
    which = "" if study.has_many_classes else f" ({worst_cell_name(study, arm)})"
    rank = ", and no arm has less" if errors[arm] <= errors.min() else ""
    if len(left_out) and "test" in study.judged_splits:
        rank += f". That leaves out {cell_names(study, left_out)}, for lack of test records"
    return (
        f"It catches {caught[arm]:,.0f} of {study.rare_records:,.0f} records of "
        f"{rare_name(study)}, with {count(alarms[arm], 'false alarm')}. Its {study.worst}{which} "
        f"has {percent(errors[arm])} error{rank}. Forgetting {count(study.requests, 'subject')} "
        f"takes about {seconds(study.seconds[arm])}."
    )


def _group_labels(study: Results, advised: str) -> Iterator[str]:
    with_group_labels = [name for name, arm in study.arms.items() if arm["reads_groups"]]
    errors = study.worst_errors().mean().drop(with_group_labels).dropna().round(9)
    if with_group_labels and len(errors):
        best = sorted(errors.index[errors == errors.min()], key=lambda arm: arm != advised)
        yield (
            f"Only {arm_names(with_group_labels)} trained with the group labels. Without them, "
            f"the least error is {percent(errors.min())}, with {arm_names(best)}."
        )


def _given_up(study: Results, advice: Advice, arm: str) -> Iterator[str]:
    unfit = {Standing.APPROXIMATE, Standing.DIVERGED}
    arms = [name for name, standing in advice.standings.items() if standing not in unfit]
    errors, times = study.worst_errors().mean()[arms], study.seconds[arms]
    (caught, alarms), sentences = study.catches(), []
    alternatives = [errors.idxmin()] if errors[arm] - errors.min() >= MATTERS else []
    alternatives += list(errors[_catches_better(arm, caught, alarms)[arms]].nsmallest(1).index)
    for other in dict.fromkeys(alternatives if not advice.is_disputed else []):
        error = f"has {percent(errors[other])} error in its {study.worst}"
        why = _WHY_NOT.get(advice.standings[other], "is clearly worse than another arm")
        sentences += [
            f"{arm_name(other)} catches {caught[other]:,.0f} with "
            + count(alarms[other], "false alarm")
            + (f", but {error}." if errors[other] > errors[arm] else f" and {error}, but {why}.")
        ]
    if times[arm] - times[quick := times.idxmin()] > study.report.negligible_seconds:
        sentences += [
            f"{arm_name(quick)} is quicker ({seconds(times[quick])}), "
            f"with {percent(errors[quick])} error."
        ]
    if sentences:
        yield f"What you give up: {' '.join(sentences)}"


def _catches_better(arm: str, caught: pd.Series, alarms: pd.Series) -> pd.Series:
    """By arm: whether it beats this one on catches or false alarms, and loses on neither."""
    gains = pd.concat([caught - caught[arm], alarms[arm] - alarms], axis=1).round(6)
    return (gains >= 0).all(axis=1) & (gains > 0).any(axis=1)


def _warnings(study: Results, advice: Advice, arm: str) -> Iterator[str]:
    errors = study.worst_errors().mean()
    if advice.is_disputed and (other := advice.test_choice):
        yield (
            f"The test records disagree: they favour {arm_name(other)}, with "
            f"{percent(errors[other])} error. Find out why the two sets of records differ before "
            "you serve either."
        )
    if errors[arm] > POOR:
        yield f"Take care: {arm_name(arm)} gets most of its {study.worst} wrong."


def _basis(study: Results, advice: Advice) -> Iterator[str]:
    flatters = "so its figures here may flatter it a little"
    if advice.chosen_on == "test":
        lack = f"Its {study.worst} has too few validation records."
        lack = lack if study.summary["splits"].get("validation") else "None is held for validation."
        yield f"This arm was chosen on the test records, {flatters}. {lack}"
    elif advice.chosen_on == "both":
        yield f"The test records broke a tie on validation records for this arm, {flatters}."
    elif advice.arm and "test" not in study.judged_splits:
        yield "This arm was chosen on validation records. Too few test records can confirm it."
    elif advice.arm and not advice.is_disputed:
        yield "This arm was chosen on validation records, and holds up on the test records."
    if advice.arm and not within_budget(study):
        yield "No arm meets report.cost_budget, so the advice sets it aside."
    elif advice.arm and advice.arm not in within_budget(study):
        yield (
            "It retrains more than report.cost_budget, but keeping to that would save no time "
            "that matters. report.negligible_seconds says how much does."
        )


def _no_shards(study: Results, advised: str | None) -> Iterator[str]:
    sharded, limit = study.arms_of("sharded", "even"), study.report.negligible_seconds
    quickest = study.seconds[sharded].min()
    if advised and advised not in sharded and study.seconds[advised] - quickest <= limit:
        yield "You need no shards: they would save no time that matters."
