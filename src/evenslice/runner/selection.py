"""Applies Snakemake's options to our jobs, for `evenslice run` and for plain `snakemake`."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from evenslice.night import jobs
from evenslice.night.options import READING_RULES, Selection, goals_for_file
from evenslice.store import paths

JOB_RULES = {*READING_RULES, "judge_export", "unlearn_model", *jobs.RULES.values()}
JOB_RULES |= {"publish_results", "draw_figures", "write_report"}
# Snakemake's default: so many jobs in so many seconds.
_DEFAULT_RATE = 100, 1


def among_ours(
    forces_all: bool,
    forced: Iterable[str],
    until: Iterable[str],
    omitted: Iterable[str],
    our_name: Callable[[str], str] = str,
) -> Selection:
    """Keep only our rules and files of these options. `our_name` undoes a module's renaming."""

    def ours(names: Iterable[str]) -> frozenset[str]:
        return frozenset(filter(None, (_job_for(our_name(name)) for name in names)))

    return Selection(forces_all, ours(forced), ours(until), ours(omitted))


def _job_for(name: str) -> str | None:
    """Return the rule or output of ours that a name on the command line stands for, if any."""
    file = os.path.relpath(name)
    if name in JOB_RULES or paths.is_artifact(file):
        return file
    goals = goals_for_file(file)
    if not goals:
        return None
    if goals.studies:
        return paths.results_stamp(*goals.studies)
    if goals.figures:
        return "write_report" if goals.report else "draw_figures"
    return "build_served"


def rate_limit(limit: Any, is_local: bool) -> Any:
    """Drop Snakemake's default limit on jobs a second in a local run.

    The limiter starts a timer that renews itself for every finished job, so its work would grow
    with the square of the jobs.
    """
    is_default = limit and (limit.max_jobs, limit.timespan) == _DEFAULT_RATE
    return None if is_local and is_default else limit


def jobs_to_choose_from(given: int | None, slots: int) -> int:
    """Return the user's --scheduler-subsample, or else a few jobs for each that can run at once.

    After every job, Snakemake works out the resources of this many ready ones again.
    """
    return given or 4 * slots + 4
