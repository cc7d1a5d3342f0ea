"""One model against shards, like with like."""

from collections.abc import Iterator

from evenslice.reporting.numbers import Number
from evenslice.reporting.penalty import pairs
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import Table


def gaps(study: Results) -> Iterator[Table]:
    found = pairs(study)
    rows = [
        [measure, pair.how]
        + [Number(pair.errors[measure][arm].value) for arm in (pair.monolith, pair.sharded)]
        + [Number.of(pair.gap(measure), "points")]
        for measure in dict.fromkeys(measure for pair in found for measure in pair.errors)
        for pair in found
        if measure in pair.errors
    ]
    if rows:
        header = ["measure", "compared", "one model", "shards", "gap, in points"]
        note = (
            "On test records; a gap has its 95% interval. A moved threshold is "
            "the one with the least balanced error on validation records."
        )
        yield Table("penalty", "One model against shards", note, header, rows)
