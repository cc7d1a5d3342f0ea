"""Training curves, a shard's network, long tails and deletions over time, through real runs."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import torch
from project import SISA, Project, copied, patients

import evenslice
from evenslice.config.loading import validate
from evenslice.datasets.records.selection import load_records
from evenslice.errors import EvensliceError
from evenslice.store import paths

ARMS = {"sisa": SISA, "tally": {"model": "tally"}}
STUDY = {
    "imbalance": {"long_tail": 10},
    "class_size": 110,
    "training": {"epochs": 6, "batch_size": 16, "learning_rate": 0.01, "schedule": "cosine"},
    "rehearsal": {"requests": 1, "rounds": 3, "among": "minority"},
}


@pytest.fixture(scope="module")
def after_rounds(tmp_path_factory):
    table = patients(600)
    table["stroke"] = pd.cut(table["age"], 3, labels=["a", "b", "c"])
    project = Project(tmp_path_factory.mktemp("rounds")).write_table(table)
    return project.configure(ARMS, {"groups": ["sex"]}, **STUDY).build_once()


def series(project, metric, scope="overall", key="all"):
    """A row for each round and a column for each arm."""
    found = project.result("series").query("split == 'test'")
    found = found[(found[["metric", "scope", "key"]] == [metric, scope, key]).all(axis=1)]
    return found.pivot(index="round", columns="arm", values="value")


@pytest.mark.slow
def test_a_long_tail_is_reported_by_shots(after_rounds):
    for size, label, records in [("many", "a", 110), ("medium", "b", 34), ("few", "c", 11)]:
        assert series(after_rounds, "training_records", "class", label)["sisa"][0] == records
        by_size = after_rounds.metric("error", "size", f"{size}-shot")
        assert by_size.equals(after_rounds.metric("error", "class", label))
        assert f"the {size}-shot classes" in after_rounds.page
    assert "A many-shot class has over 100 training records" in after_rounds.page


@pytest.mark.slow
def test_a_series_runs_from_the_study_to_its_rehearsed_twin(after_rounds):
    columns = after_rounds.result("metrics").columns.insert(2, "round")
    assert after_rounds.result("series").columns.equals(columns)
    for where in [("error", "class", "c"), ("error", "group", "sex=f"), ("balanced_error",)]:
        found = series(after_rounds, *where)
        assert found.loc[0].tolist() == after_rounds.metric(*where).tolist()
        assert found.loc[3].tolist() == after_rounds.metric(*where, study="s-rehearsed").tolist()
    assert series(after_rounds, "training_records")["sisa"].tolist() == [155, 154, 153, 152]
    assert set(series(after_rounds, "training_records", "class", "a")["sisa"]) == {110}
    assert (after_rounds.folder / paths.FIGURES / "s/series.png").exists()


@pytest.mark.slow
def test_a_round_costs_one_request_and_reuses_the_rest(after_rounds):
    spent = series(after_rounds, "rehearsal_cost").diff().dropna()
    best, usual, worst = (
        after_rounds.metric(f"{kind}deletion_cost") for kind in ("best_", "", "worst_")
    )
    assert 0 < best["sisa"] < usual["sisa"] < worst["sisa"] < 0.75
    # A smaller shard may need one step less.
    assert spent["sisa"].between(best["sisa"] - 0.04, worst["sisa"] + 1e-9).all()
    assert spent["tally"].tolist() == pytest.approx([usual["tally"]] * 3)
    table = pd.read_csv(after_rounds.folder / paths.TABLES / "s/rounds.csv").query("arm == 'sisa'")
    so_far = series(after_rounds, "rehearsal_cost")["sisa"].tolist()
    assert table["rehearsal cost, in rounds"].tolist() == pytest.approx(so_far, abs=1e-5)
    assert "rehearsal cost, in one batch" in after_rounds.page
    # Each round trains one or two slices of one shard, and one tally.
    assert 5 + 3 * 2 <= len(after_rounds.checkpoints()) <= 5 + 3 * 3


def test_curves_follow_each_shard_through_its_slices(after_a_real_run):
    curves = after_a_real_run.result("curves")
    assert list(curves) == ["arm", "repeat", "shard", "slice", "step", "loss"]
    trained = after_a_real_run.result("checkpoints")
    ends = trained.set_index(["shard", "slice"])["steps"].groupby("shard").cumsum()
    assert curves.groupby(["shard", "slice"])["step"].max().to_dict() == ends.to_dict()


@pytest.mark.slow
def test_curves_fall_and_are_drawn(after_rounds):
    losses = after_rounds.result("curves").groupby("shard")["loss"]
    assert (losses.last() < losses.first()).all()
    assert (after_rounds.folder / paths.FIGURES / "s/curves.png").exists()


@pytest.mark.slow
def test_a_loaded_shard_gives_its_share_of_the_predictions(after_rounds):
    with chdir(after_rounds.folder):
        networks = [evenslice.load_shard("s", arm="sisa", shard=shard) for shard in (0, 1)]
        (records,) = (load_records(p) for p in after_rounds.plan.made_from if "/records/" in p)
        inputs = torch.from_numpy(records.inputs(records.held_out()))
        with pytest.raises(EvensliceError, match=r'no shard 2\. Choose one of "0", "1"'):
            evenslice.load_shard("s", arm="sisa", shard=2)
        with pytest.raises(EvensliceError, match="tally, which has no network"):
            evenslice.load_shard("s", arm="tally")
    found = sum(network(network.prepare(inputs)).softmax(1) for network in networks) / 2
    stored = after_rounds.result("predictions").query("arm == 'sisa'").filter(like="probability")
    np.testing.assert_allclose(found.detach(), stored, atol=1e-5)


@pytest.mark.slow
def test_curves_and_series_are_those_of_a_run_without_the_record(after_rounds, project):
    gone = copied(after_rounds, project).trained_id()
    project.list_ids(gone)
    with pytest.raises(EvensliceError, match="still holds a record"):
        evenslice.load_shard("s", arm="sisa")
    project.cli("run", "results/s/curves.parquet", "results/s/series.parquet")
    fresh = project.never_having_seen([gone]).build("results")
    for table in ("curves", "series"):
        assert project.result(table).equals(fresh.result(table))
    assert not project.result("curves").equals(after_rounds.result("curves"))
    ours, theirs = (
        {path.name: path.read_bytes() for path in one.folder.glob("artifacts/*/curves/*")}
        for one in (project, fresh)
    )
    assert ours == theirs and len(ours) == len(list(fresh.checkpoints())) - 4


@pytest.mark.slow
def test_a_curve_is_whole_without_the_earlier_checkpoints(after_rounds, project):
    project.write_table(after_rounds.table)
    project.configure({"sisa": SISA}, **STUDY | {"keep": "final", "rehearsal": None})
    assert project.build("results").result("curves").equals(after_rounds.result("curves"))
    assert len(list(project.folder.glob("artifacts/*/curves/*"))) == len(project.checkpoints()) == 2


@pytest.mark.slow
def test_a_rehearsal_s_cost_is_not_lowered_by_another_arm_s_checkpoints(project):
    """The one man is in the first shard or the last, so the two arms hold both clean shards."""
    table = patients(300).assign(sex=["m"] + ["f"] * 299, part=["train"] * 280 + ["test"] * 20)
    by_likelihood = {"model": "trees", "shards": 2, "placement": "fewer-shards"}
    arms = {str(by): by_likelihood | {"likelihood": {"shift": {"sex=m": by}}} for by in (-9, 9)}
    dataset = {"groups": ["sex"], "smallest_class": 1, "split": "part", "validation": 0}
    project.write_table(table).configure(arms, dataset, rehearsal={"requests": 1, "among": "sex=m"})
    assert project.build("results").metric("rehearsal_cost", study="s-rehearsed").min() > 0.4


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"imbalance": {"longtail": 9}}, 'imbalance.longtail: unknown key. Did you mean "long_t'),
        ({"imbalance": {"long_tail": 1}}, "imbalance.long_tail: .*greater than 1"),
        ({"imbalance": [0.5]}, "imbalance.0: .*greater than 1"),
        (STUDY | {"arms": {"a": {"unlearning": "none"}}}, "one batch. Remove rounds"),
    ],
)
def test_wrong_settings_are_refused(study, message):
    study = {"dataset": "d", "arms": {"a": {}}} | study
    with pytest.raises(EvensliceError, match=message):
        validate({"datasets": {"d": {"name": "mnist"}}, "studies": {"s": study}})
