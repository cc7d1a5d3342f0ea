"""A served model's figures from night to night, blurred so that no change shows one record."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evenslice.evaluation.served import Measured, Night, Quality, ServedReport

MOST_NIGHTS = 366


@dataclass
class Occasion:
    """When a model goes into service, and from which export."""

    date: str
    # The journal's line that accepted the export, and whether that took --allow-worse.
    export_line: int
    waived: bool = False

    @classmethod
    def of(cls, night: Night) -> Self:
        return cls(night["date"], night.get("export_line", 0), night.get("waived", False))


def nights_until(now: Occasion, report: ServedReport, earlier: ServedReport | None) -> list[Night]:
    """The earlier nights and this one. Only the latest has exact figures.

    There is a night for each export, and for each other day on which a new model was published.
    """
    past = list(earlier.get("nights", [])) if earlier else []
    tonight = _night(now, report, None)
    if earlier and past:
        last = past.pop()
        then, versions = Occasion.of(last), last.get("earlier_versions", [])
        is_of_a_new_export = not past or past[-1].get("export_line", 0) != then.export_line
        # A model that only carried out requests gives way to that day's next one.
        if then.date != now.date or (is_of_a_new_export and then.export_line != now.export_line):
            # Not seeded, so that nobody can work out the noise and take it off again.
            past.append(_night(then, earlier, np.random.default_rng()))
            past[-1]["earlier_versions"] = versions
        else:
            replaced = [*versions, earlier["version"]]
            tonight["earlier_versions"] = [one for one in replaced if one != report["version"]]
    # A group's name leaves with its last records.
    with_auc = report["quality"]["group_aucs"] if "quality" in report else {}
    for night in past:
        night["groups"] = {k: v for k, v in night["groups"].items() if k in report["groups"]}
        if "group_aucs" in night:
            night["group_aucs"] = {k: v for k, v in night["group_aucs"].items() if k in with_auc}
    return [*past, tonight][-MOST_NIGHTS:]


def _night(occasion: Occasion, report: ServedReport, noise: np.random.Generator | None) -> Night:
    night = Night(
        date=occasion.date,
        version=report["version"],
        export_line=occasion.export_line,
        earlier_versions=[],
        waived=occasion.waived,
        balanced_error=None,
        groups={},
    )
    counts = np.array(report["confusion"])
    if (sizes := counts.sum(1)).any():
        errors, sizes = 1 - counts.diagonal()[sizes > 0] / sizes[sizes > 0], sizes[sizes > 0]
        night["balanced_error"] = _shown(errors.mean(), 1 / (len(sizes) * sizes.min()), noise, 2)
    for key, found in report.get("groups", {}).items():
        size = found["records"] + found["others"]
        wrong = found["records"] - found["caught"] + found["false_alarms"]
        night["groups"][key] = _shown(wrong / size, 1 / size, noise, 2)
    if "quality" in report:
        add_quality(night, report["quality"], noise)
    return night


def add_quality(night: Night, quality: Quality, noise: np.random.Generator | None) -> None:
    def shown(measured: Measured) -> float:
        return _shown(measured["value"], measured["one_record"], noise, 3)

    night["rows"] = quality["rows"]
    night["auc"] = shown(quality["auc"]) if quality["auc"] else None
    night["recall"], night["precision"] = shown(quality["recall"]), shown(quality["precision"])
    night["group_aucs"] = {key: shown(auc) for key, auc in quality["group_aucs"].items()}


def _shown(
    share: float, one_record: float, noise: np.random.Generator | None, decimals: int
) -> float:
    blur = noise.laplace(scale=one_record) if noise else 0
    return round(float(np.clip(share + blur, 0, 1)), decimals)
