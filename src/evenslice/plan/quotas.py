"""Decides whether a model needs only a sample of the records, and how large a one.

A quota is the number of records of each class that must be stored with their inputs.
"""

from collections.abc import Iterable

from evenslice.config.build_targets import BuildTarget, ServedName
from evenslice.config.methods import reads_groups, reads_validation
from evenslice.datasets.records.sampling import Quota
from evenslice.plan.context import BuildContext


def quota_of(context: BuildContext, build_target: BuildTarget) -> Quota | None:
    """Return the quota, or None if the study or served model depends on all records."""
    study = context.studies[build_target]
    dataset, (arm, *_) = context.datasets[study.dataset], study.arms.values()
    is_sampled = (
        isinstance(build_target, ServedName)
        and dataset.is_own_table
        and (arm.placement, arm.strategy) == ("random", "sisa")
        and not (study.imbalance or study.class_size or study.model_of(arm, dataset).info.balances)
        and not any(
            reads_groups(one.methods) or reads_validation(one.methods)
            for one in study.candidates_of(arm, dataset)
        )
    )
    per_class = arm.undersample.per_class if arm.undersample else None
    return Quota(per_class, study.trains_on_test) if is_sampled and per_class else None


def joint_quota(quotas: Iterable[Quota | None]) -> Quota | None:
    """Return the smallest quota that satisfies them all, or None if one needs all records."""
    every = list(quotas)
    known = [quota for quota in every if quota]
    if not known or None in every:
        return None
    return Quota(max(one.per_class for one in known), any(one.trains_on_test for one in known))
