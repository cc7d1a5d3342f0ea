"""Whether the shards were still learning when their training ended."""

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from evenslice.reporting.figures.style import Drawing, legend, line_styles, panels
from evenslice.reporting.results import Results

# With fewer, a line shows the luck of a few batches and no trend.
FEWEST_STEPS = 20
PROGRESS = np.linspace(0, 1, 49)[1:]


def training_loss(study: Results) -> Drawing | None:
    if not study.has("curves"):
        return None
    curves = study.table("curves")
    curves = curves[~curves["arm"].isin(study.diverged)]
    if not (curves["step"] >= FEWEST_STEPS).any():
        return None
    styles = {arm: style for arm, style in line_styles(study).items() if arm in {*curves["arm"]}}
    figure, (panel,) = panels(1, 2.8)
    ends = []
    for arm, style in styles.items():
        steps, losses = _mean_curve(curves[curves["arm"] == arm])
        panel.plot(steps, losses, **style)
        ends.append(f"{arm}: {losses[-1]:.3g} after {steps[-1]:,.0f} steps")
    panel.set(xlabel="steps of one shard", ylabel="training loss", yscale="log", xlim=(0, None))
    low, high = panel.get_ylim()
    plain = StrMethodFormatter("{x:g}")
    panel.yaxis.set_major_formatter(plain)
    if 4 * low < high < 100 * low:
        panel.yaxis.set_minor_locator(LogLocator(subs=(2, 5)))
    panel.yaxis.set_minor_formatter(plain if high < 100 * low else NullFormatter())
    panel.grid(True, axis="y")
    legend(figure, study, styles)
    return Drawing(
        figure,
        "Training curves",
        "The mean over shards and repeats. An arm whose line still falls at its end is "
        "undertrained, so raise its epochs before you blame sharding. The loss jumps where a new "
        "slice enters, and arms with different methods minimise different losses.",
        f"The last training loss. {'; '.join(ends)}.",
    )


def _mean_curve(curves: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Shards differ in length, so they are averaged at equal shares of their training."""
    shards = [one for _, one in curves.groupby(["repeat", "shard"])]
    losses = [np.interp(PROGRESS * one["step"].max(), one["step"], one["loss"]) for one in shards]
    return PROGRESS * np.mean([one["step"].max() for one in shards]), np.mean(losses, axis=0)
