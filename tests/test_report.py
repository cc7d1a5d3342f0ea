import re
from pathlib import Path

import pandas as pd
import pytest
from project import SISA

import evenslice
from evenslice.config.settings import Report
from evenslice.reporting.advice import advise
from evenslice.reporting.cautions import data_cautions
from evenslice.reporting.figures.style import line_styles
from evenslice.reporting.findings import change
from evenslice.reporting.numbers import Number
from evenslice.reporting.results import Results
from evenslice.store.spreadsheets import to_csv

# kind, worst-class error on validation and on test records, and the cost of 1 and of 20 requests
ARMS = {
    "monolith": ("monolith", 0.10, 0.10, 1.0, 1.0),
    "sisa": ("sharded", 0.80, 0.01, 0.16, 0.93),
    "even": ("even", 0.15, 0.15, 0.19, 1.0),
    "beaten": ("sharded", 0.90, 0.90, 0.20, 0.95),
}


class Invented(Results):
    def __init__(self, records=1_000, **report):
        super().__init__("s", Report(**report))
        self.summary = {"repeats": 1, "splits": {"validation": 1}, "groups": [], "sizes": [{}]}
        self.summary["training_records"] = {"a": 1}
        self.summary["arms"] = {
            n: {"kind": a[0], "settings": {"shards": 5}} for n, a in ARMS.items()
        }
        self.metrics = pd.DataFrame(
            {"arm": arm, "repeat": 0, "selected_by": "mean", "split": split, "scope": scope}
            | {"key": key, "metric": metric, "value": values[at], "n": records}
            for arm, values in ARMS.items()
            for split, at in [("validation", 1), ("test", 2)]
            for scope, key, metric in [
                ("overall", "all", "worst_class_error"),
                ("class", "a", "error"),
            ]
        )

    def batch_costs(self, requests):
        return pd.Series({arm: values[3 if requests == 1 else 4] for arm, values in ARMS.items()})


def test_advice_is_chosen_on_validation_records_within_the_budget():
    advice = advise(Invented())
    assert (advice.arm, advice.config) == ("even", "arms:\n  even: {shards: 5}\n")
    assert "monolith reaches 10.0%" in advice.reasons[0]
    assert "sisa (80.0%, 16.0%), even (15.0%, 19.0%) and monolith (10.0%" in advice.reasons[-2]
    assert advise(Invented(cost_budget=0.17)).arm == "sisa"


def test_advice_names_its_records_and_a_tie_goes_to_the_cheaper_arm(monkeypatch):
    monkeypatch.setitem(ARMS, "cheaper", ("even", 0.15, 0.5, 0.18, 1.0))
    advice = advise(Invented())
    assert advice.arm == "cheaper"
    assert "on validation records: 15.0%" in advice.verdict
    assert advice.verdict.endswith("from that of even.")


def test_large_batches_call_for_a_monolith():
    assert advise(Invented(requests_at_once=20)).verdict.startswith("Retrain a monolith")


def test_little_data_gives_no_advice():
    advice = advise(Invented(records=4))
    assert advice.arm is None and "validation data is too small" in advice.verdict


@pytest.mark.parametrize(("records", "arm"), [(4, "sisa"), (1_000, "even")])
def test_the_verdict_names_an_arm_that_serves_the_worst_group_better(records, arm):
    study = Invented(records)
    study.summary["groups"] = ["sex"]
    groups = study.metrics.query("scope == 'overall'").assign(metric="worst_group_accuracy")
    groups["value"] = groups["arm"].map({"monolith": 0.7}).fillna(0.2)
    study.metrics = pd.concat([study.metrics, groups], ignore_index=True)
    assert advise(study).verdict.endswith(
        f"validation accuracy is 20.0% with {arm}, and 70.0% with monolith."
    )


@pytest.mark.parametrize("sharded", [5, 6, 40])
def test_no_two_arms_are_drawn_alike(monkeypatch, sharded):
    for number in range(sharded):
        monkeypatch.setitem(ARMS, f"sisa-{number}", ARMS["sisa"])
    styles = line_styles(Invented())
    assert len({tuple(style.values()) for style in styles.values()}) == len(ARMS)


@pytest.mark.parametrize(
    ("after", "words"),
    [
        ([0.3, 0.41, 0.5], "rises from 20.0% to 40.3%"),
        ([0.0, 0.5, 0.2], "does not clearly change"),
        ([0.4, 0.5, 0.6], "goes from 20.0% to 50.0% (by the same amount"),
    ],
)
def test_a_finding_rests_on_the_paired_interval(after, words):
    assert change(pd.DataFrame({"a": [0.1, 0.2, 0.3], "b": after}), "a", "b").startswith(words)


def test_a_bootstrap_interval_shows_its_ends_even_if_symmetric():
    assert str(Number(0.2, 0.1, 0.3, by_ends=True)) == "20.0% (10.0 to 30.0)"


@pytest.mark.parametrize(
    ("methods", "rare", "warns"),
    [(["tab"], 10, True), (["tab"], 90, False), (["tab", "logit-adjustment"], 10, False)],
)
def test_tab_alone_on_imbalanced_classes_gets_a_caution(methods, rare, warns):
    study = Invented()
    study.summary["training_records"] = {"a": 100, "b": rare}
    study.summary["records"] = {"notes": [], "classes": ["a"]}
    study.summary["arms"] = {"mine": {"methods": methods, "diverged": False}}
    assert any("methods of mine" in note for note in data_cautions(study)) == warns


def test_labels_stay_text_everywhere(project):
    project.prepare({"<i>": {"methods": ["tab", "costs"]}, "$\\bad{$": SISA}, {"groups": ["ward"]})
    names = {"yes": "=1+1", "no": "<b>", "north": "$\\x{$", "south": "a/b", "east": "_50% & up"}
    project.write_table(project.table.replace(names)).build("figures")
    page = project.page
    assert "&lt;b&gt;" in page and "<b>" not in page and "<i>" not in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert "Too few test records to judge" in page and "not calibrated" in page
    assert "From TAB&#39;s small cluster" not in page
    assert "'=1+1," in Path("reports/tables/s/by-class.csv").read_text()
    assert r"ward=\_50\% \& up" in Path("reports/tables/s/by-group.tex").read_text()
    drawn = {path.stem for path in Path("reports/figures/s").glob("*.png")}
    assert drawn >= {"errors", "groups", "cells", "fairness", "precision-recall", "histories"}
    assert set(evenslice.predict("s", "patients.csv", arm="<i>")["predicted"]) <= {"=1+1", "<b>"}


def test_csv_guards_formulas_but_not_numbers():
    cells = pd.DataFrame({"=a": ["=1+1", "-1", "-1+2", "@x", "007"], "b": [-1.5] * 5})
    lines = to_csv(cells).decode().splitlines()
    assert [line.split(",")[0] for line in lines] == ["'=a", "'=1+1", "-1", "'-1+2", "'@x", "007"]
