"""Figures of what deletions cost."""

from typing import Literal

from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from evenslice.reporting.figures.rows import left_out
from evenslice.reporting.figures.style import PERCENT, SOFT, Drawing, legend, line_styles, panels
from evenslice.reporting.names import shortened
from evenslice.reporting.numbers import percent
from evenslice.reporting.results import Results

MOST_PANELS = 12
# As a share of the usual likelihood.
NARROWEST_SCALE = 0.4


def requests(study: Results) -> Drawing | None:
    if not study.arms_of("sharded", "even", "undersampled"):
        return None
    styles, batches = line_styles(study), study.table("batches")
    figure, (panel,) = panels(1, 2.6)
    for arm, own in batches.groupby("arm"):
        panel.plot(own["requests"], own["cost"], **styles[arm])
    panel.axvline(study.requests, color=SOFT, linewidth=0.8)
    panel.set(xscale="log", xlabel="requests at once", ylabel="deletion cost", ylim=(0, None))
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    panel.xaxis.set_minor_formatter(NullFormatter())
    panel.yaxis.set_major_formatter(PERCENT)
    panel.grid(True, axis="y")
    legend(figure, study, styles)
    most = int(batches["requests"].max())
    first, last = study.batch_costs(1), study.batch_costs(most)
    ends = "; ".join(f"{a}: {percent(first[a])} to {percent(last[a])}" for a in study.arms)
    return Drawing(
        figure,
        "More requests at once",
        "The samples that a batch trains on again, as a share of training a monolith. The upright "
        f"line is your report.requests_at_once, {study.requests:,}.",
        f"The cost from one request to {most:,}. {ends}.",
    )


def placement(study: Results) -> Drawing | None:
    if not study.has("likelihoods"):
        return None
    means = study.table("likelihoods")
    arms = means["arm"].unique()[:MOST_PANELS]
    figure, axes = panels(len(arms), 1.8, across=2)
    limits = means["likelihood"].min(), means["likelihood"].max()
    # One scale for all, which neither one inflated likelihood nor mere noise can fill.
    low, high = limits[0], means["likelihood"].quantile(0.95, interpolation="lower")
    margin = max(NARROWEST_SCALE * means["likelihood"].median() - (high - low), 0) / 2
    scale = Normalize(low - margin, high + margin)
    for panel, arm in zip(axes, arms, strict=True):
        grid = means[means["arm"] == arm].pivot(index="slice", columns="shard", values="likelihood")
        image = panel.imshow(grid, "viridis", scale, aspect="auto", origin="lower")
        panel.set(title=shortened(study, arm), xlabel="shard", ylabel="slice")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    beyond: Literal["max", "neither"] = "max" if limits[1] > high + margin else "neither"
    figure.colorbar(
        image,
        ax=axes,
        location="bottom",
        extend=beyond,
        label="mean likelihood",
        aspect=30,
        fraction=0.08,
    )
    top = means.loc[means["likelihood"].idxmax()]
    return Drawing(
        figure,
        "Placement",
        "Mean likelihood of a request in each slice of each shard."
        + left_out(len(arms), means["arm"].nunique(), "first arms"),
        f"Likelihoods run from {limits[0]:.3g} to {limits[1]:.3g}, which is in slice "
        f"{top['slice']} of shard {top['shard']} of {top['arm']}.",
    )
