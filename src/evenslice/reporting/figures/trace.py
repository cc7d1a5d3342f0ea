"""What a rehearsed deletion leaves behind, and what it costs."""

from matplotlib.ticker import MaxNLocator

from evenslice.reporting.figures.beside import beside_cost, hollow_key
from evenslice.reporting.figures.style import SOFT, Drawing
from evenslice.reporting.names import shortened
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import bare
from evenslice.reporting.tables.trace import aucs


def trace_against_cost(study: Results) -> Drawing | None:
    if not (after := study.rehearsed) or len(study.arms) < 2 or not after.has("rankings"):
        return None
    left = aucs(after)
    costs = bare(after.values("rehearsal_cost").mean().sort_values(kind="stable"))
    names = {
        arm: shortened(study, arm) + (" (diverged)" if arm in after.diverged else "")
        for arm in costs
    }
    hollow = [arm for arm in names if not study.is_exact(arm)]
    measure = "membership AUC after the deletion", left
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
        f"The membership AUC. {listed}.",
    )
