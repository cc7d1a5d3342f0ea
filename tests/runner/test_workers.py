"""Which jobs share a process, and that it makes no difference to what they write."""

from pathlib import Path

import pytest
from project import Project

NOTE_PROCESSES = """
import os
from evenslice.steps import training
train = training.train_slice
def noted(job):
    with open("processes.txt", "a") as file:
        print(os.getpid(), file=file)
    train(job)
training.train_slice = noted
from evenslice.runner import workers
workers.QUICK_SECONDS, workers.IDLE_SECONDS = {quick_seconds}, 60
"""
ARMS = {"sisa": {"shards": 2, "slices": 2}, "mixed": {"methods": ["logit-adjustment"]}}


def count_training_processes(project, quick_seconds):
    before = NOTE_PROCESSES.format(quick_seconds=quick_seconds)
    project.cli("run", "train", "--cores", 1, before=before)
    return len(set((project.folder / "processes.txt").read_text().split()))


@pytest.mark.slow
def test_jobs_that_share_a_process_write_the_same_bytes_as_in_fresh_ones(tmp_path):
    shared, fresh = (Project(tmp_path / name).prepare(ARMS) for name in ("shared", "fresh"))
    assert count_training_processes(shared, quick_seconds=60) == 1
    assert count_training_processes(fresh, quick_seconds=0) == 5
    assert shared.checkpoint_bytes() == fresh.checkpoint_bytes()


def test_with_the_users_own_code_each_job_has_a_fresh_process(project):
    Path("mine.py").write_text("def first(logits):\n    return logits[0]\n")
    project.prepare({"sisa": {"shards": 2, "model": "trees", "aggregation": "mine:first"}})
    assert count_training_processes(project, quick_seconds=60) == 2
