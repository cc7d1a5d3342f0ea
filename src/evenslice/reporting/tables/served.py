"""How each served model does on held-out records."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evenslice.evaluation.served import Catches, ServedReport
from evenslice.reporting.numbers import Number, Unit
from evenslice.reporting.results import Results
from evenslice.reporting.service import all_catches, catches_by_class, rates_of
from evenslice.reporting.tables.table import Table
from evenslice.reporting.wording import name_of, quoted

# With more classes, a matrix is mostly zeros, and is listed instead.
WIDEST_MATRIX = 10
WEAKEST_CLASSES = 5
_CATCHES = ["to catch", "caught", "recall", "false alarms", "false alarm rate", "precision"]


def _cells(study: Results, served: ServedReport, found: Catches) -> list[Any]:
    rates = rates_of(study, served, found)
    rest = [found["false_alarms"], rates.false_alarm_rate, rates.precision]
    return [
        found["records"],
        found["caught"],
        rates.recall,
        *(rest if found["others"] else [""] * 3),
    ]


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
    def number(value: float | None, unit: Unit) -> Number:
        return Number(np.nan if value is None else value, unit=unit)

    for served in (one for one in study.served if one.get("nights")):
        groups = sorted({key for night in served["nights"] for key in night.get("group_aucs", {})})
        rows = [
            [
                night["date"],
                night.get("version", ""),
                number(night.get("rows"), "count"),
                number(night.get("auc"), "plain"),
                number(night.get("recall"), "percent"),
                number(night.get("precision"), "percent"),
                number(night["balanced_error"], "whole percent"),
                *(number(night.get("group_aucs", {}).get(key), "plain") for key in groups),
            ]
            for night in reversed(served["nights"])
        ]
        header = ["night", "version", "rows", "AUC", "recall", "precision", "balanced error"]
        header += [f"AUC: {key}" for key in groups]
        note = (
            "The latest first. Earlier ones are blurred by about one record. The balanced error is "
            f"on {served['split']} records, and the other shares are on validation records."
        )
        title = f"The nights of {quoted(served['name'])}"
        yield Table(f"served-{served['name']}-nights", title, note, header, rows)


def confusions(study: Results) -> Iterator[Table]:
    for served in study.served:
        counts, classes = np.array(served["confusion"]), served["classes"]
        header, cells = [f"said {quoted(label)}" for label in classes], counts.tolist()
        if len(classes) > WIDEST_MATRIX:
            header = [*_CATCHES, "most often mistaken for", "times"]
            mistakes = counts - np.diag(counts.diagonal())
            cells = [
                [*_cells(study, served, found), classes[row.argmax()] * bool(row.any()), row.max()]
                for found, row in zip(catches_by_class(served).values(), mistakes, strict=True)
            ]
        rows = [[label, *row] for label, row in zip(classes, cells, strict=True)]
        title, note = f"What {quoted(served['name'])} confuses", f"On {served['split']} records."
        yield Table(
            f"served-{served['name']}-confusion", title, note, ["true class", *header], rows
        )


def calibrations(study: Results) -> Iterator[Table]:
    for served in (one for one in study.served if one["calibration"]):
        rows = [
            [Number(one["predicted"]), Number(one["observed"]), one["records"]]
            for one in served["calibration"]
        ]
        title = f"Calibration of {quoted(served['name'])}"
        note = f"On {served['split']} records, in bins by probability."
        header = ["probability given", "came true", "records"]
        yield Table(f"served-{served['name']}-calibration", title, note, header, rows)
