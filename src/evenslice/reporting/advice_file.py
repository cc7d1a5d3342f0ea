"""The advice for programs: results/<study>/advice.json."""

import math

from pydantic import JsonValue

from evenslice.reporting.advice import advise
from evenslice.reporting.results import Results
from evenslice.reporting.verdict import verdict_on
from evenslice.reporting.wording import as_text


def advice_file(study: Results) -> dict[str, JsonValue]:
    advice, verdict = advise(study), verdict_on(study)
    figures = {
        "validation_error": study.values("worst_judged_error", split="validation").mean(),
        "test_error": study.values("worst_judged_error").mean(),
        "deletion_seconds": study.seconds,
        "forget_seconds": study.seconds,
        "batch_cost": study.work,
    }
    arms: dict[str, JsonValue] = {}
    for arm in study.arms:
        numbers = {name: None if math.isnan(by[arm]) else by[arm] for name, by in figures.items()}
        reason = advice.reasons.get(arm)
        arms[arm] = {"standing": advice.standings.get(arm), "reason": reason, **numbers}
    return {
        "study": study.name,
        "arm": advice.arm,
        "verdict": as_text(" ".join([verdict.headline, *verdict.reasons])),
        "notes": [as_text(note) for note in verdict.notes],
        "judged_by": study.worst,
        "chosen_on": advice.chosen_on,
        "test_choice": advice.test_choice,
        "is_disputed": advice.is_disputed,
        "requests_at_once": study.requests,
        "negligible_seconds": study.report.negligible_seconds,
        "cost_budget": study.report.cost_budget,
        "arms": arms,
        "serve": verdict.serve or None,
    }
