"""Which arm to use: the lowest worst-class error within the user's cost budget."""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from evenslice.reporting.numbers import Number, percent
from evenslice.reporting.results import Results
from evenslice.reporting.wording import count, joined, name_of

# Past this share of a monolith's training, sharding no longer earns its complexity.
LITTLE_SAVED = 0.75
FEWEST_RECORDS = 10


@dataclass
class Advice:
    # None where the data cannot tell the arms apart.
    arm: str | None
    verdict: str
    reasons: list[str]
    config: str = ""


def unbeaten(errors: pd.Series, costs: pd.Series) -> list[str]:
    def beats(one: str, other: str) -> bool:
        gaps = errors[one] - errors[other], round(costs[one] - costs[other], 4)
        return bool(max(gaps) <= 0 and min(gaps) < 0)

    return [arm for arm in costs.sort_values().index if not any(beats(a, arm) for a in costs.index)]


def _alike(errors: pd.DataFrame, records: pd.Series, arm: str) -> list[str]:
    """The arms within noise of this one: that of the repeats, and that of a finite worst class."""
    shrunk = (errors.mean() * records + 2) / (records + 4)  # Agresti and Coull: never certain
    sampling = shrunk * (1 - shrunk) / (records + 4)
    gaps = errors.sub(errors[arm], axis=0)
    noise = np.sqrt(gaps.sem().fillna(0) ** 2 + sampling + sampling[arm])
    return [
        other for other in errors if other != arm and abs(gaps[other].mean()) < 2 * noise[other]
    ]


def advise(study: Results) -> Advice | None:
    if len(study.arms) < 2:
        return None
    split = "validation" if study.summary["splits"].get("validation") else "test"
    by_repeat = study.values("worst_class_error", split=split)
    records = study.values("worst_class_error", split=split, column="n").mean()
    errors, costs = by_repeat.mean(), study.batch_costs(study.report.requests_at_once)
    # Cheapest first, so that a tie in error goes to the cheaper arm.
    errors = errors[costs[errors.index].sort_values(kind="stable").index].round(9)
    front = unbeaten(errors, costs)
    batch = f"{count(study.report.requests_at_once, 'request')} at once"
    listed = joined(f"{arm} ({percent(errors[arm])}, {percent(costs[arm])})" for arm in front)
    basis = [
        f"Not beaten on both worst-class error and the cost of {batch}: {listed}.",
        "Errors here are on validation records; the rest of the report is on test records."
        if split == "validation"
        else "There are no validation records, so this choice is made on the test records, and "
        "flatters the arm chosen.",
    ]
    all_alike = len(_alike(by_repeat, records, errors.idxmin())) == len(errors) - 1
    if all_alike or records.min() < FEWEST_RECORDS:
        spread = (
            f"Their worst-class errors are {percent(errors.min())} to {percent(errors.max())}. "
            f"With as few as {count(records.min(), split + ' record')} in a worst class and "
            f"{count(len(by_repeat), 'repeat')}, that does not support a choice. "
            f"The cheapest is {costs.idxmin()}."
        )
        verdict = f"The {split} data is too small to tell these arms apart on worst-class error."
        return Advice(None, verdict + _on_groups(study, costs.idxmin(), split), [spread, *basis])

    arm, verdict = _choose(study, errors, costs, batch, split)
    if alike := _alike(by_repeat, records, arm):
        verdict += f" The data cannot tell its worst-class error from that of {joined(alike)}."
    reasons = [_given_up(study, arm, errors, costs, split), *basis]
    return Advice(arm, verdict + _on_groups(study, arm, split), reasons, _config_lines(study, arm))


def _on_groups(study: Results, arm: str, split: str) -> str:
    worst = study.values("worst_group_accuracy", split=split).mean()
    if not study.summary["groups"] or worst.max() - worst[arm] < 0.05:
        return ""
    return (
        f" If groups matter more than classes: the worst group's {split} accuracy is "
        f"{percent(worst[arm])} with {arm}, and {percent(worst.max())} with {worst.idxmax()}."
    )


def _choose(
    study: Results, errors: pd.Series, costs: pd.Series, batch: str, split: str
) -> tuple[str, str]:
    lowest = f"it has the lowest worst-class error on {split} records"
    budget, monoliths = study.report.cost_budget, study.arms_of("monolith")
    sharded = costs[study.arms_of("sharded", "even")]
    if len(within := errors[costs[errors.index] <= budget]):
        arm = within.idxmin()
        return arm, (
            f"Use {arm}. Within your budget of {budget:.0%} of a monolith's training for {batch}, "
            f"{lowest}: {percent(errors[arm])}, at a cost of {percent(costs[arm])}."
        )
    missed = f"No arm meets your budget of {budget:.0%} of a monolith's training for {batch}"
    if monoliths and len(sharded) and sharded.min() > LITTLE_SAVED:
        arm = errors[monoliths].idxmin()
        return arm, (
            f"Retrain a monolith: use {arm}. {missed}, and sharding would still cost "
            f"{percent(sharded.min())} or more."
        )
    arm = errors[costs[errors.index] <= 1.25 * costs.min()].idxmin()
    return arm, f"Use {arm}. {missed}; of the cheapest, {lowest}."


def _given_up(study: Results, arm: str, errors: pd.Series, costs: pd.Series, split: str) -> str:
    losses = []
    if (best := errors.idxmin()) != arm:
        losses.append(
            f"{best} reaches {percent(errors[best])} worst-class error, at {percent(costs[best])}"
        )
    common = study.keys(study.scope)[0]
    usual = study.values("error", study.scope, common, split).mean().dropna()
    if len(usual) and usual.idxmin() != arm:
        losses.append(
            f"its error on {name_of(study.scope, common)} is {percent(usual[arm])}, against "
            f"{percent(usual.min())} with {usual.idxmin()}"
        )
    requests = {
        key: study.values("deletion_cost", study.scope, key)[arm].mean()
        for key in study.keys(study.scope)
    }
    dearest = pd.Series(requests).fillna(0).idxmax()
    if requests[dearest] > 1.5 * study.values("deletion_cost")[arm].mean():
        losses.append(
            f"a request from {name_of(study.scope, dearest)} costs {Number(requests[dearest])}"
        )
    return f"What it gives up: {'; '.join(losses) or 'nothing that this study measured'}."


def _config_lines(study: Results, arm: str) -> str:
    settings = {k: v for k, v in study.arms[arm]["settings"].items() if k != "swept_from"}
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style = None
    yaml.dump({"arms": {arm: settings}}, text)
    return text.getvalue()
