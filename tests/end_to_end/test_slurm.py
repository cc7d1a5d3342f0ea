"""Run by `tests/with-slurm pytest -m slurm`, on a real SLURM of three nodes."""

import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from project import ROOT, SISA, patients
from warehouse import serving_a_sample, write_parts

pytestmark = pytest.mark.slurm
# The test cluster has no accounting database, and nobody else to be polite to.
WITHOUT_ACCOUNTING = """
slurm-no-account: true
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 2
seconds-between-status-checks: 2
"""
ON_CLUSTER = "--workflow-profile", "cluster"
METHODS = """
import os, subprocess, time
from pathlib import Path
from evenslice import EvensliceError, Method

class Alone(Method):
    def start(self, stage, networks):
        Path("running").mkdir()
        time.sleep(0.5)
        Path("running").rmdir()

class Together(Method):
    def start(self, stage, networks):
        Path(f"began-{os.getpid()}-{os.getppid()}").touch()
        for _ in range(600):
            if len(list(Path().glob("began-*"))) == 3:
                return
            time.sleep(0.1)
        raise EvensliceError("The others have not begun.")

class Waiting(Method):
    def start(self, stage, networks):
        Path("waiting").touch()
        time.sleep(300)

class Slow(Method):
    def start(self, stage, networks):
        subprocess.run(["scontrol", "update", f"JobId={os.environ['SLURM_JOB_ID']}", "EndTime=now"])
        time.sleep(300)

class Greedy(Method):
    def start(self, stage, networks):
        self.held = b"x" * 2**31
        time.sleep(300)

class Broken(Method):
    def start(self, stage, networks):
        raise EvensliceError("A fault of my own.")
"""


@pytest.fixture
def cluster(project):
    shutil.copytree(ROOT / "profiles/slurm", "cluster")
    with open("cluster/config.yaml", "a") as profile:
        profile.write(WITHOUT_ACCOUNTING)
    Path("mine.py").write_text(METHODS)
    return project


def states(project):
    """Of the SLURM jobs that were submitted from this folder."""
    queue = subprocess.check_output(["squeue", "-h", "-t", "all", "-o", "%T %Z"], text=True)
    return [line.split()[0] for line in queue.splitlines() if line.endswith(str(project.folder))]


def submitted(project):
    """The rule, partition, GPUs and cores of each, in their order."""
    fields = "WorkDir:|,Comment:|,Partition:|,tres-per-job:|,tres-per-node:|,NumCPUs:"
    queue = subprocess.check_output(
        ["squeue", "-h", "-t", "all", "-S", "i", "-O", fields], text=True
    )
    found = []
    for folder, comment, partition, of_job, of_node, cores in (
        line.split("|") for line in queue.splitlines()
    ):
        rule = re.match(r"rule_(read_parts|build_served|judge_export)|", comment)[1] or "group"
        if folder == str(project.folder):
            found.append((rule, partition, of_job, of_node, int(cores)))
    return found


def test_a_study_and_a_deletion_give_the_bytes_of_a_local_run(cluster):
    arms = {"sisa": SISA, "trees": {"model": "trees", "shards": 2}, "tally": {"model": "tally"}}
    cluster.prepare(arms)
    for arm in arms:  # a deletion rebuilds only what is served
        cluster.serve(arm, f"served-{arm}")
    cluster.cli("run", *ON_CLUSTER)

    def equals_a_local_run(gone):
        local = cluster.never_having_seen(gone).build()
        assert cluster.checkpoint_bytes() == local.checkpoint_bytes()
        for name in cluster.config["serve"]:
            assert cluster.served_bytes(name) == local.served_bytes(name)

    equals_a_local_run([])
    gone = cluster.trained_id()
    cluster.cli("forget", "patients", gone, *ON_CLUSTER)
    equals_a_local_run([gone])
    assert cluster.receipts()[0]["ids"] == [gone]
    # For each command: one SLURM job for all the training, and one for each served model. The run
    # has one more, in which the study's models are scored.
    assert states(cluster) == ["COMPLETED"] * (2 * (1 + len(arms)) + 1)


def test_a_night_s_parts_are_read_and_tried_in_jobs_and_give_the_bytes_of_a_local_run(cluster):
    table = cluster.table = patients(900)
    serving_a_sample(cluster, write_parts(table[:700])).build("serve")
    write_parts(table[700:], 2, first=3)
    cluster.cli("forget", "patients", "r0003", *ON_CLUSTER)
    # The model is rebuilt before the parts are read, and then trained on them and judged.
    rules = [rule for rule, *_ in submitted(cluster)]
    assert rules[-5:] == ["read_parts", "read_parts", "group", "build_served", "judge_export"]
    assert rules[-6] == "build_served" and set(states(cluster)) == {"COMPLETED"}
    local = cluster.never_having_seen(["r0003"])
    serving_a_sample(local, {"table": "patients.csv"}).build("serve")
    assert cluster.served_bytes() == local.served_bytes()


def test_a_refusal_is_shown_and_shards_then_take_turns_in_the_memory_of_one(cluster):
    cluster.prepare({"a": {"shards": 3, "methods": ["mine:Alone"]}})
    train = "run", "train", *ON_CLUSTER, "--retries", 0
    output = cluster.cli(*train, "--set-resources", "train_slice:mem_mb=900000", status=1)
    assert "Memory specification can not be satisfied" in output and "no message" not in output
    # `Alone` fails if another shard trains beside it.
    cluster.cli(*train, "--resources", "mem_mb=2000")
    assert states(cluster).count("COMPLETED") == 1


def test_each_failure_is_shown_with_its_own_reason(cluster):
    cluster.prepare({name: {"methods": [f"mine:{name}"]} for name in ("Slow", "Greedy", "Broken")})
    apart = "--group-components", "short=1", "--keep-going", "--retries", 0
    output = cluster.cli("run", "train", *ON_CLUSTER, *apart, status=1)
    assert "TIMEOUT" in output and "train_slice:runtime=" in output
    assert "memory limit" in output.lower() and "train_slice:mem_mb=" in output
    assert "Error: A fault of my own." in output
    assert output.count("Error: ") == 3 and "no message" not in output


def test_the_shards_of_one_slurm_job_run_side_by_side_from_one_import(cluster):
    cluster.prepare({"a": {"shards": 3, "methods": ["mine:Together"]}})
    cluster.cli("run", "train", *ON_CLUSTER, "--retries", 0)
    assert [cores for *_, cores in submitted(cluster)] == [3]
    assert len({path.name.split("-")[2] for path in Path().glob("began-*")}) == 1


@pytest.mark.parametrize(
    ("slurm", "asks"),
    [
        ({"partition": "cards"}, ("cards", "gpu:1", "N/A")),
        ({"partition": "cards", "gres": "gpu:t4:1"}, ("cards", "N/A", "gpu:t4:1")),
    ],
)
def test_only_the_jobs_that_use_a_gpu_ask_for_one(cluster, slurm, asks):
    """The cards are dummies, so the network's jobs fail once they have been given one."""
    cluster.prepare({"net": {"shards": 3}, "trees": {"model": "trees", "shards": 2}})
    cluster.config["compute"] = {"device": "cuda", "slurm": slurm}
    others = "--default-resources", "slurm_partition=other", "--keep-going", "--retries", 0
    cluster.save().cli("run", "evaluate", *ON_CLUSTER, *others, status=1)
    found = {
        (partition, *(re.sub("^gres.", "", one) for one in gpus), cores)
        for _, partition, *gpus, cores in submitted(cluster)
    }
    assert found == {(*asks, 3), ("other", "N/A", "N/A", 2)}
    assert len(cluster.checkpoints()) == 2


def test_an_interrupt_cancels_the_jobs_before_it_frees_the_folder(cluster):
    cluster.prepare({"a": {"methods": ["mine:Waiting"]}})
    process = cluster.start("run", "train", *ON_CLUSTER)
    while process.poll() is None and not Path("waiting").exists():
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[0].endswith("Run the same command again to go on.\n")
    assert states(cluster) in (["COMPLETING"], ["CANCELLED"])
