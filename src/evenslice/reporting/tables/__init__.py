"""The report's tables. Each function yields those that suit a study, if any."""

from dataclasses import replace

from evenslice.reporting.results import Results
from evenslice.reporting.tables import advice, costs, errors, groups, penalty, served, trace
from evenslice.reporting.tables.table import TOO_SMALL_NOTE, Table
from evenslice.reporting.topics import Topic

TABLES = [
    (Topic.SERVED, served.catches),
    (Topic.FIRST, advice.glance),
    (Topic.ADVICE, advice.evidence),
    (Topic.ADVICE, advice.small_cells),
    (Topic.ADVICE, advice.arms),
    (Topic.MISTAKES, served.nights),
    (Topic.MISTAKES, served.confusions),
    (Topic.MISTAKES, served.calibrations),
    (Topic.PENALTY, penalty.gaps),
    (Topic.CLASSES, errors.headline),
    (Topic.CLASSES, errors.multiples),
    (Topic.CLASSES, errors.by_class),
    (Topic.CLASSES, errors.names),
    (Topic.GROUPS, groups.worst_group),
    (Topic.GROUPS, errors.by_group),
    (Topic.GROUPS, groups.by_cell),
    (Topic.GROUPS, groups.fairness),
    (Topic.METHODS, groups.selection),
    (Topic.METHODS, groups.clusters),
    (Topic.COSTS, costs.by_request),
    (Topic.COSTS, costs.extremes),
    (Topic.COSTS, costs.batches),
    (Topic.COSTS, costs.sharing),
    (Topic.REHEARSAL, trace.trace),
    (Topic.REHEARSAL, trace.trace_by_class),
    (Topic.REHEARSAL, costs.rehearsal),
]


def tables_of(study: Results) -> list[Table]:
    return [_finished(study, table, topic) for topic, make in TABLES for table in make(study)]


def _finished(study: Results, table: Table, topic: Topic) -> Table:
    after = study.rehearsed.diverged if study.rehearsed and topic == Topic.REHEARSAL else []
    note = f"{table.note} {TOO_SMALL_NOTE}" if table.has_small_cells else table.note
    return replace(table.with_diverged(study.diverged + after), topic=topic, note=note)
