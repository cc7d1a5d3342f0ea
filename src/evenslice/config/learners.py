"""The catalogue of learners: what a config may ask of each. `learners/` holds their code."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LearnerInfo:
    # The methods that it takes (None for all), and the reason to give when refusing another.
    methods: tuple[str, ...] | None = None
    why_not: str = ""
    # Whether it trains in steps and can continue from a checkpoint. If not, slices save it nothing.
    resumes: bool = False
    # Whether it weighs classes, and (class, group) pairs, equally by itself.
    balances: bool = False
    takes_images: bool = True


NEURAL = "neural"
LEARNERS = {
    NEURAL: LearnerInfo(resumes=True),
    "trees": LearnerInfo(
        ("costs", "logit-adjustment"),
        "it needs gradient steps. Use costs or logit-adjustment, or a neural model such as mlp",
        takes_images=False,
    ),
    "tally": LearnerInfo(
        (), "a tally takes no gradient steps, and balances the classes by itself", balances=True
    ),
}
