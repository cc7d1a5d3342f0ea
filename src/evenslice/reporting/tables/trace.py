"""Tables of a rehearsal's audit: what each arm still shows of the deleted records."""

from collections.abc import Iterator

import pandas as pd

from evenslice.evaluation.intervals import Estimate
from evenslice.evaluation.membership import auc_estimate
from evenslice.evaluation.outcomes import RETRAINED
from evenslice.reporting.numbers import Number
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import WITH_INTERVALS, Table, bare, with_intervals

WHAT_IT_IS = (
    "The membership AUC is the chance that a model is surer of a deleted record than of a test "
    "record of the same class. 0.5 means that this test finds no trace, which proves nothing."
)


def auc_estimates(
    after: Results, ensemble: str = "after", scope: str = "overall", key: str = "all"
) -> dict[str, Estimate]:
    """By arm. It is undefined for one that had trained on no deleted record in this scope."""
    ranked = after.table("rankings").query("weight > 0")
    if scope == "class":
        ranked = ranked[ranked["label"] == key]
    elif scope == "size":
        sizes = enumerate(after.summary["sizes"])
        own = [(repeat, label) for repeat, by in sizes for label in by if by[label] == key]
        ranked = ranked[pd.MultiIndex.from_frame(ranked[["repeat", "label"]]).isin(own)]
    repeats = after.summary["repeats"]
    return {
        arm: auc_estimate(ranked[ranked["arm"] == arm], ensemble, repeats) for arm in after.arms
    }


def aucs(
    after: Results, ensemble: str = "after", scope: str = "overall", key: str = "all"
) -> dict[str, Number]:
    return with_intervals(auc_estimates(after, ensemble, scope, key), "plain")


def trace(study: Results) -> Iterator[Table]:
    if not (after := study.rehearsed) or not after.has("rankings"):
        return
    exact = after.outcomes(RETRAINED)
    agreements = {arm: one.agreement(exact[arm]) for arm, one in after.outcomes().items()}
    columns = [
        ("AUC after", aucs(after)),
        ("AUC before", aucs(after, "before")),
        (study.rehearsal_cost_name, bare(after.values("rehearsal_cost").mean())),
        ("balanced error", after.balanced_errors()),
        ("agreement", with_intervals(agreements)),
    ]
    note = (
        f"{WHAT_IT_IS} The cost is a share of training a monolith. Agreement is the share of test "
        f"records that get the same prediction as after exact retraining. {WITH_INTERVALS}"
    )
    yield Table.by_arm("trace", "What the deletion leaves behind", note, columns)


def trace_by_class(study: Results) -> Iterator[Table]:
    if not (after := study.rehearsed) or not after.has("rankings"):
        return
    rows, scope = [], study.scope
    for key in study.leading_keys(12):
        left, before = (aucs(after, ensemble, scope, key) for ensemble in ("after", "before"))
        deleted = after.values("membership_auc", scope, key, column="n").fillna(0).mean()
        for arm, outcomes in after.outcomes().items():
            exact, error = after.outcomes(RETRAINED)[arm], outcomes.error(scope, key)
            rows.append(
                [
                    key,
                    arm,
                    Number(deleted[arm], unit="count"),
                    before[arm] if deleted[arm] else "",
                    left[arm] if deleted[arm] else "",
                    Number(error.value),
                    Number.of(error - exact.error(scope, key), "points"),
                    Number(outcomes.agreement(exact, scope, key).value),
                ]
            )
    header = [scope, "arm", "deleted", "AUC before", "AUC after", "error"]
    header += ["error over retraining", "agreement"]
    note = "There is no AUC where no record was deleted."
    yield Table("trace-by-class", "Whose trace remains, and who pays", note, header, rows)
