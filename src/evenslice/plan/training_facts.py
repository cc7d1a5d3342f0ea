"""Facts about how a checkpoint was trained. They are kept in its checksum file."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field

from evenslice.config.code import is_reference
from evenslice.plan.specs import EnsembleEntry, MadeWith, StoredSetup, Versions, with_rounds
from evenslice.store import checksums, files


@dataclass(kw_only=True)
class TrainingFacts(checksums.Facts):
    setup: StoredSetup
    versions: Versions
    hardware: str
    seconds: float
    # The samples that it read, where the plan cannot know them.
    samples: int | None = None
    # The rest is by path, for this checkpoint and all that it came from, because `keep: final`
    # removes the earlier ones together with their facts.
    retraining_seconds: dict[str, float] = field(default_factory=dict)
    # The hardware that trained each.
    lineage: dict[str, str] = field(default_factory=dict)
    # The steps and the samples of each whose resampling the plan could not foresee.
    work: dict[str, list[int]] = field(default_factory=dict)

    @property
    def made_with(self) -> MadeWith:
        return MadeWith(setup=self.setup, versions=self.versions)


def with_true_work(entries: list[EnsembleEntry]) -> list[EnsembleEntry]:
    """Replace the planned steps and samples by those that training really took.

    They differ for a user's own method, whose resampling is known only afterwards.
    """
    entries = deepcopy(entries)
    for entry in with_rounds(entries):
        if any(map(is_reference, entry["methods"])):
            work: dict[str, list[int]] = {}
            for voter in (one for one in entry["checkpoints"] if one["votes"]):
                work |= TrainingFacts.of(voter["path"]).work
            for one in entry["checkpoints"]:
                if one["path"] in work:
                    one["steps"], one["samples"] = work[one["path"]]
    return entries


def hardware_behind(checkpoint: str) -> dict[str, str]:
    """Map a checkpoint and its ancestors to the hardware that trained them, if that is known."""
    with suppress(files.DamagedFile):
        return TrainingFacts.of(checkpoint).lineage
    return {}
