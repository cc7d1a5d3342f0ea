"""What the Snakefile asks: which files each job needs, and what it takes to run."""

import math
import os
import shlex
import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any

from snakemake.io import ancient

from evenslice.config.loading import load_settings
from evenslice.errors import explained
from evenslice.jobs import client
from evenslice.jobs.admission import admit, lock_folder
from evenslice.jobs.blueprint import Blueprint
from evenslice.jobs.context import Context
from evenslice.jobs.plan import Plan, Task, history_of
from evenslice.jobs.survey import Survey
from evenslice.store import paths

RUN_VARIABLE = "EVENSLICE_RUN"
InputFunction = Callable[[Any], list[Any]]


class Pipeline:
    # The pipeline of this process, for the progress bar.
    current: "Pipeline | None" = None

    def __init__(self, workflow: Any, checkpoints: Any) -> None:
        self.workflow, self.checkpoints = workflow, checkpoints
        with explained():
            self.blueprint = self._find_blueprint()
        self.settings = self.blueprint.survey.settings
        # A cluster job reads the Snakefile again, and takes this run's survey as it is.
        self.key = os.environ[RUN_VARIABLE] = self.blueprint.key
        self.plan_file = paths.plan(self.key)
        self.threads = self.settings.compute.threads
        self.gpus = {"gpu": 1} if self.blueprint.survey.device == "cuda" else {}
        self._is_planned = False
        Pipeline.current = self
        is_served = os.getenv("SLURM_JOB_ID") == os.getenv(client.SERVED)
        if not workflow.is_main_process and "SLURM_STEP_ID" in os.environ and not is_served:
            self._start_servers()  # one SLURM job holds many of ours, and should import torch once

    def _find_blueprint(self) -> Blueprint:
        if not self.workflow.is_main_process:
            return Context(os.environ[RUN_VARIABLE], "").blueprint
        given = self.workflow.config_settings
        settings = load_settings(given.configfiles, given.config)
        if self.workflow.output_settings.dryrun:
            return Blueprint(Survey.take(settings, download=False))
        lock_folder()
        return admit(settings)

    def command(self, rule: str, output: str) -> str:
        """The shell command of a rule, whose job is known by the output of this name."""
        start = shlex.join([sys.executable, "-IS", client.__file__, self.key, rule])
        return start.replace("{", "{{").replace("}", "}}") + f" {{output.{output}:q}} {{log:q}}"

    def start(self) -> None:
        if self.workflow.local_exec:
            # The limiter leaves a timer that renews itself for every finished job, so the
            # scheduler's work would grow with the square of the jobs. No option turns it off.
            self.workflow.scheduler.job_rate_limiter = None
        self._start_servers()

    def _start_servers(self) -> None:
        from evenslice.jobs.server import start_servers

        start_servers(needs_timm=bool(self.blueprint.survey.weights))

    def stamp(self, step: str) -> str:
        return paths.stamp(step, self.key)

    @cached_property
    def plan(self) -> Plan:
        return Plan.read(self.plan_file)

    def planned(self) -> Plan:
        """The plan, once Snakemake's checkpoint has passed."""
        if not self._is_planned and self.workflow.is_main_process:
            self.checkpoints.erase_stale.get()
            self._is_planned = True
        return self.plan

    def task(self, kind: str, wildcards: Any) -> Task:
        return self.planned().tasks[paths.artifact(kind, wildcards.dataset, wildcards.key)]

    # A hash-named file cannot be out of date, so every such input is `ancient`.

    def early_inputs(self, kind: str) -> InputFunction:
        needs = self.blueprint.needs
        return lambda given: ancient(needs[paths.artifact(kind, given.dataset, given.key)])

    def plan_inputs(self, wildcards: Any) -> list[Any]:
        return ancient(list(self.blueprint.needs))

    def inputs(self, kind: str) -> InputFunction:
        return lambda wildcards: ancient(self.task(kind, wildcards).needs)

    def untraced_inputs(self, wildcards: Any) -> list[Any]:
        """A job that must also write a history needs a file that no rule makes, so Snakemake
        passes it on to `train_helper_slice`."""
        task = self.task("checkpoints", wildcards)
        return [f"{paths.RUN}/traced-by-another-rule"] if task.traced else ancient(task.needs)

    def all_checkpoints(self, wildcards: Any) -> list[Any]:
        """Every one is asked for, so that a missing one is rebuilt even if its successor exists."""
        plan = self.planned()
        traced = [history_of(path) for path, task in plan.tasks.items() if task.traced]
        return ancient([*plan.kept_checkpoints(), *traced])

    def study_inputs(self, wildcards: Any) -> list[Any]:
        summary = self.planned().summaries()[wildcards.study]
        return ancient([summary, *self._checkpoints_by_dataset[summary.split("/")[1]]])

    @cached_property
    def _checkpoints_by_dataset(self) -> dict[str, list[str]]:
        kept = self.plan.kept_checkpoints()
        return {
            name: [p for p in kept if p.split("/")[1] == name] for name in self.settings.datasets
        }

    def published(self, wildcards: Any) -> list[Any]:
        self.planned()
        studies = self.settings.studies
        tables = [paths.result(study, table) for study in studies for table in paths.RESULT_TABLES]
        return ancient([*(self.stamp(f"results/{study}") for study in studies), *tables])

    def through(self, last: str) -> InputFunction:
        """Every fixed-name output up to a step. A stamp alone would hide a missing earlier one."""
        figures = [self.stamp("figures"), paths.FIGURES]
        report = [self.stamp("report"), paths.PAGE, self.stamp("receipts")]
        outputs = figures if last == "figures" else [*figures, *report]
        return lambda wildcards: [*self.published(wildcards), *ancient(outputs)]

    def memory(self, kind: str) -> Callable[..., int]:
        """Each retry asks for twice as much."""
        return lambda wildcards, attempt: self.task(kind, wildcards).memory_mb << (attempt - 1)

    def minutes(self, kind: str) -> Callable[..., int]:
        """Four times the estimate, since a node may be slower, and half a minute to start."""
        return lambda wildcards, attempt: (
            attempt * math.ceil((30 + 4 * self.task(kind, wildcards).seconds) / 60)
        )

    def bundle(self, kind: str) -> Callable[[Any], str]:
        return lambda wildcards: "short" if self.task(kind, wildcards).short else "long"
