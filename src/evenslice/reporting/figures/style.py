"""What the figures share: one width, a colour-blind safe palette, panels and legends."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from typing import Any, TypedDict, TypeVar

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from evenslice.reporting.names import labelled
from evenslice.reporting.results import Results

# In inches. At this width a label can be read on a phone, and a figure fits a journal's column.
WIDTH = 4.3
# On the page, these follow the reader's light or dark mode.
INK, SOFT, RULE, PAPER = "#1b1f24", "#59636e", "#d9dee3", "#ffffff"
# Okabe and Ito's colours.
COLOURS = {
    "monolith": "#0072b2",
    "sharded": "#d55e00",
    "undersampled": "#cc79a7",
    "even": "#009e73",
    "tally": "#e69f00",
}
PALETTE = ["#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", INK]
DASHES = ["-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 3)), (0, (1, 3))]
MARKERS = "os^Dv<>"
PERCENT = FuncFormatter(lambda value, _: f"{100 * value:,.6g}%")
STYLE: Any = {
    "text.parse_math": False,  # a label such as $x$ is text
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
    "axes.edgecolor": SOFT,
    "grid.color": RULE,
    "legend.frameon": False,
    "savefig.dpi": 170,
    "pdf.fonttype": 42,
    # The browser draws the text, with whatever fonts the reader has.
    "svg.fonttype": "none",
}
Choice = TypeVar("Choice")


class Style(TypedDict, total=False):
    """How one line or set of marks is drawn, in matplotlib's words."""

    color: str
    linestyle: Any
    linewidth: float
    marker: str


@dataclass
class Drawing:
    figure: Figure
    title: str
    # How to read it.
    caption: str
    # What it shows, for someone who cannot see it.
    description: str


def panels(count: int, height: float, across: int = 1, **shared: Any) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(count / across)
    figure = Figure((WIDTH, rows * height + 0.3), layout="constrained")
    axes = figure.subplots(rows, min(across, count), squeeze=False, **shared).ravel()
    for unused in axes[count:]:
        unused.remove()
    return figure, list(axes[:count])


def _told_apart(study: Results, choices: Sequence[Choice]) -> dict[str, tuple[Choice, str]]:
    """Gives each arm one of the choices (dashes or markers) and a colour, so that none look alike.

    Usually the colour shows the arm's kind, and the choice tells apart the arms of one kind.
    """
    kinds = [arm["kind"] for arm in study.arms.values()]
    pairs: Iterable[tuple[Choice, str]]
    if len({*kinds}) == 1 and len(kinds) <= len(PALETTE):
        pairs = zip(choices, PALETTE, strict=True)
    elif max(map(kinds.count, kinds)) > len(choices):
        pairs = cycle(product(choices, PALETTE))
    else:
        pairs = ((choices[kinds[:at].count(kind)], COLOURS[kind]) for at, kind in enumerate(kinds))
    return dict(zip(study.arms, pairs, strict=False))


def line_styles(study: Results) -> dict[str, Style]:
    pairs = _told_apart(study, DASHES).items()
    return {arm: Style(linestyle=dashes, color=colour) for arm, (dashes, colour) in pairs}


def marker_styles(study: Results) -> dict[str, Style]:
    pairs = _told_apart(study, MARKERS).items()
    return {
        arm: Style(marker=marker, color=colour, linestyle="") for arm, (marker, colour) in pairs
    }


def legend(figure: Figure, study: Results, styles: dict[str, Style]) -> None:
    """Adds a legend above the panels, and makes the figure taller for it."""
    handles = [Line2D([], [], **style) for style in styles.values()]
    labels = [labelled(study, name) for name in styles]
    longest = max(map(len, labels))
    columns = 1
    if longest <= 20:
        columns = 3 if longest <= 9 else 2
    figure.set_figheight(figure.get_figheight() + 0.21 * math.ceil(len(labels) / columns))
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, columnspacing=1)
