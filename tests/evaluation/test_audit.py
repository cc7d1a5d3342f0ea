"""Approximate unlearning in a rehearsal, and the audit of what it leaves behind."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pages import blocks
from project import Project, patients
from ruamel.yaml import YAML
from safetensors.numpy import load_file
from sklearn.metrics import roc_auc_score

import evenslice
from evenslice.config.loading import validate
from evenslice.config.settings import Report
from evenslice.errors import EvensliceError
from evenslice.evaluation.membership import AUCS, FORGOTTEN, confidence, membership_metrics
from evenslice.reporting.advice import advise
from evenslice.reporting.figures.rehearsal import trace_against_cost
from evenslice.reporting.page import render_page
from evenslice.reporting.results import load_studies
from evenslice.reporting.tables import tables_of
from evenslice.reporting.tables.trace import accuracies, trace, trace_by_class
from evenslice.reporting.terminal import headline

AFTER = "s-rehearsed"
OWN = """
import torch

def shrink(network, forgotten, kept, factor=0.5):
    assert (len(forgotten), forgotten.inputs.shape[1:]) == (3, kept.inputs.shape[1:])
    network(forgotten.inputs)
    with torch.no_grad():
        for weight in network.parameters():
            weight *= factor

def other(network, forgotten, kept):
    return "done"
"""


@pytest.fixture(scope="module")
def memorised(tmp_path_factory):
    """The labels are noise, so all that a model can learn is its own records."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(700, 12)).round(3)).add_prefix("x")
    table = table.assign(id=range(700), stroke=random.choice(["yes", "no"], 700))
    ways = {
        "exact": "exact",
        "none": "none",
        "fine-tune": {"fine-tune": {"epochs": 20, "learning_rate": 0.03}},
        "gradient-ascent": {"gradient-ascent": {"epochs": 8, "learning_rate": 0.01, "ascent": 0.3}},
        "scrub": {"scrub": {"epochs": 8, "learning_rate": 0.01, "forget_passes": 5}},
        "salun": {"salun": {"epochs": 8, "learning_rate": 0.02}},
        "ssd": {"ssd": {"selection": 1.5, "dampening": 0.5}},
    }
    arms = {name: {"unlearning": way} for name, way in ways.items()}
    arms |= {name: {"model": name} for name in ("trees", "tally")}
    project = Project(tmp_path_factory.mktemp("memorised")).write_table(table)
    project.configure(
        arms,
        model={"hidden": [128], "dropout": 0},
        training={"epochs": 60, "batch_size": 128, "learning_rate": 0.02},
        rehearsal={"requests": 150},
    )
    return project.build("results")


def test_an_overfitted_model_shows_a_trace_until_it_is_retrained(memorised):
    before, after, retrained, margin = (
        memorised.metric(name, study=AFTER) for name in [*AUCS.values(), "membership_margin"]
    )
    assert after["none"] == before["none"] > 0.5 + 3 * margin["none"]
    assert after["exact"] == retrained["none"]
    for arm in ("exact", "trees", "tally"):
        # One and a half margins are three standard errors.
        assert abs(after[arm] - 0.5) < 1.5 * margin[arm]
        assert before[arm] > 0.5 + margin[arm]
    for label in ("yes", "no"):
        assert memorised.metric("membership_auc", "class", label, AFTER)["none"] > 0.7


@pytest.mark.parametrize("arm", ["fine-tune", "gradient-ascent", "scrub", "salun", "ssd"])
def test_each_method_weakens_the_trace_for_less_than_retraining(memorised, arm):
    auc, cost, agreement = (
        memorised.metric(name, study=AFTER)
        for name in ("membership_auc", "rehearsal_cost", "agreement")
    )
    assert auc[arm] < auc["none"] - 0.03
    assert 0 == cost["none"] < cost[arm] < cost["exact"]
    assert agreement[arm] < agreement["exact"] == 1
    errors = memorised.metric("error", study=AFTER)
    assert memorised.metric("error_retrained", study=AFTER)[arm] == errors["exact"]


def test_the_three_accuracies_stand_against_retraining(memorised):
    forget, exact, retain = (
        memorised.metric(name, study=AFTER)
        for name in ("forget_accuracy", "forget_accuracy_retrained", "retain_accuracy")
    )
    assert forget["none"] > 0.95 and retain["exact"] > 0.95
    assert 0.35 < forget["exact"] == exact["none"] < 0.65
    traces = memorised.result("traces", AFTER).query("arm == 'none'")
    assert len(traces) == 150 and (traces["confidence"] > 0).mean() == forget["none"]
    (study,) = load_studies(["s", AFTER], Report(), memorised.folder)
    (table,) = accuracies(study)
    gaps = {row[0]: row[2] for row in table.rows}
    assert gaps["none"].value == pytest.approx(forget["none"] - exact["none"])
    assert gaps["none"].low > 0.3 and gaps["exact"].value == 0
    assert "Points of accuracy on the deleted records" in headline([study])


def test_salun_changes_only_the_salient_half_of_the_weights(memorised):
    old, new = (
        load_file(
            memorised.folder / found.query("arm == 'salun' and role == 'model'")["path"].item()
        )
        for found in (memorised.result("checkpoints", study) for study in ("s", AFTER))
    )
    changed = np.concatenate([(old[name] != new[name]).ravel() for name in old if ".body." in name])
    assert 0.45 < changed.mean() <= 0.5


def test_a_real_request_costs_an_approximate_arm_a_retraining(memorised):
    for study in ("s", AFTER):
        costs = memorised.metric("deletion_cost", study=study)
        assert costs["fine-tune"] == costs["none"] == costs["exact"]


def test_the_report_shows_the_audit_and_advises_no_approximate_arm(memorised):
    (study,) = load_studies(["s", AFTER], Report(), memorised.folder)
    tables = {table.name: table for make in (trace, trace_by_class) for table in make(study)}
    left = {row[0]: row[1] for row in tables["trace"].rows}
    assert left["exact"].low < 0.5 < left["exact"].high < left["none"].low
    assert {row[0] for row in tables["trace-by-class"].rows} == {"yes", "no"}
    assert f"none: {left['none'].alone} at a cost of 0" in trace_against_cost(study).description
    advice = advise(study)
    exact = {arm for arm, standing in advice.standings.items() if standing != "ruled out"}
    assert exact == {"exact", "trees", "tally"} and advice.arm in exact


def test_an_audit_leads_with_the_trace_and_shows_errors_after_the_deletion(memorised):
    (study,) = load_studies(["s", AFTER], Report(), memorised.folder)
    tables = tables_of(study)
    page, terminal = render_page([study], {"s": tables}, {"s": []}), headline([study])
    assert "a trace of them remains in `none`" in terminal
    for text in (page, terminal):
        assert text.index("AUC after") < text.index("false alarm")
    assert "What sharding loses" not in page
    (summary,) = (table for table in tables if table.name == "headline")
    untouched = next(row for row in summary.rows if row[0] == "none")
    assert summary.header[-1] == "rehearsal cost" and untouched[-1].value == 0
    after = memorised.metric("balanced_error", study=AFTER)
    assert [row[3].value for row in summary.rows] == pytest.approx([*after[[*study.arms]]])


@settings(max_examples=20)
@given(st.lists(st.integers(0, 5), min_size=1), st.lists(st.integers(0, 5), min_size=1))
def test_the_auc_is_that_of_scikit_learn(forgotten, held_out):
    rows = pd.DataFrame({"split": [FORGOTTEN] * len(forgotten) + ["test"] * len(held_out)})
    rows = rows.assign(label="a", **dict.fromkeys(AUCS, forgotten + held_out))
    expected = roc_auc_score(rows["split"] == FORGOTTEN, forgotten + held_out)
    assert next(membership_metrics(rows, {})).value == pytest.approx(expected)


def test_doubt_about_a_whole_class_is_no_trace_and_the_margin_covers_chance():
    random, inside = np.random.default_rng(0), []
    labels = np.repeat(["rare", "common", "rare", "common"], [30, 5, 20, 200])
    rows = pd.DataFrame({"label": labels, "split": np.repeat([FORGOTTEN, "test"], [35, 220])})
    for _ in range(60):
        sure = random.normal(size=len(rows)) + 5 * (labels == "common")
        found = membership_metrics(rows.assign(**dict.fromkeys(AUCS, sure)), {})
        overall = {one.metric: one.value for one in found if one.scope == "overall"}
        inside.append(abs(overall["membership_auc"] - 0.5) < overall["membership_margin"])
    assert 0.85 < np.mean(inside) < 1


def test_near_certainties_are_not_a_tie():
    low, high = confidence(np.array([[1, 1e-20], [1, 1e-30]]), np.array([0, 0]))
    assert low < high


@pytest.mark.slow
def test_own_code_is_in_the_key_and_only_shards_that_held_a_request_change(project):
    Path("own.py").write_text(OWN)
    arms = {"own": {"unlearning": "own:shrink"}, "sharded": {"shards": 4, "unlearning": "ssd"}}
    project.prepare(arms, rehearsal={"requests": 3}).build("results")
    before, after = (
        project.result("checkpoints", s).query("role == 'model'") for s in ("s", AFTER)
    )
    old, new = (load_file(one["path"].iloc[0]) for one in (before, after))
    assert all((new[name] == old[name] / 2).all() for name in old if ".body." in name)

    places, staying = (
        project.result("assignments", s).query("arm == 'sharded'") for s in ("s", AFTER)
    )
    changed = after[~after["path"].isin(before["path"])].query("arm == 'sharded'")
    assert set(changed["shard"]) == set(places["shard"][~places["id"].isin(staying["id"])])

    Path("own.py").write_text(OWN.replace("0.5", "0.25"))
    assert len(project.build("results").trained) == 1
    with pytest.raises(EvensliceError, match="own:other must change the network's weights"):
        project.configure({"own": {"unlearning": "own:other"}}, rehearsal={"requests": 3}).build(
            "train"
        )


def test_the_documented_way_to_unlearn_runs(project):
    Path("relabel.py").write_text(blocks("guides/extending.md", "python")[1])
    project.prepare(**YAML(typ="safe").load(blocks("guides/extending.md", "yaml")[1])).build(
        "results"
    )
    assert 0 < project.metric("rehearsal_cost", study=AFTER)["relabelled"] < 1


@pytest.mark.slow
def test_fine_tuning_keeps_the_loss_of_its_arm(project):
    table = patients(400).assign(stroke=np.where(np.arange(400) % 10, "no", "yes"))
    tuning = {"unlearning": {"fine-tune": {"epochs": 3, "learning_rate": 0.02}}}
    arms = {"plain": tuning, "adjusted": tuning | {"methods": ["logit-adjustment", "tab"]}}
    project.write_table(table).configure(arms, rehearsal={"requests": 3, "among": "majority"})
    risks = project.build("results").result("predictions", AFTER).groupby("arm")["probability_yes"]
    assert risks.mean()["plain"] < 0.2 < 0.35 < risks.mean()["adjusted"]
    assert project.metric("membership_auc", "class", "yes", AFTER).empty


@pytest.mark.parametrize(
    ("arm", "more", "message"),
    [
        ({"unlearning": "finetune"}, {}, 'Did you mean "fine-tune"'),
        ({"unlearning": None}, {}, "give one name"),
        ({"unlearning": {"ssd": {"epochs": 1}}}, {}, 'ssd has no setting "epochs"'),
        ({"unlearning": {"scrub": {"rounds": 0}}}, {}, "scrub.rounds must be a whole number"),
        ({"unlearning": "scrub", "grid": {"scrub.epochs": [1]}}, {}, "sweep: {unlearning"),
        ({"unlearning": "ssd", "model": "trees"}, {}, "unlearning: .* neural"),
        ({"unlearning": "ssd"}, {"rehearsal": None}, "unlearning: .* rehearsal"),
        ({"unlearning": "none"}, {"serve": {"x": {"study": "s", "arm": "a"}}}, "serve.x.arm"),
    ],
)
def test_what_cannot_work_is_refused(project, arm, more, message):
    project.configure({"a": arm}, rehearsal=more.get("rehearsal", {"requests": 1}))
    with pytest.raises(EvensliceError, match=message):
        validate(project.config | {"serve": more.get("serve", {})})


@pytest.mark.slow
def test_a_real_request_is_exact_and_reaches_what_was_unlearned(project):
    arms = {
        "tuned": {"slices": 2, "unlearning": "scrub"},
        "searched": {"unlearning": "ssd", "grid": {"learning_rate": [0.01, 0.1]}},
    }
    project.prepare(arms, rehearsal={"requests": 4}, keep="final").build("results")
    trained, staying = (project.result("assignments", study)["id"] for study in ("s", AFTER))
    # The rehearsal has "unlearned" this record, and so only seems to be rid of it.
    record = project.table.set_index("id", drop=False).loc[trained[~trained.isin(staying)].iloc[0]]
    assert "artifacts" in project.traces_of(record)
    project.list_ids(record["id"])
    with pytest.raises(EvensliceError, match="still holds a record"):
        evenslice.predict(AFTER, "patients.csv", arm="tuned")

    answer = project.ask("forget", "patients", record["id"])
    assert not project.traces_of(record)
    assert any(".unlearned." in path for path in answer["erased"])
    never = project.never_having_seen([record["id"]]).build("results")
    assert project.checkpoint_bytes() == never.checkpoint_bytes()
    assert "Verified" in project.cli("verify", AFTER)
