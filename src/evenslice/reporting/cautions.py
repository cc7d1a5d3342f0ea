"""What a reader must know before trusting a study's numbers."""

from collections.abc import Iterator

import pandas as pd

from evenslice.config.arm import Arm
from evenslice.config.methods import describe, rebalances
from evenslice.evaluation.summary import ArmSummary
from evenslice.reporting.results import Results
from evenslice.reporting.wording import arm_name, arm_names, candidate_name, joined, quoted

# How many times the largest class must outnumber the smallest for the data to count as imbalanced.
IMBALANCED = 5


def data_cautions(study: Results) -> Iterator[str]:
    """The cautions that the terminal prints too."""
    records = study.summary["records"]
    yield from records["notes"]
    if untested := [label for label in records["classes"] if label not in study.keys("class")]:
        named = joined(map(quoted, untested))
        yield f"No test record has the class {named}; the balanced error leaves it out."
        guesses = [
            study.values("precision", "class", key, column="n") for key in study.keys("class")
        ]
        tested = pd.concat(guesses).groupby("repeat").sum().mean().drop(study.diverged)
        shares = 1 - tested / study.summary["splits"]["test"]
        if shares.max() > 0.01:
            arm = arm_name(shares.idxmax())
            yield f"{arm} still predicts it for {shares.max():.0%} of the test records."
    yield from divergence(study)
    yield from _tab_without_rebalancing(study)
    sliced = [
        n for n, arm in study.arms.items() if arm["settings"].get("slices", 1) > arm["slices"]
    ]
    if sliced:
        yield (
            "Slices gain nothing for a model that cannot continue from a checkpoint. Each shard of "
            f"{arm_names(sliced)} is trained in one go, and its cost is counted so."
        )


def divergence(study: Results) -> Iterator[str]:
    if study.diverged and not study.is_rehearsed:
        yield (
            f"Training diverged in {arm_names(study.diverged)}. An arm that diverges in any repeat "
            "has no figures here, and is not advised. Lower its learning rate."
        )
    later = study.diverged if study.is_rehearsed else []
    if study.rehearsed:
        later = [arm for arm in study.rehearsed.diverged if arm not in study.diverged]
    if later:
        yield (
            f"{arm_names(later)} diverged in the rehearsal, which leaves no figures for after the "
            "deletion. Lower the learning rate of its unlearning, or else of its training."
        )
    if study.has("selection"):
        scores = study.table("selection")
        failed = scores[scores["score"].isna() & ~scores["arm"].isin(study.diverged)]
        for arm, numbers in failed.groupby("arm", sort=False)["candidate"].unique().items():
            names = (candidate_name(study.arms[arm], number) for number in numbers)
            yield (
                f"In the grid of {arm_name(arm)}, training diverged with "
                f"{joined(names, between='; ')}. Only the other candidates could be chosen."
            )


def _tab_without_rebalancing(study: Results) -> Iterator[str]:
    sizes = study.summary["training_records"].values()
    if not study.is_synthetic and max(sizes) < IMBALANCED * min(sizes):
        return
    risky = [
        name
        for name, arm in study.arms.items()
        if "tab" in arm["methods"] and not rebalances(arm["methods"])
    ]
    if risky:
        yield (
            "TAB copies the hard records of the common class too, which can drown a rare class. "
            f"Add logit-adjustment to the methods of {arm_names(risky)}."
        )


def cautions(study: Results) -> Iterator[str]:
    """All of the page's cautions."""
    yield from data_cautions(study)
    if study.summary["repeats"] == 1:
        yield (
            "With one repeat, an interval is for that one model. It cannot show how much training "
            "again would change. Use five or more repeats to compare arms."
        )
    if study.summary["repeats"] == 2:
        yield "Two repeats give very wide intervals. Use five or more to compare arms."
    for metric, reason in study.summary["undefined"].items():
        yield f"{metric} is undefined, because {reason}."
    if skewed := [name for name, arm in study.arms.items() if _is_rebalanced(arm)]:
        yield (
            f"The probabilities of {arm_names(skewed)} are not calibrated: training changed, on "
            "purpose, how much each class or record counts. Use them to rank records, not as "
            "risks. Serving an arm calibrates it."
        )
    for name, arm in study.arms.items():
        if any(cell["shards"] < 0.9 * cell["wanted"] for cell in arm["shared"]):
            allowed = arm["settings"].get("cost_budget", Arm().cost_budget)
            yield (
                f"{arm_name(name)} shares the rare records only in part, to keep deletions cheap. "
                f"To share more, add cost_budget: {2 * allowed:g} to that arm. It is now "
                f"{allowed:g} times SISA's cost."
            )
    if study.summary["settings"].get("keep") == "final":
        yield "This study keeps only final checkpoints, so a deletion retrains its shard in full."


def _is_rebalanced(arm: ArmSummary) -> bool:
    return arm["kind"] in {"undersampled", "tally"} or any(
        describe(name).purpose for name in arm["methods"]
    )
