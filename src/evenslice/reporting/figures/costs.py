"""Figures of what deletions cost."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from evenslice.evaluation.intervals import over_repeats
from evenslice.reporting.advice import unbeaten
from evenslice.reporting.figures.style import (
    PERCENT,
    arm_styles,
    legend,
    line_styles,
    panels,
    short,
)
from evenslice.reporting.results import Results


def error_against_cost(study: Results) -> Figure | None:
    if len(study.arms) < 2:
        return None
    measures = {
        "worst-class error": study.values("worst_class_error"),
        "balanced error": study.values("balanced_error"),
    }
    if study.summary["groups"]:
        measures["worst-group error"] = 1 - study.values("worst_group_accuracy")
    costs = study.values("deletion_cost").mean()
    styles = arm_styles(study, "marker", "os^Dv<>")
    for style in styles.values():
        style["linestyle"] = ""
    figure, axes = panels(len(measures), 3.1 + 0.04 * len(styles))
    for panel, (title, errors) in zip(axes, measures.items(), strict=True):
        front = unbeaten(errors.mean(), costs)
        panel.step(costs[front], errors.mean()[front], where="post", color="#aab2ba", linewidth=1)
        for arm, style in styles.items():
            mean, half = over_repeats(errors[arm])
            panel.errorbar(costs[arm], mean, np.nan_to_num(half), elinewidth=0.7, ms=7, **style)
        panel.set(title=title, xlabel="deletion cost", xlim=(0, 1.08 * costs.max()))
        panel.set_ylim(0, min(panel.get_ylim()[1], 1.04))
        panel.xaxis.set_major_formatter(PERCENT)
        panel.yaxis.set_major_formatter(PERCENT)
        panel.grid(True)
    legend(figure, styles)
    return figure


def requests(study: Results) -> Figure | None:
    if not study.arms_of("sharded", "even", "undersampled"):
        return None
    styles = line_styles(study)
    figure, (left, right) = panels(2, 3.0 + 0.04 * len(styles))
    keys = study.leading_keys(6)
    costs = [study.values("deletion_cost", study.scope, key).mean() for key in keys]
    for arm, batches in study.table("batches").groupby("arm"):
        left.plot(batches["requests"], 1 / batches["cost"], **styles[arm])
        right.plot(range(len(keys)), [cost[arm] for cost in costs], marker=".", **styles[arm])
    left.set(xscale="log", xlabel="requests at once", ylabel="speed-up", ylim=(0, None))
    left.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    left.xaxis.set_minor_formatter(NullFormatter())
    right.set_xticks(range(len(keys)), [short(key, 14) for key in keys])
    right.set(xlabel="a request from", ylabel="deletion cost", ylim=(0, None))
    right.yaxis.set_major_formatter(PERCENT)
    left.grid(True)
    right.grid(True, axis="y")
    legend(figure, styles)
    return figure


def placement(study: Results) -> Figure | None:
    if not study.has("likelihoods"):
        return None
    means = study.table("likelihoods")
    arms = means["arm"].unique()[:12]
    figure, axes = panels(len(arms), 2.1, across=3)
    limits = means["likelihood"].min(), means["likelihood"].max()
    for panel, arm in zip(axes, arms, strict=True):
        grid = means[means["arm"] == arm].pivot(index="slice", columns="shard", values="likelihood")
        image = panel.imshow(grid, "viridis", aspect="auto", origin="lower", clim=limits)
        panel.set(title=short(arm), xlabel="shard", ylabel="slice")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    figure.colorbar(image, ax=axes, label="mean likelihood")
    return figure
