"""What a rehearsed deletion leaves behind, and what it costs."""

from evenslice.reporting.figures.style import PALETTE, PAPER, SOFT, Drawing, panels
from evenslice.reporting.names import labelled
from evenslice.reporting.numbers import percent
from evenslice.reporting.results import Results
from evenslice.reporting.tables.trace import aucs


def trace_against_cost(study: Results) -> Drawing | None:
    if not (after := study.rehearsed) or len(left := aucs(after)) < 2:
        return None
    costs = after.values("rehearsal_cost").mean()[[*left]].sort_values()
    figure, (panel,) = panels(1, 0.4 + 0.42 * len(left))
    panel.axvline(0.5, color=SOFT, linewidth=0.8, linestyle="--", zorder=1)
    for at, arm in enumerate(costs.index):
        auc, colour = left[arm], PALETTE[not study.is_exact(arm)]
        panel.plot([auc.low, auc.high], [at, at], color=colour)
        panel.plot(auc.value, at, "o", color=colour, mfc=colour if study.is_exact(arm) else PAPER)
    names = [f"{labelled(after, arm)}\ncost {percent(cost)}" for arm, cost in costs.items()]
    panel.set(xlabel="membership AUC after the deletion", ylim=(-0.5, len(names) - 0.5))
    panel.set_yticks(range(len(names)), names)
    listed = "; ".join(f"{a}: {left[a].alone} at a cost of {percent(costs[a])}" for a in left)
    return Drawing(
        figure,
        "Trace against cost",
        "On the dashed line, this test finds no trace of the deleted records. Hollow arms unlearn "
        "approximately. The cost is a share of training a monolith, and bars are 95% intervals.",
        f"The membership AUC. {listed}.",
    )
