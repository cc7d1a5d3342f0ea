"""Which checkpoints a study trains, what they cost, and what makes one due again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from project import SISA, Project, patients
from safetensors.numpy import load_file

from evenslice.learners.neural.snapshots import doubling_steps, epoch_ends
from evenslice.store import paths


def just_trained(project):
    listed = project.result("checkpoints")
    found = listed[[Path(path).name in project.trained for path in listed["path"]]]
    assert found["path"].nunique() == len(project.trained)
    return found


@pytest.mark.slow
def test_twelve_slices_keep_the_budget_of_five_epochs(project):
    arms = {"union": {"slices": 12}, "apart": {"slices": 12, "union": False}}
    project.write_table(patients(600)).configure(arms, training={"epochs": 5, "batch_size": 32})
    stages = dict(list(project.build("results").result("checkpoints").groupby("arm")))
    for arm, passes in {"union": 10 / 13, "apart": 5}.items():
        assert stages[arm]["steps"].tolist() == np.ceil(stages[arm]["rows"] * passes / 32).tolist()
    records = project.result("assignments")["id"].nunique()
    assert stages["union"]["rows"].iloc[-1] == stages["apart"]["rows"].sum() == records


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    longer = {"training": {"epochs": 8}}
    arms = {
        "monolith": {},
        "tab": {"methods": ["tab"]},
        "grid": {"grid": {"weight_decay": [0, 1, 2]}},
        "random": {"slices": 3},
        "late": {"slices": 3, "placement": "later-slices"},
        "slow": {"training": {"learning_rate": 0.005}},
        "halved": {"methods": [{"tab": {"helper_rate": 0.5}}], "training": {"learning_rate": 0.01}},
        "doubling": longer | {"methods": ["tab"]},
        "ends": longer | {"methods": [{"tab": {"epoch_ends": True}}]},
    }
    project = Project(tmp_path_factory.mktemp("varied"))
    return project.prepare(arms, likelihood={"column": "risk"}).build("results")


def helpers_of(project):
    return project.result("checkpoints").query("role == 'helper'").set_index("arm")


def test_cost_counts_helpers_and_candidates_and_weighs_by_likelihood(varied):
    costs, stages = varied.metric("deletion_cost"), varied.result("checkpoints")
    assert costs[["monolith", "tab", "grid"]].tolist() == pytest.approx([1, 2, 3])
    assert helpers_of(varied)["path"]["tab"] == stages["path"][0]
    late = varied.result("assignments").query("arm == 'late'").merge(varied.table)
    onward = stages.query("arm == 'late'")["steps"].to_numpy()[::-1].cumsum()[::-1]
    expected = np.average(onward[late["slice"]], weights=late["risk"]) / stages["steps"][0]
    assert costs["late"] == pytest.approx(expected) and costs["late"] < costs["random"]


def test_tab_s_helper_can_learn_more_slowly(varied):
    plain = varied.result("checkpoints").query("arm == 'slow'")["path"].item()
    assert helpers_of(varied)["path"]["halved"] == plain


def test_tabs_with_other_snapshots_do_not_share_a_history(varied):
    helpers = helpers_of(varied)
    last = helpers["steps"]["doubling"]
    for arm, steps in {"doubling": doubling_steps(last), "ends": epoch_ends(last, 8)}.items():
        history = pd.read_parquet(varied.folder / paths.beside("histories", helpers["path"][arm]))
        assert list(history.filter(like="loss_")) == [f"loss_{step}" for step in steps]


def test_only_a_checkpoint_that_is_resumed_holds_optimizer_state(varied):
    stored = varied.result("checkpoints").query("arm == 'random'")["path"]
    names = [load_file(varied.folder / path) for path in stored]
    assert [any(n.endswith("exp_avg_sq") for n in one) for one in names] == [True, True, False]


def test_row_and_column_order_change_nothing(project):
    first = project.prepare().build("train").checkpoint_bytes()
    reversed_ = project.never_having_seen([]).write_table(project.table.iloc[::-1, ::-1])
    assert len(reversed_.build("train").trained) == 4
    assert reversed_.checkpoint_bytes() == first


@pytest.mark.slow
def test_keep_final_leaves_one_checkpoint_a_shard(project):
    project.prepare({"a": SISA}, keep="final").build("results")
    assert len(project.checkpoints()) == len(project.result("checkpoints")) == 2
    assert project.build("results").trained == []
    gone = project.trained_id()
    fresh = project.never_having_seen([gone]).build("results")
    assert project.list_ids(gone).build("results").checkpoint_bytes() == fresh.checkpoint_bytes()


@pytest.mark.slow
def test_a_rehearsal_leaves_the_deletion_list_alone(project):
    rehearsal = {"requests": 3, "among": "class=yes"}
    project.prepare(dataset={"groups": ["sex"]}, rehearsal=rehearsal).build()
    before, after = (project.result("assignments", study) for study in ("s", "s-rehearsed"))
    left = project.table[project.table["id"].isin(set(before["id"]) - set(after["id"]))]
    assert left["stroke"].tolist() == ["yes"] * 3
    assert 0 < project.metric("rehearsal_cost", study="s-rehearsed")["sisa"] < 1.5
    assert "rehearsal cost" in project.page and "equal opportunity difference: sex" in project.page
    assert not (project.folder / "deletions").exists() and project.receipts() == []


@pytest.mark.slow
def test_scrambling_the_groups_changes_nothing_for_group_blind_methods(project):
    grid = {"grid": {"learning_rate": [0.001, 0.1]}}
    arms = {name: SISA | grid | {"methods": [name]} for name in ("tab", "jtt", "lff", "group-dro")}
    project.prepare(arms, {"groups": ["sex"], "ignore": ["sex"]}).build("results")
    scrambled = project.never_having_seen([])
    scrambled.write_table(project.table.assign(sex=project.table["sex"].to_numpy()[::-1])).build(
        "results"
    )
    hashes = [one.result("checkpoints").set_index("arm")["sha256"] for one in (project, scrambled)]
    same = (hashes[0] == hashes[1]).groupby("arm").all()
    assert same.to_dict() == {"tab": True, "jtt": True, "lff": True, "group-dro": False}
    blind = "arm != 'group-dro' and selected_by == 'mean'"
    assert (
        project.result("selection").query(blind).equals(scrambled.result("selection").query(blind))
    )


@pytest.mark.slow
def test_a_deletion_under_tab_retrains_just_what_its_cost_counts(project):
    arm = {"slices": 3, "methods": ["tab"]}
    project.prepare({"union": arm, "apart": arm | {"union": False}}).build("results")
    before = project.result("checkpoints")
    project.list_ids(project.trained_record(slice=1)["id"]).build("results")
    after = project.result("checkpoints")
    assert just_trained(project).equals(after.query("slice >= 1"))
    assert after.query("slice == 0")["sha256"].equals(before.query("slice == 0")["sha256"])


def test_only_the_record_s_shard_is_retrained_from_its_slice_onward(project):
    project.prepare({"a": {"shards": 3, "slices": 3}}).build("results")
    places = project.result("assignments")
    gone = places.query("shard == 1 and slice == 1")["id"].iloc[0]
    project.list_ids(gone).build("results")
    rebuilt = just_trained(project)
    assert rebuilt[["shard", "slice"]].values.tolist() == [[1, 1], [1, 2]]
    assert project.result("assignments").equals(places.query("id != @gone").reset_index(drop=True))


@pytest.mark.slow
def test_appending_a_period_trains_only_its_slices(project):
    table = patients(200)
    project.write_table(table[table["seen"] < "2025-03"])
    project.configure({"a": {"shards": 2, "placement": "by-date"}}).build("results")
    project.write_table(table).build("results")
    assert set(just_trained(project)["slice"]) == {2}
    fresh = project.never_having_seen([]).build("train")
    assert project.checkpoint_bytes() == fresh.checkpoint_bytes()


@pytest.mark.slow
def test_every_record_and_setting_is_in_the_key(project):
    project.write_table(patients(101)).configure({"a": {"shards": 3, "slices": 3}}).build("results")
    places, table = project.result("assignments"), project.table
    assert project.result("checkpoints").query("slice == 2")["rows"].sum() == len(places)
    table.loc[table["id"] == places["id"].iloc[-1], "age"] += 1
    assert project.write_table(table).build("train").trained
    project.config["studies"]["s"]["training"]["weight_decay"] = 0.1
    plan = project.save().build("plan").plan
    assert len(plan.outstanding(plan.kept_checkpoints())) == 9


@pytest.mark.slow
def test_a_checkpoint_is_trained_again_once_its_loss_history_is_wanted(project):
    plain = project.prepare({"plain": SISA}, keep="final").build("results").checkpoint_bytes()
    project.configure({"tab": SISA | {"methods": ["tab"]}}, keep="final").build("results")
    assert plain.items() < project.checkpoint_bytes().items()
    assert project.result("clusters")["records"].item() == len(project.result("assignments"))
