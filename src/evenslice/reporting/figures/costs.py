"""Figures of what deletions cost."""

from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from evenslice.reporting.figures.rows import left_out
from evenslice.reporting.figures.style import PERCENT, SOFT, Drawing, legend, line_styles, panels
from evenslice.reporting.names import shortened
from evenslice.reporting.numbers import percent
from evenslice.reporting.results import Results

MOST_PANELS = 12


def requests(study: Results) -> Drawing | None:
    if not study.arms_of("sharded", "even", "undersampled"):
        return None
    styles, batches = line_styles(study), study.table("batches")
    figure, (panel,) = panels(1, 2.6)
    for arm, own in batches.groupby("arm"):
        panel.plot(own["requests"], own["cost"], **styles[arm])
    panel.axvline(study.requests, color=SOFT, linewidth=0.8)
    panel.set(xscale="log", xlabel="requests at once", ylabel="retraining", ylim=(0, None))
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
        "The counted retraining of a batch, as a share of training a monolith. The upright line is "
        f"your report.requests_at_once, {study.requests:,}.",
        f"The cost from one request to {most:,}. {ends}.",
    )


def placement(study: Results) -> Drawing | None:
    if not study.has("likelihoods"):
        return None
    means = study.table("likelihoods")
    arms = means["arm"].unique()[:MOST_PANELS]
    figure, axes = panels(len(arms), 1.8, across=2)
    limits = means["likelihood"].min(), means["likelihood"].max()
    for panel, arm in zip(axes, arms, strict=True):
        grid = means[means["arm"] == arm].pivot(index="slice", columns="shard", values="likelihood")
        image = panel.imshow(grid, "viridis", aspect="auto", origin="lower")
        # A scale of its own, since one inflated likelihood would leave the other panels blank.
        figure.colorbar(image, ax=panel, pad=0.03)
        panel.set(title=shortened(study, arm), xlabel="shard", ylabel="slice")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    top = means.loc[means["likelihood"].idxmax()]
    return Drawing(
        figure,
        "Placement",
        "Mean likelihood of a request in each slice of each shard. Each panel has its own scale."
        + left_out(len(arms), means["arm"].nunique(), "first arms"),
        f"Likelihoods run from {limits[0]:.3g} to {limits[1]:.3g}, which is in slice "
        f"{top['slice']} of shard {top['shard']} of {top['arm']}.",
    )
