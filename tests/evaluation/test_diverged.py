"""A model whose scores are not finite has no predictions, no metrics, and wins nothing."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from invented import Arm, invented, page_of

import evenslice
from evenslice.evaluation.ensemble import aggregate, as_predictions
from evenslice.evaluation.selection import select
from evenslice.reporting.advice_file import advice_file
from evenslice.reporting.figures import FIGURES
from evenslice.reporting.numbers import Number
from evenslice.reporting.tables import tables_of
from evenslice.reporting.terminal import headline

CELLS = {"no|a": (90, 90), "no|b": (30, 30), "yes|a": (30, 30), "yes|b": (30, 30)}
WILD = {"learning_rate": 1e30}
BLOW_UP = """
def blow_up(network, forgotten, kept):
    for weight in network.parameters():
        weight.data *= 1e30
"""


@pytest.mark.parametrize("rule", ["softmax", "vote", "logits"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_one_shard_that_diverged_leaves_the_ensemble_no_predictions(rule, bad):
    logits = np.zeros((3, 4, 2))
    logits[1, 2, 0] = bad
    assert as_predictions(aggregate(logits, rule), ["a", "b"]).isna().all(axis=None)


def test_a_candidate_that_diverged_loses_even_to_one_that_is_always_wrong():
    predicted = [np.array([np.nan] * 3, object), np.array(["b"] * 3)]
    found = select(pd.DataFrame({"label": ["a"] * 3}), predicted)
    assert found["chosen"] == {"mean": 1, "worst-group": 1} and found["scores"]["mean"] == [None, 0]


def test_an_arm_that_diverges_in_one_repeat_has_no_figure_in_the_report():
    """In the other repeat it makes no error at all."""
    arms = {"fine": Arm([0.2] * 4), "wild": Arm([0] * 4, kind="sharded", diverges=(1,))}
    study = invented(CELLS, arms, repeats=2)
    advice = advice_file(study)
    assert advice["arm"] == "fine" and advice["arms"]["wild"]["test_error"] is None
    assert "Training diverged in `wild`" in headline([study])
    marks = study.metrics.query("metric == 'diverged' and value == 1")
    assert {*zip(marks["arm"], marks["repeat"], strict=True)} == {("wild", 1)}
    seen = 0
    for table in (one for one in tables_of(study) if one.topic.name != "COSTS"):
        for row in table.rows:
            for heading, cell in zip(table.header, row, strict=True):
                is_theirs = isinstance(cell, Number) and "wild" in (heading, *row[:2])
                if is_theirs and heading not in {"retraining time", "deletion cost"}:
                    assert str(cell) == "diverged", (table.name, heading)
                    seen += 1
    assert seen > 20
    for name in ("error-against-time", "errors", "cells", "groups"):
        drawn = FIGURES[name][1](study)
        ticks = [label.get_text() for label in drawn.figure.axes[0].get_yticklabels()]
        assert "wild (diverged)" in ticks and "wild" not in drawn.description


def test_a_study_in_which_every_arm_diverged_still_has_a_page():
    study = invented(CELLS, {name: Arm([0] * 4, diverges=(0,)) for name in "ab"})
    assert "no arm can be served" in page_of(study) and advice_file(study)["arm"] is None


@pytest.mark.slow
def test_a_run_says_what_diverged_and_publishes_no_number_for_it(project):
    arms = {
        "searched": {"grid": {"learning_rate": [1e30, 0.05]}},
        "hopeless": {"grid": {"learning_rate": [1e30, 1e29]}},
        "wild": {"shards": 2, "training": WILD, "methods": ["tab"]},
        "ascent": {"unlearning": "own:blow_up"},
    }
    Path("own.py").write_text(BLOW_UP)
    project.prepare(arms, {"groups": ["sex", "ward"]}, rehearsal={"requests": 4}).build("figures")
    said = " ".join(project.output.split())
    assert "Training diverged in `hopeless` and `wild`" in said
    assert "grid of `searched`, training diverged with learning_rate 1e+30" in said
    assert "`ascent` diverged in the rehearsal" in said

    for study, lost in [
        ("s", {"hopeless", "wild"}),
        ("s-rehearsed", {"hopeless", "wild", "ascent"}),
    ]:
        for arm, rows in project.result("predictions", study).groupby("arm"):
            missing = rows.filter(regex="predicted|probability").isna()
            assert (missing == (arm in lost)).all(axis=None)
        metrics = project.result("metrics", study)
        measured = {*metrics[metrics["arm"].isin(lost)].dropna()["metric"]}
        unaffected = {"diverged", "error_retrained", "membership_margin"}
        unaffected |= {"membership_auc_before", "membership_auc_retrained"}
        unaffected |= {"forget_accuracy_retrained", "retain_accuracy_retrained"}
        assert all(name.endswith(("cost", "seconds")) for name in measured - unaffected)
    assert json.loads(Path("results/s/study.json").read_text())["arms"]["searched"]["chosen"] == [1]
    fairness = Path("reports/tables/s/fairness.tex").read_text()
    assert fairness.count("wild & diverged & diverged & diverged & diverged") == 2
    trace = Path("reports/tables/s/trace.tex").read_text()
    assert re.search(r"ascent & diverged & \S*0\.\d{3}", trace), "the AUC before is known"
    assert "sex=" in (page := project.page) and "ward=" in page.split("/s/fairness")[1]
    with pytest.raises(evenslice.EvensliceError, match="wild of s has no predictions"):
        evenslice.predict("s", "patients.csv", arm="wild")


@pytest.mark.slow
def test_serving_passes_over_a_candidate_that_diverged_and_refuses_an_arm_that_did(project):
    arms = {"plain": {"training": {"learning_rate": 0.05}}, "wild": {"training": WILD}}
    arms["searched"] = {"grid": {"learning_rate": [1e30, 0.05]}}
    project.prepare(arms, {"validation": 0.3}).serve("searched").serve("plain", "other")
    project.cli("run", "serve")
    risks = [evenslice.load(f"served/{n}").predict_proba(project.table) for n in ("risk", "other")]
    assert (risks[0] == risks[1]).all()
    assert "training diverged" in project.serve("wild", "wild").cli("run", "serve", status=1)
    assert not list(Path("served").glob("wild/*"))
