"""The report's tables. Each function yields those that suit a study, if any."""

from dataclasses import replace

from evenslice.reporting.names import titles_of
from evenslice.reporting.results import Results
from evenslice.reporting.tables import advice, costs, errors, groups, served, trace
from evenslice.reporting.tables.table import Table
from evenslice.reporting.topics import Topic, placed

TABLES = [
    (Topic.SERVED, served.catches),
    (Topic.FIRST, advice.glance),
    (Topic.SWEEP, errors.across_studies),
    (Topic.ADVICE, advice.evidence),
    (Topic.ADVICE, advice.small_cells),
    (Topic.MISTAKES, served.nights),
    (Topic.MISTAKES, served.confusions),
    (Topic.MISTAKES, served.calibrations),
    (Topic.PENALTY, errors.sharding_penalty),
    (Topic.CLASSES, errors.headline),
    (Topic.CLASSES, errors.multiples),
    (Topic.CLASSES, errors.by_class),
    (Topic.METHODS, errors.names),
    (Topic.GROUPS, groups.worst_group),
    (Topic.GROUPS, errors.by_group),
    (Topic.GROUPS, groups.by_cell),
    (Topic.GROUPS, groups.fairness),
    (Topic.METHODS, advice.arms),
    (Topic.METHODS, groups.selection),
    (Topic.METHODS, groups.clusters),
    (Topic.COSTS, costs.by_request),
    (Topic.COSTS, costs.extremes),
    (Topic.COSTS, costs.batches),
    (Topic.COSTS, costs.sharing),
    (Topic.TRACE, trace.trace),
    (Topic.TRACE, trace.accuracies),
    (Topic.REHEARSAL, trace.by_record),
    (Topic.REHEARSAL, trace.trace_by_class),
    (Topic.REHEARSAL, costs.rounds),
    (Topic.REHEARSAL, costs.rehearsal),
]


def tables_of(study: Results) -> list[Table]:
    found, titles = [], titles_of(study)
    for topic, make in TABLES:
        if place := placed(study, topic):
            shown, part = place
            after = study.rehearsed if topic in {Topic.TRACE, Topic.REHEARSAL} else None
            diverged = shown.diverged + (after.diverged if after else [])
            found += [
                replace(table.finished(diverged), topic=part, titles=titles)
                for table in make(shown)
            ]
    return found
