"""The advice in words. Each of its numbers and ranks can be read from the table beside it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from evenslice.evaluation.cells import FEWEST_RECORDS
from evenslice.reporting.advice import (
    SMALLEST_GAP,
    Advice,
    Standing,
    advise,
    catches_nothing,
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

# With more error than this in its worst class or group, even the best arm gets a warning.
POOR_ERROR = 0.5
ENOUGH_REPEATS = 5


@dataclass
class Verdict:
    """The box with which a study's page and its summary in the terminal begin."""

    headline: str
    # Why, and what following it gives up.
    reasons: list[str]
    # How far to trust it.
    notes: list[str]
    # The advised arm's entry under `serve:`, if nothing is served yet.
    entry: str = ""
    # Whether the page shows it in the colour of a warning.
    is_doubtful: bool = False

    @property
    def serve(self) -> str:
        return serve_lines([self.entry])


def verdict_on(study: Results) -> Verdict:
    advice, notes = advise(study), []
    small = study.small_cells("test")
    pooled, left_out = small[small["is_pooled"].eq(True)], small[small["is_pooled"].eq(False)]
    if len(pooled):
        notes.append(f"Judged together, for lack of test records: {cell_names(study, pooled)}.")
    if (arm := advice.arm) is None:
        headline, reason = _no_advice(study)
        return Verdict(headline, [reason], notes, is_doubtful=True)

    warnings = list(_warnings(study, advice, arm))
    reasons = [_why(study, arm, left_out), *_on_group_labels(study, arm)]
    if given_up := list(_given_up(study, advice, arm)):
        reasons.append(f"What you give up: {' '.join(given_up)}")
    notes = [*_on_deciding_records(study, advice), *_on_time(study, arm), *notes]
    if study.summary["repeats"] < ENOUGH_REPEATS:
        notes.append(
            "This ranks the models that were trained here, and another seed may change the order. "
            f"To compare the methods themselves, use {ENOUGH_REPEATS} repeats or more."
        )
    if study.served or study.served_arms:
        keeping = "keeping " if arm in study.served_arms else ""
        headline, entry = f"The comparison advises {keeping}{_introduced(study, arm)}.", ""
        notes.append(
            "These are the arms before serving, which calibrates one and sets its threshold."
        )
    else:
        headline = f"Serve {_introduced(study, arm)}."
        entry = f"{_as_yaml(study.name)}: {{study: {_as_yaml(study.name)}, arm: {_as_yaml(arm)}}}"
    return Verdict(headline, reasons + warnings, notes, entry, is_doubtful=bool(warnings))


def serve_lines(entries: list[str]) -> str:
    """The section `serve` of a config, or nothing if no entry has text."""
    lines = "".join(f"  {entry}\n" for entry in entries if entry)
    return f"serve:\n{lines}" if lines else ""


def _as_yaml(text: str) -> str:
    """Quotes the text, unless every version of YAML reads it as text without quotes."""
    is_word = re.fullmatch(r"[A-Za-z][\w-]*", text, re.ASCII)
    if is_word and not re.fullmatch("y|n|yes|no|on|off|true|false|null", text.lower()):
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _introduced(study: Results, arm: str) -> str:
    return f"{arm_name(arm)} ({describe_arms(study)[arm]})"


def _no_advice(study: Results) -> tuple[str, str]:
    """The headline, and what to do."""
    if study.is_rehearsed:
        original = study.summary["settings"]["rehearses"]
        return "No advice: this study is a rehearsal.", f"The study {original} has the advice."
    if len(study.arms) < 2:
        only = _introduced(study, next(iter(study.arms)))
        return "No advice: there is only one arm.", f"Add others to compare with {only}."
    if catches_nothing(study):
        return (
            f"No advice: no arm catches any record of {rare_name(study)}.",
            "Add logit-adjustment to the methods of an arm, or raise training.epochs.",
        )
    if not study.servable_arms:
        return (
            "No advice: no arm can be served.",
            "Each diverged, or does not forget exactly. Lower the learning rate, or add an arm "
            "that has no unlearning method.",
        )
    return (
        "No advice: too few records are held out to compare the arms.",
        f"At least two classes need {FEWEST_RECORDS} validation or test records each. Add records, "
        "or raise the dataset's test share.",
    )


def _why(study: Results, arm: str, left_out: pd.DataFrame) -> str:
    (caught, alarms), errors = study.catches(), study.worst_errors().mean()
    which = "" if study.has_many_classes else f" ({worst_cell_name(study, arm)})"
    rank = ", the least of all arms" if errors[arm] <= errors.min() else ""
    if len(left_out) and "test" in study.judged_splits:
        rank += f". That leaves out {cell_names(study, left_out)}, for lack of test records"
    return (
        f"It catches {caught[arm]:,.0f} of {study.rare_records:,.0f} records of "
        f"{rare_name(study)}, with {count(alarms[arm], 'false alarm')}. Its {study.worst}{which} "
        f"has {percent(errors[arm])} error{rank}. To forget {count(study.requests, 'subject')}, "
        f"it retrains for {seconds(study.seconds[arm])}."
    )


def _on_group_labels(study: Results, advised: str) -> Iterator[str]:
    """If only some arms trained with the group labels, this names the best of the others."""
    with_labels = [name for name, arm in study.arms.items() if arm["reads_groups"]]
    errors = study.worst_errors().mean().drop(with_labels).dropna().round(9)
    if with_labels and len(errors):
        best = sorted(errors.index[errors == errors.min()], key=lambda arm: arm != advised)
        yield (
            f"Only {arm_names(with_labels)} trained with the group labels. Without them, the least "
            f"error is {percent(errors.min())}, with {arm_names(best)}."
        )


def _given_up(study: Results, advice: Advice, advised: str) -> Iterator[str]:
    """A sentence on each arm that could be served, and looks better in the table in some way."""
    arms = study.servable_arms
    errors, times = study.worst_errors().mean()[arms], study.seconds[arms]
    caught, alarms = study.catches()
    others = []
    if errors[advised] - errors.min() >= SMALLEST_GAP:
        others.append(errors.idxmin())
    others += list(errors[_catches_better(advised, caught, alarms)[arms]].nsmallest(1).index)
    for arm in dict.fromkeys(others):
        catches = f"{arm_name(arm)} catches {caught[arm]:,.0f} with "
        catches += count(alarms[arm], "false alarm")
        error = f"has {percent(errors[arm])} error in its {study.worst}"
        if errors[arm] > errors[advised]:
            yield f"{catches}, but {error}."
        elif advice.standings[arm] == Standing.SLOWER:
            yield f"{catches} and {error}, but is slower, and the gap may be noise."
        else:
            yield f"{catches} and {error}, but {advice.reasons.get(arm, 'the gap may be noise')}."
    quickest = times.idxmin()
    if times[advised] - times[quickest] > study.report.negligible_seconds:
        yield (
            f"{arm_name(quickest)} is quicker ({seconds(times[quickest])}), "
            f"with {percent(errors[quickest])} error."
        )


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
    if errors[arm] > POOR_ERROR:
        yield f"Take care: {arm_name(arm)} gets most of its {study.worst} wrong."


def _on_deciding_records(study: Results, advice: Advice) -> Iterator[str]:
    flatters = "so its figures here may flatter it a little"
    if advice.chosen_on == "test":
        yield (
            f"This arm was chosen on the test records, {flatters}. Its {study.worst} has too few "
            "validation records: raise the dataset's validation share."
        )
    elif advice.chosen_on == "both":
        yield f"The test records broke a tie on validation records for this arm, {flatters}."
    elif "test" not in study.judged_splits:
        yield "This arm was chosen on validation records. Too few test records could check it."
    elif not advice.is_disputed:
        yield "This arm was chosen on validation records, and holds up on the test records."


def _on_time(study: Results, advised: str) -> Iterator[str]:
    if not within_budget(study):
        yield "No arm meets report.cost_budget, so the advice sets it aside."
    elif advised not in within_budget(study):
        yield (
            "It retrains more than report.cost_budget, but keeping to that would save no time "
            "that matters. report.negligible_seconds says how much does."
        )
    sharded = study.arms_of("sharded", "even")
    if sharded and advised not in sharded:
        saving = study.seconds[advised] - study.seconds[sharded].min()
        if saving <= study.report.negligible_seconds:
            yield "You need no shards: they would save no time that matters."
