"""Plans from the disk alone: the stored records, without the forgotten, and some settings."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast

from evenslice.config import code
from evenslice.config.products import Product, ServedName, StudyName
from evenslice.forgetting import survivors
from evenslice.forgetting.reading import Reading
from evenslice.forgetting.survivors import Survivors
from evenslice.journal.history import History
from evenslice.plan import stored
from evenslice.plan.blueprint import Blueprint
from evenslice.plan.planner import Unplannable, make_plan
from evenslice.plan.quotas import quota_of
from evenslice.plan.stored import StoredPlan
from evenslice.plan.survey import Survey
from evenslice.plan.tasks import Plan
from evenslice.store import paths, seals


@dataclass
class Planned:
    """As much of a survey as could be planned."""

    blueprint: Blueprint
    plan: Plan
    is_stored: bool
    # Why a product cannot be planned. Others that are left out lack only their records.
    failures: dict[Product, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return self.blueprint.key

    @property
    def products(self) -> list[Product]:
        return self.blueprint.survey.products


class Replanner:
    """It goes by the requests as they were when it was made. Later ones wait for the next."""

    def __init__(
        self,
        history: History,
        readings: dict[str, list[Reading]],
        earlier: dict[str, StoredPlan],
        writes: bool,
    ) -> None:
        self.history, self.earlier, self.writes = history, earlier, writes
        self.accepted = {n: survivors.accepted(history, n, found) for n, found in readings.items()}
        self.requests = {name: history.reaching(name) for name in readings}
        self.barred = {name: history.barred(name) for name in readings}
        self.applied = {name: history.applied(name) for name in readings}
        self._tried: set[str] = set()
        self._survivors = {
            one.path: Survivors(one, self.barred[name])
            for name, found in self.accepted.items()
            for one in found
        }

    def _latest(self, dataset: str, basis: str | None) -> Survivors | None:
        reading = survivors.latest(self.accepted.get(dataset, []), basis)
        return self._survivors[reading.path] if reading else None

    def records(self, dataset: str, basis: str | None = None) -> str | None:
        """Stores the latest export's survivors, with these settings or with any, and names them."""
        found = self._latest(dataset, basis)
        if found and self.writes and found.path not in self._tried:
            self._tried.add(found.path)
            with suppress(OSError):  # on a full disk they are lost, and the source is needed
                found.store()
        return found.path if found else None

    def on_what_is_stored(self, survey: Survey) -> Survey:
        """After an upgrade, the only records with these settings may be those read before it."""
        older = {}
        for name, dataset in survey.datasets.items():
            alike = (
                one.said.basis
                for one in self.accepted.get(name, [])
                if (one.said.settings, one.said.seed) == (dataset.given(), survey.settings.seed)
                if one.said.table_schema == survey.schemas.get(name)
            )
            if not self._latest(name, survey.basis(name)) and (basis := next(alike, None)):
                older[name] = basis
        return replace(survey, older_bases=older)

    def can_plan(self, survey: Survey, product: Product) -> bool:
        """Whether the contents that this study or served model reads are stored."""
        dataset = survey.studies[product].dataset
        found = self._latest(dataset, survey.basis(dataset))
        return bool(found and found.reading.covers(quota_of(survey, product), found.barred))

    def plan(self, survey: Survey, is_to_run: bool) -> Planned:
        """A served model that fails is left out alone. The studies share a report, so all are."""
        found = {name: self.records(name, survey.basis(name)) for name in survey.datasets}
        left_out = {one for one in survey.studies if not self.can_plan(survey, one)}
        failures: dict[Product, str] = {}
        while True:
            rest: list[Product] = [
                product
                for product, study in survey.studies.items()
                if product not in left_out
                if not (study.rehearses and StudyName(study.rehearses) in left_out)
            ]
            if is_to_run and any(isinstance(one, StudyName) for one in left_out):
                rest = [one for one in rest if isinstance(one, ServedName)]
            part = survey.only(rest)
            records = {name: str(found[name]) for name in part.datasets}
            blueprint = Blueprint(part, records, {name: self.applied[name] for name in records})
            try:
                return Planned(blueprint, *self._plan_of(blueprint, is_to_run), failures)
            except Unplannable as error:
                failures[error.product] = str(error)
                left_out.add(error.product)

    def _plan_of(self, blueprint: Blueprint, is_to_run: bool) -> tuple[Plan, bool]:
        old = self.earlier.get(blueprint.key)
        if old and (not is_to_run or all(seals.is_intact(p, False) for p in old.plan.made_from)):
            return old.plan, True
        stores = self.writes and is_to_run
        found = {
            name: self._latest(name, blueprint.survey.basis(name)) for name in blueprint.records
        }
        with code.pinned(blueprint.survey.code if is_to_run else {}):
            plan = make_plan(blueprint, lambda name: cast(Survivors, found[name]).records(), stores)
        if self.writes:
            with suppress(OSError):
                stored.store(blueprint, plan)
                return plan, not stores or all(map(os.path.exists, plan.made_from))
        return plan, False

    def is_up_to_date(self, old: StoredPlan) -> bool:
        """Whether it took every request into account."""
        return not any(
            self.history.unapplied(applied, self.requests.get(name, []))
            for name, applied in old.applied.items()
        )

    def is_superseded(self, plan: Plan) -> bool:
        """Whether a sample has taken the place of all of its records, or the reverse."""
        return any(
            (latest := survivors.latest(found, one.said.basis))
            and bool(latest.rest) != bool(one.rest)
            for found in self.accepted.values()
            for one in found
            if one.path in plan.made_from
        )

    def is_from_latest_export(self, plan: Plan) -> bool:
        latest = {
            one.path
            for found in self.accepted.values()
            for one in found
            if one.said.fingerprint == found[0].said.fingerprint
        }
        return all(path in latest for path in plan.made_from if paths.kind_of(path) == "records")
