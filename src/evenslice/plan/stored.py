"""The plans on the disk, and for each study and served model the last one that named it."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from evenslice.journal.events import Applied
from evenslice.plan.blueprint import Blueprint
from evenslice.plan.survey import Survey
from evenslice.plan.tasks import Plan
from evenslice.store import artifacts, files, paths


@dataclass
class StoredPlan:
    """It opens even if its settings are no longer valid, as when the user's code is gone."""

    plan: Plan
    applied: dict[str, Applied]

    @classmethod
    def all(cls) -> dict[str, Self]:
        """The intact ones, by key."""
        found = {}
        for key in sorted(set(map(paths.key_in, artifacts.plans()))):
            with suppress(files.DamagedFile), files.reading(key):
                applied = files.read_json(paths.blueprint(key))["applied"]
                found[key] = cls(Plan.read(key), {n: Applied(**a) for n, a in applied.items()})
        return found


def store(blueprint: Blueprint, plan: Plan) -> None:
    files.write_json(paths.blueprint(blueprint.key), blueprint.to_dict(), indent=None)
    plan.write(blueprint.key)


def last_plans() -> dict[str, str]:
    with suppress(files.DamagedFile), files.reading(paths.LAST_PLANS):
        return dict(files.read_json(paths.LAST_PLANS)["plans"])
    return {}


def write_last_plans(plans: dict[str, str]) -> None:
    if plans != last_plans():
        files.write_json(paths.LAST_PLANS, {"plans": plans})


def last_survey(key: str, names: Collection[str]) -> Survey:
    """The settings that these studies and served models were last planned with."""
    with files.reading(paths.blueprint(key)):
        survey = Blueprint.read(key).survey
    wanted = {name: study for name, study in survey.studies.items() if name in names}
    return replace(
        survey, names=[n for n, study in wanted.items() if (study.rehearses or n) in wanted]
    )
