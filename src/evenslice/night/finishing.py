"""The last step: judge the night by the journal and the disk, and say what it has done."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from evenslice.errors import EvensliceError, failures, show_failure
from evenslice.forgetting import closing, lookalikes
from evenslice.forgetting.kept_plans import KeptPlans
from evenslice.forgetting.replanning import Planned
from evenslice.journal.history import History, Request
from evenslice.night import jobs, notices, publishing
from evenslice.night.exports import Verdicts
from evenslice.night.start import Night
from evenslice.plan import published
from evenslice.plan.context import BuildContext
from evenslice.serving import folder
from evenslice.serving.describing import describe_served
from evenslice.store import files, outputs, paths


@dataclass
class Outcome:
    # The config's own plan, if it has one.
    planned: Planned | None
    # Why a file that was asked for is not up to date, and what else has gone wrong.
    missing: list[str]
    problems: list[str]

    @property
    def status(self) -> int:
        return 1 if self.missing or self.problems else 0


def finish(
    night: Night,
    context: BuildContext | None,
    verdicts: Verdicts,
    plans: KeptPlans,
    unread: set[str],
) -> Outcome:
    """`unread` are the datasets whose source of requests may hold one that the journal lacks."""
    own = plans.stored_own
    if night.history.failure:
        show_failure(night.history.failure)
    undecided = [one.message for one in lookalikes.of_open_requests(night.history)]
    for message in [*undecided, *_planning_errors(night, context, verdicts, plans)]:
        show_failure(EvensliceError(message))
    has_open_request = bool(undecided) or _leaves_a_request_open(night)
    outcome = Outcome(
        own,
        list(_missing(night, context, own)),
        list(_problems(night, context, verdicts, own, has_open_request)),
    )
    outcome.problems += [f"Not all requests for {name} could be read." for name in sorted(unread)]
    if own and not night.options.selection.is_limited:
        _show_results(night, own)
    notices.show_receipts(night.history, night.first_line)
    if outcome.status and not failures:  # such as when Snakemake ends early with no error
        show_failure(EvensliceError(" ".join([*outcome.missing, *outcome.problems])))
    for name in sorted({one.asked.dataset for one in unfinished(night.history, night.first_line)}):
        stream = sys.stderr if outcome.status else sys.stdout
        print(f"A request is still open: see `evenslice status {name}`.", file=stream)
    return outcome


def _missing(night: Night, context: BuildContext | None, own: Planned | None) -> Iterator[str]:
    goals, selection = night.options.goals, night.options.selection
    if not (context and own):
        yield "The config could not be planned."
        return
    for build_target in context.build_targets:
        is_served = build_target in context.served
        is_wanted = goals.served if is_served else goals.all_studies or goals.studies
        if is_wanted and build_target not in own.build_targets:
            yield f"{build_target.setting} could not be planned."
    if due := jobs.limited(jobs.for_goals(own, goals), selection):
        yield f"Jobs that are still due: {len(due):,}."
    for name, built in own.plan.model_artifacts().items() if goals.served else ():
        if not (selection.is_limited or publishing.facts_if_in_place(name, built)):
            yield f"served/{name} is not up to date."


def _problems(
    night: Night,
    context: BuildContext | None,
    verdicts: Verdicts,
    own: Planned | None,
    has_open_request: bool,
) -> Iterator[str]:
    history = night.history
    if history.failure:
        yield "The journal could not be written."
    if context and own and len(own.build_targets) < len(context.build_targets):
        yield "Not all of the config could be planned."
    for name, verdict in verdicts.items():
        if not (verdict.records and history.is_latest_accepted(name, verdict.export)):
            yield f"The export of {name} was not accepted."
    if has_open_request:
        yield "A request is still open."
    if _is_to_train(night):
        for model in closing.outdated(history):
            yield f"served/{model.name} may hold a forgotten record."
    for name in {event.name for event in history.served if event.line > night.first_line}:
        if not (serving := folder.in_service(name)):
            yield f"served/{name} is withdrawn."
        elif _falls_short(serving):
            yield f"served/{name} misses its target or its floor."


def _falls_short(model: folder.InService) -> bool:
    if not model.facts:
        return False
    try:
        return bool(folder.ModelArtifactFacts.of(model.facts.model_artifact).shortfall)
    except files.DamagedFile:
        return False


def _is_to_train(night: Night) -> bool:
    return not (night.options.goals.only_plan or night.options.selection.is_limited)


def unfinished(history: History, first_line: int) -> list[Request]:
    """The requests that a night has left open, if it began when the journal had so many lines.

    One that arrived after the night's last erasure does not count. It waits for the next night.
    """
    return [one for one in history.open_requests() if one.erased or one.asked.line <= first_line]


def _leaves_a_request_open(night: Night) -> bool:
    """No request counts if this night was not asked to train."""
    if not (_is_to_train(night) and night.options.goals.checkpoints):
        return False
    return bool(unfinished(night.history, night.first_line))


def _planning_errors(
    night: Night, context: BuildContext | None, verdicts: Verdicts, plans: KeptPlans
) -> Iterator[str]:
    """They are shown only at the end, because a new export may have put them right."""
    for build_target, cause in plans.cannot_rebuild.items():
        if _is_to_train(night):
            yield (
                f"served/{build_target.name} may still hold a forgotten record, and cannot be "
                f"rebuilt from here ({cause}). Run the config that serves it, or remove that "
                "folder."
            )
    if not context:
        return
    (own,) = plans.own
    if not own.is_stored:
        yield "The disk is full. Free some space (`evenslice clean` may help) and run again."
    yield from own.failures.values()
    for build_target, study in context.studies.items():
        name = study.dataset
        if build_target in own.build_targets or plans.planner.can_plan(context, build_target):
            continue
        if plans.planner.records(name, context.reader_key(name)):
            yield f"Only a sample of {name} is stored, and more is needed from its source."
        elif name not in verdicts or verdicts[name].records:
            yield f"The stored records of {name} are lost, so it needs its source. Run again."


def _show_results(night: Night, own: Planned) -> None:
    key = published.report_key(own.plan_inputs, own.plan)
    if own.plan.summaries() and outputs.is_current(paths.REPORT_CHECKSUMS, key):
        print(Path(paths.SUMMARY).read_text(), end="")
    if night.options.goals.served:
        for line in describe_served(own.plan.model_artifacts()):
            print(line)
