"""`evenslice run`: a night, with Snakemake's own options."""

import os
from collections.abc import Collection, Sequence
from typing import Literal

from pydantic import BaseModel

from evenslice.commands.answers import Reply
from evenslice.commands.calls import Call
from evenslice.errors import EvensliceError, failures
from evenslice.forgetting.lookalikes import Elsewhere
from evenslice.forgetting.status import ServedStatus, served_status
from evenslice.journal.events import Waiver
from evenslice.journal.history import History
from evenslice.night import finishing, notices
from evenslice.night.options import (
    TARGETS,
    Config,
    Goals,
    Options,
    are_only_served,
    goals_for_file,
    no_such_file,
)
from evenslice.night.order import run_night
from evenslice.runner.command_line import CommandLine
from evenslice.runner.listing import list_due_jobs


class Run(BaseModel):
    finished: bool = False
    # The receipts that this run issued.
    receipts: list[str] = []
    open_requests: int | None = None
    served: list[ServedStatus] = []
    elsewhere: list[Elsewhere] = []


def answer(call: Call, reply: Reply, targets: list[str]) -> int:
    reply.answer, first_line = Run(), History.writer().chain.head[0]
    status = run(call.configfiles, [*targets, *call.options], call.waivers)
    if reply.is_wanted:
        done = (history := History.writer()).completed_after(first_line)
        served = {
            m.name: m for name in history.datasets for m in served_status(history, name, None)
        }
        reply.answer = Run(
            finished=not (status or finishing.unfinished(history, first_line)),
            receipts=[one.receipt_path for one in done],
            open_requests=len(history.open_requests()),
            served=[served[name] for name in sorted(served)],
            elsewhere=list(notices.living_on(history, done)),
        )
        if status:
            reply.error = "\n".join(failures) or "Snakemake failed."
    return status


def run(
    configfiles: Sequence[str],
    arguments: Sequence[str] = (),
    waivers: Collection[Waiver] = (),
    looks_at: Literal["all", "files"] = "all",
) -> int:
    """Runs a night and returns its exit status. `arguments` are targets and Snakemake's options."""
    try:
        snakemake = CommandLine(arguments)
    except SystemExit as end:
        return 1 if end.code else 0
    config, targets = Config.read(configfiles, snakemake.overrides), snakemake.targets
    goals = [TARGETS.get(target) or goals_for_file(target) for target in targets]
    if not ((snakemake.only_runs_jobs or snakemake.only_lists_jobs) and all(goals)):
        # Snakemake would answer broken YAML with a traceback.
        if config.error and not config.datasets:
            raise config.error
        if waivers and not snakemake.given.dryrun:
            raise EvensliceError(
                "--allow-vanished and --allow-worse go only with a plain run of evenslice's own "
                "targets. Run `evenslice run plan` with them first."
            )
        return snakemake.hand_over(configfiles)

    options = Options(
        Goals.together(filter(None, goals)),
        are_only_served(targets),
        frozenset(waivers),
        looks_at,
        snakemake.selection,
    )
    if snakemake.only_lists_jobs:
        list_due_jobs(config, options, snakemake.slots, snakemake.is_local)
        return 0
    outcome = run_night(config, options, snakemake)
    if not (outcome.missing or options.selection.is_limited):
        for file in (one for one in targets if one not in TARGETS and not os.path.exists(one)):
            raise no_such_file(file)
    return outcome.status
