"""The order of a night: erasure first, one owner a source, and a status from the final state."""

import errno
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from mishaps import KILLED_IN, date_every_file
from warehouse import more_patients, without

from evenslice.store import files, paths

slow = pytest.mark.slow
# Each is run before a command, and so reaches its jobs.
FULL_DISK_IN = """
import errno
from evenslice.exports import reading
def full(*_): raise OSError(errno.ENOSPC, "No space left on device")
reading.read_export = full
"""
NET = """
from torch import nn
def net(shape, classes):
    return nn.Sequential(nn.Linear(shape[0], 4), nn.ReLU(), nn.Linear(4, classes))
"""


@pytest.fixture
def risk(served):
    """Serves only the tally."""
    del served.config["serve"]["tr"]
    shutil.rmtree("served/tr")
    served.good = served.table
    return served.save()


def with_a_bad_export(project):
    return project.write_table(project.good.assign(age=project.good["age"].to_numpy()[::-1]))


def second_config(project, dataset=None, **changes):
    config = {key: project.config[key] for key in ("datasets", "studies")} | changes
    config["datasets"] = {"patients": project.config["datasets"]["patients"] | (dataset or {})}
    Path("trial.yaml").write_text(json.dumps(config))
    return "--configfile", "trial.yaml"


def exports(project):
    return [line["outcome"] for line in project.journal("export")]


def test_the_receipt_is_written_before_a_new_export_is_read(risk):
    record = risk.trained_record()
    risk.list_ids(record["id"]).write_table(more_patients(risk.table, 5, 1))
    killing = KILLED_IN.format(module="exports", step="read_export")
    assert "was killed" in risk.cli("run", "serve", before=killing, status=1)
    assert risk.receipts() and not risk.traces_of(record) and exports(risk) == ["accepted"]
    expected = risk.never_having_seen([record["id"], *risk.table["id"][400:]]).build_once("serve")
    assert risk.served_bytes() == expected.served_bytes()


@pytest.mark.parametrize(
    "fault",
    [
        KILLED_IN.format(module="training", step="train_slice"),
        pytest.param(KILLED_IN.format(module="exports", step="judge_export"), marks=slow),
        pytest.param(FULL_DISK_IN, marks=slow),
    ],
    ids=["training", "judging", "disk"],
)
def test_a_job_that_dies_is_no_verdict_on_the_export(risk, fault):
    before = risk.served_bytes()
    output = risk.write_table(more_patients(risk.table, 5, 1)).cli(
        "run", "serve", before=fault, status=1
    )
    assert "held back" not in output and exports(risk) == ["accepted"]
    assert risk.served_bytes() == before
    assert risk.build("serve").served_bytes() != before


def test_no_other_config_accepts_an_export_that_its_owner_has_not(risk):
    before = risk.served_bytes()
    with_a_bad_export(risk)
    trial = second_config(risk, seed=1, serve={"trial": {"study": "s", "arm": "tally"}})
    assert "Only config.yaml accepts" in risk.cli("run", "serve", *trial, status=1)
    study = second_config(risk, {"ignore": ["ward"]})
    assert "Only config.yaml accepts" in risk.cli("run", "plan", *study, status=1)
    assert "Only config.yaml accepts" in risk.cli("run", "plan", "--config", "seed=1", status=1)
    assert exports(risk) == ["accepted"] and not Path("served/trial").exists()
    assert "clearly worse" in risk.cli("run", "serve", status=1)
    assert risk.served_bytes() == before


@slow
def test_another_config_reads_the_accepted_export_and_its_model_follows_a_departure(risk):
    trial = second_config(risk, seed=1, serve={"trial": {"study": "s", "arm": "tally"}})
    risk.cli("run", "serve", *trial)
    record, before = risk.trained_record(), risk.served_bytes("trial")
    risk.write_table(without(risk.table, [record["id"]]))
    assert "last accepted one is used" in risk.cli("run", "serve", *trial)
    assert risk.served_bytes("trial") == before and not risk.receipts()
    assert "Rebuilding served/trial" in risk.cli("run", "serve")
    assert risk.receipts() and not risk.traces_of(record)
    assert "Verified" in risk.cli("verify", "trial", *trial)


@slow
def test_a_model_that_its_gate_refuses_is_not_published_though_the_owner_has_accepted(risk):
    trial = second_config(risk, seed=1, serve={"trial": {"study": "s", "arm": "tally"}})
    risk.cli("run", "serve", *trial)
    before, table = risk.served_bytes("trial"), more_patients(risk.table, 1_200, 1)
    inverted = table["stroke"].map({"yes": "no", "no": "yes"})
    risk.write_table(table.assign(stroke=table["stroke"].mask(table.index >= 400, inverted)))
    risk.cli("run", "serve", "--allow-worse")
    for _ in range(2):
        assert "held back" in risk.cli("run", "serve", *trial, status=1)
        assert risk.served_bytes("trial") == before


@slow
def test_a_mistake_in_the_config_is_no_verdict_on_the_export(risk):
    risk.config["studies"]["s"]["arms"]["tally"]["shards"] = 1_000
    output = risk.save().write_table(more_patients(risk.table, 5, 1)).cli("run", "serve", status=1)
    assert "shards" in output and "held back" not in output and exports(risk) == ["accepted"]


@slow
def test_a_source_keeps_its_owner_when_the_artifacts_are_lost(risk):
    shutil.rmtree("artifacts")
    trial = second_config(with_a_bad_export(risk))
    assert "Only config.yaml accepts" in risk.cli("run", "plan", *trial, status=1)


@slow
def test_a_source_is_free_once_its_owner_serves_nothing_from_it(risk):
    trial = second_config(risk)
    risk.config["serve"] = {}
    risk.save().write_table(more_patients(risk.table, 5, 1)).cli("run", "plan", *trial)
    assert exports(risk) == ["accepted"] * 2


@slow
def test_another_config_s_edited_code_is_never_stored_under_its_old_key(risk):
    Path("mine.py").write_text(NET)
    studies = {"t": {"dataset": "patients", "arms": {"own": {"model": "mine:net"}}}}
    trial = second_config(risk, studies=studies, serve={"trial": {"study": "t", "arm": "own"}})
    risk.cli("run", "serve", *trial)
    Path("mine.py").write_text(NET.replace("ReLU", "Tanh"))
    risk.write_table(more_patients(risk.table, 5, 1)).cli("run", "serve")
    Path("mine.py").write_text(NET)
    risk.cli("run", "serve", *trial)
    assert "Verified" in risk.cli("verify", "trial", *trial)


def test_a_clock_that_was_set_back_hides_nothing_that_is_due(risk):
    gone = risk.trained_id()
    risk.list_ids(gone).write_table(more_patients(risk.table, 5, 1))
    date_every_file(3600)
    assert risk.ask("run", "serve")["finished"] and risk.receipts()
    assert risk.served_bytes() == risk.never_having_seen([gone]).build_once("serve").served_bytes()


@slow
def test_a_clock_that_was_set_back_keeps_out_nobody_who_is_let_back_in(risk):
    before = risk.served_bytes()
    risk.cli("forget", "patients", risk.trained_id())
    date_every_file(3600)
    Path("deletions/patients.txt").write_text("")
    risk.cli("accept-list", "patients")
    assert risk.build("serve").served_bytes() == before


def test_a_run_is_judged_by_the_disk_and_not_by_snakemake_s_word(risk):
    idle = "import snakemake.cli\nsnakemake.cli.args_to_api = lambda *_: True"
    output = risk.list_ids(risk.trained_id()).cli("run", "serve", before=idle, status=1)
    assert "served/risk is not up to date" in output and "still open" in output


@slow
def test_a_waiver_is_an_argument_and_the_journal_records_it(risk, monkeypatch):
    monkeypatch.setenv("EVENSLICE_ALLOW_WORSE", "yes")
    assert "clearly worse" in with_a_bad_export(risk).cli("run", "serve", status=1)
    risk.cli("run", "serve", "--allow-worse")
    *_, held, accepted = risk.journal("export")
    assert (held["needs_waiver"], accepted["waived"]) == ("worse", ["worse"])


def test_a_lost_served_folder_does_not_let_a_bad_export_in(risk):
    before = risk.served_bytes()
    shutil.rmtree("served/risk")
    assert "clearly worse" in with_a_bad_export(risk).cli("run", "serve", status=1)
    assert risk.served_bytes() == before


@slow
@pytest.mark.parametrize("loss", ["records", "settings"])
def test_a_held_export_stays_held_when_it_can_no_longer_be_checked(risk, loss):
    before = risk.served_bytes()
    with_a_bad_export(risk).cli("run", "serve", status=1)
    Path("patients.csv").rename("away.csv")
    risk.cli("run", "serve", status=1)
    Path("away.csv").rename("patients.csv")
    if loss == "records":
        shutil.rmtree("artifacts")
    else:
        risk.config["seed"] = 1
    assert "nothing left to check it against" in risk.save().cli("run", "serve", status=1)
    assert risk.served_bytes() == before


@slow
def test_own_code_may_import_scikit_learn_beside_trees(project):
    Path("mine.py").write_text(
        "def mean(logits):\n"
        "    from sklearn.preprocessing import normalize\n"
        "    import numpy as np\n"
        "    return normalize(np.exp(logits).mean(0), 'l1')\n"
    )
    arm = {"model": {"name": "trees", "rounds": 3}, "aggregation": "mine:mean"}
    project.prepare({"trees": arm}, {"validation": 0.3}).serve("trees")
    project.cli("run", "serve", umask=0o022)  # a process that has not imported it yet


@slow
def test_checkpoints_that_go_with_another_config_s_broken_code_are_named(risk):
    Path("mine.py").write_text("def first(subjects, *_): return [[0] * len(subjects.label)] * 2\n")
    arm = {"placement": "mine:first", "model": {"name": "trees", "rounds": 3}}
    trial = second_config(risk, studies={"t": {"dataset": "patients", "arms": {"a": arm}}})
    risk.cli("run", "train", *trial)
    Path("mine.py").write_text("import not_there\n" + Path("mine.py").read_text())
    record = risk.trained_record()
    answer = risk.ask("forget", "patients", record["id"])
    assert answer["finished"] and not risk.traces_of(record)
    assert "every checkpoint of studies.t is erased" in answer["stderr"]
    assert "not_there" in answer["stderr"]


@slow
def test_a_fault_in_the_config_s_own_placement_holds_up_no_erasure(risk):
    Path("mine.py").write_text("def place(*given, **more): return 1 / 0\n")
    risk.config["studies"]["s"]["arms"]["tally"]["placement"] = "mine:place"
    record = risk.trained_record()
    answer = risk.save().ask("forget", "patients", record["id"])
    assert answer["finished"] and not risk.traces_of(record)
    assert "mine.py, line 1: ZeroDivisionError" in answer["error"]


@slow
def test_the_journal_may_be_append_only(risk):
    if subprocess.run(["chattr", "+a", paths.JOURNAL], capture_output=True).returncode:
        pytest.skip("needs root, and a file system with attributes")
    try:
        assert risk.ask("forget", "patients", risk.trained_id())["finished"]
    finally:
        subprocess.run(["chattr", "-a", paths.JOURNAL], check=True)


def test_a_folder_that_cannot_be_synced_is_written_to_but_a_file_must_be(project, monkeypatch):
    refused = [os.path.isdir]

    def sync(descriptor):
        if refused[0](f"/proc/self/fd/{descriptor}"):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", sync)
    files.write_bytes("here/file", b"whole")
    refused[0] = os.path.isfile
    with pytest.raises(OSError, match="Invalid argument"):
        files.write_bytes("here/file", b"other")
    assert Path("here/file").read_bytes() == b"whole"


def own_files(project):
    return {path: path.read_bytes() for path in project.files() if ".snakemake" not in path.parts}


def test_a_dry_run_after_an_edit_shows_the_training_and_changes_nothing(risk):
    risk.config["studies"]["s"]["arms"]["trees"]["model"]["rounds"] = 6
    before = own_files(risk.save())
    output = risk.cli("run", "-n")
    assert "2 of 3 training jobs left to run" in output and "read_export" not in output
    assert output.count("train_slice: study s, arm trees") == 2 and "arm tally" not in output
    assert own_files(risk) == before


@slow
def test_delete_all_output_leaves_only_the_served_model_and_the_record(risk):
    before = risk.served_bytes()
    assert "/records/" in risk.cli("run", "--delete-all-output", "-n")
    risk.cli("run", "--delete-all-output")
    left = [path for top in ("artifacts/patients", "results") for path in Path(top).rglob("*")]
    assert not any(path.is_file() for path in left) and risk.served_bytes() == before
    assert risk.build("serve").served_bytes() == before


@slow
def test_a_tally_subtracts_also_after_two_erasures_in_one_night(risk):
    """The study's tally is not served, so the first erasure leaves only its head start."""
    risk.serve("trees").build("serve").list_ids(risk.trained_id())
    risk.write_table(risk.table[1:]).build("results")
    path = risk.result("checkpoints").query("arm == 'tally'")["path"].item()
    assert files.read_json(paths.checksum_file(path))["facts"]["samples"] < 150
    fresh = risk.never_having_seen(Path("deletions/patients.txt").read_text().split())
    assert fresh.build("train").checkpoint_bytes().items() <= risk.checkpoint_bytes().items()
