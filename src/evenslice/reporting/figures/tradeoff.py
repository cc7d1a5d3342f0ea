"""Error beside the time that the whole `forget` command takes.

Each arm has a row of its own. In a scatter plot they hide each other, because their times are
often all but equal.
"""

import math
import textwrap
from collections.abc import Collection

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from evenslice.config.methods import rebalances
from evenslice.evaluation.outcomes import MOVED
from evenslice.reporting.advice import advise
from evenslice.reporting.figures.rows import draw_intervals
from evenslice.reporting.figures.style import COLOURS, PAPER, PERCENT, Drawing, panels
from evenslice.reporting.names import labelled
from evenslice.reporting.numbers import Number, seconds
from evenslice.reporting.results import Results
from evenslice.reporting.wording import count


def error_against_time(study: Results) -> Drawing | None:
    if len(study.arms) < 2 or len(study.diverged) == len(study.arms):
        return None
    errors = {arm: Number.of(one.worst_error()) for arm, one in study.outcomes().items()}
    words = f"error in {study.worst}", "Error and the time to forget", ""
    return _beside_time(study, errors, *words, advised=advise(study).arm)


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
    caption = (
        " Every arm here corrects for rare classes: by its loss, or, if it is hollow, by a "
        "threshold moved on validation records."
    )
    hollow = errors.keys() - corrects
    return _beside_time(study, errors, "balanced error", "Like with like", caption, hollow)


def _beside_time(
    study: Results,
    errors: dict[str, Number],
    measure: str,
    title: str,
    caption: str,
    hollow: Collection[str] = (),
    advised: str | None = None,
) -> Drawing:
    arms = sorted(errors, key=lambda arm: np.nan_to_num(errors[arm].value, nan=math.inf))
    figure, (left, right) = panels(
        2, 0.6 + 0.27 * len(arms), across=2, sharey=True, width_ratios=[5, 2]
    )
    colours = [COLOURS[study.arms[arm]["kind"]] for arm in arms]
    for at, (arm, colour) in enumerate(zip(arms, colours, strict=True)):
        draw_intervals(left, np.array([at]), [errors[arm]], colour)
        fill = PAPER if arm in hollow else colour
        left.plot(errors[arm].value, at, "o", color=colour, mfc=fill, clip_on=False)
    names = [labelled(study, arm) + ("\n(advised)" if arm == advised else "") for arm in arms]
    left.set_yticks(range(len(arms)), names, linespacing=0.9)
    if advised:
        left.get_yticklabels()[arms.index(advised)].set_fontweight("bold")
    highest = max(np.nan_to_num(error.high) for error in errors.values())
    legend = "\nhollow: threshold moved" if hollow else ""
    left.set(xlim=(0, 1.05 * max(highest, 0.01)), ylim=(len(arms) - 0.5, -0.5))
    left.set_xlabel(textwrap.fill(measure, 22) + legend)
    left.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 2.5, 5, 10]))
    left.xaxis.set_major_formatter(PERCENT)
    left.grid(True, axis="x")
    _draw_times(right, [study.seconds[arm] for arm in arms], colours)
    right.set_xlabel(f"to forget\n{count(study.requests, 'subject')}")
    listed = "; ".join(
        f"{arm}: {errors[arm].alone} in {seconds(study.seconds[arm])}"
        for arm in arms
        if arm not in study.diverged
    )
    description = f"The {measure}, lowest first, and the estimated time to forget. {listed}."
    return Drawing(figure, title, f"Less is better. Lines are 95% intervals.{caption}", description)


def _draw_times(panel: Axes, times: list[float], colours: list[str]) -> None:
    """From zero, so that a second's difference does not look like a gulf."""
    panel.barh(range(len(times)), times, 0.7, color=colours, alpha=0.25)
    for at, time in enumerate(times):
        panel.text(0.04 * max(times), at, seconds(time), va="center")
    panel.set(xlim=(0, max(times)), xticks=[])
    panel.tick_params(left=False)
    panel.spines["bottom"].set_visible(False)
