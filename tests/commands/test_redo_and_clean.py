"""`evenslice redo` repeats one phase, and `evenslice clean` frees what is not needed."""

from pathlib import Path

import pytest
from project import SISA


@pytest.mark.slow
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


@pytest.mark.slow
def test_clean_applies_a_later_keep_final(trained):
    trained.config["studies"]["s"]["keep"] = "final"
    trained.save().cli("clean")
    assert len(trained.checkpoints()) == 2
    assert trained.build("results").trained == []
