"""Error against the time that the whole `forget` command takes."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from evenslice.config.methods import rebalances
from evenslice.reporting.advice import advise
from evenslice.reporting.figures.style import (
    INK,
    PAPER,
    PERCENT,
    SOFT,
    Drawing,
    marker_styles,
    panels,
)
from evenslice.reporting.names import shortened
from evenslice.reporting.numbers import percent, seconds
from evenslice.reporting.results import Results
from evenslice.reporting.wording import count


def error_against_time(study: Results) -> Drawing | None:
    if len(study.arms) < 2:
        return None
    errors, advised = study.worst_errors().mean(), advise(study).arm
    words = "Error against the time to forget", " The ring marks the advised arm." * bool(advised)
    return _against_time(study, errors, f"error in {study.worst}", *words, ringed=advised)


def like_with_like(study: Results) -> Drawing | None:
    """Every arm corrects for imbalance, so that none looks bad for want of a threshold."""
    corrects = [
        name
        for name, arm in study.arms.items()
        if rebalances(arm["methods"]) or arm["model"]["name"] == "tally"
    ]
    moved = study.values("moved_balanced_error").mean().drop(corrects).dropna()
    errors = pd.concat([study.values("balanced_error").mean()[corrects], moved])
    if len(errors) < 2 or not study.arms_of("sharded", "even"):
        return None
    caption = (
        " Every arm here corrects for rare classes: by its loss, or, if it is hollow, by a "
        "threshold moved on validation records."
    )
    return _against_time(study, errors, "balanced error", "Like with like", caption, moved.index)


def _against_time(
    study: Results,
    errors: pd.Series,
    measure: str,
    title: str,
    caption: str,
    hollow: Collection[str] = (),
    ringed: str | None = None,
) -> Drawing:
    errors, styles = errors.sort_values(), marker_styles(study)
    figure, (panel,) = panels(1, max(2.9, 0.7 + 0.22 * len(errors)))
    times, top = study.seconds[errors.index], np.clip(1.15 * errors.max(), 0.01, 1.05)
    heights = _spread(errors.to_numpy() / top, 1 / max(len(errors), 12))
    for (arm, error), height in zip(errors.items(), heights, strict=True):
        fill = PAPER if arm in hollow else styles[arm]["color"]
        panel.plot(times[arm], error, markersize=7, mfc=fill, clip_on=False, **styles[arm])
        _label(panel, shortened(study, arm), (times[arm], error), height, is_bold=arm == ringed)
    if ringed:
        panel.plot(times[ringed], errors[ringed], "o", color=INK, markersize=13, mfc="none")
    # From zero, so that a second's difference does not look like a gulf.
    panel.set(xlim=(0, 1.15 * times.max()), ylim=(0, top), ylabel=measure)
    legend = "\nhollow: with its threshold moved" * bool(len(hollow))
    panel.set_xlabel(f"seconds to forget {count(study.requests, 'subject')}{legend}")
    if times.max() > 10 * times.min():
        panel.set(xlim=(times.min() / 2, times.max() * 2), xscale="log")
        panel.xaxis.set_minor_formatter(NullFormatter())
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    panel.yaxis.set_major_formatter(PERCENT)
    panel.grid(True)
    listed = "; ".join(f"{a}: {percent(errors[a])} in {seconds(times[a])}" for a in errors.index)
    description = f"The {measure}, lowest first, and the estimated time to forget. {listed}."
    return Drawing(figure, title, f"Lower left is better.{caption}", description)


def _spread(heights: np.ndarray, gap: float) -> np.ndarray:
    """Ascending heights from 0 to 1, moved until they are at least `gap` apart."""
    steps = gap * np.arange(len(heights))
    raised = np.maximum.accumulate(heights - steps)
    lowered = np.minimum.accumulate((heights - steps)[::-1])[::-1]
    return np.clip((raised + lowered) / 2, gap / 2, 1 - steps[-1]) + steps


def _label(panel: Axes, text: str, point: tuple, height: float, is_bold: bool) -> None:
    """In a column beside the panel, because the arms' times are often all but equal."""
    line = {"arrowstyle": "-", "color": SOFT, "linewidth": 0.5, "shrinkB": 5, "relpos": (0, 0.5)}
    style: Any = {"va": "center", "weight": "bold" if is_bold else "normal", "zorder": 1.8}
    panel.annotate(
        text, point, (1.04, height), textcoords=panel.transAxes, arrowprops=line, **style
    )
