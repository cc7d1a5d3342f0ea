"""What `status`, `confirm` and the journal say holds in the corners too."""

import json
import shutil
import time
from pathlib import Path

import pytest
from project import patients
from two_configs import claims
from warehouse import serving_a_sample, write_parts

from evenslice.config.loading import load_settings
from evenslice.datasets.fingerprint import fingerprint
from evenslice.forgetting.collector import find_garbage
from evenslice.forgetting.intake import open_history
from evenslice.forgetting.status import id_status
from evenslice.journal.events import Verified
from evenslice.journal.history import History
from evenslice.serving.folder import store_facts, stored_facts
from evenslice.store import paths
from evenslice.store.keys import key_of


def without(project, entry):
    return project.write_table(project.table[project.table["id"] != entry])


@pytest.mark.slow
def test_leaving_one_source_is_no_erasure_from_another(served):
    claims(served, people="patients")
    without(served, "r0007").cli("run", "serve")
    assert id_status(History(), "patients", "r0007").state == "partly erased"
    shutil.rmtree("artifacts")
    assert "may still be in use" in served.cli("confirm", "patients", "r0007", status=1)


@pytest.mark.slow
def test_a_row_without_a_label_is_erased_like_any_and_its_export_s_hash_goes_too(served):
    served.table.loc[3, "stroke"] = None
    served.write_table(served.table).build("serve")
    held = fingerprint(load_settings().datasets["patients"]).encode()
    served.list_ids("r0003").build("serve")
    assert served.receipts()[-1]["outcome"] == "erased"
    assert served.files_holding(held)
    without(served, "r0003").build("results")
    assert not served.files_holding(held)


def test_a_failed_verification_stands_until_that_model_passes(served):
    served.list_ids("r0003").build("serve")
    history = History(writes=True)
    versions = {one.name: one.version for one in history.served}

    def verify(name, result):
        told = {"name": name, "version": versions[name], "result": result}
        history.record(Verified(dataset="patients", applied=history.applied("patients"), **told))
        return id_status(history, "patients", "r0003").verification_failed

    assert verify("risk", "failed") and verify("tr", "verified")
    assert "a verification failed" in served.cli("confirm", "patients", "r0003", status=1)
    assert not verify("risk", "verified")


@pytest.mark.parametrize("dataset", ["patients", "logs", "seals"])
def test_a_leftover_is_found_whatever_its_dataset_is_called(project, dataset):
    key = "0" * len(key_of())
    names = [paths.artifact("checkpoints", dataset, key), paths.log("train_slice", dataset, key)]
    for name in map(Path, names):
        name.parent.mkdir(parents=True)
        name.touch()
    assert find_garbage([], [dataset], None).holders == names[:1]


def test_the_user_s_copies_of_results_are_theirs(served):
    shutil.copytree("results/s", "results/s-old")
    Path("results/keep").mkdir()
    shutil.copy("results/s/metrics.parquet", "results/keep")
    theirs = sorted([*Path("results/s-old").rglob("*"), *Path("results/keep").rglob("*")])
    served.list_ids(entry := served.trained_id()).build("serve")
    assert all(path.exists() for path in theirs) and not Path("results/s").exists()
    assert id_status(History(), "patients", entry).state == "erased"


@pytest.mark.slow
def test_a_journal_that_went_back_to_a_backup_stays_a_fault_and_denies_no_erasure(served):
    shutil.copytree("receipts", "backup")
    served.cli("forget", "patients", entry := served.trained_id())
    shutil.rmtree("receipts")
    shutil.move("backup", "receipts")
    served.cli("run", "serve")
    assert [one["outcome"] for one in served.receipts()] == ["erased"]
    status = served.ask("status", "patients", entry, status=1)
    assert status["state"] == "erased" and "removed" in status["faults"][0]


@pytest.mark.slow
def test_a_model_that_came_back_is_recalled_and_the_dates_stay_true(served):
    for name in ("served", "artifacts"):
        shutil.copytree(name, f"backup/{name}")
    served.cli("forget", "patients", entry := served.trained_id(), "--reference", "T-1")
    first = id_status(History(), "patients", entry)
    time.sleep(1)  # the journal's times are in whole seconds
    shutil.copytree("backup/served", "served", dirs_exist_ok=True)
    assert "Delete any copy of that version" in served.cli("run", "serve")
    assert id_status(History(), "patients", entry).erased > first.erased
    shutil.copytree("backup/artifacts", "artifacts", dirs_exist_ok=True)
    served.cli("run", "serve")
    again = id_status(History(), "patients", entry)
    assert (again.state, again.requested, again.reference) == ("erased", first.requested, "T-1")


@pytest.mark.slow
def test_a_person_who_is_new_in_another_source_is_known_and_every_source_is_named(served):
    table, _ = claims(served, people="patients")
    table.loc[0, "member"] = "newcomer"
    table.to_csv("claims.csv", index=False)
    said = served.cli("forget", "patients", "newcomer", "r0007")
    assert "records from claims.csv" in said and "records from patients.csv" in said


def test_status_shows_a_served_model_s_nights(served):
    facts = stored_facts("risk")
    facts.report["nights"][0]["date"] = "2020-01-01"
    store_facts("risk", facts)
    served.list_ids(served.trained_id()).build("serve")
    first, latest = stored_facts("risk").report["nights"]
    shown = " ".join(served.cli("status", "patients").split())
    assert f"2020-01-01 {facts.version} 400 {first['auc']:.3f}" in shown
    figures = " ".join(f"{latest[key]:.3f}" for key in ("auc", "recall", "precision"))
    assert f"{stored_facts('risk').version} 399 {figures}" in shown


def test_an_old_ledger_that_turns_up_late_bars_its_ids(project):
    project.write_table(patients()).configure()
    open_history(datasets := load_settings().datasets, writes=True)
    Path("receipts/patients").mkdir()
    Path("receipts/patients/.ledger").write_text(json.dumps({"format_version": 2, "ids": ["r1"]}))
    assert open_history(datasets, writes=True).barred("patients") == ["r1"]


def test_a_pass_of_one_arm_neither_clears_another_s_failure_nor_verifies_an_id(boosted):
    boosted.list_ids("r0003").build("results")
    history = History(writes=True)

    def verify(arm, result):
        told = {"name": "s", "arm": arm, "result": result}
        history.record(Verified(dataset="patients", applied=history.applied("patients"), **told))
        found = id_status(history, "patients", "r0003")
        return found.state, bool(found.verification_failed)

    assert verify("a", "failed") == verify("b", "verified") == ("erased", True)
    assert verify("a", "verified") == ("erased", False)
    assert verify(None, "failed") == verify("a", "verified") == ("erased", True)
    assert verify(None, "verified") == ("verified", False)


@pytest.mark.slow
def test_verify_records_which_arm_it_checked(served):
    served.cli("verify", "s", "--arm", "trees")
    assert served.journal("verified")[-1]["arm"] == "trees"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["results/s/assignments.parquet", "reports/index.html"])
def test_a_file_that_came_back_under_a_newer_checksum_file_is_found(boosted, name):
    old = Path(name).read_bytes()
    boosted.cli("forget", "patients", entry := boosted.trained_id())
    Path(name).write_bytes(old)
    found = id_status(History(), "patients", entry)
    assert found.state == "open" and name in found.leftovers
    boosted.cli("run", "plan")
    assert not Path(name).exists() and id_status(History(), "patients", entry).state == "erased"


@pytest.mark.slow
def test_a_subject_who_left_twice_is_judged_by_the_last_departure(project):
    table = patients(300).assign(owner=[f"o{number // 2}" for number in range(300)])
    project.write_table(table).configure({"a": {"model": "tally"}}, {"subject": "owner"})
    project.serve("a").build("serve")
    rest = table[table["owner"] != "o7"]
    for export in (rest, table):
        project.write_table(export).build("serve")
    shutil.copytree("served", "backup")
    project.write_table(rest).build("serve")
    assert id_status(History(), "patients", "o7").state == "erased"
    shutil.copytree("backup", "served", dirs_exist_ok=True)
    assert id_status(History(), "patients", "o7").state == "open"


# Asks for the id's status when the export's parts are read, and its model is trained.
MEANWHILE = """
from evenslice.exports import gate
from evenslice.forgetting.status import id_status
from evenslice.journal.history import History
compare = gate.compare_models
def ask(*given, **more):
    open("state", "w").write(id_status(History(), "patients", "r0003").state)
    return compare(*given, **more)
gate.compare_models = ask
"""


@pytest.mark.slow
def test_an_erasure_stands_while_a_night_s_export_is_read_and_tried(project):
    table = patients(600)
    serving_a_sample(project, write_parts(table[:400])).list_ids("r0003").build("serve")
    write_parts(table[400:], 2, first=3)
    project.cli("run", "serve", before=MEANWHILE)
    assert Path("state").read_text() == "erased"
