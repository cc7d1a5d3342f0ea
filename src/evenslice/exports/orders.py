"""Works out, before any job, how much of a source a run must read."""

from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel

from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.records.sampling import Quota
from evenslice.datasets.sources.digests import Digests
from evenslice.datasets.sources.listing import is_read_in_parts, parts_of
from evenslice.errors import EvensliceError, message_of
from evenslice.forgetting import intake, survivors
from evenslice.journal.events import Applied
from evenslice.journal.history import History
from evenslice.plan import stored
from evenslice.plan.quotas import joint_quota, quota_of
from evenslice.plan.survey import Survey
from evenslice.serving import folder

MOST_READING_JOBS = 200


class ExportOutcome(BaseModel):
    # The export's records, or else why it is held back, if it is.
    records: str | None = None
    refusal: str | None = None


class Order(BaseModel):
    # None for a query, which must be run to tell, and for a source that is not read.
    fingerprint: str | None = None
    # What comes of reading the source, if that is known already.
    outcome: ExportOutcome | None = None
    # Set if a sample of the records will do.
    quota: Quota | None = None
    # The stored records from which to take the rows of unchanged parts.
    reuses: str | None = None
    # For each job, the names of the parts that it reads.
    jobs: list[list[str]] = []
    # The served models that the export's own must not be clearly worse than.
    rivals: list[str] = []
    # For training them: the requests that were known before anything was read, and the cores.
    applied: Applied | None = None
    cores: int = 1


def order_for(
    history: History,
    survey: Survey,
    name: str,
    is_own: bool,
    afresh: bool,
    spares_queries: bool = False,
) -> Order:
    """A survey that is not the config's own may be out of date, so its source is read only if no
    stored records will do. With `afresh`, every part is read."""
    dataset, barred = survey.datasets[name], history.barred(name)
    users, digests = users_of(survey, name), Digests()
    order = Order(quota=joint_quota(quota_of(own, user) for user, own in users.items()))
    accepted = survivors.accepted(history, name, survivors.readings(name))
    alike = survivors.latest(accepted, survey.basis(name))
    last = alike if alike and alike.covers(order.quota, barred) else None
    try:
        if is_own:
            intake.check_list(history, name, dataset)
        elif last or intake.declaration(name, dataset).source != history.datasets[name].source:
            return Order(outcome=ExportOutcome())
        if not dataset.query:
            order.fingerprint = fingerprint(dataset, history.writes, digests)
        is_divided = is_read_in_parts(dataset) and not dataset.query
        parts = {p.name: p.fingerprint for p in parts_of(dataset, digests)} if is_divided else {}
    except (EvensliceError, OSError) as error:
        return Order(outcome=ExportOutcome(refusal=message_of(error)))
    finally:
        if history.writes:
            digests.save()

    waiting = (one for one in history.reaching(name) if one.is_listed and not one.erased)
    sought = [entry for one in waiting for entry in one.ids if entry not in one.found]
    if last and not afresh and last.answers_for(barred, sought):
        if last.said.fingerprint == order.fingerprint and not last.holds_more_than(order.quota):
            order.outcome = ExportOutcome(records=last.path)
            return order
        if dataset.query and spares_queries:
            return Order(outcome=ExportOutcome())
        order.reuses, known = last.path, {part.fingerprint for part in last.said.parts}
        parts = {part: mark for part, mark in parts.items() if mark not in known}
    order.jobs = [
        [*parts][at::MOST_READING_JOBS] for at in range(min(len(parts), MOST_READING_JOBS))
    ]
    # Another config may have accepted this export under other settings, with no model to compare.
    if accepted and (alike or accepted[0]).said.fingerprint != order.fingerprint:
        order.rivals = list(filter(folder.is_in_service, users))
        order.applied = history.applied(name)
    return order


def users_of(survey: Survey, dataset: str) -> dict[str, Survey]:
    """By name: all that this run builds from these records, and all that another config serves."""
    surveys = [survey]
    for name, key in stored.last_plans().items():
        with suppress(EvensliceError):
            if name not in survey.names and folder.is_in_service(name):
                surveys.append(stored.last_survey(key, [name]))
    return {
        name: replace(one, names=[name])
        for one in surveys
        for name, study in one.studies.items()
        if study.dataset == dataset and one.basis(dataset) == survey.basis(dataset)
    }
