"""The keys of the files that have fixed names. Such a file is due if its seal has another key."""

from evenslice.plan.blueprint import Blueprint
from evenslice.plan.tasks import Plan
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
