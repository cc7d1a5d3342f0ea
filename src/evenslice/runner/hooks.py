"""What happens before a run's first job, and after its last."""

import os
import sys
from pathlib import Path
from typing import Any

from snakemake.logging import logger

from evenslice.errors import EvensliceError, show_failure
from evenslice.journal.history import History
from evenslice.learners import learner_named
from evenslice.plan.blueprint import Blueprint
from evenslice.runner import admission, allocation, internals, notices
from evenslice.runner.failures import CauseCollector
from evenslice.runner.interrupts import stop_on_signals
from evenslice.runner.invocation import Invocation
from evenslice.serving.describing import describe_served
from evenslice.steps import client, triggers
from evenslice.store import outputs, paths


def register(invocation: Invocation) -> None:
    """Snakemake heeds only the main Snakefile's hooks. Once that is parsed, ours join them."""
    if not invocation.executes:
        return
    workflow, collector = invocation.workflow, CauseCollector()
    theirs = {
        name: workflow.globals.get(name, lambda: None)
        for name in ("onstart", "onsuccess", "onerror")
    }
    if "evenslice" not in workflow.output_settings.log_handler_settings:
        logger.addHandler(collector)
    if workflow.local_exec:
        internals.lift_rate_limit(workflow)

    def on_start(log: Any) -> None:
        _start(invocation)
        theirs["onstart"]()

    def on_success(log: Any) -> None:
        """Errors that the run went on after now end it with status 1."""
        finish(invocation)
        theirs["onerror" if invocation.has_failed else "onsuccess"]()
        if invocation.has_failed:
            sys.exit(1)

    def on_error(log: Any) -> None:
        for cause in collector.causes:
            show_failure(EvensliceError(cause))
        finish(invocation, is_complete=False)
        theirs["onerror"]()

    workflow.onstart(on_start)
    workflow.onsuccess(on_success)
    workflow.onerror(on_error)
    for name in theirs:  # the next workflow of this process gets the same globals
        del workflow.globals[name]


def _start(invocation: Invocation) -> None:
    workflow = invocation.workflow
    if workflow.local_exec:
        allocation.limit_local_run(workflow)
    else:
        internals.keep_cluster_reasons(workflow)
        internals.cancel_cluster_jobs_on_interrupt(workflow)
    if invocation.stops_at_once:
        stop_on_signals()  # the scheduler has set its own handler, which waits for the running jobs
    # Importing early saves seconds if there is training to do, and else wastes them.
    will_train = not invocation.is_planned and invocation.targets != invocation.named("plan")
    _start_servers(invocation, preload=will_train)


def start_cluster_job(invocation: Invocation) -> None:
    if invocation.settings and allocation.is_in_own_slurm_job():
        allocation.limit_slurm_step(invocation.workflow)
        if "SLURM_STEP_ID" in os.environ:  # one step holds many jobs, and should import torch once
            _start_servers(invocation, preload=False)


def _start_servers(invocation: Invocation, preload: bool) -> None:
    from evenslice.runner.server import start_servers

    survey = invocation.survey
    models = [
        study.model_of(arm, survey.datasets[study.dataset])
        for study in survey.studies.values()
        for arm in study.arms.values()
    ]
    heavy = {learner_named(model.learner).heavy_import or client.TABLES for model in models}
    heavy |= {client.TORCH for model in models if model.frozen}
    start_servers(heavy, bool(survey.weights), preload)


def finish(invocation: Invocation, is_complete: bool = True) -> None:
    """Say what the run has done."""
    if not (invocation.is_admitted and invocation.executes):
        return
    invocation.has_failed |= notices.show_messages()
    if not invocation.is_planned:
        admission.erase_without_a_run({})
    elif is_complete:
        plan = invocation.plan
        key = triggers.report_key(Blueprint.read(invocation.plan_key), plan)
        if plan.summaries() and outputs.is_current(paths.REPORT_SEAL, key):
            print(Path(paths.SUMMARY).read_text(), end="")
        for line in describe_served(plan.bundles()) if invocation.serves else ():
            print(line)
    notices.show_receipts(History.writer(), invocation.first_line)
