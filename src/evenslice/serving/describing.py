"""What the terminal says of the served models after a run."""

from collections.abc import Iterable, Iterator

import numpy as np

from evenslice.errors import listing
from evenslice.evaluation.served import ServedReport
from evenslice.serving.folder import in_service


def reports_on(names: Iterable[str]) -> list[ServedReport]:
    return [
        one.facts.report for one in map(in_service, names) if one and one.facts and one.facts.report
    ]


def describe_served(names: Iterable[str]) -> Iterator[str]:
    for report in reports_on(names):
        yield f"\nserved/{report['name']} is version {report['version']}. {_quality(report)}".strip(
            " "
        )
        yield from (f"Note: {note}" for note in report["notes"])


def _quality(report: ServedReport) -> str:
    counts, where = np.array(report["confusion"]), f"On {report['split']} records"
    if not counts.any():
        return ""
    if report["positive"] is None:
        return f"{where} it is right about {counts.trace() / counts.sum():.1%}."
    at = report["classes"].index(report["positive"])
    return (
        f"{where} it catches {counts[at, at]:,} of {counts[at].sum():,} "
        f"{listing([report['positive']])}, with {counts[1 - at, at]:,} false alarms."
    )
