"""evenslice touches only its own files, and keeps them as private as their source."""

import os
from pathlib import Path

import pytest

from evenslice.store.privacy import mask_for

THEIRS = [
    "reports/figures/thesis.png",
    "reports/figures/s/mine.png",
    "reports/tables/mine.xlsx",
    "results/s/notes.txt",
    "results/s/details/mine.parquet",
    "results/other/study.json",
    "artifacts/bert/checkpoints/best.safetensors",
    "artifacts/mlflow/run1/model.pkl",
    "artifacts/patients/checkpoints/best.safetensors",
    "artifacts/_run/plans/mine.json",
    "receipts/patients/letter.json",
    ".snakemake/log/another-workflow.log",
]


def write(names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("mine")


def test_the_user_s_files_survive_every_command(boosted):
    write(THEIRS)
    boosted.cli("forget", "patients", boosted.trained_id())
    boosted.config["studies"] = {"renamed": boosted.config["studies"]["s"]}
    boosted.save().cli("clean")
    assert not Path("results/s/metrics.parquet").exists()
    assert [Path(name).read_text() for name in THEIRS] == ["mine"] * len(THEIRS)


@pytest.mark.parametrize("name", ["reports/index.html", "results/s/metrics.parquet"])
def test_a_file_that_is_in_the_way_is_named_before_any_training(project, name):
    write([name])
    assert f"{name}: evenslice needs this name" in project.prepare().cli("run", status=1)
    assert Path(name).read_text() == "mine" and not project.checkpoints()


@pytest.mark.slow
def test_a_table_that_the_user_edited_is_theirs_and_does_not_hold_up_erasure(boosted):
    edited, record = "reports/tables/s/headline.tex", boosted.trained_record()
    write([edited])
    assert edited in boosted.cli("forget", "patients", record["id"])
    assert Path(edited).read_text() == "mine" and not boosted.traces_of(record)
    Path(edited).rename("mine.tex")
    assert len(boosted.receipts()) == 1 and "reports/index.html" in boosted.cli("run")


@pytest.mark.slow
def test_nothing_is_more_readable_than_its_source(boosted):
    Path("patients.csv").chmod(0o600)
    boosted.cli("forget", "patients", boosted.trained_id())
    boosted.cli("predict", "s", "patients.csv", "--arm", "sisa", "--output", "out.csv")
    readable = {
        path.relative_to(boosted.folder) for path in boosted.files() if path.stat().st_mode & 0o044
    }
    assert {p for p in readable if p.parts[0] != ".snakemake" and p.stat().st_size} == {
        Path("config.yaml")
    }


def test_a_group_or_a_closed_folder_counts_as_it_does_for_the_source(project):
    write(["open.csv", "team.csv", "closed/open.csv"])
    for name, mode in {
        "open.csv": 0o644,
        "team.csv": 0o640,
        "closed/open.csv": 0o644,
        "closed": 0o700,
    }.items():
        os.chmod(name, mode)
    masks = [mask_for([name]) for name in ("open.csv", "team.csv", "closed/open.csv", "gone.csv")]
    assert masks == [0, 0o007, 0o077, 0o077]
