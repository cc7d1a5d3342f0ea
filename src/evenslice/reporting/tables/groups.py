"""Tables on groups: the worst off, fairness, model selection and TAB's clusters."""

from collections.abc import Iterator
from typing import Any

from evenslice.config.methods import PROTECT, describe
from evenslice.evaluation.fairness import DIFFERENCES
from evenslice.reporting.numbers import Number
from evenslice.reporting.published import published
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import OVER_REPEATS, Table, means


def worst_group(study: Results) -> Iterator[Table]:
    methods = (name for arm in study.arms.values() for name in arm["methods"])
    if not study.summary["groups"] and not any(describe(m).purpose == PROTECT for m in methods):
        return
    source = study.summary["dataset_settings"]
    mean = "weighted_accuracy" if source.get("name") == "waterbirds" else "accuracy"
    comparable = not study.is_synthetic and not {"digits", "bias"} & source.keys()
    theirs = {
        name: published(source.get("name"), arm["methods"])
        for name, arm in study.arms.items()
        if comparable and arm["kind"] == "monolith"
    }
    is_published = any(theirs.values())

    def accuracies(title: str, selected_by: str) -> dict[str, Number]:
        if title == "mean":
            values = study.values(mean, selected_by=selected_by)
        elif is_published:  # whose worst group may be of any size
            values = study.values("worst_group_accuracy", selected_by=selected_by)
        else:
            values = 1 - study.worst_errors(selected_by=selected_by)
        known = values.dropna(axis=1, how="all")
        return {arm: Number.with_deviation(known[arm].mean(), known[arm].std()) for arm in known}

    columns: list[tuple[str, Any]] = []
    blank = dict.fromkeys(study.arms, "")
    for at, title in enumerate(["worst group", "mean"]):
        columns.append((title, blank | accuracies(title, "mean")))
        if is_published:
            cells = {arm: _published(found[at]) for arm, found in theirs.items() if found}
            columns.append((f"{title}, published", blank | cells))
        if study.has("selection"):
            chosen = accuracies(title, "worst-group")
            columns.append((f"{title}, if chosen by worst group", blank | chosen))
    note = (
        "Accuracy, with its standard deviation (sd) over the repeats. A group is a class within a "
        "value of a group column, or a class where there is none."
    )
    if study.has_many_classes and not is_published:
        note += " With so many classes, the worst tenth of the groups count together."
    if study.has("selection"):
        note += " Candidates are chosen by mean validation accuracy, which needs no group labels."
    if is_published:
        note += " Published figures are from TAB's presentation, whose models were different."
        note += " As there, a group of any size can be the worst."
    yield Table.by_arm("worst-group", "Worst-group and mean accuracy", note, columns)


def _published(figure: tuple[float, float]) -> Number:
    return Number.with_deviation(*(value / 100 for value in figure))


def by_cell(study: Results) -> Iterator[Table]:
    if study.summary["groups"]:
        rows = [
            [label, group, int(cell["n"].iloc[0])]
            + [Number(value) for value in cell.groupby("arm", sort=False)["accuracy"].mean()]
            for (label, group), cell in study.table("cells").groupby(["label", "group"])
        ]
        empty = study.small_cells("test").query("records == 0")
        rows += [[c.label, c.group, 0, *[""] * len(study.arms)] for c in empty.itertuples()]
        rows.sort(key=lambda row: row[:2])
        header = ["class", "group", "test records", *study.arms]
        title = "Accuracy of each class within each group"
        yield Table("by-class-and-group", title, "Means over the repeats.", header, rows)


def fairness(study: Results) -> Iterator[Table]:
    rows = []
    for column, value in study.summary["privileged"].items():
        key = f"{column}={value}"
        cells = [means(study.values("accuracy"))]
        cells += [means(study.values(name, "group", key), "plain") for name in DIFFERENCES]
        rows += [[key, arm, *(column[arm] for column in cells)] for arm in study.arms]
    if rows:
        header = ["privileged", "arm", "accuracy", *(n.replace("_", " ") for n in DIFFERENCES)]
        note = (
            "Computed by AIF360, each as unprivileged minus privileged, so 0 is parity. The "
            f"favourable class is {study.summary['favourable']}. {OVER_REPEATS}"
        )
        yield Table("fairness", "Fairness", note, header, rows)


def selection(study: Results) -> Iterator[Table]:
    if not study.has("selection"):
        return
    rows = []
    for (arm, number), scores in study.table("selection").groupby(["arm", "candidate"], sort=False):
        choices = study.arms[arm]["candidates"][number]
        rows.append([arm, ", ".join(f"{key} {value}" for key, value in choices.items())])
        for _, by in scores.groupby("selected_by"):
            rows[-1] += [Number.over(by["score"]), int(by["chosen"].sum())]
    header = ["arm", "candidate", "mean accuracy", "times chosen"]
    header += ["worst-group accuracy", "times it would be chosen"]
    yield Table(
        "selection", "Model selection", f"On validation records. {OVER_REPEATS}", header, rows
    )


def clusters(study: Results) -> Iterator[Table]:
    if not study.has("clusters"):
        return
    rows = [
        [arm, round(found["small"].mean()), Number.over(found["small"] / found["records"])]
        + [Number.over(found[name]) for name in ("precision", "recall") if study.summary["groups"]]
        for arm, found in study.table("clusters").groupby("arm", sort=False)
    ]
    header = ["arm", "records", "share of training", "precision", "recall"][: len(rows[0])]
    note = OVER_REPEATS
    if study.summary["groups"]:
        note += (
            f" Precision and recall are for the records whose {study.summary['groups'][0]} is not "
            "the most common one in their class."
        )
    yield Table("clusters", "What TAB's small cluster caught", note, header, rows)
