"""Figures of groups, fairness and TAB's clusters."""

from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from evenslice.evaluation.fairness import DIFFERENCES
from evenslice.reporting.figures.style import PERCENT, box_plots, legend, panels, short
from evenslice.reporting.results import Results

MOST_PANELS = 12
MOST_CELLS_ACROSS = 12


def by_group(study: Results) -> Figure | None:
    """Where there are many groups, those with the highest error."""
    errors = {key: study.values("error", "group", key) for key in study.keys("group")}
    worst = sorted(errors, key=lambda key: -errors[key].mean(axis=None))[:MOST_PANELS]
    shown = {key: values for key, values in errors.items() if key in worst}
    return box_plots(study, shown, "test error") if shown else None


def by_cell(study: Results) -> Figure | None:
    if not study.summary["groups"]:
        return None
    cells = study.table("cells")
    arms = list(study.arms)[:MOST_PANELS]
    grids = cells.pivot_table("accuracy", ["arm", "label"], "group")
    labels, groups = cells["label"].nunique(), [*grids.columns]
    if max(labels, len(groups)) > MOST_CELLS_ACROSS:
        return None
    if len(study.summary["groups"]) == 1:
        groups = [group.removeprefix(f"{study.summary['groups'][0]}=") for group in groups]
    figure, axes = panels(len(arms), min(1.2 + 0.25 * labels, 2.6), sharey=True)
    for panel, arm in zip(axes, arms, strict=True):
        grid = grids.loc[arm]
        image = panel.imshow(grid, "cividis", aspect="auto", clim=(0, 1))
        panel.set_xticks(range(len(groups)), [short(g, 18) for g in groups])
        panel.tick_params("x", labelrotation=90 * (sum(map(len, groups)) > 22))
        panel.set_yticks(range(len(grid)), [short(label, 18) for label in grid.index])
        panel.set_title(short(arm))
        for (label, group), value in grid.stack().dropna().items() if len(groups) <= 4 else ():
            at = grid.columns.get_loc(group), grid.index.get_loc(label)
            colour = "black" if value > 0.55 else "white"
            panel.text(*at, f"{value:.0%}", ha="center", va="center", color=colour)
    figure.colorbar(image, ax=axes, label="accuracy", format=PERCENT)
    return figure


def fairness(study: Results) -> Figure | None:
    """For the first group column; the table has them all."""
    for column, value in study.summary["privileged"].items():
        values = {
            name.removesuffix("_difference").replace("_", " "): study.values(
                name, "group", f"{column}={value}"
            )
            for name in DIFFERENCES
        }
        figure = box_plots(study, values, "difference")
        figure.suptitle(f"privileged: {short(f'{column}={value}', 60)}", fontsize=9)
        return figure
    return None


def histories(study: Results) -> Figure | None:
    if not study.has("histories"):
        return None
    curves = study.table("histories")
    figure, (panel,) = panels(1, 2.8)
    styles = {"large cluster": {"color": "#0072b2"}, "small cluster": {"color": "#e69f00"}}
    for small, part in curves.assign(epoch=curves["epoch"] + 1).groupby("small"):
        colour = list(styles.values())[int(small)]["color"]
        lines = [curve[["epoch", "loss"]].to_numpy() for _, curve in part.groupby("curve")]
        panel.add_collection(LineCollection(lines, colors=colour, linewidths=0.6, alpha=0.5))
        panel.plot(part["epoch"], part["loss"], ".", color=colour, markersize=2)
    panel.set(xlabel="epoch of the last stage", ylabel="loss", title=short(curves["arm"].iloc[0]))
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(figure, styles)
    return figure
