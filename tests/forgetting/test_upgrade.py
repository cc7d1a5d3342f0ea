"""A folder that a released version made keeps working. tests/released/make.py made the archives."""

import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from project import ROOT
from ruamel.yaml import YAML

import evenslice

slow = pytest.mark.slow
FORMATS = [pytest.param(1, marks=slow), 2]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def unpack(project, number):
    """r0001 is forgotten, r0002's request is open, and only r0005 has sex=undisclosed."""
    with tarfile.open(ROOT / "tests/released" / f"format-{number}.tar.xz") as files:
        files.extractall(project.folder, filter="data")
    project.config = YAML(typ="safe").load(Path("config.yaml"))
    project.table = pd.read_csv("patients.csv", keep_default_na=False)
    return project


def assert_as_released(name, predictions):
    expected = pd.read_csv(f"expected/{name}.csv")
    pd.testing.assert_frame_equal(predictions, expected, check_dtype=False, atol=1e-6)


def withdraw_the_open_request(project):
    Path("deletions/patients.txt").write_text("r0001\n")
    project.cli("accept-list", "patients")


@pytest.mark.parametrize("number", [1, 2, pytest.param(3, marks=slow)])
def test_old_models_predict_as_before_and_after_the_folder_is_converted(project, number):
    unpack(project, number)
    for name in ("risk", "mine") if number > 1 else ():
        assert_as_released(name, evenslice.predict(name, "new.csv"))
    if number > 1:
        rows = pd.read_csv("new.csv")
        shipped = evenslice.load("shipped/tally").predict_proba(rows)[:, 1]
        assert shipped == pytest.approx(pd.read_csv("expected/tally.csv")["probability_yes"])
    withdraw_the_open_request(project)
    if number > 1:  # format 1 cannot show that its source is unchanged, so a run starts afresh
        project.cli("run", "plan")
    for arm in project.config["studies"]["s"]["arms"]:
        assert_as_released(arm, evenslice.predict("s", "new.csv", arm=arm))


@pytest.mark.parametrize("number", FORMATS)
def test_an_old_folder_keeps_its_receipts_and_finishes_its_open_request(project, number):
    unpack(project, number)
    (old,), before = project.receipts(), {path: path.read_bytes() for path in project.files()}
    states = [project.ask("status", "patients", entry)["state"] for entry in ("r0001", "r0002")]
    assert states == ["erased", "open"]
    assert before == {path: path.read_bytes() for path in project.files()}

    Path("reports/figures/s/mine.png").parent.mkdir(parents=True, exist_ok=True)
    Path("reports/figures/s/mine.png").write_text("mine")
    project.cli("forget", "patients", "r0005")
    first, second, third, *rest = sorted(project.receipts(), key=lambda receipt: receipt["number"])
    # Format 1 cannot show that its source is unchanged.
    expected = [([], None)] if number == 1 else []
    assert [(one["ids"], one["edited"]) for one in rest] == expected
    assert "undisclosed" in json.dumps(old) and project.files_holding(b"undisclosed") == {
        "patients.csv"
    }
    assert first == old | {
        "errors": [one for one in old["errors"] if "undisclosed" not in one["key"]]
    }
    assert (second["ids"], second["outcome"], third["ids"]) == (["r0002"], "erased", ["r0005"])
    assert second["reference"] == ("T-2" if number == 2 else None)
    assert not any(project.traces_of(project.table.iloc[at]) for at in (1, 2, 5))
    assert Path("reports/figures/s/mine.png").exists()
    assert project.ask("verify", "risk" if number == 2 else "s")["result"] == "verified"

    path = min(Path("receipts/patients").glob("*0001.json"))
    path.write_text(json.dumps(first | {"completed": "2001-01-01T00:00:00+00:00"}))
    assert "was changed" in project.ask("status", "patients", status=1)["faults"][0]


@slow
@pytest.mark.parametrize("number", [1, 2])
def test_a_row_that_left_the_source_since_is_noticed(project, number):
    record = unpack(project, number).table.iloc[9]
    withdraw_the_open_request(project)
    project.write_table(project.table.drop(9)).cli("run")
    (new,) = (one for one in project.receipts() if one["format_version"] == 3)
    assert (new["cause"], new["ids"]) == ("source changed", [record["id"]])
    assert not project.traces_of(record)


@slow
def test_a_model_that_no_config_names_any_more_is_rebuilt(project):
    del unpack(project, 2).config["serve"]["risk"]
    old = project.save().served_bytes()
    project.cli("run", "serve")
    assert project.served_bytes() != old and project.ask("status", "patients")["open"] == []


NO_ROOM_FOR_CHECKSUMS = """
from evenslice.forgetting import upgrade
def full(*_):
    raise OSError(28, "No space left on device")
upgrade._convert_results = full
"""


@slow
@pytest.mark.parametrize("mishap", ["a full disk", "lost artifacts"])
def test_format_1_s_figures_and_tables_go_with_a_record(project, mishap):
    unpack(project, 1)
    assert list(Path("reports").rglob("*.png")) and list(Path("reports").rglob("*.csv"))
    if mishap == "lost artifacts":
        shutil.rmtree("artifacts")
    project.cli("run", "plan", before=NO_ROOM_FOR_CHECKSUMS if mishap == "a full disk" else "")
    assert not list(Path("reports").rglob("[!.]*.*"))


@slow
def test_format_3_keeps_its_journal_and_finishes_its_open_request(project):
    unpack(project, 3)
    (old,), journal = project.receipts(), project.journal()
    states = [project.ask("status", "patients", entry)["state"] for entry in ("r0001", "r0002")]
    assert states == ["erased", "open"]
    project.cli("run", "serve")
    assert project.journal()[: len(journal)] == journal and project.receipts()[:-1] == [old]
    assert project.ask("status", "patients", "r0002")["state"] == "erased"
    assert not project.traces_of(project.table.iloc[2])
    assert project.ask("verify", "risk")["result"] == "verified"


@slow
def test_old_results_that_come_back_after_the_upgrade_are_not_vouched_for(project):
    unpack(project, 2)
    shutil.copytree("results", "backup")
    withdraw_the_open_request(project)
    shutil.copytree("backup", "results", dirs_exist_ok=True)
    assert Path("results/s/predictions.parquet").exists()
    project.cli("run", "plan")
    assert not Path("results/s/predictions.parquet").exists()
