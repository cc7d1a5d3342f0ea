"""A run recovers from a killed job, a full disk, a second command and damaged files."""

import os
import resource
import signal
from pathlib import Path

import pytest
from project import SISA

from evenslice.store import checksums, paths

pytestmark = pytest.mark.slow


def test_a_job_that_was_killed_just_before_its_checksum_file_is_done_again(project):
    project.prepare({"sisa": SISA, "tally": {"model": "tally"}}).serve("tally").build("results")
    made = {path: Path(path).read_bytes() for path in project.plan.of_kind("checkpoints")}
    for path in project.plan.tasks:
        os.remove(paths.checksum_file(path))
    project.cli("run", "evaluate", "serve")
    assert all(map(checksums.is_intact, project.plan.tasks))
    assert made == {path: Path(path).read_bytes() for path in made}


def test_a_full_disk_is_named_and_loses_nothing(project):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    project.prepare(model={"hidden": [64]})
    assert "disk is full" in project.cli("run", "train", status=1, preexec_fn=limit_file_size)
    project.cli("run", "train")
    fresh = project.never_having_seen([]).build("train")
    assert project.checkpoint_bytes() == fresh.checkpoint_bytes()


def test_two_commands_at_once_take_turns(boosted):
    ids = boosted.result("assignments")["id"][:2].tolist()
    processes = [boosted.start("forget", "patients", entry) for entry in ids]
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert "Waiting for another evenslice command" in "".join(outputs)
    fresh = boosted.never_having_seen(ids).build("train")
    assert boosted.checkpoint_bytes() == fresh.checkpoint_bytes()


def test_a_truncated_checkpoint_and_a_removed_page_are_rebuilt(trained):
    whole = trained.checkpoint_bytes()
    os.truncate(trained.result("checkpoints")["path"][0], 100)
    Path("reports/index.html").unlink()
    assert "damaged, and will be rebuilt" in trained.cli("run")
    assert trained.checkpoint_bytes() == whole and "Who pays" in trained.page
