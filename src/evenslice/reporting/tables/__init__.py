"""The report's tables. Each function yields those that suit a study, if any."""

from evenslice.reporting.results import Results
from evenslice.reporting.tables import costs, errors, groups
from evenslice.reporting.tables.table import Table

TABLES = [
    errors.headline,
    errors.multiples,
    errors.by_class_and_group,
    groups.worst_group,
    groups.by_cell,
    groups.fairness,
    groups.selection,
    groups.clusters,
    costs.by_request,
    costs.batches,
    costs.sharing,
    costs.rehearsal,
]


def tables_of(study: Results) -> list[Table]:
    return [table for make in TABLES for table in make(study)]
