"""The table beside the verdict, and those behind it."""

from collections.abc import Iterator

from evenslice.evaluation.cells import FEWEST_RECORDS
from evenslice.evaluation.metrics import rare_classes
from evenslice.reporting.advice import Standing, advise, rule
from evenslice.reporting.names import title_of
from evenslice.reporting.numbers import Number
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import TITLE_COLUMN, Cell, Column, Table, without_intervals
from evenslice.reporting.wording import arm_details, count, rare_name, worst_cell_name


def glance(study: Results) -> Iterator[Table]:
    caught, alarms = study.catches()
    columns: list[Column] = [
        (f"rare records caught (of {study.rare_records:,.0f})", without_intervals(caught, "count")),
        ("false alarms", without_intervals(alarms, "count")),
        ("precision", without_intervals(study.values("rare_precision").mean())),
        (f"error in {study.worst}", without_intervals(study.worst_errors().mean())),
        (study.time_name, without_intervals(study.seconds, "seconds")),
    ]
    if (advice := advise(study)).arm:
        columns.append(("standing", {arm: one.value for arm, one in advice.standings.items()}))
    rare = rare_name(study)
    if isinstance(study.summary["settings"].get("imbalance"), dict):
        rare = "the classes under half the size of the largest"
    elif study.is_synthetic:
        rare = "the classes that were cut"
    elif (classes := len(rare_classes(study.summary["training_records"]))) > 1:
        rare = f"the {classes:,} smallest classes"
    else:
        rare += ", the smallest class"
    note = (
        f"On test records, over {count(study.summary['repeats'], 'repeat')}. The records to catch "
        f"are those of {rare}. The time is for training alone: the forget command also takes "
        "some seconds to start, and to rewrite the stored records."
    )
    if {Standing.TIED, Standing.SLOWER} & set(advice.standings.values()):
        note += " An arm ties if none has clearly less error."
    yield Table.by_arm("glance", "The arms at a glance", note, columns)


def evidence(study: Results) -> Iterator[Table]:
    if not (advice := advise(study)).arm:
        return
    blank = dict.fromkeys(study.arms, "")
    measured = [arm for arm in study.arms if arm not in study.diverged]
    # Without the records on which an arm fails, its validation error would look too good.
    hidden = {arm: "" for arm in measured if not study.can_validate(arm)}
    columns: list[Column] = []
    for split in study.judged_splits:
        errors: dict[str, Cell] = {**without_intervals(study.worst_errors(split).mean())}
        if split == "validation":
            errors |= hidden
        columns.append((f"error in {study.worst}, {split}", errors))
    columns += [
        (study.cost_name, without_intervals(study.work)),
        ("where it is worst", blank | {arm: worst_cell_name(study, arm) for arm in measured}),
    ]
    if advice.reasons:
        columns.append(
            ("why not", blank | {arm: f"it {why}" for arm, why in advice.reasons.items()})
        )
    note = rule(study)
    if hidden and "validation" in study.judged_splits:
        note += " A validation error is left out if too few validation records lie where the arm"
        note += " is worst."
    if study.summary["groups"]:
        note += " A group here is one class within one value of a group column."
    if (budget := study.report.cost_budget) is not None:
        note += f" report.cost_budget is {Number(budget)}."
    yield Table.by_arm("advice", "What the advice rests on", note, columns)


def small_cells(study: Results) -> Iterator[Table]:
    if len(study.arms) < 2:
        return
    keys = ["label", "group"] if study.summary["groups"] else ["label"]
    counts = {True: "with other small ones", False: "not at all"}
    rows = [
        [*(cell[key] for key in keys), cell["records"], split, counts[cell["is_pooled"]]]
        for split in ("validation", "test")
        for cell in study.small_cells(split).to_dict("records")
    ]
    if rows:
        header = ["class", *keys[1:], "records", "among", "counts"]
        note = f"Each has fewer than {FEWEST_RECORDS} records, so none decides the advice alone."
        yield Table("too-small", "Too small to judge", note, header, rows)


def arms(study: Results) -> Iterator[Table]:
    rows = [[name, arm_details(arm)] for name, arm in study.arms.items()]
    header = ["arm", "model, layout and methods"]
    if any(title_of(study, name) != name for name in study.arms):
        header, rows = [*header, TITLE_COLUMN], [[*row, title_of(study, row[0])] for row in rows]
    yield Table("arms", "How each arm trains", "", header, rows)
