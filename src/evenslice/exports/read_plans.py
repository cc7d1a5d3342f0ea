"""Works out, before any job, how much of a source a night must read."""

from collections.abc import Collection
from contextlib import suppress

from pydantic import BaseModel

from evenslice.config.build_targets import BuildTarget, ServedName
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.records.sampling import Quota
from evenslice.datasets.sources.digests import Digests
from evenslice.datasets.sources.listing import is_read_in_parts, parts_of
from evenslice.errors import EvensliceError, is_disk_full, message_of
from evenslice.exports.verdicts import Verdict
from evenslice.forgetting import intake, survivors
from evenslice.forgetting.snapshot import Snapshot
from evenslice.journal.events import Waiver
from evenslice.journal.history import History
from evenslice.plan import stored
from evenslice.plan.context import BuildContext
from evenslice.plan.quotas import joint_quota, quota_of
from evenslice.plan.specs import StoredContext
from evenslice.serving import folder

MOST_READING_JOBS = 200


class ReadPlan(BaseModel):
    """The spec of the jobs that read one dataset."""

    context: StoredContext
    waivers: list[Waiver] = []
    # The export's fingerprint. None for a query, which must be run to tell.
    export: str | None = None
    # Set if a sample of the records will do.
    quota: Quota | None = None
    # Whether stored records would be enough, if the export were held back.
    has_stored: bool = False
    # The stored records whose unchanged parts need not be read again.
    reuses: str | None = None
    # For each job, the names of the parts that it reads.
    jobs: list[list[str]] = []


def plan_reading(
    history: History,
    context: BuildContext,
    name: str,
    dropped: int = 0,
    waivers: Collection[Waiver] = (),
    is_own: bool = True,
    afresh: bool = False,
    only_if_needed: bool = False,
) -> ReadPlan | Verdict | None:
    """Returns None if the source has nothing new, and a verdict if that is clear without a job.

    The source is read only if no stored records are enough when `only_if_needed` is set. The same
    holds unless `is_own`, because another config's stored settings may be out of date. With
    `afresh`, every part is read. `dropped` is from `dropped_counts`.
    """
    dataset, barred = context.datasets[name], history.barred(name)
    quota = joint_quota(quota_of(own, user) for user, own in users_of(context, name).items())
    accepted = survivors.accepted(history, name, survivors.snapshots(name))
    alike = survivors.latest(accepted, context.reader_key(name))
    last = alike if alike and alike.covers(quota, barred) else None
    if not is_own and (
        last or intake.declaration(name, dataset).source != history.datasets[name].source
    ):
        return None
    reusable = (
        last if last and not afresh and _can_be_reused(history, name, last, dropped) else None
    )

    digests = Digests()
    try:
        if is_own:
            intake.check_list(history, name, dataset)
        if reusable and only_if_needed:
            return None
        export = None if dataset.query else fingerprint(dataset, history.writes, digests)
        is_divided = is_read_in_parts(dataset) and not dataset.query
        parts = {p.name: p.fingerprint for p in parts_of(dataset, digests)} if is_divided else {}
    except (EvensliceError, OSError) as error:
        if is_disk_full(error):
            return Verdict(error=message_of(error))
        return Verdict(refusal=message_of(error))
    finally:
        if history.writes:
            with suppress(OSError):  # it is only a cache
                digests.save()

    if reusable:
        if reusable.provenance.fingerprint == export and not reusable.holds_more_than(quota):
            event = history.last_export.get(name)
            if event and (event.export, event.outcome) == (export, "accepted"):
                return None
            return Verdict(export=export, records=reusable.path)
        known = {part.fingerprint for part in reusable.provenance.parts}
        parts = {part: mark for part, mark in parts.items() if mark not in known}
    job_count = min(len(parts), MOST_READING_JOBS)
    return ReadPlan(
        context=context.to_dict(),
        waivers=sorted(waivers),
        export=export,
        quota=quota,
        has_stored=bool(last),
        reuses=reusable.path if reusable else None,
        jobs=[[*parts][at::job_count] for at in range(job_count)],
    )


def dropped_counts(history: History) -> dict[str, int]:
    """By dataset: how many barred ids its stored records lack already. Ask before erasing."""
    reached = {name for one in history.open_requests() for name in history.reached_by(one)}
    return {
        name: max((one.provenance.barred[0] for one in survivors.snapshots(name)), default=0)
        for name in reached
    }


def _can_be_reused(history: History, name: str, last: Snapshot, dropped: int) -> bool:
    """Whether these stored records are enough, or the parts behind them must be read again.

    They are not enough if somebody was let back in. A receipt also says whether a requested id
    was found. The stored records cannot tell that for an id that an earlier request dropped from
    them, or if a part has rows that are not stored.
    """
    if not last.dropped_ids_are_still_barred(history.barred(name)):
        return False
    waiting = (one for one in history.open_requests(name) if one.is_listed)
    sought = [entry for one in waiting for entry in one.ids if entry not in one.found]
    if any(part.is_partial for part in last.provenance.parts):
        return not sought
    return set(history.barred(name)[:dropped]).isdisjoint(sought)


def users_of(context: BuildContext, dataset: str) -> dict[BuildTarget, BuildContext]:
    """The studies and served models on these records: this night's, and any other in service."""
    contexts = [context]
    for build_target, key in stored.last_plans().items():
        is_served = isinstance(build_target, ServedName) and folder.is_in_service(build_target.name)
        if is_served and build_target not in context.build_targets:
            with suppress(Exception):  # its code may be gone or broken
                contexts.append(stored.last_context(key, [build_target]))
    return {
        build_target: one.only([build_target])
        for one in contexts
        for build_target, study in one.studies.items()
        if study.dataset == dataset and one.reader_key(dataset) == context.reader_key(dataset)
    }
