"""What a study of ways to unlearn found, in words."""

import math
from collections.abc import Iterator

from evenslice.evaluation.outcomes import RETRAINED
from evenslice.reporting.advice import MATTERS
from evenslice.reporting.names import title_of
from evenslice.reporting.numbers import Number, percent
from evenslice.reporting.results import Results
from evenslice.reporting.tables.trace import accuracy_estimates, auc_estimates, record_tests
from evenslice.reporting.verdict import Verdict
from evenslice.reporting.wording import arm_name, arm_names, count, joined


def audit_verdict(study: Results) -> Verdict:
    """A trace is a clear gap to retraining, in an AUC or in accuracy on the deleted records."""
    after = study.rehearsed
    assert after
    before, left, exact = (auc_estimates(after, one) for one in ("before", "after", "retrained"))
    costs = after.values("rehearsal_cost").mean()
    arms = [arm for arm in study.arms if not study.is_exact(arm)]
    gaps = {arm: Number.of(left[arm] - exact[arm], "plain") for arm in arms}
    shown, measure = left, "The membership AUC"
    if study.is_by_record:
        shown = {arm: test.auc() for arm, test in record_tests(after).items()}
        measure = "The AUC by record"
    recognised = _recognised(after, arms)
    judged = [arm for arm in arms if not (gaps[arm].is_too_small or math.isnan(gaps[arm].value))]
    found = {arm for arm in judged if gaps[arm].excludes_zero}
    if study.is_by_record:
        found |= {arm for arm in judged if Number.of(shown[arm]).low > 0.5}
    traced = [arm for arm in judged if arm in found or arm in recognised]
    clean = [arm for arm in judged if arm not in traced]

    def named(names: list[str]) -> str:
        return arm_names(title_of(study, arm) for arm in names)

    def listed(names: list[str]) -> str:
        return joined(
            f"{arm_name(title_of(study, arm))} {shown[arm].value:.3f} at {percent(costs[arm])}"
            for arm in names
        )

    deleting = f"After deleting {count(study.rehearsed_requests, 'subject')}"
    reasons = []
    if traced:
        headline = f"{deleting}, a trace of them remains in {named(traced)}."
        reasons.append(f"{measure} and the rehearsal cost: {listed(traced)}.")
    elif clean:
        headline = f"{deleting}, this test finds no trace of them, which proves nothing."
    else:
        headline = f"{deleting}, no way to unlearn can be judged."
    if recognised:
        points = joined(
            f"{arm_name(title_of(study, arm))} {gap.alone}" for arm, gap in recognised.items()
        )
        reasons.append(f"Points of accuracy on the deleted records over retraining: {points}.")
    if clean:
        reasons.append(f"This test cannot tell these from exact retraining: {listed(clean)}.")
    if unseen := [arm for arm in clean if not Number.of(before[arm] - exact[arm]).excludes_zero]:
        reasons.append(f"In {named(unseen)}, this test found no trace before the deletion either.")
    if unjudged := [arm for arm in arms if arm not in [*judged, *after.diverged]]:
        reasons.append(f"Too few subjects were deleted or held out to judge {named(unjudged)}.")
    reasons += _damage(study, after, arms)
    notes = ["A real request is always carried out exactly, and only an exact arm can be served."]
    if study.is_by_record:
        notes.append(
            "The test by record counts any difference from retraining as a trace, even one that "
            "records which were never trained on show too."
        )
    return Verdict(headline, reasons, notes, is_doubtful=True)


def _recognised(after: Results, arms: list[str]) -> dict[str, Number]:
    """Clear gaps in accuracy on the deleted records. They show what is left of a whole class."""
    if not after.has("traces"):
        return {}
    pairs = accuracy_estimates(after, "traces")
    gaps = {arm: Number.of(pairs[arm][0] - pairs[arm][1], "points") for arm in arms}
    return {arm: gap for arm, gap in gaps.items() if gap.excludes_zero and not gap.is_too_small}


def _damage(study: Results, after: Results, arms: list[str]) -> Iterator[str]:
    outcomes, exact = after.outcomes(), after.outcomes(RETRAINED)
    added = {
        arm: Number.of(outcomes[arm].balanced_error() - exact[arm].balanced_error(), "points")
        for arm in arms
    }
    worse = [arm for arm, gap in added.items() if gap.low > 0 and gap.value >= MATTERS]
    if worse := [arm for arm in worse if not added[arm].is_too_small]:
        points = joined(f"{arm_name(title_of(study, arm))} {added[arm].alone}" for arm in worse)
        yield f"Points of balanced error over exact retraining: {points}."
