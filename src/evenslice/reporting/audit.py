"""What a study of ways to unlearn found, in words."""

import math
from collections.abc import Iterator

from evenslice.evaluation.outcomes import RETRAINED
from evenslice.reporting.advice import SMALLEST_GAP
from evenslice.reporting.names import title_of
from evenslice.reporting.numbers import Number, percent
from evenslice.reporting.results import Results
from evenslice.reporting.tables.trace import accuracy_estimates, auc_estimates, record_tests
from evenslice.reporting.verdict import Verdict
from evenslice.reporting.wording import arm_name, arm_names, count, joined


def audit_verdict(study: Results) -> Verdict:
    """An arm leaves a trace if it clearly differs from exact retraining on the deleted records.

    The difference may be in an AUC, or in its accuracy on them.
    """
    after = study.rehearsed
    assert after
    before, left, exact = (auc_estimates(after, one) for one in ("before", "after", "retrained"))
    arms = [arm for arm in study.arms if not study.is_exact(arm)]
    gaps = {arm: Number.of(left[arm] - exact[arm], "plain") for arm in arms}
    judged = [arm for arm in arms if not (gaps[arm].is_too_small or math.isnan(gaps[arm].value))]
    recognised = _recognised(after, arms)
    found = {arm for arm in judged if gaps[arm].excludes_zero} | recognised.keys()
    measure, aucs = "membership AUC", left
    if study.is_by_record:
        measure, aucs = (
            "AUC by record",
            {arm: one.auc() for arm, one in record_tests(after).items()},
        )
        found |= {arm for arm in judged if Number.of(aucs[arm]).low > 0.5}
    with_trace = [arm for arm in judged if arm in found]
    without_trace = [arm for arm in judged if arm not in found]
    costs = after.values("rehearsal_cost").mean()

    def named(names: list[str]) -> str:
        return arm_names(title_of(study, arm) for arm in names)

    def with_figures(names: list[str]) -> str:
        return joined(
            f"{aucs[arm].value:.3f} for {named([arm])} (cost {percent(costs[arm])})"
            for arm in names
        )

    deleting = f"After deleting {count(study.rehearsed_requests, 'subject')}"
    reasons = []
    if with_trace:
        headline = f"{deleting}, a trace of them remains in {named(with_trace)}."
        reasons.append(f"The {measure}, which is 0.5 with no trace, is {with_figures(with_trace)}.")
    elif without_trace:
        headline = f"{deleting}, this test finds no trace of them, which proves nothing."
    else:
        headline = f"{deleting}, no way to unlearn can be judged."
    if recognised:
        points = joined(f"{named([arm])} {gap.alone}" for arm, gap in recognised.items())
        reasons.append(f"Points of accuracy on the deleted records over retraining: {points}.")
    if without_trace:
        reasons.append(
            f"The {measure} is {with_figures(without_trace)}, which this test cannot tell from "
            "exact retraining."
        )
    never_seen = [a for a in without_trace if not Number.of(before[a] - exact[a]).excludes_zero]
    if never_seen:
        reasons.append(f"In {named(never_seen)}, it found no trace before the deletion either.")
    if unjudged := [arm for arm in arms if arm not in [*judged, *after.diverged]]:
        reasons.append(f"Too few subjects were deleted or held out to judge {named(unjudged)}.")
    reasons += _added_error(study, after, arms)
    notes = ["A real request is always carried out exactly, and only an exact arm can be served."]
    if study.is_by_record:
        notes.append(
            "The test by record counts any difference from retraining as a trace. Part of that "
            "difference may also show on records that no model was trained on."
        )
    return Verdict(headline, reasons, notes, is_doubtful=True)


def _recognised(after: Results, arms: list[str]) -> dict[str, Number]:
    """The arms whose accuracy on the deleted records clearly differs from exact retraining's.

    If a whole class was deleted, only this shows what is left of it.
    """
    if not after.has("traces"):
        return {}
    pairs = accuracy_estimates(after, "traces")
    gaps = {arm: Number.of(pairs[arm][0] - pairs[arm][1], "points") for arm in arms}
    return {arm: gap for arm, gap in gaps.items() if gap.excludes_zero and not gap.is_too_small}


def _added_error(study: Results, after: Results, arms: list[str]) -> Iterator[str]:
    outcomes, exact = after.outcomes(), after.outcomes(RETRAINED)
    added = {
        arm: Number.of(outcomes[arm].balanced_error() - exact[arm].balanced_error(), "points")
        for arm in arms
    }
    worse = [
        arm
        for arm, gap in added.items()
        if gap.low > 0 and gap.value >= SMALLEST_GAP and not gap.is_too_small
    ]
    if worse:
        points = joined(f"{arm_name(title_of(study, arm))} {added[arm].alone}" for arm in worse)
        yield f"Points of balanced error over exact retraining: {points}."
