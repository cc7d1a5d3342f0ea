"""Real Snakemake runs."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from project import SISA, Project

COLUMNS = {
    "assignments": ("arm repeat id shard", "slice"),
    "checkpoints": ("arm repeat candidate role shard slice", "path sha256 rows steps"),
    "predictions": (
        "arm repeat selected_by split id",
        "label predicted probability_no probability_yes",
    ),
    "metrics": ("arm repeat selected_by split scope key metric", "value n"),
}


@pytest.mark.slow
def test_from_a_first_run_to_a_verified_deletion(project):
    arms = {"monolith": {}, "sisa": SISA, "tab": SISA | {"methods": ["tab"]}}
    arms["monolith"]["grid"] = {"learning_rate": [0.001, 0.01]}
    output = project.prepare(arms, {"groups": ["sex"]}).cli("run")
    assert "12 of 12 training jobs left to run; at its peak the run will take about" in output
    assert "Report: reports/index.html" in output and "localrule" not in output
    for table, (key, rest) in COLUMNS.items():
        assert list(project.result(table)) == f"{key} {rest}".split()
        assert not project.result(table).duplicated(key.split()).any()
    assert Path("reports/figures/s/errors.pdf").exists()

    gone = project.trained_id()
    output = project.cli("forget", "patients", "--allow-unknown", gone, "not-yet")
    assert "remove the records from patients.csv" in output
    assert project.receipts()[0]["ids"] == [gone, "not-yet"]
    fresh = project.never_having_seen([gone]).build("train")
    assert project.checkpoint_bytes() == fresh.checkpoint_bytes()
    assert "Verified: all 12 checkpoints" in project.cli("verify", "s")


@pytest.mark.slow
def test_the_cache_survives_copying_and_follows_a_setting_back(project):
    first = project.prepare({"monolith": {}, "sisa": SISA}).build("figures").result("predictions")
    copy = Project(shutil.copytree(".", project.folder / "copy", copy_function=shutil.copyfile))
    times = copy.checkpoint_times()
    copy.configure(
        {"monolith": {"training": {"epochs": 9}}, "sisa": SISA | {"aggregation": "vote"}}
    )
    assert "1 of 5 training jobs" in copy.snakemake("evaluate")
    assert not copy.result("predictions").equals(first)

    shutil.rmtree(copy.folder / ".snakemake")
    assert "0 of 5 training jobs" in copy.configure({"monolith": {}, "sisa": SISA}).snakemake()
    assert copy.result("predictions").equals(first)
    assert times.items() < copy.checkpoint_times().items()


def test_a_failed_job_shows_its_cause(project):
    project.prepare(dataset={"groups": ["sx"]})
    output = project.cli("run", status=1)
    assert 'patients.csv has no column "sx". Did you mean "sex"?' in output


def test_a_wrong_config_is_refused_before_any_work(project):
    output = project.prepare({"sisa": {"shard": 2}}).cli("run", status=1)
    assert 'config.yaml: studies.s.arms.sisa.shard: unknown key. Did you mean "shards"?' in output
    assert not Path("artifacts").exists()


def test_a_mistyped_option_forgets_nothing(project):
    project.prepare().cli("forget", "patients", "r0001", "--dry", status=2)
    assert not Path("deletions").exists()


def test_predict_writes_one_row_for_each_record(trained):
    trained.table.drop(columns="stroke").iloc[::-1, ::-1].to_csv("new.csv", index=False)
    trained.cli("predict", "s", "new.csv", "--arm", "sisa", "--output", "out.csv")
    written = pd.read_csv("out.csv")
    assert list(written) == ["id", "predicted", "probability_no", "probability_yes"]
    assert list(written["id"]) == list(trained.table["id"][::-1])
    studied = trained.result("predictions").set_index("id")["probability_yes"]
    found = written.set_index("id").loc[studied.index, "probability_yes"]
    assert found.tolist() == pytest.approx(studied.tolist(), abs=1e-6)
