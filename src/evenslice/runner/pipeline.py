"""What the Snakefile asks: which files each job needs, and what it takes to run."""

import math
import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from evenslice.config.loading import load_settings, valid_datasets
from evenslice.config.settings import Settings
from evenslice.errors import EvensliceError, explained
from evenslice.forgetting import intake
from evenslice.journal.history import History
from evenslice.learners import hardware, learner_named
from evenslice.plan.blueprint import Blueprint
from evenslice.plan.survey import Survey
from evenslice.plan.tasks import Plan, Task
from evenslice.runner import admission, allocation, client, notices
from evenslice.runner.failures import keep_reasons
from evenslice.runner.interrupts import on_interrupt, stop_on_signals
from evenslice.serving.describing import describe_served
from evenslice.steps import triggers
from evenslice.steps.job import Job
from evenslice.store import outputs, paths

InputFunction = Callable[[Any], list[Any]]


class Pipeline:
    # The pipeline of this process, for the progress bar.
    current: "Pipeline | None" = None
    # Set by a command that has served models rebuilt from their last valid settings.
    stored_survey: Survey | None = None

    def __init__(self, workflow: Any, checkpoints: Any) -> None:
        self.workflow, self.checkpoints = workflow, checkpoints
        self.is_admitted = self.is_planned = self.has_failed = False
        self._checked: set[str] = set()
        self._first_line = 0
        with explained():
            self.settings = self._find_settings()
        self.threads = self.settings.compute.threads
        self.gpus = {"gpu": 1} if self._device() == "cuda" else {}
        Pipeline.current = self
        if not workflow.is_main_process and allocation.is_in_own_slurm_job():
            allocation.limit_slurm_step(workflow)
            if "SLURM_STEP_ID" in os.environ:
                self._start_servers()  # one step holds many jobs, and should import torch once

    def _find_settings(self) -> Settings:
        if not self.workflow.is_main_process:
            return self.survey.settings
        if self.stored_survey:
            return self.stored_survey.settings
        given = self.workflow.config_settings
        try:
            return load_settings(given.configfiles, given.config)
        except EvensliceError:
            if not self.workflow.output_settings.dryrun:
                admission.erase_without_a_run(valid_datasets(given.configfiles))
            raise

    def _device(self) -> str:
        is_main = self.workflow.is_main_process
        return (
            hardware.choose_device(self.settings.compute.device) if is_main else self.survey.device
        )

    @property
    def executes(self) -> bool:
        """As opposed to a dry run, or to drawing the graph."""
        return bool(self.workflow.execution_settings) and not self.workflow.dryrun

    @property
    def targets(self) -> set[str]:
        return set(self.workflow.dag_settings.targets)

    @cached_property
    def survey(self) -> Survey:
        """A cluster job reads the Snakefile again, and takes the run's survey as it is."""
        if not self.workflow.is_main_process:
            return Survey.from_dict(Job("").intent.survey)
        if old := self.stored_survey:
            fresh = Survey.take(old.settings, old.names, old.schemas)
            return (
                fresh
                if old.schemas
                else replace(fresh, schemas=admission.survey_of(old.settings, old.names).schemas)
            )
        if self.targets == {"serve"} and not self.settings.serve:
            raise EvensliceError(
                "The config serves nothing. Add serve: {NAME: {study: STUDY, arm: ARM}}."
            )
        only_served = all(
            one == "serve" or one.startswith(f"{paths.SERVED}/") for one in self.targets or {""}
        )
        names = self.settings.served_studies if only_served else self.settings.all_studies
        return admission.survey_of(self.settings, list(names))

    @cached_property
    def run(self) -> str:
        """Admits the run when Snakemake first needs the plan, and so knows its targets.

        Returns the folder of the checkpoint's output. If planning is due in a dry run, that is one
        which does not exist.
        """
        if not self.workflow.is_main_process:
            return "current"
        own = {} if self.stored_survey else self.settings.datasets
        with explained():
            if self.executes:
                stop_on_signals()
            history = admission.take_folder(own) if self.executes else intake.open_history(own)
            self.is_admitted, self._first_line = True, history.chain.head[0]
            try:
                if history.failure:
                    raise history.failure
                is_due = admission.admit(history, self.survey, is_own=bool(own))
            except (EvensliceError, OSError):
                if self.executes:
                    admission.erase_without_a_run(own)
                raise
        return "preview" if is_due and not self.executes else "current"

    def command(self, step: str, output: str, libraries: str = client.TABLES) -> str:
        """The shell command that runs a function of `evenslice.steps` for the output so named."""
        start = shlex.join([sys.executable, "-IS", client.__file__, step])
        escaped = start.replace("{", "{{").replace("}", "}}")
        return f"{escaped} {libraries} {{output.{output}:q}} {{log:q}}"

    def libraries(self, kind: str) -> Callable[[Any], str]:
        return lambda given: self.task(kind, given).heavy_import or client.TABLES

    def start(self) -> None:
        if self.workflow.local_exec:
            # The limiter leaves a timer that renews itself for every finished job, so the
            # scheduler's work would grow with the square of the jobs. No option turns it off.
            self.workflow.scheduler.job_rate_limiter = None
            allocation.limit_local_run(self.workflow)
        else:
            executor = self.workflow.scheduler._executor
            keep_reasons(executor)
            on_interrupt(lambda: executor.cancel_jobs(list(executor.active_jobs)))
        stop_on_signals()  # the scheduler has set its own handler, which waits for the running jobs
        if self.is_admitted:
            self._start_servers()

    def _start_servers(self) -> None:
        from evenslice.runner.server import start_servers

        survey = self.survey
        models = [
            study.model_of(arm, survey.datasets[study.dataset])
            for study in survey.studies.values()
            for arm in study.arms.values()
        ]
        heavy = {learner_named(model.learner).heavy_import or client.TABLES for model in models}
        heavy |= {client.TORCH for model in models if model.frozen}
        # Importing early saves seconds if there is training to do, and else wastes them.
        will_train = (
            self.workflow.is_main_process and not self.is_planned and self.targets != {"plan"}
        )
        start_servers(heavy, bool(survey.weights), preload=will_train)

    def finish(self, has_failed: bool = False) -> None:
        """Say what the run has done. Errors that it went on after now end it with status 1."""
        if not self.is_admitted:
            return
        self.has_failed |= notices.show_messages()
        if not self.is_planned:
            admission.erase_without_a_run({})
        elif not has_failed:
            key = triggers.report_key(Blueprint.read(Job("").planned.key), self.plan)
            if self.plan.summaries() and outputs.is_current(paths.REPORT_SEAL, key):
                print(Path(paths.SUMMARY).read_text(), end="")
            if self.serves:
                for line in describe_served(self.plan.bundles()):
                    print(line)
        notices.show_receipts(History(), self._first_line)
        if self.has_failed and not has_failed:
            sys.exit(1)

    @property
    def serves(self) -> bool:
        return not self.targets or bool(self.targets & {"all", "report", "serve"})

    def exports(self, wildcards: Any) -> list[str]:
        run = f"{paths.RUN}/{self.run}"
        return [paths.export(name, run) for name in self.survey.datasets]

    def plan_file(self, wildcards: Any) -> str:
        self.planned()
        return f"{paths.RUN}/{self.run}/planned.json"

    @cached_property
    def plan(self) -> Plan:
        return Plan.read(Job("").planned.key)

    def planned(self) -> Plan:
        """The plan, once Snakemake's checkpoint has passed."""
        if not self.is_planned and self.workflow.is_main_process:
            self.checkpoints.plan_jobs.get(run=self.run)
            self.is_planned = True
            self.has_failed |= self.executes and notices.show_messages()
        return self.plan

    def task(self, kind: str, wildcards: Any) -> Task:
        return self.planned().tasks[paths.artifact(kind, wildcards.dataset, wildcards.key)]

    # A hash-named file cannot be out of date, so every such input is `ancient`.

    def inputs(self, kind: str) -> InputFunction:
        return lambda wildcards: ancient(self.task(kind, wildcards).needs)

    def all_checkpoints(self, wildcards: Any) -> list[Any]:
        """Every one is asked for, so that a missing one is rebuilt even if its successor exists."""
        return ancient(self.planned().kept_checkpoints())

    def study_inputs(self, wildcards: Any) -> list[Any]:
        self._check_free(paths.results_seal(wildcards.study), paths.result_files(wildcards.study))
        summary = self._planned_as(wildcards.study, self.planned().summaries(), "study")
        return [
            paths.trigger(f"results/{wildcards.study}"),
            *ancient([summary, *self.plan.tasks[summary].needs]),
        ]

    def _planned_as(self, name: str, planned: dict[str, str], what: str) -> str:
        if name not in planned:
            with explained():
                if not self.has_failed:
                    raise EvensliceError(f'The config has no {what} "{name}".')
                sys.exit(1)
        return planned[name]

    def published(self, wildcards: Any) -> list[str]:
        for study in self.settings.studies:
            self._check_free(paths.results_seal(study), paths.result_files(study))
        studies = self.planned().summaries()
        return [paths.result(study, table) for study in studies for table in paths.RESULT_TABLES]

    def figure_inputs(self, wildcards: Any) -> list[str]:
        return [*self.published(wildcards), paths.trigger("figures")]

    def figures(self, wildcards: Any) -> list[str]:
        """Each step asks for all earlier outputs, or a missing one could go unnoticed."""
        results = self.published(wildcards)
        return [*results, paths.PICTURES] if results else []

    def page_inputs(self, wildcards: Any) -> list[str]:
        return [*self.figures(wildcards), *self.served(wildcards), paths.trigger("report")]

    def report(self, wildcards: Any) -> list[str]:
        self._check_free(paths.REPORT_SEAL, [paths.PAGE])
        figures = self.figures(wildcards)
        return [*figures, *self.served(wildcards), *[paths.PAGE] * bool(figures)]

    def bundle_of(self, wildcards: Any) -> list[Any]:
        built = self._planned_as(wildcards.name, self.planned().bundles(), "served model")
        return [paths.trigger(f"served/{wildcards.name}"), ancient(built)]

    def served(self, wildcards: Any) -> list[str]:
        return list(map(paths.published, self.planned().bundles()))

    def _check_free(self, seal: str, names: list[str]) -> None:
        """Snakemake removes a job's outputs before it starts, so a job would find out too late."""
        if seal not in self._checked and self.run:
            self._checked.add(seal)
            with explained():
                try:
                    outputs.check_free(seal, names)
                except EvensliceError:
                    if self.executes:
                        admission.erase_without_a_run({})
                    raise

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
