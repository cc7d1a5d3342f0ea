"""What a reader must know before trusting a study's numbers."""

from collections.abc import Iterator

from evenslice.config.arm import Arm
from evenslice.config.methods import describe, rebalances
from evenslice.evaluation.summary import ArmSummary
from evenslice.reporting.results import Results
from evenslice.reporting.wording import arm_name, arm_names, joined, quoted

# How many times the largest class must outnumber the smallest for the data to count as imbalanced.
IMBALANCED = 5


def data_cautions(study: Results) -> Iterator[str]:
    """These also go to the terminal."""
    records = study.summary["records"]
    yield from records["notes"]
    if untested := [label for label in records["classes"] if label not in study.keys("class")]:
        named = joined(map(quoted, untested))
        yield f"No test record has the class {named}; the balanced error leaves it out."
        guesses = study.table("intervals").query("metric == 'precision' and scope == 'class'")
        shares = 1 - guesses.groupby("arm")["n"].sum() / study.summary["splits"]["test"]
        if shares.max() > 0.01:
            arm = arm_name(shares.idxmax())
            yield f"{arm} still predicts it for {shares.max():.0%} of the test records."
    if diverged := [name for name, arm in study.arms.items() if arm["diverged"]]:
        yield f"Training diverged in {arm_names(diverged)}. Lower the learning rate."
    yield from _unbalanced_copies(study)
    sliced = [
        n for n, arm in study.arms.items() if arm["settings"].get("slices", 1) > arm["slices"]
    ]
    if sliced:
        yield (
            "Slices gain nothing for a model that cannot continue from a checkpoint. Each shard of "
            f"{arm_names(sliced)} is trained in one go, and its cost is counted so."
        )


def _unbalanced_copies(study: Results) -> Iterator[str]:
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
    yield from data_cautions(study)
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
                f"{allowed:g} times SISA's cost, and is not report.cost_budget."
            )
    if study.summary["settings"].get("keep") == "final":
        yield "This study keeps only final checkpoints, so a deletion retrains its shard in full."


def _is_rebalanced(arm: ArmSummary) -> bool:
    return arm["kind"] in {"undersampled", "tally"} or any(
        describe(name).purpose for name in arm["methods"]
    )
