"""The plans on the disk, and for each study and served model the last one that named it."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from evenslice.config.build_targets import BuildTarget, StudyName, build_target_stored_as
from evenslice.errors import EvensliceError
from evenslice.journal.events import Applied
from evenslice.plan.context import BuildContext
from evenslice.plan.plan_inputs import PlanInputs
from evenslice.plan.specs import StoredContext
from evenslice.plan.tasks import PLAN_ERASED, Plan
from evenslice.store import artifacts, files, paths


@dataclass
class StoredPlan:
    """A plan on the disk. It opens even if its settings are no longer valid."""

    plan: Plan
    applied: dict[str, Applied]

    @classmethod
    def all(cls) -> dict[str, Self]:
        """Open all intact plans, by key."""
        found = {}
        for key in sorted(set(map(paths.key_in, artifacts.plans()))):
            with suppress(files.DamagedFile), files.reading(key):
                applied = files.read_json(paths.plan_inputs(key))["applied"]
                found[key] = cls(Plan.read(key), {n: Applied(**a) for n, a in applied.items()})
        return found


def store(plan_inputs: PlanInputs, plan: Plan) -> None:
    files.write_json(paths.plan_inputs(plan_inputs.key), plan_inputs.to_dict(), indent=None)
    plan.write(plan_inputs.key)


def last_plans() -> dict[BuildTarget, str]:
    with suppress(files.DamagedFile), files.reading(paths.LAST_PLANS):
        stored = dict(files.read_json(paths.LAST_PLANS)["plans"])
        return {build_target_stored_as(name): key for name, key in stored.items()}
    return {}


def write_last_plans(plans: dict[BuildTarget, str]) -> None:
    if plans != last_plans():
        stored = {build_target.stored: key for build_target, key in plans.items()}
        files.write_json(paths.LAST_PLANS, {"plans": stored})


def last_context(key: str, build_targets: Collection[BuildTarget]) -> BuildContext:
    """Return the context that these were last planned with.

    A study `<name>-rehearsed` is left out unless its original study is there too.
    """
    with files.reading(paths.plan_inputs(key)):
        context = PlanInputs.read(key).context.only(build_targets)
    return context.only(
        [
            build_target
            for build_target, study in context.studies.items()
            if not study.rehearses or StudyName(study.rehearses) in context.build_targets
        ]
    )


def raw_context(key: str) -> StoredContext:
    """Return a plan's context as JSON. Validating its settings could need the user's code."""
    if not os.path.exists(paths.plan_inputs(key)):
        raise EvensliceError(PLAN_ERASED)
    return files.read_json(paths.plan_inputs(key))["survey"]
