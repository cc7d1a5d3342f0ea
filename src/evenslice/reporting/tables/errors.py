"""Tables of errors."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evenslice.reporting.names import numbered
from evenslice.reporting.numbers import Number
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import OVER_REPEATS, Table, bare, means
from evenslice.reporting.wording import name_of, quoted


def headline(study: Results) -> Iterator[Table]:
    # A class's error has the same interval here as in the table of all classes.
    resampled = _resampled(study)
    columns = [
        (
            f"error: {key}",
            means(study.values("error", "size", key))
            if study.is_synthetic
            else {arm: resampled["class", key, arm, "error"][0] for arm in study.arms},
        )
        for key in study.leading_keys(5 if study.is_synthetic else 3)
    ]
    columns.append(("balanced error", means(study.values("balanced_error"))))
    if study.summary["groups"]:
        heading = f"accuracy in {study.worst}" if study.has_many_classes else "worst-group accuracy"
        columns.append((heading, means(1 - study.worst_errors())))
    columns.append((study.cost_name, bare(study.costs().mean())))
    note = OVER_REPEATS
    if not study.is_synthetic:
        note += " A class's interval is from resampling its test records instead."
    yield Table.by_arm("headline", "Test error and deletion cost", note, columns)


def multiples(study: Results) -> Iterator[Table]:
    if len(study.keys("size")) < 2:
        return
    largest = study.keys("size")[0]
    majority = study.values("error", "size", largest)
    scale = majority.mean().replace(0, np.nan)
    columns = []
    for key in study.keys("size")[1:]:
        errors = study.values("error", "size", key)
        ratios = errors.mean() / scale
        # The delta method: a ratio of means varies as these terms do.
        cells = means(ratios + (errors - ratios * majority) / scale, "multiple")
        marks = {arm: "*" * bool(errors[arm].mean() > 0.9995) for arm in cells}
        columns.append((key, {arm: replace(cells[arm], mark=marks[arm]) for arm in cells}))
    note = (
        f"Mean error over the mean error of {name_of('size', largest)}, with 95% intervals. "
        "* marks 100% error: such a multiple falls only because the majority's error rises."
    )
    yield Table.by_arm("multiples", "Error in multiples of the majority's", note, columns)


def _resampled(study: Results) -> dict[tuple[str, str, str, str], tuple[Number, float]]:
    """By scope, key, arm and metric: the number, and how many records it rests on."""
    return {
        (row.scope, row.key, row.arm, row.metric): (
            Number(row.value, row.low, row.high, spread="ends"),
            row.n,
        )
        for row in study.table("intervals").itertuples()
    }


def by_class(study: Results) -> Iterator[Table]:
    note = " Which classes are cut changes with the repeat." * study.is_synthetic
    return _by_scope(study, "class", note)


def by_group(study: Results) -> Iterator[Table]:
    positive, note = study.summary["positive"], ""
    if positive:
        note = f" Recall and precision are those of the rarer class, {quoted(positive)}."
    return _by_scope(study, "group", note)


def _by_scope(study: Results, scope: str, remark: str) -> Iterator[Table]:
    cells, rows = _resampled(study), []
    for key in study.keys(scope):
        recalls = study.values("recall", scope, key).mean()
        for arm in study.arms:
            error, records = cells[scope, key, arm, "error"]
            rows.append([key, arm, round(records), error])
            if precision := cells.get((scope, key, arm, "precision")):
                rows[-1] += [round(precision[1]), precision[0], Number(recalls[arm])]
    if rows:
        header = [scope, "arm", "test records", "error", "times predicted", "precision", "recall"]
        note = "Pooled over the repeats, with 95% intervals from resampling the test records."
        yield Table(f"by-{scope}", f"Error by {scope}", note + remark, header[: len(rows[0])], rows)


def names(study: Results) -> Iterator[Table]:
    if rows := [[number, name] for name, number in numbered(study).items()]:
        note = "A figure shows the number where a name is cut short, or no font has its letters."
        yield Table("names", "Full names", note, ["number", "name"], rows)
