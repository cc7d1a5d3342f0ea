"""The keys of files with fixed names. Such a file is due if its checksum file has another key."""

from evenslice.plan.plan_inputs import PlanInputs
from evenslice.plan.tasks import Plan
from evenslice.store.keys import key_of


def results_key(plan_inputs: PlanInputs, summary: str) -> str:
    context = plan_inputs.context
    # The advice keeps a served arm while it ties.
    served = sorted([one.study, one.arm] for one in context.settings.serve.values())
    return key_of(
        summary, context.settings.report.given(), served, context.versions, context.weights
    )


def figures_key(plan_inputs: PlanInputs, plan: Plan) -> str:
    return key_of([results_key(plan_inputs, summary) for summary in plan.summaries().values()])


def report_key(plan_inputs: PlanInputs, plan: Plan) -> str:
    return key_of(figures_key(plan_inputs, plan), plan.model_artifacts())
