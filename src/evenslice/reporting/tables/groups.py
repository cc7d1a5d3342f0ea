"""Tables on groups: the worst off, fairness, model selection and TAB's clusters."""

from collections.abc import Iterator

from evenslice.config.methods import PROTECT, describe
from evenslice.evaluation.fairness import DIFFERENCES
from evenslice.evaluation.outcomes import Outcomes
from evenslice.reporting.numbers import Number
from evenslice.reporting.published import published
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import WITH_INTERVALS, Cell, Column, Table, with_intervals
from evenslice.reporting.wording import candidate_name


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
    # TAB's results are given as it gave them: with standard deviations, and with a worst group of
    # any size.
    has_deviations = is_published or mean == "weighted_accuracy"

    def accuracies(title: str, selected_by: str) -> dict[str, Number]:
        arms = [name for name, arm in study.arms.items() if arm["settings"].get("grid")]
        arms = list(study.arms) if selected_by == "mean" else arms
        if has_deviations:
            metric = mean if title == "mean" else "worst_group_accuracy"
            values = study.values(metric, selected_by=selected_by)
            return {
                arm: Number.with_deviation(values[arm].mean(), values[arm].std()) for arm in arms
            }
        error = Outcomes.error if title == "mean" else Outcomes.worst_error
        outcomes = study.outcomes(selected_by)
        return with_intervals({arm: error(outcomes[arm]).complement() for arm in arms})

    columns: list[Column] = []
    blank: dict[str, Cell] = dict.fromkeys(study.arms, "")
    for at, title in enumerate(["worst group", "mean"]):
        columns.append((title, blank | accuracies(title, "mean")))
        if is_published:
            cells = {arm: _published(found[at]) for arm, found in theirs.items() if found}
            columns.append((f"{title}, published", blank | cells))
        if study.has("selection"):
            chosen = accuracies(title, "worst-group")
            columns.append((f"{title}, if chosen by worst group", blank | chosen))
    note = WITH_INTERVALS
    if has_deviations:
        note = "Accuracy, with its standard deviation (sd) over the repeats."
    note += " A group is a class within a value of a group column, or a class where there is none."
    if study.has_many_classes and not has_deviations:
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
        rows: list[list[Cell]] = []
        for (label, group), members in study.test_records.strata.items():
            recalls = [Number.of(one.recall(label, group)) for one in study.outcomes().values()]
            rows.append([label, group, len(members), *recalls])
        empty = study.small_cells("test").query("records == 0")
        rows += [
            [cell.label, cell.group, 0, *[""] * len(study.arms)] for cell in empty.itertuples()
        ]
        rows.sort(key=lambda row: row[:2])
        header = ["class", "group", "test records", *study.arms]
        title = "Accuracy of each class within each group"
        yield Table("by-class-and-group", title, WITH_INTERVALS, header, rows)


def fairness(study: Results) -> Iterator[Table]:
    rows: list[list[Cell]] = []
    accuracies = {arm: one.error().complement() for arm, one in study.outcomes().items()}
    for column, value in study.summary["privileged"].items():
        key = f"{column}={value}"
        cells = [with_intervals(accuracies)]
        cells += [with_intervals(study.fairness(name, column), "plain") for name in DIFFERENCES]
        rows += [[key, arm, *(column[arm] for column in cells)] for arm in study.arms]
    if rows:
        header = ["privileged", "arm", "accuracy", *(n.replace("_", " ") for n in DIFFERENCES)]
        note = (
            "AIF360's differences, each as unprivileged minus privileged, so 0 is parity. The "
            f"favourable class is {study.summary['favourable']}. {WITH_INTERVALS}"
        )
        yield Table("fairness", "Fairness", note, header, rows)


def selection(study: Results) -> Iterator[Table]:
    if not study.has("selection"):
        return
    rows = []
    for (arm, number), scores in study.table("selection").groupby(["arm", "candidate"], sort=False):
        rows.append([arm, candidate_name(study.arms[arm], number)])
        for _, by in scores.groupby("selected_by"):
            rows[-1] += [
                Number(by["score"].mean(skipna=False), missing="diverged"),
                int(by["chosen"].sum()),
            ]
    header = ["arm", "candidate", "mean accuracy", "times chosen"]
    header += ["worst-group accuracy", "times it would be chosen"]
    note = "The scores that chose, on validation records. Means over the repeats."
    yield Table("selection", "Model selection", note, header, rows)


def clusters(study: Results) -> Iterator[Table]:
    if not study.has("clusters"):
        return
    rows = [
        [arm, round(found["small"].mean()), Number.over(found["small"] / found["records"])]
        + [Number.over(found[name]) for name in ("precision", "recall") if study.summary["groups"]]
        for arm, found in study.table("clusters").groupby("arm", sort=False)
        if arm not in study.diverged
    ]
    if not rows:
        return
    header = ["arm", "records", "share of training", "precision", "recall"][: len(rows[0])]
    note = "On training records. Means over the repeats, with 95% intervals."
    if study.summary["groups"]:
        note += (
            f" Precision and recall are for the records whose {study.summary['groups'][0]} is not "
            "the most common one in their class."
        )
    yield Table("clusters", "What TAB's small cluster caught", note, header, rows)
