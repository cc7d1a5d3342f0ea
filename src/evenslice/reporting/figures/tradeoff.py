"""Each arm's error, beside what a deletion costs it."""

import math
from collections.abc import Collection

import numpy as np
from matplotlib.ticker import MaxNLocator

from evenslice.config.methods import rebalances
from evenslice.evaluation.outcomes import MOVED
from evenslice.reporting.advice import advise
from evenslice.reporting.figures.beside import beside_cost, hollow_key
from evenslice.reporting.figures.style import PERCENT, Drawing
from evenslice.reporting.names import labelled
from evenslice.reporting.numbers import Number
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import without_intervals


def error_against_time(study: Results) -> Drawing | None:
    if len(study.arms) < 2 or len(study.diverged) == len(study.arms):
        return None
    errors = {arm: Number.of(one.worst_error()) for arm, one in study.outcomes().items()}
    times = study.time_name, without_intervals(study.seconds, "seconds")
    return _error_beside_cost(
        study,
        "Error and retraining time",
        (f"error in {study.worst}", errors),
        times,
        advised=advise(study).arm,
    )


def like_with_like(study: Results) -> Drawing | None:
    """Every arm corrects for imbalance, so that none looks bad for want of a threshold."""
    errors, moved = {}, study.outcomes(MOVED)
    corrects = [
        name
        for name, arm in study.arms.items()
        if rebalances(arm["methods"]) or arm["model"]["name"] == "tally"
    ]
    for arm, outcomes in study.outcomes().items():
        compared = outcomes if arm in corrects else moved[arm]
        if compared.is_complete or arm in study.diverged:
            errors[arm] = Number.of(compared.balanced_error())
    if len(errors.keys() - study.diverged) < 2 or not study.arms_of("sharded", "even"):
        return None
    # Counted work is the same on every machine, so this figure can go into a paper.
    drawing = _error_beside_cost(
        study,
        "Like with like",
        ("balanced error", errors),
        (study.cost_name, without_intervals(study.work)),
        hollow=errors.keys() - corrects,
    )
    drawing.caption += (
        " Every arm here corrects for rare classes: by its loss, or, if it is hollow, by a "
        "threshold moved on validation records. The cost is a share of training a monolith of the "
        "same model."
    )
    return drawing


def _error_beside_cost(
    study: Results,
    title: str,
    measure: tuple[str, dict[str, Number]],
    cost: tuple[str, dict[str, Number]],
    hollow: Collection[str] = (),
    advised: str | None = None,
) -> Drawing:
    """`measure` and `cost` are each a heading and every arm's number."""
    (error_name, errors), (cost_name, costs) = measure, cost
    arms = sorted(errors, key=lambda arm: np.nan_to_num(errors[arm].value, nan=math.inf))
    names = {arm: labelled(study, arm) + ("\n(advised)" if arm == advised else "") for arm in arms}
    figure, panel = beside_cost(study, names, measure, cost, hollow)
    if advised:
        panel.get_yticklabels()[arms.index(advised)].set_fontweight("bold")
    if hollow:
        hollow_key(figure, "threshold moved", "corrected by its loss")
    highest = max(np.nan_to_num(error.high) for error in errors.values())
    panel.set_xlim(0, 1.05 * max(highest, 0.01))
    panel.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
    panel.xaxis.set_major_formatter(PERCENT)
    listed = "; ".join(
        f"{arm}: {errors[arm].alone} and {costs[arm].alone}"
        for arm in arms
        if arm not in study.diverged
    )
    description = f"The {error_name}, lowest first, and the {cost_name}. {listed}."
    return Drawing(figure, title, "Less is better. Lines are 95% intervals.", description)
