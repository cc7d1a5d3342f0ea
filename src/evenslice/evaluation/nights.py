"""A served model's errors from day to day, blurred so that no change shows one record."""

import numpy as np

from evenslice.evaluation.served import Night, ServedReport

MOST_NIGHTS = 366


def nights_until(today: str, report: ServedReport, earlier: ServedReport | None) -> list[Night]:
    """One for each day on which a model went into service. Only the latest is not blurred."""
    past = earlier.get("nights", []) if earlier else []
    if earlier and past:
        *past, last = past
        if last["date"] != today:
            # Not seeded, so that nobody can work out the noise and take it off again.
            past.append(_night(last["date"], earlier, np.random.default_rng()))
    # A group's name leaves with its last records.
    for night in past:
        night["groups"] = {k: v for k, v in night["groups"].items() if k in report["groups"]}
    return [*past, _night(today, report, None)][-MOST_NIGHTS:]


def _night(date: str, report: ServedReport, noise: np.random.Generator | None) -> Night:
    def shown(error: float, share_of_one_record: float) -> float:
        blur = noise.laplace(scale=share_of_one_record) if noise else 0
        return round(float(np.clip(error + blur, 0, 1)), 2)

    counts = np.array(report["confusion"])
    sizes = counts.sum(1)
    errors, sizes = 1 - counts.diagonal()[sizes > 0] / sizes[sizes > 0], sizes[sizes > 0]
    groups = {}
    for key, found in report["groups"].items():
        size = found["records"] + found["others"]
        wrong = found["records"] - found["caught"] + found["false_alarms"]
        groups[key] = shown(wrong / size, 1 / size)
    balanced = shown(errors.mean(), 1 / (len(sizes) * sizes.min()))
    return Night(date=date, balanced_error=balanced, groups=groups)
