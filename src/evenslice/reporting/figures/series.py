"""A rehearsal in rounds: who gets worse, and what it has cost so far."""

import textwrap

from matplotlib.ticker import MaxNLocator

from evenslice.evaluation.outcomes import after_round
from evenslice.reporting.figures.groups import worst_groups
from evenslice.reporting.figures.style import PERCENT, Drawing, legend, line_styles, panels
from evenslice.reporting.names import shortened
from evenslice.reporting.numbers import Number, percent
from evenslice.reporting.results import Results

MOST_CLASSES, MOST_GROUPS = 3, 4
# In letters.
WIDEST_TITLE = 20


def over_rounds(study: Results) -> Drawing | None:
    if not study.has("series"):
        return None
    keys = [(study.scope, key) for key in study.leading_keys(MOST_CLASSES)]
    keys += [("group", key) for key in worst_groups(study, MOST_GROUPS)]
    rounds = [
        study.outcomes(after_round(number))
        for number in study.costs_by_round().index.unique("round")
    ]
    shown = {
        f"error: {key if scope == 'size' else shortened(study, key)}": {
            arm: [Number.of(outcomes[arm].error(scope, key)) for outcomes in rounds]
            for arm in study.arms
        }
        for scope, key in keys
    }
    shown["rehearsal cost, in rounds"] = {
        arm: [Number.over(repeats) for _, repeats in costs.groupby("round")]
        for arm, costs in study.costs_by_round().items()
    }
    figure, axes = panels(len(shown), 1.5, across=2)
    styles, phrases = line_styles(study), []
    for panel, (title, by_arm) in zip(axes, shown.items(), strict=True):
        for arm, style in styles.items():
            numbers = by_arm[arm]
            panel.plot([one.value for one in numbers], clip_on=False, **style)
            ends = [one.low for one in numbers], [one.high for one in numbers]
            panel.fill_between(range(len(numbers)), *ends, color=style["color"], alpha=0.1, lw=0)
            phrases.append(f"{title} of {arm}, {numbers[0].alone} to {percent(numbers[-1].value)}")
        panel.set(title=textwrap.fill(title, WIDEST_TITLE), ylim=(0, None))
        panel.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        panel.yaxis.set_major_formatter(PERCENT)
        panel.grid(True, axis="y")
    requests = study.summary["settings"]["rehearsal"]["requests"]
    figure.supxlabel(f"rounds of requests, {requests:,} in each", size="medium")
    legend(figure, study, styles)
    return Drawing(
        figure,
        "Round by round",
        "Test error of the most common and the rarest classes, and of any worst groups. The cost "
        "adds up the rounds, as a share of training a monolith. Bands are 95% intervals.",
        f"From before the first round to after the last: {'; '.join(phrases)}.",
    )
