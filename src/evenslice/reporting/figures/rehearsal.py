"""Figures of a rehearsal: what the deletion leaves behind, what it costs, and its rounds."""

import textwrap

import numpy as np
from matplotlib.ticker import MaxNLocator, NullFormatter

from evenslice.evaluation.outcomes import after_round
from evenslice.reporting.figures.beside import beside_cost, hollow_key
from evenslice.reporting.figures.groups import worst_groups
from evenslice.reporting.figures.style import PERCENT, SOFT, Drawing, legend, line_styles, panels
from evenslice.reporting.names import shortened
from evenslice.reporting.numbers import Number, percent
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import without_intervals
from evenslice.reporting.tables.trace import aucs, record_tests

MOST_CLASSES, MOST_GROUPS = 3, 4
# In letters.
WIDEST_TITLE = 20


def trace_against_cost(study: Results) -> Drawing | None:
    if not (after := study.rehearsed) or len(study.arms) < 2 or not after.has("rankings"):
        return None
    name, left = "membership AUC", aucs(after)
    if study.is_by_record:  # the stronger test, on which the verdict rests
        name = "AUC by record"
        left = {arm: Number.of(test.auc(), "plain") for arm, test in record_tests(after).items()}
    costs = without_intervals(after.values("rehearsal_cost").mean().sort_values(kind="stable"))
    names = {
        arm: shortened(study, arm) + (" (diverged)" if arm in after.diverged else "")
        for arm in costs
    }
    hollow = [arm for arm in names if not study.is_exact(arm)]
    measure = f"{name} after the deletion", left
    figure, panel = beside_cost(study, names, measure, (study.rehearsal_cost_name, costs), hollow)
    panel.axvline(0.5, color=SOFT, linewidth=0.8, linestyle="--", zorder=1)
    panel.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    if hollow:
        hollow_key(figure, "approximate", "exact")
    listed = "; ".join(
        f"{arm}: {left[arm].alone} at a cost of {costs[arm]}"
        for arm in left
        if arm not in after.diverged
    )
    return Drawing(
        figure,
        "Trace and cost",
        "On the dashed line, at 0.5, this test finds no trace of the deleted records. Lines are "
        "95% intervals.",
        f"The {name}. {listed}.",
    )


def record_roc(study: Results) -> Drawing | None:
    if not (after := study.rehearsed) or not study.is_by_record:
        return None
    tests = {
        arm: test
        for arm, test in record_tests(after).items()
        if not study.is_exact(arm) and test.is_scored.any()
    }
    if not tests:
        return None
    # Further left, the curve would rest on less than one false alarm.
    least = max(1 / max(test.is_scored.sum() for test in tests.values()), 1e-4)
    false_alarms = np.geomspace(least, 1, 80)
    styles = {arm: style for arm, style in line_styles(study).items() if arm in tests}
    figure, (panel,) = panels(1, 3.4)
    panel.plot([least, 1], [least, 1], color=SOFT, linewidth=0.8)
    for arm, test in tests.items():
        panel.plot(false_alarms, test.roc(false_alarms), **styles[arm])
    panel.set(xscale="log", yscale="log", xlim=(least, 1), ylim=(least, 1.1))
    panel.set(xlabel="false alarms", ylabel="deleted records found")
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_formatter(PERCENT)
        axis.set_minor_formatter(NullFormatter())
    panel.grid(True)
    legend(figure, study, styles)
    listed = "; ".join(f"{arm}: {Number(test.found().value)}" for arm, test in tests.items())
    return Drawing(
        figure,
        "The test by record",
        "How many deleted records the test finds, against how often it wrongly flags one in a "
        "retrained model. The grey diagonal is guessing, and exact retraining lies on it.",
        f"The share found at 1% false alarms. {listed}.",
    )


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
            # Round 0 costs nothing in every repeat, so it has no interval.
            ends = (
                [np.fmin(n.low, n.value) for n in numbers],
                [np.fmax(n.high, n.value) for n in numbers],
            )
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
