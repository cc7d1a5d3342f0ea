"""Figures of groups, fairness and TAB's clusters."""

import math

import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from evenslice.evaluation.cells import FEWEST_RECORDS
from evenslice.evaluation.fairness import DIFFERENCES
from evenslice.reporting.figures.rows import DIFFERENCE, chart_rows, extremes, left_out
from evenslice.reporting.figures.style import PALETTE, Drawing, panels
from evenslice.reporting.names import WIDEST_NAME, shortened, width_of
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import with_intervals
from evenslice.reporting.wording import count, quoted

MOST_GROUPS = 16
# Small cells are often the worst by chance, and must not crowd out all of the others.
MOST_SMALL = 4


def column_of(study: Results, group: str) -> str:
    """The group column of a key such as "sex=f"."""
    return max((name for name in study.summary["groups"] if group.startswith(f"{name}=")), key=len)


def worst_in_sight(errors: pd.DataFrame, records: pd.Series, columns: pd.Series, most: int) -> list:
    """The cells to show, the worst first. `errors` has a row for each, and a column for each arm.

    Each arm's worst cell is among them whatever its size, and so is each group column's.
    """
    errors = errors.loc[records.sort_values(ascending=False, kind="stable").index].fillna(0)
    means = errors.mean(axis=1).sort_values(ascending=False, kind="stable")
    is_small = records[means.index] < FEWEST_RECORDS
    # Small cells are ranked with one more right and one more wrong answer, so that 15 errors in 17
    # records come before one in one.
    small = ((means * records + 1) / (records + 2))[is_small].nlargest(MOST_SMALL)
    needed = dict.fromkeys([*errors.idxmax(), *means.groupby(columns).idxmax()])
    ranked = needed | dict.fromkeys([*small.index, *means.index[~is_small], *means.index])
    shown = list(ranked)[: max(most, len(needed))]
    return [cell for cell in means.index if cell in shown]


def worst_groups(study: Results, most: int) -> list[str]:
    if not (keys := study.keys("group")):
        return []
    errors = pd.DataFrame([study.values("error", "group", key).mean() for key in keys], keys)
    records = pd.Series([len(study.test_records.scopes["group", key]) for key in keys], keys)
    return worst_in_sight(
        errors, records, pd.Series([column_of(study, k) for k in keys], keys), most
    )


def _on_selection(shown: int, total: int) -> str:
    rule = " The worst of each group column and of each arm is always among them."
    return left_out(shown, total, "worst") + rule if shown < total else ""


def by_group(study: Results) -> Drawing | None:
    if not (keys := worst_groups(study, MOST_GROUPS)):
        return None
    rows = {}
    for key in keys:
        records = len(study.test_records.scopes["group", key])
        rows[f"{shortened(study, key)}, n={records:,}"] = study.errors("group", key)
    figure, reading = chart_rows(study, rows, "test error")
    caption = (
        f"n counts the test records. {reading}{_on_selection(len(rows), len(study.keys('group')))}"
    )
    return Drawing(figure, "Error by group", caption, extremes(study, rows))


def by_cell(study: Results) -> Drawing | None:
    if not study.summary["groups"] or not (cells := list(study.test_records.strata)):
        return None
    errors = pd.DataFrame({arm: one.cell_means() for arm, one in study.outcomes().items()})
    records = pd.Series(map(len, study.test_records.strata.values()))
    columns = pd.Series(column_of(study, group) for _, group in cells)
    rows = {}
    for at in worst_in_sight(errors, records, columns, MOST_GROUPS):
        label, group = cells[at]
        parts = quoted(shortened(study, label)), f"{shortened(study, group)}, n={records[at]:,}"
        title = ("\n" if width_of("".join(parts)) > WIDEST_NAME else ", ").join(parts)
        rows[title] = study.cell_errors(label, group)
    figure, reading = chart_rows(study, rows, "test error")
    caption = f"n counts the test records. {reading}{_on_selection(len(rows), len(cells))}"
    return Drawing(figure, "Each class within each group", caption, extremes(study, rows))


def fairness(study: Results) -> Drawing | None:
    rows = {}
    for column, value in study.summary["privileged"].items():
        for name in DIFFERENCES:
            group = shortened(study, f"{column}={value}")
            measure = name.removesuffix("_difference").replace("_", " ")
            title = (":\n" if width_of(group + measure) > WIDEST_NAME else ": ").join(
                [group, measure]
            )
            rows[title] = with_intervals(study.fairness(name, column), "plain")
    if not rows:
        return None
    figure, reading = chart_rows(study, rows, DIFFERENCE)
    caption = f"Everyone else minus the group that is named, so 0 is parity. {reading}"
    return Drawing(figure, "Fairness", caption, extremes(study, rows, "{:.3f}".format))


def histories(study: Results) -> Drawing | None:
    if not study.has("histories"):
        return None
    curves = study.table("histories")
    figure, (panel,) = panels(1, 2.8)
    colours = {"large cluster": PALETTE[0], "small cluster": PALETTE[3]}
    for small, part in curves.groupby("small"):
        colour = list(colours.values())[int(small)]
        lines = [curve[["step", "loss"]].to_numpy() for _, curve in part.groupby("curve")]
        panel.add_collection(LineCollection(lines, colors=colour, linewidths=0.6, alpha=0.5))
        panel.plot(part["step"], part["loss"], ".", color=colour, markersize=2)
    panel.set(xlabel="training steps of the helper", ylabel="loss", xscale="log")
    steps = sorted(set(curves["step"]))
    ticks = steps[:: math.ceil(len(steps) / 8)]
    panel.set_xticks(ticks, [f"{step:,}" for step in ticks])
    panel.minorticks_off()
    handles = [Line2D([], [], color=colour) for colour in colours.values()]
    figure.legend(handles, colours, loc="outside upper center", ncols=2)
    means = curves.groupby("small")["loss"].mean()
    return Drawing(
        figure,
        "Loss histories",
        f"The loss of the helper model of {quoted(curves['arm'].iloc[0])} on single training "
        "records. TAB adds copies of the small cluster.",
        f"{count(curves['curve'].nunique(), 'curve')}. The mean loss is "
        + " and ".join(f"{loss:.2g} in the {list(colours)[int(s)]}" for s, loss in means.items())
        + ".",
    )
