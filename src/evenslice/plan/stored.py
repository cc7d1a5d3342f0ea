"""The plans on the disk, and for each study and served model the last one that named it."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from evenslice.config.products import Product, StudyName, product_stored_as
from evenslice.errors import EvensliceError
from evenslice.journal.events import Applied
from evenslice.plan.blueprint import Blueprint
from evenslice.plan.specs import StoredSurvey
from evenslice.plan.survey import Survey
from evenslice.plan.tasks import PLAN_ERASED, Plan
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


def last_plans() -> dict[Product, str]:
    with suppress(files.DamagedFile), files.reading(paths.LAST_PLANS):
        stored = dict(files.read_json(paths.LAST_PLANS)["plans"])
        return {product_stored_as(name): key for name, key in stored.items()}
    return {}


def write_last_plans(plans: dict[Product, str]) -> None:
    if plans != last_plans():
        stored = {product.stored: key for product, key in plans.items()}
        files.write_json(paths.LAST_PLANS, {"plans": stored})


def last_survey(key: str, products: Collection[Product]) -> Survey:
    """The settings that these were last planned with. A rehearsed twin needs its original."""
    with files.reading(paths.blueprint(key)):
        survey = Blueprint.read(key).survey.only(products)
    return survey.only(
        [
            product
            for product, study in survey.studies.items()
            if not study.rehearses or StudyName(study.rehearses) in survey.products
        ]
    )


def raw_survey(key: str) -> StoredSurvey:
    """Its settings are not validated, which may need the user's code."""
    if not os.path.exists(paths.blueprint(key)):
        raise EvensliceError(PLAN_ERASED)
    return files.read_json(paths.blueprint(key))["survey"]
