"""What a study found, in sentences computed from its numbers."""

from collections.abc import Iterator

import pandas as pd

from evenslice.config.methods import PROTECT, describe
from evenslice.evaluation.intervals import Estimate
from evenslice.reporting import penalty
from evenslice.reporting.advice import SMALLEST_GAP
from evenslice.reporting.numbers import Number, percent
from evenslice.reporting.results import Results
from evenslice.reporting.topics import Topic
from evenslice.reporting.wording import arm_name, name_of


def findings(study: Results) -> dict[Topic, list[str]]:
    found = {
        Topic.PENALTY: [*_sharding(study)],
        Topic.CLASSES: [],
        Topic.GROUPS: [] if study.is_audit else [*_protection(study)],
        Topic.COSTS: [*_costly_requests(study)],
        Topic.REHEARSAL: [*_rounds(study)],
    }
    if study.is_audit:
        found[Topic.CLASSES] = found[Topic.GROUPS] = ["All of these are after the deletion."]
        found[Topic.COSTS].append(
            "These are the costs of real requests, which every arm carries out by exact "
            "retraining. What its own way to unlearn took is the rehearsal cost."
        )
    return found


def change(before: Estimate, after: Estimate) -> str:
    """Says how an error changes, and whether that is clear.

    The two must have the same test subjects and the same repeats.
    """
    gap, old, new = Number.of(after - before, "points"), percent(before.value), percent(after.value)
    if old == new:
        return f"stays at {old}"
    if abs(gap.value) < min(SMALLEST_GAP, before.value / 10):
        return f"hardly moves, from {old} to {new}"
    if gap.is_too_small:
        return f"goes from {old} to {new}, on too few test subjects to be sure"
    if not gap.excludes_zero:
        return f"goes from {old} to {new}, which is too close to call"
    when = " in the one repeat" if len(before.values) == 1 else ""
    return f"{'rises' if gap.value > 0 else 'falls'} from {old} to {new}{when}"


def _sharding(study: Results) -> Iterator[str]:
    pairs = {pair.how: pair for pair in penalty.pairs(study)}
    yield from _repaired(pairs)
    openings = {
        penalty.AS_TRAINED: "As trained",
        penalty.MOVED: "With both arms' decisions adjusted to suit the rare classes",
        penalty.SAME_LOSS: "With the same rebalancing loss in both",
        penalty.SHARED: "With the rare records shared among the shards",
    }
    for how, pair in pairs.items():
        arms = pair.monolith, pair.sharded
        sentence = (
            f"{openings[how]}: from {arm_name(arms[0])} to {arm_name(arms[1])}, the balanced "
            f"error {change(*pair.errors[penalty.BALANCED].values())}."
        )
        hit = max(pair.errors, key=lambda measure: pair.gap(measure).value)
        if hit != penalty.BALANCED and pair.gap(hit).value >= SMALLEST_GAP:
            sentence += f" The {hit} {change(*pair.errors[hit].values())}."
        yield sentence


def _repaired(pairs: dict[str, penalty.Pair]) -> Iterator[str]:
    """How much of sharding's added error a better threshold or loss takes away."""
    repairs = [pairs[how] for how in (penalty.MOVED, penalty.SAME_LOSS) if how in pairs]
    if penalty.AS_TRAINED not in pairs or not repairs:
        return
    plain = pairs[penalty.AS_TRAINED]
    best = min(repairs, key=lambda pair: pair.errors[penalty.BALANCED][pair.sharded].value)
    whole, left = (Number.of(pair.gap(penalty.BALANCED), "points") for pair in (plain, best))
    if whole.value < SMALLEST_GAP or whole.is_too_small or not whole.excludes_zero:
        return
    means = "threshold" if best.how == penalty.MOVED else "loss"
    errors = (pair.errors[penalty.BALANCED][pair.sharded].value for pair in (plain, best))
    sentence = (
        f"Sharding adds {whole.alone.lstrip('+')} points of balanced error. A better {means} takes "
        f"the shards from {' to '.join(map(percent, errors))}"
    )
    if left.value < SMALLEST_GAP:
        yield f"{sentence}, and leaves them at most a point behind one model with the same help."
        return
    sentence += f", and leaves them {left.alone.lstrip('+')} behind one model with the same help."
    if penalty.SAME_LOSS not in pairs:
        yield (
            f"{sentence} This study has no pair of arms that shows whether a better loss does more."
        )
    else:
        doubt = "" if left.excludes_zero else ", or to noise"
        yield f"{sentence} That much is lost to sharding itself{doubt}."


def _protection(study: Results) -> Iterator[str]:
    """What each method that protects the worst group gains over the plainest arm of its kind."""
    outcomes = study.outcomes()
    for kind in ("monolith", "sharded"):
        fit = (name for name in study.arms_of(kind) if name not in study.diverged)
        arms = {name: study.arms[name]["methods"] for name in fit}
        without = (name for name, methods in arms.items() if not methods)
        plain = min(without, key=study.plainest_first, default=None)
        for name, methods in arms.items():
            if plain and any(describe(method).purpose == PROTECT for method in methods):
                yield (
                    f"From {arm_name(plain)} to {arm_name(name)}, the error in the {study.worst} "
                    f"{change(outcomes[plain].worst_error(), outcomes[name].worst_error())}."
                )


def _rounds(study: Results) -> Iterator[str]:
    if not (study.has("series") and study.rehearsed):
        return
    costs = study.costs_by_round().groupby("round").mean()
    at_once, last = study.rehearsed.values("rehearsal_cost").mean(), costs.index[-1]
    dearest = (costs.loc[last] - at_once).idxmax()
    if costs.loc[last, dearest] - at_once[dearest] >= SMALLEST_GAP:
        yield (
            f"In {last:,} rounds, the rehearsal cost of {arm_name(dearest)} adds up to "
            f"{percent(costs.loc[last, dearest])}. In one batch, the same requests cost "
            f"{percent(at_once[dearest])}, because nothing is trained twice."
        )


def _costly_requests(study: Results) -> Iterator[str]:
    costs = pd.DataFrame({k: study.costs(study.scope, k).mean() for k in study.keys(study.scope)})
    for arm in study.arms_of("even"):
        if (dearest := costs.loc[arm].max()) > 2 * (usual := study.costs()[arm].mean()):
            yield (
                f"With {arm_name(arm)}, the {study.cost_name} is {percent(dearest)} for "
                f"{name_of(study.scope, costs.loc[arm].idxmax())}, against {percent(usual)} for "
                "anyone, because several shards hold each of its records."
            )
