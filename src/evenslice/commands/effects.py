"""What a request cost, and what it did to the errors. It is printed, and never stored.

Stored beside an id, either could give the record's label away.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel

from evenslice.plan import stored
from evenslice.plan.stored import StoredPlan
from evenslice.plan.tasks import read_spec
from evenslice.plan.training_facts import TrainingFacts
from evenslice.serving.folder import all_in_service
from evenslice.store import artifacts, files, outputs, paths, tables


class Rebuilt(BaseModel):
    path: str
    shard: int
    slice: int
    samples: int


class Work(BaseModel):
    samples: int
    full_retrain_samples: int
    share: float


class ErrorChange(BaseModel):
    study: str
    arm: str
    scope: str
    key: str
    before: float | None
    after: float
    change: float | None


class Effects(BaseModel):
    erased: list[str]
    rebuilt: list[Rebuilt]
    work: Work
    errors: list[ErrorChange]

    def lines(self) -> Iterator[str]:
        yield f"Checkpoints erased, of all arms and served models: {len(self.erased):,}."
        shards = sorted({one.shard for one in self.rebuilt})
        is_partial = self.work.share < 1 and 0 < len(shards) <= 10
        where = f", in shard {', '.join(map(str, shards))}" if is_partial else ""
        yield (
            f"Checkpoints rebuilt: {len(self.rebuilt):,}{where}. That is {self.work.share:.1%} of "
            "the work of training those models from scratch."
        )
        for one in self.errors:
            if one.scope == "overall" and one.change:
                yield f"Test error of {one.study}, {one.arm}: {one.after:.1%} ({one.change:+.1%})."


@dataclass
class FolderState:
    """The checkpoints and test errors of some datasets at one moment."""

    datasets: Collection[str]
    checkpoints: set[str]
    # Test error by study or served model, arm, scope and key.
    errors: dict[tuple[str, ...], float]

    @classmethod
    def take(cls, datasets: Collection[str]) -> Self:
        found = {path for name in datasets for path in artifacts.of_kind(name, "checkpoints")}
        return cls(datasets, found, dict(_errors(datasets)))

    def effects(self) -> Effects:
        """What has changed since this state was taken."""
        now, current = self.take(self.datasets), set(stored.last_plans().values())
        rebuilt, full = dict[str, Rebuilt](), dict[str, int]()
        for key, one in StoredPlan.all().items():
            own = {
                p: t
                for p, t in one.plan.of_kind("checkpoints").items()
                if paths.dataset_of(p) in self.datasets
            }
            # A plan whose training has not been done waits for a later run.
            if key not in current or one.plan.outstanding(p for p in own if own[p].kept):
                continue
            full = {path: task.samples for path, task in own.items()} | full
            due = one.plan.outstanding(
                (p for p in own if own[p].kept), self.checkpoints.__contains__
            )
            for path in due.keys() & own.keys():
                spec, samples = read_spec(key, path), own[path].samples
                if os.path.exists(path) and (read := TrainingFacts.of(path).samples) is not None:
                    samples = read
                full[path] = max(full[path], samples)  # a tally reads some records twice
                last = spec.get("slices", [0])[-1]
                rebuilt[path] = Rebuilt(path=path, shard=spec["shard"], slice=last, samples=samples)
        samples, total = sum(one.samples for one in rebuilt.values()), sum(full.values())
        return Effects(
            erased=sorted(self.checkpoints - now.checkpoints),
            rebuilt=[rebuilt[path] for path in sorted(rebuilt)],
            work=Work(samples=samples, full_retrain_samples=total, share=samples / max(total, 1)),
            errors=[
                ErrorChange(
                    **dict(zip(["study", "arm", "scope", "key"], where, strict=True)),
                    before=(before := self.errors.get(where)),
                    after=after,
                    change=None if before is None else after - before,
                )
                for where, after in now.errors.items()
            ],
        )


def _errors(datasets: Collection[str]) -> Iterator[tuple[tuple[str, ...], float]]:
    for study, checksum_file in outputs.result_checksum_files().items():
        if any(paths.dataset_of(path) in datasets for path in checksum_file.made_from):
            with suppress(files.DamagedFile), files.reading(path := paths.result(study, "metrics")):
                errors = tables.read_table(path).query(
                    "metric == 'error' and split == 'test' and selected_by == 'mean'"
                )
                means = errors.groupby(["arm", "scope", "key"])["value"].mean().dropna()
                yield from (((study, *where), value) for where, value in means.items())
    for model in all_in_service():
        if model.dataset in datasets and model.facts and (report := model.facts.report):
            for scope, key, value in report["errors"]:
                yield (paths.served(model.name), report["arm"], scope, key), value
