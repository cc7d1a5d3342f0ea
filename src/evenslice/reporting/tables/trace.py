"""Tables of a rehearsal's audit: what each arm still shows of the deleted records."""

from collections.abc import Iterator

import pandas as pd

from evenslice.evaluation.by_record import RecordTest
from evenslice.evaluation.intervals import Estimate
from evenslice.evaluation.membership import accuracy_estimate, auc_estimate
from evenslice.evaluation.outcomes import RETRAINED
from evenslice.evaluation.scopes import scopes
from evenslice.reporting.numbers import Number
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import (
    WITH_INTERVALS,
    Cell,
    Table,
    with_intervals,
    without_intervals,
)

WHAT_IT_IS = (
    "AUC after and AUC before are the membership AUC: the chance that a model is surer of a "
    "deleted record than of a test record of the same class. At 0.5 this test finds no trace, "
    "which proves nothing."
)
BY_RECORD = (
    "The test by record tells this arm's model from an exactly retrained one by its confidence in "
    "one deleted record. With no trace its AUC is 0.5, and it finds 1% at 1% false alarms."
)
FOUND = "found at 1% false alarms"


def auc_estimates(
    after: Results, ensemble: str = "after", scope: str = "overall", key: str = "all"
) -> dict[str, Estimate]:
    """Each arm's membership AUC. It is undefined if the arm had no deleted record in this scope."""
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


def record_tests(after: Results) -> dict[str, RecordTest]:
    traces, repeats = after.table("traces"), after.summary["repeats"]
    return {arm: RecordTest.of(traces[traces["arm"] == arm], repeats) for arm in after.arms}


def accuracy_estimates(after: Results, table: str) -> dict[str, tuple[Estimate, Estimate]]:
    """Each arm's accuracy on the records of `traces` or `kept`, and that of exact retraining."""
    rows, repeats, found = after.table(table), after.summary["repeats"], {}
    for arm in after.arms:
        own = rows[rows["arm"] == arm]
        found[arm] = (
            accuracy_estimate(own, "is_right", repeats),
            accuracy_estimate(own, "is_right_retrained", repeats),
        )
    return found


def trace(study: Results) -> Iterator[Table]:
    if not (after := study.rehearsed) or not after.has("rankings"):
        return
    exact = after.outcomes(RETRAINED)
    agreements = {arm: one.agreement(exact[arm]) for arm, one in after.outcomes().items()}
    membership = [("AUC after", aucs(after)), ("AUC before", aucs(after, "before"))]
    cost = study.rehearsal_cost_name, without_intervals(after.values("rehearsal_cost").mean())
    errors = [
        ("balanced error", after.balanced_errors()),
        ("agreement", with_intervals(agreements)),
    ]
    columns = [*membership, cost, *errors]
    note = (
        f"{WHAT_IT_IS} The cost is a share of training a monolith. Agreement is the share of test "
        f"records that get the same prediction as after exact retraining. {WITH_INTERVALS}"
    )
    if study.is_by_record:
        tests = record_tests(after).items()
        auc = "AUC by record", {arm: Number.of(test.auc(), "plain") for arm, test in tests}
        found = FOUND, {arm: Number.of(test.found()) for arm, test in tests}
        columns = [auc, found, cost, *membership, *errors]
        note = f"{BY_RECORD} {note}"
    yield Table.by_arm("trace", "What the deletion leaves behind", note, columns)


def accuracies(study: Results) -> Iterator[Table]:
    if not (after := study.rehearsed) or not study.is_audit or not after.has("traces"):
        return
    exact = after.outcomes(RETRAINED)
    pairs = {
        "forgotten": accuracy_estimates(after, "traces"),
        "kept": accuracy_estimates(after, "kept"),
        "test": {
            arm: (own.error().complement(), exact[arm].error().complement())
            for arm, own in after.outcomes().items()
        },
    }
    columns = []
    for name, by_arm in pairs.items():
        columns.append((name, {arm: Number(own.value) for arm, (own, _) in by_arm.items()}))
        gaps = {arm: own - retrained for arm, (own, retrained) in by_arm.items()}
        columns.append((f"{name}, over retraining", with_intervals(gaps, "points")))
    note = (
        "Accuracy after the deletion, and the points by which it exceeds that after exact "
        f"retraining. The aim is no difference, either way. {WITH_INTERVALS}"
    )
    yield Table.by_arm("accuracies", "Forgotten, kept and test records", note, columns)


def by_record(study: Results) -> Iterator[Table]:
    if not (after := study.rehearsed) or not study.is_by_record:
        return
    traces, rows = after.table("traces"), []
    shown = _shown_scopes(study)
    for scope, key, members in scopes(traces, after.summary["sizes"][0]):
        if scope == "group" or (scope, key) in shown:
            for arm, own in traces.iloc[members].groupby("arm", sort=False):
                test = RecordTest.of(own, after.summary["repeats"])
                deleted = Number(own["id"].nunique(), unit="count")
                auc, found = Number.of(test.auc(), "plain"), Number.of(test.found())
                rows.append([key, arm, deleted, auc, found])
    header = ["class or group", "arm", "deleted", "AUC by record", FOUND]
    note = f"{BY_RECORD} Each row has a threshold of its own. {WITH_INTERVALS}"
    yield Table("trace-by-record", "Whose records the test finds", note, header, rows)


def _shown_scopes(study: Results) -> list[tuple[str, str]]:
    """The leading classes or size groups, after the class that the requests came from."""
    column, _, label = (study.summary["settings"]["rehearsal"].get("among") or "").partition("=")
    asked = [("class", label)] if column == "class" else []
    return list(dict.fromkeys([*asked, *((study.scope, key) for key in study.leading_keys(12))]))


def trace_by_class(study: Results) -> Iterator[Table]:
    if not (after := study.rehearsed) or not after.has("rankings"):
        return
    rows: list[list[Cell]] = []
    for scope, key in _shown_scopes(study):
        left, before = (aucs(after, ensemble, scope, key) for ensemble in ("after", "before"))
        deleted = after.values("membership_auc", scope, key, column="n").fillna(0).mean()
        for arm, outcomes in after.outcomes().items():
            exact, error = after.outcomes(RETRAINED)[arm], outcomes.error(scope, key)
            rows.append(
                [
                    key if scope == study.scope else f"class {key}",
                    arm,
                    Number(deleted[arm], unit="count"),
                    before[arm] if deleted[arm] else "",
                    left[arm] if deleted[arm] else "",
                    Number(error.value),
                    Number.of(error - exact.error(scope, key), "points"),
                    Number(outcomes.agreement(exact, scope, key).value),
                ]
            )
    header = [study.scope, "arm", "deleted", "AUC before", "AUC after", "error"]
    header += ["error over retraining", "agreement"]
    note = "There is no AUC where no record was deleted."
    yield Table("trace-by-class", "Whose trace remains, and who pays", note, header, rows)
