"""The keys of results, figures and the report, which have fixed names.

Such a file is made again when the key in its checksum file differs from the one computed here.
"""

from evenslice.plan.plan_inputs import PlanInputs
from evenslice.plan.tasks import Plan
from evenslice.store.keys import key_of


def results_key(plan_inputs: PlanInputs, summary: str) -> str:
    context = plan_inputs.context
    # The advice depends on these, because it prefers the arm in service if others only tie.
    served = sorted([one.study, one.arm] for one in context.settings.serve.values())
    return key_of(
        summary, context.settings.report.given(), served, context.versions, context.weights
    )


def figures_key(plan_inputs: PlanInputs, plan: Plan) -> str:
    return key_of([results_key(plan_inputs, summary) for summary in plan.summaries().values()])


def report_key(plan_inputs: PlanInputs, plan: Plan) -> str:
    return key_of(figures_key(plan_inputs, plan), plan.model_artifacts())
