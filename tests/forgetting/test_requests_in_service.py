"""Requests while a model is served, as cron and an auditor see them."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from project import ROOT, Project

import evenslice
from evenslice.commands.predictor import OpenRequestWarning
from evenslice.store import paths

slow = pytest.mark.slow


def held_out(project, split, label="yes"):
    chosen = project.result("predictions").query(
        "arm == 'tally' and split == @split and label == @label"
    )
    return chosen["id"].tolist()


def holding(answer):
    return {model["name"] for model in answer["served"] if model["holds_forgotten"]}


@slow
def test_a_request_erases_for_every_arm_and_rebuilds_what_is_served(served):
    record, before = served.trained_record(), evenslice.load("served/risk", follow=False)
    ids = [record["id"], held_out(served, "validation")[0]]
    answer = served.ask("forget", "patients", *ids, "--reference", "T-1")
    after, (receipt,) = evenslice.load("served/risk"), served.receipts()
    assert answer["finished"] and answer["stderr"] == ""
    assert before.is_superseded() and not served.traces_of(record)
    assert receipt["served"][0] == {
        "name": "risk",
        "version": after.version,
        "superseded": [before.version],
    }
    assert {error["study"] for error in answer["errors"]} == {"served/risk", "served/tr"}
    assert None not in [error["change"] for error in answer["errors"]]
    assert min(one["samples"] for one in answer["rebuilt"]) < 100, "the tally subtracts"
    assert len(answer["erased"]) == 2 and not Path("results/s").exists()

    told = served.ask("status", "patients", ids[0])
    assert (told["state"], told["reference"], told["verified"]) == ("erased", "T-1", None)
    for name, state in [("risk", "erased"), ("tr", "verified")]:
        assert served.ask("verify", name)["result"] == "verified"
        assert served.ask("status", "patients", ids[0])["state"] == state

    never = served.never_having_seen(ids).build_once("serve")
    assert served.served_bytes() == never.served_bytes()
    assert served.checkpoint_bytes() == never.checkpoint_bytes()


def test_a_request_for_later_never_waits_and_stays_in_plain_sight(served):
    record, before = served.trained_record(), served.checkpoint_bytes()
    with FileLock(paths.LOCK):
        answer = served.ask("forget", "patients", record["id"], "--later", "--reference", "T-2")
    assert answer["accepted"] and not answer["finished"] and served.checkpoint_bytes() == before
    status = served.ask("status", "patients")
    assert [one["ids"] for one in status["open"]] == [[record["id"]]]
    assert holding(status) == {"risk", "tr"} and not status["open"][0]["files_erased"]
    with pytest.warns(OpenRequestWarning):
        assert len(evenslice.predict("risk", "patients.csv")) == len(served.table)
    with pytest.raises(evenslice.EvensliceError, match="still holds a record"):
        evenslice.predict("s", "patients.csv", arm="tally")

    served.write_table(served.table[served.table["id"] != record["id"]]).cli("run", "serve")
    assert [(one["reference"], one["outcome"]) for one in served.receipts()] == [("T-2", "erased")]
    assert not served.traces_of(record)


@slow
def test_nothing_is_claimed_of_an_id_that_waits_or_is_empty_and_a_letter_has_both_dates(served):
    Path("asked.csv").write_text(f"id,received\n{(entry := served.trained_id())},2020-03-04\n")
    served.cli("forget", "patients", "--from", "asked.csv", "--later")
    assert served.ask("verify", "risk", status=1)["notes"] == []
    assert "The id is empty" in served.cli("confirm", "patients", " ", status=1)
    assert "Received: 2020-03-04" in served.build("serve").cli("confirm", "patients", entry)


def test_a_request_that_comes_while_a_model_trains_is_not_taken_for_done(served):
    first, second = served.result("assignments")["id"][:2]
    meanwhile = (
        "from evenslice.steps import serving\n"
        "from evenslice.forgetting import intake\n"
        "build = serving.build_served\n"
        "def interrupted(job):\n"
        "    history = intake.open_history({}, writes=True)\n"
        f"    intake.accept(history, 'patients', ['{second}'], None, later=True)\n"
        "    build(job)\n"
        "serving.build_served = interrupted"
    )
    served.cli("forget", "patients", first, before=meanwhile)
    assert [receipt["ids"] for receipt in served.receipts()] == [[first]]
    assert holding(served.ask("status", "patients", second)) == {"risk", "tr"}
    assert served.ask("status", "patients", first)["state"] == "erased"


def test_status_tells_erased_from_returned(served):
    table, record = served.table, served.trained_record()
    served.write_table(table[table["id"] != record["id"]]).build("serve")
    assert served.receipts()[0]["cause"] == "source changed" and not served.traces_of(record)
    assert served.ask("status", "patients", record["id"])["state"] == "erased"
    served.write_table(table).build("plan")
    assert served.ask("status", "patients", record["id"])["state"] == "returned"


def test_each_ticket_gets_a_receipt_for_its_own_ids(served):
    served.list_ids("r0001", "r0002")
    for ticket in ("A", "B", "B"):
        served.cli("forget", "patients", "r0001", "--later", "--reference", ticket)
    found = [(one["reference"], one["ids"]) for one in served.build("serve").receipts()]
    assert found == [(None, ["r0001", "r0002"]), ("A", ["r0001"]), ("B", ["r0001"])]


def test_a_withdrawn_request_gets_no_receipt(served):
    entry, before = served.trained_id(), served.served_bytes()
    served.cli("forget", "patients", entry, "--later")
    Path("deletions/patients.txt").write_text("")
    served.cli("accept-list", "patients")
    served.cli("run", "serve")
    status = served.ask("status", "patients", entry)
    assert (status["state"], status["stored"], holding(status)) == ("withdrawn", True, set())
    assert served.receipts() == [] and served.served_bytes() == before


@pytest.mark.parametrize(
    "restored",
    [
        "served/risk",
        pytest.param("artifacts", marks=slow),
        pytest.param("artifacts/patients/checkpoints", marks=slow),
        pytest.param("results", marks=slow),
    ],
)
def test_what_comes_back_from_a_backup_is_recognised(served, after_serving, restored):
    record = served.trained_record()
    served.cli("forget", "patients", record["id"])
    clean = served.served_bytes(), served.checkpoint_bytes()
    shutil.copytree(after_serving.folder / restored, restored, dirs_exist_ok=True)
    status = served.ask("status", "patients", record["id"])
    assert status["state"] == "open"
    assert served.ask("confirm", "patients", record["id"], status=1)["statement"] is None
    assert served.ask("verify", "tr", status=1)["result"] == "failed"
    if restored == "served/risk":
        assert holding(status) == {"risk"}
        with pytest.warns(OpenRequestWarning):
            evenslice.predict("risk", "patients.csv")
    served.cli("run", "serve")
    assert (served.served_bytes(), served.checkpoint_bytes()) == clean and not served.traces_of(
        record
    )
    assert served.ask("status", "patients", record["id"])["state"] == "erased"


def test_a_target_that_can_no_longer_be_met_gives_the_nearest_threshold_and_an_error(served):
    ids = held_out(served, "validation")[2:]
    answer = served.ask("forget", "patients", *ids)
    assert answer["finished"] and not holding(answer) and "nearest threshold" in answer["error"]
    assert served.ask("verify", "risk")["result"] == "verified"


@pytest.mark.parametrize("split", ["validation", pytest.param("any", marks=slow)])
def test_a_model_that_can_no_longer_be_trained_is_withdrawn(served, split):
    ids = held_out(served, split) or served.table.query("stroke == 'yes'")["id"]
    answer = served.ask("forget", "patients", *ids)
    assert answer["finished"] and "served/risk is withdrawn" in answer["error"]
    assert not list(Path("served").rglob("*.*")) and answer["served"] == []
    assert [model["version"] for model in served.receipts()[0]["served"]] == [None, None]


def test_one_model_s_failure_does_not_hold_up_another(served):
    failing = (
        "from evenslice.learners.tally.learner import Tally\n"
        "def fit(*_): raise MemoryError\n"
        "Tally.fit = fit"
    )
    entry = served.trained_id()
    assert "out of memory" in served.cli(
        "forget", "patients", entry, "--cores", 1, before=failing, status=4
    )
    assert holding(served.ask("status", "patients")) == {"risk"} and served.receipts() == []


def test_a_line_added_to_the_requirements_stays(served):
    with open("served/risk/requirements.txt", "a") as file:
        file.write("flask==3.0\n")
    assert served.ask("forget", "patients", served.trained_id())["finished"]
    assert "flask" in Path("served/risk/requirements.txt").read_text()


def test_a_served_folder_may_lie_on_another_disk(served):
    if not os.access("/dev/shm", os.W_OK):
        pytest.skip("needs a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        Path("served/risk").symlink_to(shutil.move("served/risk", other))
        before = served.served_bytes()
        assert served.ask("forget", "patients", served.trained_id())["finished"]
        assert served.served_bytes() != before and served.served_bytes().keys() == before.keys()


def test_a_command_never_builds_a_second_project_by_accident(served, tmp_path_factory):
    served.config["datasets"]["patients"]["table"] = str(served.folder / "patients.csv")
    served.save()
    elsewhere, entry = Project(tmp_path_factory.mktemp("empty")), served.trained_id()
    for command in (["forget", "patients", entry], ["run"], ["status", "patients"]):
        refusal = elsewhere.cli(*command, "--configfile", served.folder / "config.yaml", status=1)
        assert f"--directory {served.folder}" in refusal
    (elsewhere.folder / "ids.txt").write_text(entry)
    assert elsewhere.ask("forget", "patients", "--from", "ids.txt", "--directory", served.folder)[
        "finished"
    ]
    assert len(served.receipts()) == 1 and [path.name for path in elsewhere.files()] == ["ids.txt"]


@slow
def test_a_tally_forgets_where_torch_cannot_be_imported(served, tmp_path_factory):
    (blocked := tmp_path_factory.mktemp("blocked")).joinpath("torch.py").write_text("raise OSError")
    record, path = served.trained_record(), [str(blocked), *sys.path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path)}
    served.cli("forget", "patients", record["id"], env=environment)
    assert served.receipts()[0]["outcome"] == "erased" and not served.traces_of(record)


@slow
def test_a_container_needs_only_the_listed_packages(served, tmp_path_factory, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    home = tmp_path_factory.mktemp("container")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        home / "bin/python",
        "install",
        "-q",
        "--no-compile",
        "--no-warn-conflicts",
    ]
    subprocess.run([*pip, "--no-deps", ROOT], check=True)
    rows = served.table[:20].to_dict("records")
    for name in ("risk", "tr"):
        subprocess.run([*pip, "-r", f"served/{name}/requirements.txt"], check=True)
        script = f"import evenslice; model = evenslice.load('served/{name}'); rows = {rows}\n"
        script += "model.predict(rows[0]); print(model.predict_proba(rows).tolist())"
        answer = json.loads(subprocess.check_output([home / "bin/python", "-c", script]))
        assert answer == evenslice.load(f"served/{name}").predict_proba(rows).tolist()
        served.table[:20].to_csv("new.csv", index=False)
        printed = subprocess.check_output([home / "bin/evenslice", "predict", name, "new.csv"])
        assert len(printed.splitlines()) == 21
    assert not [*home.glob("lib/*/site-packages/torch"), *home.glob("lib/*/site-packages/PIL")]
