"""Whatever holds a departed record goes, in whatever state the folder is."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from project import Project, patients

slow = pytest.mark.slow


def truncate(pattern):
    for path in Path().glob(pattern):
        os.truncate(path, path.stat().st_size // 2)


def flip_a_byte(path):
    """As a failing disk would: the size and the time stay."""
    status, content = path.stat(), bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


BROKEN_SOURCES = {
    "text in a number cell": lambda p: p.write_table(
        p.table.assign(age=[*p.table["age"][1:], "old"])
    ),
    "no source": lambda p: Path("patients.csv").unlink(),
}
BROKEN_CONFIGS = {
    "an arm that is not valid": lambda p: p.configure(
        {"a": {"model": "gone:net"}}, {"groups": ["sex"]}
    ),
    "broken YAML": lambda p: Path("config.yaml").write_text("datasets: [\n"),
    "too many shards": lambda p: p.configure({"a": {"shards": 90}}, {"groups": ["sex"]}),
    "a column that is not there": lambda p: p.configure(dataset={"groups": ["sx"]}),
}


@pytest.mark.parametrize("mishap", BROKEN_CONFIGS)
def test_a_typo_in_the_config_delays_no_erasure_and_costs_no_untouched_shard(trained, mishap):
    record, before = trained.trained_record(shard=1, slice=1), trained.result("checkpoints")
    BROKEN_CONFIGS[mishap](trained)
    assert "Accepted" in trained.cli("forget", "patients", record["id"], status=4)
    assert not trained.traces_of(record) and trained.receipts() == []
    clean = before.query("not (shard == 1 and slice == 1)")["path"]
    assert trained.checkpoint_bytes().keys() == {Path(path).name for path in clean}


@pytest.mark.parametrize("mishap", BROKEN_SOURCES)
def test_a_request_goes_on_from_the_stored_records_when_the_source_is_broken(served, mishap):
    record = served.trained_record()
    expected = served.never_having_seen([record["id"]]).build_once("serve")
    BROKEN_SOURCES[mishap](served)
    answer = served.ask("forget", "patients", record["id"])
    assert answer["finished"] and "held back" in answer["error"] and not served.traces_of(record)
    assert all(served.served_bytes(name) == expected.served_bytes(name) for name in ("risk", "tr"))


def test_served_models_are_rebuilt_with_their_last_settings_under_a_broken_config(served):
    record = served.trained_record()
    expected = served.never_having_seen([record["id"]]).build_once("serve")
    Path("config.yaml").write_text("datasets: [\n")
    answer = served.ask("forget", "patients", record["id"])
    assert answer["finished"] and "not valid YAML" in answer["error"]
    assert all(served.served_bytes(name) == expected.served_bytes(name) for name in ("risk", "tr"))


def test_without_records_or_a_source_a_request_stays_open_and_says_so(served):
    record = served.trained_record()
    truncate("artifacts/patients/records/*")
    Path("patients.csv").rename("away.txt")
    answer = served.ask("forget", "patients", record["id"], "--allow-unknown", status=4)
    assert "patients.csv does not exist" in answer["error"] and not served.checkpoints()
    assert all(model["holds_forgotten"] for model in answer["served"])
    Path("away.txt").rename("patients.csv")
    served.cli("run", "serve")
    assert served.receipts()[0]["outcome"] == "erased"


def test_a_list_that_was_edited_by_hand_is_honoured_under_a_broken_config(trained):
    record = trained.trained_record()
    trained.list_ids(record["id"]).configure({"a": {"shard": 2}}).cli("run", status=1)
    assert not trained.traces_of(record)


def test_a_class_that_becomes_too_small_takes_every_model_with_it(project):
    table = patients().assign(part=["train"] * 100 + ["test"] * 20)
    table.loc[:4, ["stroke", "sex"]] = "LONE-CLASS", "x"
    roles = {"split": "part", "validation": 0, "groups": ["sex"], "privileged": {"sex": "x"}}
    project.write_table(table).configure(dataset=roles).build("results")
    assert "privileged" in project.cli("forget", "patients", "r0000")
    assert not project.checkpoints() and project.files_holding(b"LONE-CLASS") == {
        "patients.csv",
        "artifacts",
    }
    project.cli("forget", "patients", *table["id"][1:5])
    assert project.files_holding(b"LONE-CLASS") == {"patients.csv"}


@slow
@pytest.mark.parametrize(
    "damage",
    [
        lambda: truncate("artifacts/patients/records/*"),
        lambda: [truncate("results/s/**/*.*"), truncate("results/s/.seal")][0],
        lambda: [
            truncate(f"artifacts/{part}/*") for part in ("patients/assignments", "_run/plans")
        ],
        lambda: [flip_a_byte(path) for path in Path().glob("artifacts/*/checkpoints/*")],
    ],
    ids=["records", "results", "assignments and plans", "one byte of each checkpoint"],
)
def test_a_damaged_folder_forgets_exactly(boosted, damage):
    record = boosted.trained_record()
    damage()
    boosted.cli("forget", "patients", record["id"])
    assert not boosted.traces_of(record) and len(boosted.receipts()) == 1
    fresh = boosted.never_having_seen([record["id"]]).build_once("train")
    assert boosted.checkpoint_bytes() == fresh.checkpoint_bytes()


@slow
def test_a_list_and_journal_from_a_backup_are_honoured(boosted, tmp_path_factory):
    record = boosted.trained_record()
    copy = Project(shutil.copytree(".", tmp_path_factory.mktemp("copy"), dirs_exist_ok=True))
    copy.cli("forget", "patients", record["id"])
    for folder in ("deletions", "receipts"):
        shutil.copytree(copy.folder / folder, folder, dirs_exist_ok=True)
    boosted.cli("forget", "patients", record["id"])
    assert not boosted.traces_of(record)
    assert boosted.checkpoint_bytes() == copy.checkpoint_bytes()
    assert [receipt["outcome"] for receipt in boosted.receipts()] == ["erased", "erased"]


@slow
def test_a_row_that_only_an_unfinished_run_saw_is_erased(trained):
    table, extra = trained.table, patients(121, seed=5).iloc[-1]
    trained.write_table(pd.concat([table, extra.to_frame().T])).cli("run", "plan")
    assert trained.traces_of(extra) == {"artifacts"}
    trained.write_table(table).cli("run", "plan")
    assert not trained.traces_of(extra)


@slow
def test_a_bad_cell_is_shown_but_not_stored(trained):
    table, bad = trained.table, patients(121)[-1:].assign(age="SECRET-CELL")
    assert "SECRET-CELL" in trained.write_table(pd.concat([table, bad])).cli("run", status=1)
    assert trained.files_holding(b"SECRET-CELL") == {"patients.csv"}


def test_a_row_that_left_the_source_is_noticed_without_the_old_reading(trained):
    record, before = trained.trained_record(shard=0, slice=0), trained.result("checkpoints")
    truncate("artifacts/patients/records/*")
    trained.write_table(trained.table[trained.table["id"] != record["id"]]).cli("run", "plan")
    assert not trained.traces_of(record)
    assert not any(map(os.path.exists, before.query("shard == 0")["path"]))


@slow
def test_another_dataset_s_files_and_plans_are_left_alone(boosted):
    patients(seed=1).to_csv("visits.csv", index=False)
    other = {"dataset": "visits", "arms": {"sisa": {"shards": 2}}, "model": "trees"}
    visits = {"table": "visits.csv", "label": "stroke", "id": "id"}
    Path("b.yaml").write_text(str({"datasets": {"visits": visits}, "studies": {"t": other}}))
    boosted.cli("run", "plan", "--configfile", "b.yaml")
    output = boosted.cli("forget", "visits", "r0007", "--configfile", "b.yaml")
    assert 'The dataset "patients" still holds "r0007"' in output

    def files_of_visits():
        found = (path for path in boosted.files() if {"visits", "t"} & {*path.parts})
        return {
            path: path.read_bytes() for path in found if not {"reports", "_run"} & {*path.parts}
        }

    before, plans = files_of_visits(), set(Path("artifacts/_run/plans").iterdir())
    boosted.cli("forget", "patients", "r0008")
    assert files_of_visits() == before
    assert len(plans & set(Path("artifacts/_run/plans").iterdir())) == len(plans) / 2
    assert "Verified" in boosted.cli("verify", "t", "--configfile", "b.yaml")


@slow
def test_clean_works_on_a_full_disk(trained, tmp_path_factory):
    """On a small file system of its own, which needs the right to mount one."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("cannot mount a file system here")
    trained.configure({"other": {"shards": 3}}, {"groups": ["sex"]})
    script = (
        'mount -t tmpfs -o size=4m none "$1" && cp -a . "$1" && cd "$1" && '
        '{ cat /dev/zero > filler; "$0" -m evenslice clean; } && ls artifacts/*/checkpoints'
    )
    command = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        script,
        sys.executable,
        tmp_path_factory.mktemp("d"),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert "Freed" in done.stdout and ".safetensors" not in done.stdout


@slow
def test_a_corrected_group_value_leaves_with_all_that_was_made_from_it(project):
    table = patients(300).assign(site=["north", "south"] * 150)
    roles = {"groups": ["site"], "ignore": ["site"], "smallest_class": 1, "validation": 0.2}
    project.write_table(table.assign(site=["ONLY-HERS", *table["site"][1:]]))
    project.configure({"tally": {"model": "tally"}}, roles).serve("tally").build("serve")
    project.write_table(table).build("serve")
    assert not project.files_holding(b"ONLY-HERS") and project.receipts()[0]["edited"] == 1
    assert (
        project.checkpoint_bytes()
        == project.never_having_seen([]).build("serve").checkpoint_bytes()
    )


def test_every_removal_is_on_the_disk_before_the_journal_says_so(served):
    spy = (
        "import os\n"
        "def logged(change):\n"
        "    def call(name, **options):\n"
        "        path = os.readlink(f'/proc/self/fd/{name}') if isinstance(name, int) else name\n"
        "        with open('calls.txt', 'a') as file:\n"
        "            print(change.__name__, os.path.abspath(path), file=file)\n"
        "        change(name, **options)\n"
        "    return call\n"
        "os.unlink, os.fsync = logged(os.unlink), logged(os.fsync)"
    )
    served.cli("forget", "patients", served.trained_id(), "--cores", 1, before=spy)
    unsynced, removed = set(), 0
    for call, path in map(str.split, Path("calls.txt").read_text().splitlines()):
        if call == "unlink" and path.endswith((".safetensors", ".arrow", ".parquet")):
            unsynced, removed = unsynced | {os.path.dirname(path)}, removed + 1
        elif call == "fsync":
            unsynced.discard(path)
            assert not (unsynced and path.endswith("journal.jsonl"))
    assert removed > 5
