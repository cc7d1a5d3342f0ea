"""Requests and receipts, through real commands."""

import json
import struct
from pathlib import Path

import pytest
from project import SISA, patients

import evenslice
from evenslice.errors import EvensliceError

slow = pytest.mark.slow


def snapshot(project):
    return {path: path.read_bytes() for path in project.files()}


def test_a_request_from_its_dry_run_to_its_receipt(trained):
    record, before = trained.trained_record(), trained.result("checkpoints")
    assert trained.traces_of(record) == {"artifacts", "results"}
    untouched = snapshot(trained)
    predicted = trained.cli("forget", "patients", record["id"], "--dry-run")
    assert snapshot(trained) == untouched
    assert "from slice 1" in predicted and "retrain 1 of 4 checkpoints" in predicted

    trained.list_ids(record["id"]).cli("run", "plan")
    assert trained.receipts() == [] and not trained.traces_of(record)
    answer = trained.ask("forget", "patients", record["id"])
    (receipt,), after = trained.receipts(), trained.result("checkpoints")
    changed = before["path"] != after["path"]
    assert (receipt["format_version"], receipt["ids"]) == (3, [record["id"]])
    assert (receipt["outcome"], answer["unmatched"], answer["stderr"]) == ("erased", [], "")
    assert [entry["path"] for entry in answer["rebuilt"]] == [*after["path"][changed]]
    assert answer["work"]["share"] == after["steps"][changed].sum() / after["steps"].sum()
    assert f"{answer['work']['share']:.1%}" in predicted
    errors = {entry["key"]: entry for entry in answer["errors"]}
    assert errors["sex=f"]["after"] == trained.metric("error", "group", "sex=f")["sisa"]
    assert not trained.traces_of(record)

    repeated = trained.cli("forget", "patients", record["id"])
    assert "Receipt: " not in repeated and "0 of 4 training jobs" in repeated


@slow
def test_no_copy_remains_not_even_from_an_earlier_config(project):
    project.prepare({"old": {"methods": ["tab"]}}, show_examples=True).cli("run")
    shown = project.result("examples").iloc[0]["cell:weight"]
    record = project.table[project.table["weight"] == float(shown)].iloc[0]
    assert "reports" in project.files_holding(shown.encode())
    old = set(project.checkpoint_bytes())
    partial = Path(f"artifacts/patients/records/.{'0' * 32}.partial")
    partial.write_bytes(struct.pack("d", record["weight"]))

    project.configure({"sisa": SISA}).cli("forget", "patients", record["id"])
    assert not project.traces_of(record)
    assert project.files_holding(f">{shown}<".encode()) == set()
    assert not old & project.checkpoint_bytes().keys()


@slow
def test_a_receipt_tells_gone_from_edited_and_points_to_an_earlier_erasure(boosted):
    gone, edited = boosted.trained_record(shard=0), boosted.trained_record(shard=1)
    table = boosted.table[boosted.table["id"] != gone["id"]].copy()
    table.loc[table["id"] == edited["id"], "weight"] += 1
    predicted = boosted.write_table(table).cli("forget", "patients", gone["id"], "--dry-run")
    assert "would go: 1" in predicted and "retrain 1 of 2" in predicted
    boosted.cli("run")
    assert (
        boosted.checkpoint_bytes()
        == boosted.never_having_seen([]).build_once("train").checkpoint_bytes()
    )
    assert not boosted.traces_of(gone)
    assert not boosted.files_holding(struct.pack("d", edited["weight"]))
    (first,) = boosted.receipts()
    assert (first["cause"], first["ids"], first["edited"]) == ("source changed", [gone["id"]], 1)

    assert "had been erased earlier" in boosted.cli("forget", "patients", gone["id"])
    second = boosted.receipts()[1]
    assert json.loads(Path(second["erased_earlier"][gone["id"]]).read_text()) == first
    assert (second["unmatched"], second["outcome"]) == ([], "erased earlier")


@slow
def test_a_new_column_lists_nobody_as_erased(boosted):
    boosted.config["datasets"]["patients"]["ignore"] = ["note"]
    output = boosted.write_table(boosted.table.assign(note="x")).save().cli("run", "evaluate")
    assert "0 of 2 training jobs" in output and boosted.receipts() == []


@slow
def test_forgetting_a_test_record_retrains_nothing(boosted):
    gone = boosted.result("predictions").query("split == 'test'")["id"].iloc[0]
    Path("ids.txt").write_bytes(f"\ufeff {gone} \r\n\r\n".encode())
    assert "0 of 2 training jobs" in boosted.cli("forget", "patients", "--from", "ids.txt")
    assert boosted.files_holding(gone.encode()) == {
        "patients.csv",
        "ids.txt",
        "deletions",
        "receipts",
    }


@slow
def test_a_subject_s_records_stay_together_and_go_together(project):
    table = patients().assign(owner=[f"p{number // 3}" for number in range(120)])
    project.write_table(table).configure(dataset={"subject": "owner"}).build("results")
    places = project.result("assignments").merge(table)
    assert places.groupby("owner")[["shard", "slice"]].nunique().max(axis=None) == 1
    refusal = project.cli("forget", "patients", "r0000", status=1)
    assert '"r0000" is a record of the subject "p0"' in refusal
    project.cli("forget", "patients", places["owner"][0])
    assert len(project.result("assignments")) == len(places) - 3
    assert not any(project.traces_of(record) for _, record in places[:3].iterrows())


def test_a_request_that_cannot_be_right_changes_nothing(trained):
    before = snapshot(trained)
    refusal = trained.cli("forget", "patients", "r0001", "r9999", status=1)
    assert 'no "r9999"' in refusal and "--allow-unknown" in refusal
    assert 'Did you mean "r0064"' in trained.cli("forget", "patients", "R64", status=1)
    assert snapshot(trained) == before
    trained.configure(dataset={"id": None})
    assert "Add a column of unique ids" in trained.cli("forget", "patients", "r0001", status=1)


@slow
def test_a_mistyped_id_is_named_but_one_that_left_the_source_is_not(boosted):
    output = boosted.write_table(boosted.table[1:]).list_ids("r0000", "r9064", "r0055").cli("run")
    (receipt,) = boosted.receipts()
    assert receipt["unmatched"] == ["r9064"] and 'no record matches "r9064"' in output


def test_predict_refuses_a_model_that_holds_a_listed_record(trained):
    trained.list_ids(trained.result("predictions").query("split == 'test'")["id"].iloc[0])
    assert len(evenslice.predict("s", "patients.csv", arm="sisa")) == 120
    trained.list_ids(trained.trained_id())
    with pytest.raises(EvensliceError, match="still holds a record"):
        evenslice.predict("s", "patients.csv", arm="sisa")


def test_files_from_a_newer_release_are_refused(trained):
    summary = Path("results/s/study.json")
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"format_version": 99}))
    with pytest.raises(EvensliceError, match="newer evenslice"):
        evenslice.predict("s", "patients.csv", arm="sisa")


def test_a_request_that_matches_nobody_never_reads_as_an_erasure(served):
    answer = served.ask("forget", "patients", "nobody", "--allow-unknown")
    assert answer["unmatched"] == ["nobody"] and "nothing was erased" in answer["stderr"]
    assert served.receipts()[0]["outcome"] == "no record matched"
    assert served.ask("status", "patients", "nobody")["state"] == "barred"
    letter = served.ask("confirm", "patients", "nobody")
    assert (letter["outcome"], letter["erased"]) == ("nothing held", None)
    assert "nothing to erase" in letter["statement"] and "not barred" not in letter["statement"]


def test_a_table_of_ids_is_a_request_but_no_deletion_list(served):
    Path("columns.csv").write_text("ID,ticket\nr0011,T-1\nr0012,T-2\n")
    assert served.ask("forget", "patients", "--from", "columns.csv")["ids"] == ["r0011", "r0012"]
    assert not any(
        served.traces_of(row) - {"columns.csv"} for _, row in served.table[11:13].iterrows()
    )
    Path("deletions/patients.txt").write_text("id,ticket\nr0011,T-1\nr0012,T-2\nr0013,T-3\n")
    assert "looks like a table" in served.cli("run", "serve", status=1)
    assert len(served.receipts()) == 1
