"""Which fixed-name outputs are out of date.

A file that is named by its key never is, so Snakemake cannot tell from a rule's inputs. Each rule
with a fixed-name output therefore has a trigger file as an input, which planning writes when due.
"""

import os
import uuid
from collections.abc import Iterator

from evenslice.journal.history import History
from evenslice.plan.blueprint import Blueprint
from evenslice.plan.tasks import Plan
from evenslice.serving import bundle, folder
from evenslice.store import files, outputs, paths, seals
from evenslice.store.keys import key_of


def results_key(blueprint: Blueprint, summary: str) -> str:
    survey = blueprint.survey
    # The advice keeps a served arm while it ties.
    served = sorted([one.study, one.arm] for one in survey.settings.serve.values())
    return key_of(summary, survey.settings.report.given(), served, survey.versions, survey.weights)


def figures_key(blueprint: Blueprint, plan: Plan) -> str:
    return key_of([results_key(blueprint, summary) for summary in plan.summaries().values()])


def report_key(blueprint: Blueprint, plan: Plan) -> str:
    return key_of(figures_key(blueprint, plan), plan.bundles())


def facts_if_in_place(name: str, built: str) -> folder.Facts | None:
    """Those of the model in service, if it is a whole copy of this bundle."""
    facts = model.facts if (model := folder.in_service(name)) else None
    is_in_place = (
        facts
        and facts.bundle == built
        and seals.is_intact(built, thorough=False)
        and seals.sha256_of(built).startswith(facts.version)
        and os.path.exists(f"{paths.served(name)}/{bundle.REQUIREMENTS_FILE}")
    )
    return facts if is_in_place else None


def is_served(history: History, name: str, built: str) -> bool:
    facts = facts_if_in_place(name, built)
    return bool(facts and not history.held_by(facts.version, facts.dataset))


def due(history: History, blueprint: Blueprint, plan: Plan) -> Iterator[str]:
    current = {
        f"served/{name}": is_served(history, name, path) for name, path in plan.bundles().items()
    }
    for study, summary in plan.summaries().items():
        current[f"results/{study}"] = outputs.is_current(
            paths.results_seal(study), results_key(blueprint, summary)
        )
    if plan.summaries():
        current["figures"] = outputs.is_current(paths.FIGURES_SEAL, figures_key(blueprint, plan))
        current["report"] = outputs.is_current(paths.REPORT_SEAL, report_key(blueprint, plan))
    return (name for name in current if not (current[name] and os.path.exists(paths.trigger(name))))


def is_pulled(name: str, trusts_times: bool) -> bool:
    """Whether Snakemake will see that the output is due. A copied folder's times can mislead."""
    output = paths.published(name)
    if not os.path.exists(trigger := paths.trigger(name)):
        return False
    if not os.path.exists(output):
        return True
    return trusts_times and os.path.getmtime(trigger) > os.path.getmtime(output)


def pull(history: History, blueprint: Blueprint, plan: Plan) -> None:
    for name in due(history, blueprint, plan):
        # Snakemake ignores a newer input whose content is the same.
        files.write_bytes(paths.trigger(name), uuid.uuid4().hex.encode())
