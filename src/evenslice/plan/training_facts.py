"""What a checkpoint's seal says of its training."""

from contextlib import suppress
from dataclasses import dataclass, field

from evenslice.plan.specs import MadeWith, StoredSetup, Versions
from evenslice.store import files, seals


@dataclass(kw_only=True)
class TrainingFacts(seals.Facts):
    setup: StoredSetup
    versions: Versions
    hardware: str
    seconds: float
    # The samples that it read, where the plan cannot know them.
    samples: int | None = None
    # For this checkpoint and each that it came from, since `keep: final` removes their seals: the
    # seconds to make it again, and what trained it.
    retraining_seconds: dict[str, float] = field(default_factory=dict)
    lineage: dict[str, str] = field(default_factory=dict)

    @property
    def made_with(self) -> MadeWith:
        return MadeWith(setup=self.setup, versions=self.versions)


def hardware_behind(checkpoint: str) -> dict[str, str]:
    """Its lineage, which is empty without a seal."""
    with suppress(files.DamagedFile):
        return TrainingFacts.of(checkpoint).lineage
    return {}
