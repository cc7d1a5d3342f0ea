"""Erasure, receipts, deletion lists, and the faults that other SISA code has."""

import json
import struct
from pathlib import Path

import pandas as pd
import pytest
from project import SISA, patients

import evenslice
from evenslice.commands.forget import accept_list, forget
from evenslice.errors import EvensliceError
from evenslice.training import checkpoint


def ask(*ids, dry_run=False, allow_unknown=False):
    return forget("config.yaml", "patients", list(ids), None, dry_run, allow_unknown, [])


def snapshot(project):
    return {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}


def test_only_the_record_s_shard_is_retrained_from_its_slice_onward(project):
    project.prepare({"a": {"shards": 3, "slices": 3}}).build()
    places = project.result("assignments")
    gone = places.query("shard == 1 and slice == 1")["id"].iloc[0]
    project.list_ids(gone).build()
    rebuilt = project.result("checkpoints").query("path in @project.trained")
    assert rebuilt[["shard", "slice"]].values.tolist() == [[1, 1], [1, 2]]
    assert project.result("assignments").equals(places.query("id != @gone").reset_index(drop=True))


def test_no_copy_remains_not_even_from_an_earlier_config(project):
    project.prepare({"old": {"methods": ["tab"]}}, show_examples=True).build()
    shown = project.result("examples").iloc[0]
    record = project.table[project.table["weight"] == float(shown["cell:weight"])].iloc[0]
    traces = [
        record["id"].encode(),
        struct.pack("d", record["weight"]),
        shown["cell:weight"].encode(),
    ]
    assert all(project.files_holding(trace) - {"patients.csv"} for trace in traces)
    old = set(project.checkpoint_bytes())
    project.configure({"sisa": SISA}).build()
    Path("artifacts/patients/records/.left.partial").write_bytes(b"".join(traces))

    project.list_ids(record["id"]).build()
    assert project.files_holding(traces[0]) == {"patients.csv", "deletions", "receipts"}
    assert project.files_holding(traces[1]) | project.files_holding(traces[2]) == {"patients.csv"}
    assert not old & project.checkpoint_bytes().keys()
    for path in project.folder.rglob("*.parquet"):
        assert record["id"] not in set(pd.read_parquet(path).get("id", []))


def test_the_receipt_waits_for_the_retraining_and_accounts_for_it(project):
    project.prepare(dataset={"groups": ["sex"]}).build()
    gone, before = project.trained_id(), project.result("checkpoints")
    assert project.list_ids(gone).build("plan").receipts() == []
    (receipt,) = project.build().receipts()
    after = project.result("checkpoints")
    changed = before["path"] != after["path"]
    assert (receipt["format_version"], receipt["ids"]) == (1, [gone])
    assert [entry["sha256"] for entry in receipt["erased"]] == [*before["sha256"][changed]]
    assert [entry["sha256"] for entry in receipt["rebuilt"]] == [*after["sha256"][changed]]
    assert receipt["work"]["share"] == after["steps"][changed].sum() / after["steps"].sum()
    errors = {entry["key"]: entry for entry in receipt["errors"]}
    assert errors["sex=f"]["after"] == project.metric("error", "group", "sex=f")["sisa"]
    assert errors["yes"]["change"] == errors["yes"]["after"] - errors["yes"]["before"]
    assert gone not in project.page and "on the deletion list: 1" in project.page


def test_a_second_request_keeps_the_first_and_a_repeated_one_is_harmless(project):
    project.prepare().build()
    first, second = project.result("assignments")["id"][:2]
    project.list_ids(first).build().list_ids(second).build()
    assert not {first, second} & set(project.result("assignments")["id"])
    assert project.list_ids(first).build().trained == []
    assert [receipt["ids"] for receipt in project.receipts()] == [[first], [second]]


def test_removing_rows_from_the_source_is_a_request(project):
    gone = project.prepare().build().trained_id()
    fresh = project.never_having_seen([gone]).build("train")
    project.write_table(fresh.table).build()
    assert project.checkpoint_bytes() == fresh.checkpoint_bytes()
    assert [(r["cause"], r["ids"]) for r in project.receipts()] == [("source changed", [gone])]


def test_forgetting_a_test_record_retrains_nothing(project):
    gone = project.prepare().build().result("predictions").query("split == 'test'")["id"].iloc[0]
    assert project.list_ids(gone).build().trained == []
    assert gone not in set(project.result("predictions")["id"])


def test_a_subject_s_records_stay_together_and_go_together(project):
    table = patients().assign(owner=[f"p{number // 3}" for number in range(120)])
    project.write_table(table).configure(dataset={"subject": "owner"}).build()
    places = project.result("assignments").merge(table)
    assert places.groupby("owner")[["shard", "slice"]].nunique().max(axis=None) == 1
    with pytest.raises(EvensliceError, match=r'"r0000" is a record of the subject "p0"'):
        ask("r0000")
    assert (
        len(project.list_ids(places["owner"][0]).build().result("assignments")) == len(places) - 3
    )


def test_appending_a_period_trains_only_its_slices(project):
    table = patients(200)
    project.write_table(table[table["seen"] < "2025-03"])
    project.configure({"a": {"shards": 2, "placement": "by-date"}}).build()
    project.write_table(table).build()
    assert set(project.result("checkpoints").query("path in @project.trained")["slice"]) == {2}
    assert project.checkpoint_bytes() == project.never_having_seen([]).build().checkpoint_bytes()


def test_a_dry_run_predicts_the_work_and_changes_nothing(project, capsys):
    project.prepare({"a": {"shards": 3, "slices": 3}}).build()
    gone = project.result("assignments").query("shard == 2 and slice == 1")["id"].iloc[0]
    before = snapshot(project)
    ask(gone, dry_run=True)
    printed = capsys.readouterr().out
    assert snapshot(project) == before
    assert "shard 2 from slice 1" in printed and "2 of 9 checkpoints" in printed
    assert f"{project.list_ids(gone).build().receipts()[0]['work']['share']:.1%}" in printed


def test_an_unknown_id_changes_nothing(project):
    before = snapshot(project.prepare())
    with pytest.raises(EvensliceError, match=r'no "r9999".*--allow-unknown'):
        ask("r0001", "r9999")
    assert snapshot(project) == before


def test_a_barred_id_stays_out_of_a_later_export(project):
    table = patients()
    gone = project.prepare().build().trained_id()
    project.write_table(table[table["id"] != gone]).list_ids(gone).build()
    assert project.write_table(table).build().trained == []


def test_a_table_without_ids_is_refused(project):
    project.prepare(dataset={"id": None})
    with pytest.raises(EvensliceError, match="Add a column of unique ids"):
        ask("r0001")


@pytest.mark.parametrize("mishap", ["lost", "shortened", "new id", "new subject", "renamed"])
def test_a_record_never_comes_back_silently(project, mishap):
    project.prepare().list_ids("r0001", "r0002").build("plan")
    listed, datasets = Path("deletions/patients.txt"), project.config["datasets"]
    match mishap:
        case "lost":
            listed.unlink()
        case "shortened":
            listed.write_text("r0001\n")
        case "new id":
            datasets["patients"]["id"] = "weight"
        case "new subject":
            datasets["patients"]["subject"] = "age"
        case "renamed":
            datasets["people"] = datasets.pop("patients")
            project.config["studies"]["s"]["dataset"] = "people"
    with pytest.raises(EvensliceError, match=r"bring (them|those records) back") as refusal:
        project.save().build("plan")
    assert ('was read as the dataset "patients"' in str(refusal.value)) == (mishap == "renamed")
    accept_list("config.yaml", next(iter(datasets)))
    assert project.build("plan").trained


def test_a_list_saved_on_windows_reads_the_same(project):
    gone = project.prepare().build().trained_id()
    project.list_ids()
    Path("deletions/patients.txt").write_bytes(f"\ufeff {gone} \r\n\r\n".encode())
    assert project.build().receipts()[0]["ids"] == [gone]


def test_predict_refuses_a_model_that_holds_a_listed_record(project):
    project.prepare().build()
    project.list_ids(project.result("predictions").query("split == 'test'")["id"].iloc[0])
    assert len(evenslice.predict("s", "patients.csv", arm="sisa")) == 120
    project.list_ids(project.trained_id())
    with pytest.raises(EvensliceError, match="still holds a record"):
        evenslice.predict("s", "patients.csv", arm="sisa")
    project.build()
    assert len(evenslice.predict("s", "patients.csv", arm="sisa")) == 120


def test_every_record_and_setting_is_in_the_key(project):
    project.write_table(patients(101)).configure({"a": {"shards": 3, "slices": 3}}).build("results")
    places, table = project.result("assignments"), project.table
    assert project.result("checkpoints").query("slice == 2")["rows"].sum() == len(places)
    table.loc[table["id"] == places["id"].iloc[-1], "age"] += 1
    assert project.write_table(table).build("train").trained
    project.config["studies"]["s"]["training"]["weight_decay"] = 0.1
    assert len(project.save().build("plan").trained) == 9


def test_only_a_checkpoint_that_is_resumed_holds_optimizer_state(project):
    for row in project.prepare().build().result("checkpoints").itertuples():
        tensors, _ = checkpoint.load(row.path)
        assert any(name.endswith("exp_avg_sq") for name in tensors) == (row.slice == 0)


def test_files_from_a_newer_release_are_refused(project):
    project.prepare().build()
    summary = Path("results/s/study.json")
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"format_version": 99}))
    with pytest.raises(EvensliceError, match="newer evenslice"):
        evenslice.predict("s", "patients.csv", arm="sisa")


def test_no_receipt_keeps_a_class_or_group_that_left_with_a_subject(project):
    lone = project.prepare().build().result("predictions").query("split == 'test'")["id"].iloc[0]
    project.table.loc[project.table["id"] == lone, ["stroke", "sex"]] = "LONE-CLASS", "LONE-GROUP"
    project.write_table(project.table).configure(dataset={"groups": ["sex"]}).build()
    assert "receipts" in project.files_holding(b"LONE-CLASS") & project.files_holding(b"LONE-GROUP")
    project.list_ids(lone).build()
    assert project.files_holding(b"LONE-") == {"patients.csv"}
    assert all("sex=f" in json.dumps(receipt) for receipt in project.receipts())


def test_a_mistyped_id_is_named_but_one_that_left_the_source_is_not(project):
    project.write_table(patients().assign(id=[f"{n:04d}" for n in range(120)])).configure().build()
    with pytest.raises(EvensliceError, match='Did you mean "0064"'):
        ask("64")
    project.write_table(project.table[1:]).list_ids("0000", "64", "0055").build()
    assert project.receipts()[0]["unmatched"] == ["64"]
    assert 'no record matches "64"' in Path("artifacts/_run/notice.txt").read_text()
