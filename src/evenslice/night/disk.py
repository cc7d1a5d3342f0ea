"""How much disk a plan's jobs take at their peak, and the order that keeps that small."""

import os
import shutil
from dataclasses import dataclass, replace

from rich.filesize import decimal

from evenslice.errors import EvensliceError
from evenslice.night.jobs import Jobs, named, with_all_before
from evenslice.plan.tasks import Plan
from evenslice.store import paths


@dataclass
class _Ensemble:
    """An ensemble whose earlier checkpoints are removed once its `last` job has run.

    That is so under `keep: final`.
    """

    last: str
    first_jobs: list[str]
    temporary_bytes: int


@dataclass
class Schedule:
    jobs: Jobs
    # The most that the jobs add to the disk at any time.
    peak_bytes: int


def in_turns(plan: Plan, jobs: Jobs, slots: int, is_local: bool) -> Schedule:
    """Makes each ensemble wait until those in progress are too few to fill the `slots`."""
    jobs, running, most = dict(jobs), list[_Ensemble](), 0
    ensembles = _ensembles(plan, jobs)
    # A cluster bundles short shards of any ensembles in one job, so those cannot take turns.
    bundled = [one for one in ensembles if not is_local and jobs[one.first_jobs[0]].short]
    for ensemble in (one for one in ensembles if one not in bundled):
        finished = []
        while sum(len(one.first_jobs) for one in running[1:]) >= slots:
            finished.append(running.pop(0).last)
        for output in ensemble.first_jobs if finished else ():
            jobs[output] = replace(jobs[output], needs=[*jobs[output].needs, *finished])
        running.append(ensemble)
        most = max(most, sum(one.temporary_bytes for one in running))
    lasting = (plan.tasks[one] for one in jobs if one in plan.tasks and plan.tasks[one].kept)
    temporary = most + sum(one.temporary_bytes for one in bundled)
    return Schedule(jobs, sum(task.disk_bytes for task in lasting) + temporary)


def _ensembles(plan: Plan, jobs: Jobs) -> list[_Ensemble]:
    if all(plan.tasks[output].kept for output in named(jobs, ["train_slice"])):
        return []
    found, taken = [], set[str]()
    for last in named(jobs, ["evaluate_ensemble"]):
        own = {one for one in with_all_before(jobs, [last]) if jobs[one].rule == "train_slice"}
        own -= taken  # arms may share checkpoints
        taken |= own
        if temporary := sum(plan.tasks[one].disk_bytes for one in own if not plan.tasks[one].kept):
            first_jobs = sorted(one for one in own if own.isdisjoint(jobs[one].needs))
            found.append(_Ensemble(last, first_jobs, temporary))
    return found


def announcement(plan: Plan, schedule: Schedule) -> str:
    planned = plan.of_kind("checkpoints")
    due = len(planned.keys() & schedule.jobs.keys())
    line = f"{due:,} of {len(planned):,} training jobs left to run"
    if not due:
        return f"{line}."
    peak = decimal(_stored_bytes() + schedule.peak_bytes)
    return f"{line}; at its peak the run will take about {peak} on disk."


def check_room(plan: Plan, schedule: Schedule) -> None:
    free = shutil.disk_usage(paths.ARTIFACTS).free
    if schedule.peak_bytes <= free:
        return
    way = "lower repeats, shards or the model's size"
    if all(task.kept for task in plan.tasks.values()):
        way = f"set keep: final in a study that will never forget, or {way}"
    raise EvensliceError(
        f"The studies need about {decimal(schedule.peak_bytes)} more on disk, and "
        f"{decimal(free)} is free. Free some (`evenslice clean` may help), {way}."
    )


def _stored_bytes() -> int:
    found = (
        os.path.join(top, name) for top, _, names in os.walk(paths.ARTIFACTS) for name in names
    )
    return sum(os.lstat(path).st_size for path in found)
