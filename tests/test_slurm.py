"""Run by `tests/with-slurm pytest -m slurm`."""

import shutil
import subprocess

import pytest
from project import ROOT

pytestmark = pytest.mark.slurm
# The test cluster has no accounting database, and nobody else to be polite to.
WITHOUT_ACCOUNTING = """
slurm-no-account: true
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 2
seconds-between-status-checks: 2
"""


def test_a_study_and_a_deletion_give_the_bytes_of_a_local_run(project):
    shutil.copytree(ROOT / "profiles/slurm", "cluster")
    with open("cluster/config.yaml", "a") as profile:
        profile.write(WITHOUT_ACCOUNTING)
    project.prepare().cli("run", "--workflow-profile", "cluster")
    assert project.checkpoint_bytes() == project.never_having_seen([]).build().checkpoint_bytes()

    gone = project.trained_id()
    project.cli("forget", "patients", gone, "--workflow-profile", "cluster")
    assert (
        project.checkpoint_bytes() == project.never_having_seen([gone]).build().checkpoint_bytes()
    )
    assert project.receipts()[0]["ids"] == [gone]
    queue = subprocess.check_output(["squeue", "-h", "-t", "all", "-o", "%T"], text=True)
    assert queue.split() == ["COMPLETED"] * 2  # eight jobs of ours, as one SLURM job a command
