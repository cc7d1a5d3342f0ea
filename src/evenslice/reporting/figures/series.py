"""A rehearsal in rounds: who gets worse, and what it has cost so far."""

from matplotlib.ticker import MaxNLocator

from evenslice.reporting.figures.style import PERCENT, Drawing, legend, line_styles, panels
from evenslice.reporting.names import shortened
from evenslice.reporting.numbers import Number, percent
from evenslice.reporting.results import Results

MOST_CLASSES, MOST_GROUPS = 3, 4


def over_rounds(study: Results) -> Drawing | None:
    if not study.has("series"):
        return None
    series = study.table("series").query("split == 'test' and selected_by == 'mean'")
    keys = [(study.scope, key) for key in study.leading_keys(MOST_CLASSES)]
    keys += [("group", key) for key in study.keys("group")[:MOST_GROUPS]]
    shown = {
        f"error: {key if scope == 'size' else shortened(study, key)}": ("error", scope, key)
        for scope, key in keys
    }
    shown["retraining so far"] = ("rehearsal_cost", "overall", "all")
    figure, axes = panels(len(shown), 1.5, sharex=True)
    styles, said = line_styles(study), []
    for panel, (title, where) in zip(axes, shown.items(), strict=True):
        own = series[(series[["metric", "scope", "key"]] == where).all(axis=1)]
        for arm, style in styles.items():
            by_round = own[own["arm"] == arm].groupby("round")["value"]
            numbers = [Number.over(repeats) for _, repeats in by_round]
            panel.plot([one.value for one in numbers], **style)
            ends = [one.low for one in numbers], [one.high for one in numbers]
            panel.fill_between(range(len(numbers)), *ends, color=style["color"], alpha=0.1, lw=0)
            said.append(f"{title} of {arm}, {numbers[0].alone} to {percent(numbers[-1].value)}")
        panel.set(title=title, ylim=(0, None))
        panel.yaxis.set_major_formatter(PERCENT)
        panel.grid(True, axis="y")
    axes[-1].yaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
    axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    requests = study.summary["settings"]["rehearsal"]["requests"]
    axes[-1].set_xlabel(f"rounds of requests, {requests:,} in each")
    legend(figure, study, styles)
    return Drawing(
        figure,
        "Round by round",
        "Test error of the most common and the rarest classes, and of the first groups. Retraining "
        "is in multiples of training a monolith. Bands are 95% intervals over the repeats.",
        f"From before the first round to after the last: {'; '.join(said)}.",
    )
