"""How each served model does on held-out records."""

from collections.abc import Iterator

import numpy as np

from evenslice.evaluation.served import Catches, Night, ServedReport
from evenslice.reporting.numbers import ABOUT, Number, Unit
from evenslice.reporting.results import Results
from evenslice.reporting.service import all_catches, catches_by_class, rates_of
from evenslice.reporting.tables.table import Cell, Table
from evenslice.reporting.wording import name_of, quoted

# With more classes, a matrix is mostly zeros, and is listed instead.
WIDEST_MATRIX = 10
WEAKEST_CLASSES = 5
_CATCHES = ["to catch", "caught", "recall", "false alarms", "false alarm rate", "precision"]


def _cells(study: Results, served: ServedReport, found: Catches) -> list[Cell]:
    rates = rates_of(study, served, found)
    cells: list[Cell] = [found["records"], found["caught"], rates.recall]
    if not found["others"]:  # with more than two classes, a group has no false alarms
        return [*cells, "", "", ""]
    return [*cells, found["false_alarms"], rates.false_alarm_rate, rates.precision]


def catches(study: Results) -> Iterator[Table]:
    for served in study.served:
        among = [("all", all_catches(served)), *served.get("groups", {}).items()]
        note = f"On {served['split']} records, with 95% intervals."
        if (positive := served["positive"]) is not None:
            note += f" The records to catch are those of {name_of('class', positive)}. The false"
            note += " alarm rate is the share of the others that it takes for them."
        else:
            tested = [(k, one) for k, one in catches_by_class(served).items() if one["records"]]
            tested.sort(key=lambda pair: pair[1]["caught"] / pair[1]["records"])
            among += [(name_of("class", k), one) for k, one in tested[:WEAKEST_CLASSES]]
            note += " The classes are those with the least recall."
        rows = [[name, *_cells(study, served, found)] for name, found in among]
        title = f"What {quoted(served['name'])} catches"
        yield Table(f"served-{served['name']}-catches", title, note, ["among", *_CATCHES], rows)


def nights(study: Results) -> Iterator[Table]:
    for served in (one for one in study.served if one.get("nights")):
        past = served["nights"]
        groups = sorted({key for night in past for key in night.get("group_aucs", {})})
        header = ["night", "version", "rows", "AUC", "recall", "precision", "balanced error"]
        header += [f"AUC: {key}" for key in groups]
        rows: list[list[Cell]] = []
        for night in reversed(past):
            figures = _figures_of(night, groups, is_blurred=night is not past[-1])
            rows.append([night["date"], night.get("version", ""), *figures])
            for version in reversed(night.get("earlier_versions", [])):
                rows.append([night["date"], version, *[""] * len(figures)])
        note = "The first row is the model in service. The figures are on validation records"
        note += ", but the balanced error is on test records." if served["split"] == "test" else "."
        if len(past) > 1:
            note += (
                f" {ABOUT} marks a figure that was moved at random, by about one record, when its "
                "model was replaced. Otherwise two nights could give a deleted record away."
            )
        if len(rows) > len(past):
            note += " A version with no figures was replaced on the same day."
        title = f"The nights of {quoted(served['name'])}"
        yield Table(f"served-{served['name']}-nights", title, note, header, rows)


def _figures_of(night: Night, groups: list[str], is_blurred: bool) -> list[Cell]:
    """A cell is empty if the night had too few records for it, or is from an earlier release."""

    def cell(value: float | None, unit: Unit) -> Cell:
        return "" if value is None else Number(value, unit=unit, is_blurred=is_blurred)

    return [
        night.get("rows", ""),
        cell(night.get("auc"), "plain"),
        cell(night.get("recall"), "percent"),
        cell(night.get("precision"), "percent"),
        cell(night["balanced_error"], "whole percent"),
        *(cell(night.get("group_aucs", {}).get(key), "plain") for key in groups),
    ]


def confusions(study: Results) -> Iterator[Table]:
    for served in study.served:
        counts, classes = np.array(served["confusion"]), served["classes"]
        header, cells = [f"said {quoted(label)}" for label in classes], counts.tolist()
        if len(classes) > WIDEST_MATRIX:
            header = [*_CATCHES, "most often mistaken for", "times"]
            mistakes = counts - np.diag(counts.diagonal())
            cells = [
                [
                    *_cells(study, served, found),
                    classes[row.argmax()] if row.any() else "",
                    row.max(),
                ]
                for found, row in zip(catches_by_class(served).values(), mistakes, strict=True)
            ]
        rows = [[label, *row] for label, row in zip(classes, cells, strict=True)]
        title, note = f"What {quoted(served['name'])} confuses", f"On {served['split']} records."
        yield Table(
            f"served-{served['name']}-confusion", title, note, ["true class", *header], rows
        )


def calibrations(study: Results) -> Iterator[Table]:
    for served in (one for one in study.served if one["calibration"]):
        rows: list[list[Cell]] = [
            [Number(one["predicted"]), Number(one["observed"]), one["records"]]
            for one in served["calibration"]
        ]
        title = f"Calibration of {quoted(served['name'])}"
        note = f"On {served['split']} records, in bins by probability."
        header = ["probability given", "came true", "records"]
        yield Table(f"served-{served['name']}-calibration", title, note, header, rows)
