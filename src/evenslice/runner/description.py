"""A call of Snakemake that runs no job: a dry run, a graph, a summary or a report."""

import atexit
import os
import sys
import tempfile
from dataclasses import replace
from typing import Any

from snakemake.io import ancient

from evenslice.errors import EvensliceError
from evenslice.night import jobs
from evenslice.night.folder import take_folder
from evenslice.night.options import TARGETS, Config, Goals, Options
from evenslice.night.preview import Preview
from evenslice.runner import internals
from evenslice.steps.work import JobOutline, Work
from evenslice.store import artifacts, files, outputs, paths


class DryRun:
    """Shows the jobs that are due. --touch is allowed only if there are none."""

    def __init__(self, workflow: Any, config: Config, options: Options) -> None:
        self.touches = workflow.touch
        self.preview = Preview.of(config, options, paths.PREVIEW)
        self.jobs = dict(self.preview.reading)
        if not self.touches:
            settings = workflow.resource_settings
            slots = settings.nodes or settings.cores or 1
            for line in self.preview.lines(slots, is_local=not settings.nodes):
                print(line, flush=True)

    def inputs_of_target(self, goals: Goals) -> list[Any]:
        return self._due(goals) or [ancient(os.devnull)]

    def inputs_of_file(self, file: str, goals: Goals) -> list[Any]:
        due = self._due(goals)
        if due or (goals.served and self.preview.unpublished()) or not os.path.exists(file):
            return [*due, _newer_file()]
        return [ancient(paths.LAST_RUN)] if os.path.exists(paths.LAST_RUN) else []

    def _due(self, goals: Goals) -> list[str]:
        due = self.preview.reading | self.preview.due(goals, paths.PREVIEW)
        is_unpublished = goals.served and self.preview.unpublished()
        if self.touches and (due or is_unpublished):
            raise EvensliceError("--touch cannot bring these files up to date. Leave it out.")
        self.jobs = due | self.jobs
        return Work(jobs=due).last_outputs


def _newer_file() -> str:
    """Make a new file outside the working folder, which a dry run must not change.

    As a rule's input, it tells Snakemake that the rule's output is out of date.
    """
    descriptor, path = tempfile.mkstemp(prefix="evenslice-")
    os.close(descriptor)
    atexit.register(os.unlink, path)
    return path


class WholeGraph:
    """Shows every job, done or not, for --dag, --rulegraph, --summary, --report and the like."""

    def __init__(
        self, workflow: Any, config: Config, options: Options, stamps: str, answers: str
    ) -> None:
        self.preview, self.stamps = Preview.of(config, options, answers), stamps
        planned = self.preview.planned
        self.jobs = dict(self.preview.reading)
        for output, job in jobs.whole_graph(planned, TARGETS["all"], stamps).items():
            if not job.needs:
                export = paths.export(paths.dataset_of(output), answers)
                self.jobs.setdefault(export, JobOutline("read_export"))
                job = replace(job, needs=[export])
            self.jobs[output] = job
        internals.label_jobs(workflow, lambda output: self.jobs.get(output, JobOutline("")).label)
        if "--delete-all-output" in sys.argv:
            _delete_the_rest(config, is_dry=workflow.output_settings.dryrun, declared=self.jobs)

    def inputs_of_target(self, goals: Goals) -> list[Any]:
        wanted = self.preview.reading | jobs.whole_graph(self.preview.planned, goals, self.stamps)
        return [ancient(output) for output in Work(jobs=wanted).last_outputs]

    def inputs_of_file(self, file: str, goals: Goals) -> list[Any]:
        return self.inputs_of_target(goals)


def _delete_the_rest(config: Config, is_dry: bool, declared: jobs.Jobs) -> None:
    """Finish --delete-all-output, which misses what no rule declares, such as stored records."""
    if not is_dry:
        take_folder(config.datasets)
    stored = [path for name in config.datasets for path in artifacts.of_dataset(name)]
    checksum_files = [
        checksum_file
        for checksum_file in outputs.all_checksum_files()
        if any(paths.dataset_of(path) in config.datasets for path in checksum_file.made_from)
    ]
    published = [
        name for checksum_file in checksum_files for name in outputs.own_files(checksum_file)
    ]
    for path in (path for path in [*stored, *published] if path not in declared):
        print(f"Would delete {path}" if is_dry else f"Deleting {path}")
    if not is_dry:
        for checksum_file in checksum_files:
            outputs.withdraw(checksum_file)
        files.remove(*stored)
