"""A row for each arm: a figure with its interval, and beside it a bar for what that costs.

In a scatter plot the arms would hide each other, because their costs are often all but equal.
"""

import textwrap
from collections.abc import Collection

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from evenslice.reporting.figures.rows import draw_intervals
from evenslice.reporting.figures.style import COLOURS, PAPER, SOFT, panels
from evenslice.reporting.numbers import Number
from evenslice.reporting.results import Results

# In letters: how wide the two panels are when the arms' names are longest.
WIDEST_MEASURE, WIDEST_COST = 18, 10


def beside_cost(
    study: Results,
    names: dict[str, str],
    measure: tuple[str, dict[str, Number]],
    cost: tuple[str, dict[str, Number]],
    hollow: Collection[str] = (),
) -> tuple[Figure, Axes]:
    """Returns the figure and its left panel.

    `names` labels the arms, from the top. `measure` and `cost` are each a heading and every arm's
    number. The arms in `hollow` get a hollow dot.
    """
    figure, (left, right) = panels(
        2, 0.6 + 0.27 * len(names), across=2, sharey=True, width_ratios=[5, 2]
    )
    (heading, numbers), (cost_heading, costs) = measure, cost
    longest = max(costs[arm].value for arm in names) or 1
    for at, arm in enumerate(names):
        colour = COLOURS[study.arms[arm]["kind"]]
        draw_intervals(left, np.array([at]), [numbers[arm]], colour)
        fill = PAPER if arm in hollow else colour
        left.plot(numbers[arm].value, at, "o", color=colour, mfc=fill, clip_on=False)
        right.barh(at, costs[arm].value, 0.7, color=colour, alpha=0.25)
        right.text(0.04 * longest, at, costs[arm].alone, va="center")
    left.set_yticks(range(len(names)), names.values(), linespacing=0.9)
    left.set(xlabel=textwrap.fill(heading, WIDEST_MEASURE), ylim=(len(names) - 0.5, -0.5))
    left.grid(True, axis="x")
    # From zero, so that a second's difference does not look like a gulf.
    right.set(xlim=(0, longest), xticks=[])
    right.set_xlabel(textwrap.fill(cost_heading, WIDEST_COST), loc="right")
    right.tick_params(left=False)
    right.spines["bottom"].set_visible(False)
    return figure, left


def hollow_key(figure: Figure, hollow: str, filled: str) -> None:
    marks = [Line2D([], [], marker="o", ls="", color=SOFT, mfc=fill) for fill in (SOFT, PAPER)]
    figure.set_figheight(figure.get_figheight() + 0.25)
    figure.legend(marks, [filled, hollow], loc="outside upper center", ncols=2, handletextpad=0)
