"""A chart with a row for each class or group. Its name stands above it, so it may be long."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import blended_transform_factory

from evenslice.evaluation.intervals import FEWEST_SUBJECTS
from evenslice.reporting.figures.style import (
    PAPER,
    PERCENT,
    RULE,
    SOFT,
    legend,
    marker_styles,
    panels,
)
from evenslice.reporting.names import labelled
from evenslice.reporting.numbers import TOO_SMALL, Number, percent
from evenslice.reporting.results import Results

# Each arm gets a labelled line in each row, unless that would make more lines than this.
MOST_LINES = 32
# A caller that has more rows must choose among them.
MOST_ROWS = 40
LINE_INCHES = 0.2
DIFFERENCE = "others minus that group"

# By title, and then by arm.
Rows = Mapping[str, Mapping[str, Number]]
# The same for single values, to show as boxes.
Points = Mapping[str, Mapping[str, np.ndarray]]


def chart_rows(
    study: Results, rows: Rows, unit: str, points: Points | None = None
) -> tuple[Figure, str]:
    """Returns the figure, and a sentence on how to read it."""
    has_lines = len(rows) * len(study.arms) <= MOST_LINES
    depth = len(study.arms) + 0.4 if has_lines else max(1.3, 0.6 + 0.3 * len(study.arms))
    ends = np.cumsum([title.count("\n") + 1 + depth for title in rows])
    figure, (panel,) = panels(1, 0.55 + LINE_INCHES * ends[-1])
    at_left_edge = blended_transform_factory(figure.transFigure, panel.transData)
    backing = {"facecolor": PAPER, "edgecolor": "none", "pad": 0.5}
    too_small = [title for title, row in rows.items() if any(n.is_too_small for n in row.values())]
    for title, start in zip(rows, ends - depth, strict=True):
        heading: Any = {"transform": at_left_edge, "bbox": backing, "in_layout": False}
        mark = TOO_SMALL if title in too_small else ""
        panel.text(0.012, start - 0.5, title + mark, va="bottom", **heading)
    starts = ends - depth
    offsets = (
        np.arange(len(study.arms))
        if has_lines
        else np.linspace(-0.22, depth - 1.08, len(study.arms))
    )
    for offset, (arm, style) in zip(offsets, marker_styles(study).items(), strict=True):
        numbers = [row[arm] for row in rows.values()]
        if points and has_lines:
            _boxes(panel, starts + offset, [row[arm] for row in points.values()], style["color"])
        else:
            draw_intervals(panel, starts + offset, numbers, style["color"])
        means = [number.value for number in numbers]
        panel.plot(means, starts + offset, markersize=6 if has_lines else 4, **style)
    if has_lines:
        names = [labelled(study, name) for name in study.arms]
        panel.set_yticks(np.add.outer(starts, offsets).ravel(), names * len(rows), color=SOFT)
    else:
        across = panel.get_yaxis_transform()
        panel.hlines(ends - 0.75, 0, 1, RULE, transform=across, linewidth=0.8)
        panel.set_yticks([])
        legend(figure, study, marker_styles(study))
    small_note = f"\n{TOO_SMALL} under {FEWEST_SUBJECTS} test subjects" if too_small else ""
    panel.set(xlabel=unit + small_note, ylim=(ends[-1] - 0.5, -0.8))
    panel.tick_params(labeltop=ends[-1] > 20, left=False)
    panel.spines["left"].set_visible(False)
    panel.grid(axis="x")
    panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    if unit == DIFFERENCE:
        panel.axvline(0, color=SOFT, linewidth=0.8)
    else:
        panel.xaxis.set_major_formatter(PERCENT)
        highest = min(max(panel.dataLim.x1, 0.01), 1)
        panel.set_xlim(-0.03 * highest, 1.05 * highest)
    if points and has_lines:
        panel.set_xlabel(f"{panel.get_xlabel()}\nbox: middle half; line: full range")
        return figure, (
            "A mark is an arm's mean. Its box spans the middle half of the points, and its line "
            "all of them. Neither is a confidence interval."
        )
    return figure, "A mark is an arm's mean over the repeats, and its line the 95% interval."


def draw_intervals(panel: Axes, heights: np.ndarray, numbers: list[Number], colour: str) -> None:
    lows, highs = [number.low for number in numbers], [number.high for number in numbers]
    panel.hlines(heights, lows, highs, colour, linewidth=1)


def _boxes(panel: Axes, heights: np.ndarray, points: list[np.ndarray], colour: str) -> None:
    least, low, high, most = np.array([np.quantile(own, [0, 0.25, 0.75, 1]) for own in points]).T
    panel.hlines(heights, least, most, colour, linewidth=1)
    panel.hlines(heights, low, high, colour, linewidth=9, alpha=0.35)


def extremes(study: Results, rows: Rows, written: Callable[[float], str] = percent) -> str:
    """The highest and the lowest value, in words."""
    means = {
        f"{' '.join(title.split())} with {arm}": mean
        for title, row in rows.items()
        for arm in study.arms
        if not np.isnan(mean := row[arm].value)
    }
    if not means:
        return "No value is defined."
    high, low = (pick(means, key=means.__getitem__) for pick in (max, min))
    return f"Highest: {written(means[high])}, for {high}. Lowest: {written(means[low])}, for {low}."


def left_out(shown: int, total: int, which: str) -> str:
    """A caption's sentence on what the figure has room for, or nothing if it shows everything."""
    return f" It shows the {shown} {which}, of {total:,}." if shown < total else ""
