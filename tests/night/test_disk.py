"""The disk that a run announces is its peak, and a run that cannot fit does not start."""

import re
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from evenslice.night.disk import in_turns
from evenslice.plan.tasks import Plan, Task
from evenslice.steps.work import JobOutline

LITTLE_ROOM = """
import shutil, types
shutil.disk_usage = lambda path: types.SimpleNamespace(free=1_000)
"""


def ensembles(count, shards):
    """Each shard has a first slice of 10 bytes that goes, and a last one of 1 that stays."""
    plan, jobs = Plan(), {}
    for number in range(count):
        for shard in range(shards):
            first, last = f"{number}-{shard}-first", f"{number}-{shard}-last"
            plan.tasks[first] = Task([], disk_bytes=10, kept=False)
            plan.tasks[last] = Task([first], disk_bytes=1)
            jobs |= {one: JobOutline("train_slice", plan.tasks[one].needs) for one in (first, last)}
        plan.tasks[str(number)] = Task([f"{number}-{shard}-last" for shard in range(shards)])
        jobs[str(number)] = JobOutline("evaluate_ensemble", plan.tasks[str(number)].needs)
    return plan, jobs


@pytest.mark.parametrize(("slots", "at_once"), [(2, 2), (4, 2), (5, 3), (100, 6)])
def test_as_many_ensembles_are_in_progress_as_fill_the_cores(slots, at_once):
    schedule = in_turns(*ensembles(6, shards=4), slots, is_local=True)
    waits_for = [schedule.jobs[f"{number}-0-first"].needs for number in range(6)]
    assert waits_for == [[str(n - at_once)] if n >= at_once else [] for n in range(6)]
    assert schedule.peak_bytes == 6 * 4 + at_once * 4 * 10


def bytes_under(folder):
    total = 0
    with suppress(FileNotFoundError):
        for path in Path(folder).rglob("*"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size if path.is_file() else 0
    return total


@pytest.mark.slow
def test_the_announced_peak_is_the_real_one_within_a_third(project):
    model = {"hidden": [256, 256], "buckets": 64}
    project.prepare({"sisa": {"shards": 2, "slices": 4}}, model=model, keep="final", repeats=6)
    lines = [project.cli("run", *way, "--cores", 2) for way in (["plan"], ["evaluate", "-n"])]
    sizes, done = [], threading.Event()

    def watch():
        while not done.wait(0.05):
            sizes.append(bytes_under("artifacts"))

    (watcher := threading.Thread(target=watch)).start()
    try:
        lines.append(project.cli("run", "evaluate", "--cores", 2))
    finally:
        done.set()
        watcher.join()
    (announced,) = {float(re.search(r"about ([\d.]+) MB on disk", one)[1]) for one in lines}
    assert max(sizes) / 1e6 == pytest.approx(announced, rel=1 / 3)


def test_a_study_that_cannot_fit_is_not_started(project):
    project.prepare({"trees": {"model": "trees"}})
    assert "set keep: final" in project.cli("run", before=LITTLE_ROOM, status=1)
    assert not project.checkpoints()
