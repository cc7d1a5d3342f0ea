"""Tables of errors."""

import math
from collections.abc import Iterator
from dataclasses import replace

from evenslice.config.sweeps import spell
from evenslice.evaluation.intervals import ratio_interval
from evenslice.reporting.names import numbered
from evenslice.reporting.numbers import Number
from evenslice.reporting.penalty import pairs
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import (
    WITH_INTERVALS,
    Cell,
    Table,
    with_intervals,
    without_intervals,
)
from evenslice.reporting.tables.trace import aucs
from evenslice.reporting.wording import name_of, quoted, size_terms


def headline(study: Results) -> Iterator[Table]:
    keys = study.leading_keys(5 if study.is_synthetic else 3)
    columns = [(f"error: {key}", study.errors(study.scope, key)) for key in keys]
    columns.append(("balanced error", study.balanced_errors()))
    if study.summary["groups"]:
        heading = f"accuracy in {study.worst}" if study.has_many_classes else "worst-group accuracy"
        worst = {arm: one.worst_error().complement() for arm, one in study.outcomes().items()}
        columns.append((heading, with_intervals(worst)))
    if study.is_rehearsed:
        columns.append(("membership AUC", aucs(study)))
        columns.append(("rehearsal cost", without_intervals(study.values("rehearsal_cost").mean())))
    else:
        columns.append((study.cost_name, without_intervals(study.costs().mean())))
    note = f"{WITH_INTERVALS} {size_terms(study)}".rstrip()
    yield Table.by_arm("headline", "Test error and cost", note, columns)


def across_studies(study: Results) -> Iterator[Table]:
    """Only the first study of a sweep has this table."""
    sweep = study.sweep
    if len(sweep) < 2 or study is not sweep[0]:
        return
    swept = [one.summary["settings"]["swept_from"]["values"] for one in sweep]
    rows: list[list[Cell]] = []
    for one, values in zip(sweep, swept, strict=True):
        setting = ", ".join(map(spell, values.values()))
        rarest, balanced = one.errors(one.scope, one.keys(one.scope)[-1]), one.balanced_errors()
        rows += [[setting, arm, rarest[arm], balanced[arm]] for arm in one.arms]
    header = [", ".join(swept[0]), "arm", "error of the rarest class", "balanced error"]
    yield Table("sweep", "Test error in each study of the sweep", WITH_INTERVALS, header, rows)


def multiples(study: Results) -> Iterator[Table]:
    if len(study.keys("size")) < 2:
        return
    largest, *others = study.keys("size")
    columns = []
    for key in others:
        cells = {}
        for arm, outcomes in study.outcomes().items():
            error = outcomes.error("size", key)
            multiple = Number.of(ratio_interval(error, outcomes.error("size", largest)), "multiple")
            cells[arm] = replace(multiple, mark="*") if error.value > 0.9995 else multiple
        columns.append((key, cells))
    note = (
        f"Mean error over the mean error of {name_of('size', largest)}, with 95% intervals. "
        "* marks 100% error: such a multiple falls only because the majority's error rises."
    )
    yield Table.by_arm("multiples", "Error in multiples of the majority's", note, columns)


def by_class(study: Results) -> Iterator[Table]:
    note = " Which classes are cut changes with the repeat." if study.is_synthetic else ""
    return _by_scope(study, "class", note)


def by_group(study: Results) -> Iterator[Table]:
    positive, note = study.summary["positive"], ""
    if positive:
        note = f" Recall and precision are those of the rarer class, {quoted(positive)}."
    return _by_scope(study, "group", note)


def _by_scope(study: Results, scope: str, remark: str) -> Iterator[Table]:
    rows: list[list[Cell]] = []
    positive = study.summary["positive"]
    for key in study.keys(scope):
        records = len(study.test_records.scopes[scope, key])
        flagged = study.values("precision", scope, key, column="n").mean()
        for arm, outcomes in study.outcomes().items():
            error = outcomes.error(scope, key)
            rows.append([key, arm, records, Number.of(error)])
            if scope == "class":
                shares = outcomes.precision(key), error.complement()
            elif positive:
                shares = outcomes.precision(positive, scope, key), outcomes.recall(positive, key)
            else:
                continue
            times = Number(math.nan if arm in study.diverged else flagged[arm], unit="count")
            rows[-1] += [times, *map(Number.of, shares)]
    if rows:
        header = [scope, "arm", "test records", "error", "times predicted", "precision", "recall"]
        note = WITH_INTERVALS + remark
        yield Table(f"by-{scope}", f"Error by {scope}", note, header[: len(rows[0])], rows)


def names(study: Results) -> Iterator[Table]:
    rows: list[list[Cell]] = [[number, name] for name, number in numbered(study).items()]
    if rows:
        note = "A figure shows the number where a name is cut short, or no font has its letters."
        yield Table("names", "Full names", note, ["number", "name"], rows)


def sharding_penalty(study: Results) -> Iterator[Table]:
    found = pairs(study)
    rows: list[list[Cell]] = []
    for measure in dict.fromkeys(measure for pair in found for measure in pair.errors):
        for pair in (pair for pair in found if measure in pair.errors):
            errors = [
                Number(pair.errors[measure][arm].value) for arm in (pair.monolith, pair.sharded)
            ]
            rows.append([measure, pair.how, *errors, Number.of(pair.gap(measure), "points")])
    if rows:
        header = ["measure", "compared", "one model", "shards", "gap, in points"]
        note = (
            "On test records; a gap has its 95% interval. A moved threshold is "
            "the one with the least balanced error on validation records."
        )
        yield Table("penalty", "One model against shards", note, header, rows)
