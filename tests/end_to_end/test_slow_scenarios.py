"""Faults, installation and the rarer commands, through real runs."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from project import ROOT, SISA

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


def test_redo_repeats_one_stage_and_clean_frees_the_unused(project):
    project.prepare({"old": {}}).build("results")
    project.configure({"sisa": SISA}).build("figures")
    assert "Freed" in project.cli("clean")
    assert len(project.checkpoints()) == 4
    whole, times = project.checkpoint_bytes(), project.checkpoint_times()
    drawn = Path("reports/figures/s/errors.png").stat().st_mtime_ns
    project.cli("redo", "train")
    assert project.checkpoint_bytes() == whole
    assert not times.items() & project.checkpoint_times().items()
    assert Path("reports/figures/s/errors.png").stat().st_mtime_ns == drawn


def test_clean_applies_a_later_keep_final(trained):
    trained.config["studies"]["s"]["keep"] = "final"
    trained.save().cli("clean")
    assert len(trained.checkpoints()) == 2
    assert trained.build("results").trained == []


def test_verify_says_why_it_cannot_compare(trained):
    path = Path("results/s/study.json")
    summary = json.loads(path.read_text()) | {"hardware": ["Another CPU"]}
    summary["arms"]["sisa"]["made_with"]["versions"]["torch"] = "1.0"
    path.write_text(json.dumps(summary))
    checksum_file = checksums.ChecksumFile.read("results/s/.seal")
    checksum_file.checksums[str(path)] = checksums.checksum(str(path))
    checksum_file.write()
    output = trained.cli("verify", "s", status=3)
    assert "cannot be compared" in output and "torch was 1.0" in output and "Another CPU" in output


def test_snakemake_s_own_report_holds_the_figures(project):
    project.prepare({"trees": {"model": "trees"}}).snakemake()
    project.snakemake("--report", "workflow.html")
    assert "errors.png" in Path("workflow.html").read_text()


def test_the_wheel_works_outside_the_checkout(project):
    source = shutil.copytree(ROOT, "source", ignore=shutil.ignore_patterns(".*", "artifacts"))
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", "site"]
    subprocess.run([*pip, f"./{source}"], check=True)
    shutil.rmtree(source)
    installed = {"env": os.environ | {"PYTHONPATH": str(project.folder / "site")}}
    project.cli("init", "--preset", "paper-cpu", "--configfile", "paper.yaml", **installed)
    assert "utkface" in Path("paper.yaml").read_text()
    assert "Report: reports/index.html" in project.prepare().cli("run", **installed)
    rules = project.cli("run", "--forceall", "--dry-run", "--verbose", **installed)
    assert "site/evenslice/pipeline" in rules
