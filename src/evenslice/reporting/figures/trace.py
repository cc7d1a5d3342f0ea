"""What a rehearsed deletion leaves behind, and what it costs."""

import numpy as np
from matplotlib.ticker import MaxNLocator, NullFormatter

from evenslice.reporting.figures.beside import beside_cost, hollow_key
from evenslice.reporting.figures.style import PERCENT, SOFT, Drawing, legend, line_styles, panels
from evenslice.reporting.names import shortened
from evenslice.reporting.numbers import Number
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import bare
from evenslice.reporting.tables.trace import aucs, record_tests


def trace_against_cost(study: Results) -> Drawing | None:
    if not (after := study.rehearsed) or len(study.arms) < 2 or not after.has("rankings"):
        return None
    name, left = "membership AUC", aucs(after)
    if study.is_by_record:  # the stronger test, on which the verdict rests
        name = "AUC by record"
        left = {arm: Number.of(test.auc(), "plain") for arm, test in record_tests(after).items()}
    costs = bare(after.values("rehearsal_cost").mean().sort_values(kind="stable"))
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
        "On the dashed line, this test finds no trace of the deleted records. Lines are 95% "
        "intervals.",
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
