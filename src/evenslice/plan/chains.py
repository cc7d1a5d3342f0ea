"""Computes the key of every checkpoint of an ensemble.

A shard's checkpoints form a chain, with one for each slice. Each key covers the checkpoint's rows,
its recipe and the key before it. So deleting a record changes the keys from its slice onward, and
no others.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from evenslice.config.arm import Arm, Model, Training
from evenslice.config.code import is_reference
from evenslice.config.methods import Methods, describe, reads_groups, rebalances, with_defaults
from evenslice.config.study import Candidate
from evenslice.datasets.records.sampling import lots_of
from evenslice.datasets.records.selection import Records, group_hashes
from evenslice.errors import EvensliceError
from evenslice.learners import learner_named
from evenslice.learners.checkpoints import as_dict
from evenslice.learners.interface import Layout, Recipe, RecipeOptions, lowest_hashed
from evenslice.plan.context import BuildContext
from evenslice.sharding.assignment import Assignment
from evenslice.sharding.placement import periods
from evenslice.store.keys import digest_of_arrays, key_of, seed_of

HistoryTimes = Literal["doubling", "epochs"]


@dataclass
class Checkpoint:
    key: str
    shard: int
    slice: int
    # It trains on the shard's slices from this one to `slice`.
    first_slice: int
    rows: int
    rows_digest: str
    # The size of each class, or (class, group) pair, if the learner balances them.
    strata: list[int]
    recipe: Recipe
    # Whether training reads each row's group.
    grouped: bool
    # The hash and the number of the validation rows that training reads, if it reads any.
    validation: tuple[str, int] | None
    # The key of the checkpoint that it continues from.
    previous: str | None
    # Some methods first train a plain helper model: its key, and what the method takes from it.
    helper: str | None
    helper_gives: Literal["history", "network"] | None
    role: Literal["model", "helper"] = "model"
    # Whether training also records each row's loss history: after 1, 2, 4, ... steps, or else at
    # the end of each epoch. A history is named like its checkpoint, so that choice enters the key.
    traced: bool = False
    at_epoch_ends: bool = False


def rows_digest(rows: pd.DataFrame, *more: np.ndarray) -> str:
    """Hash the rows' contents and subjects, so that a key decides whose records a file holds."""
    return digest_of_arrays(rows["digest"].to_numpy(), rows["subject_hash"].to_numpy(), *more)


def held_out_sample(
    index: pd.DataFrame, split: str, most_a_class: int, seed: int | None = None
) -> np.ndarray:
    """Return the positions of each class's lowest-hashed records in a split.

    Given the config's `seed`, it chooses the same records that a stored sample holds.
    """
    held_out = np.flatnonzero(index["split"] == split)
    labels = index["label"].iloc[held_out].factorize()[0]
    ids = index["id_hash"].to_numpy()[held_out]
    ids = ids if seed is None else lots_of(ids, seed)
    by_class = (np.flatnonzero(labels == label) for label in range(labels.max(initial=-1) + 1))
    chosen = [rows[lowest_hashed(ids[rows], most_a_class)] for rows in by_class]
    return held_out[np.sort(np.concatenate([np.empty(0, int), *chosen]))]


@dataclass
class _Shard:
    number: int
    rows: np.ndarray
    slices: np.ndarray

    def between(self, first: int, last: int) -> np.ndarray:
        """Return the rows of the slices from `first` to `last`, both included."""
        return self.rows[(first <= self.slices) & (self.slices <= last)]


@dataclass
class Ensemble:
    """The models of all shards, for one arm in one repeat."""

    context: BuildContext
    records: Records
    arm: Arm
    model: Model
    assignment: Assignment
    repeat: int

    def checkpoints(self, candidate: Candidate) -> list[Checkpoint]:
        """List the checkpoints shard by shard, helpers first. A shard's last one votes."""
        if candidate.model != self.model:
            return replace(self, model=candidate.model).checkpoints(candidate)
        rate = candidate.training.learning_rate * self.assignment.facts.get("rate_factor", 1)
        training = candidate.training.model_copy(update={"learning_rate": rate})
        found = []
        for number, places in self.assignment.places.groupby("shard"):
            shard = _Shard(int(number), places["row"].to_numpy(), places["slice"].to_numpy())
            found += self._of_shard(shard, training, self._methods(candidate))
        return found

    def _methods(self, candidate: Candidate) -> Methods:
        """Add logit adjustment for `strategy: even`, unless the arm rebalances in its own way."""
        is_balanced = self.model.info.balances or rebalances(candidate.methods)
        if is_balanced or not self.assignment.facts.get("adjusts"):
            return candidate.methods
        by_group = bool(self.records.group_columns) and self.arm.protect_groups
        return with_defaults(candidate.methods | {"logit-adjustment": {"by_group": by_group}})

    def _of_shard(self, shard: _Shard, training: Training, methods: Methods) -> list[Checkpoint]:
        """List one shard's checkpoints, after those of any helper model that a method needs."""
        method_with_helper = next((name for name in methods if describe(name).helper), None)
        if method_with_helper is None:
            return list(self._chain(shard, training, methods, training.epochs))
        method_epochs = methods[method_with_helper].get("epochs", training.epochs)
        if describe(method_with_helper).helper == "network":
            helpers = list(self._chain(shard, training, {}, training.epochs))
            last = helpers[-1]
            models = [
                self._checkpoint(
                    shard, 0, last.slice, training, methods, method_epochs, helper=last
                )
            ]
        else:
            rate = training.learning_rate * methods[method_with_helper].get("helper_rate", 1)
            helper_training = training.model_copy(update={"learning_rate": rate})
            # JTT has no such setting: it reads only the end of its helper's last epoch.
            history: HistoryTimes = (
                "epochs" if methods[method_with_helper].get("epoch_ends", True) else "doubling"
            )
            helpers = list(self._chain(shard, helper_training, {}, method_epochs, history=history))
            models = list(self._chain(shard, training, methods, training.epochs, helpers))
        for helper in helpers:
            helper.role = "helper"
        return [*helpers, *models]

    def _chain(
        self,
        shard: _Shard,
        training: Training,
        methods: Methods,
        epochs: float,
        helpers: list[Checkpoint] | None = None,
        history: HistoryTimes | None = None,
    ) -> Iterator[Checkpoint]:
        """Yield one checkpoint for each slice that holds a record."""
        previous = None
        for stage, slice_ in enumerate(np.flatnonzero(np.bincount(shard.slices)).tolist()):
            first = 0 if self.arm.union else slice_
            if not self.arm.union:
                passes = epochs
            elif self.arm.placement == "by-date":
                # The budget follows the new slice alone, so a later period changes no earlier key.
                passes = epochs * len(shard.between(slice_, slice_)) / len(shard.between(0, slice_))
            else:
                # The stages grow, and with this many passes they add up to `epochs` over the shard.
                passes = 2 * epochs / (self.arm.slices + 1)
            helper = helpers[stage] if helpers else None
            # A helper that resumed would already have memorised the earlier slices' unusual rows.
            parent = None if history == "doubling" and self.arm.union else previous
            previous = self._checkpoint(
                shard, first, slice_, training, methods, passes, parent, helper, history
            )
            yield previous

    def _checkpoint(
        self,
        shard: _Shard,
        first: int,
        slice_: int,
        training: Training,
        methods: Methods,
        passes: float,
        previous: Checkpoint | None = None,
        helper: Checkpoint | None = None,
        history: HistoryTimes | None = None,
    ) -> Checkpoint:
        """Describe the checkpoint that trains on the slices from `first` to `slice_`."""
        rows = shard.between(first, slice_)
        size = len(rows)
        if any(describe(name).equalises_classes for name in methods):
            counts = np.bincount(self._labels[rows])
            size = int(counts.max() * np.count_nonzero(counts))
        by_date = self.arm.placement == "by-date" and self.model.info.resumes
        # A period's own number stays the same when an earlier period loses its last record.
        stage = int(self._periods[shard.between(slice_, slice_)[0]]) if by_date else slice_
        helper_kind = next(filter(None, (describe(name).helper for name in methods)), None)
        balances = self.model.info.balances and self.arm.protect_groups
        grouped = reads_groups(methods) or (balances and bool(self.records.group_columns))
        groups = [self._groups[rows]] if grouped else []
        strata = []
        if self.model.info.balances:
            labels = self._labels[rows].astype(np.uint64)
            strata = np.bincount(
                pd.factorize(groups[0] ^ labels if grouped else labels)[0]
            ).tolist()
        options = RecipeOptions(
            layout=self.context.layout_for(
                self.model, Layout(**self.records.description["layout"])
            ),
            classes=self.records.classes,
            model=self.model,
            training=training,
            setup=self.context.setup_of(self.model),
            methods=methods,
            seed=seed_of(self.context.settings.seed, self.repeat, shard.number, stage),
            rows=len(rows),
            strata=len(strata),
            samples=passes * size,
            final=helper_kind == "network" or (not by_date and slice_ == self.arm.slices - 1),
        )
        learner = learner_named(self.model.learner)
        recipe = learner.recipe(options)
        digest = rows_digest(self._hashes.iloc[rows], *groups)
        previous_key = previous.key if previous else None
        helper_key = helper.key if helper else None
        parents = previous_key, helper_key
        own_code = [self.context.code[name] for name in methods if is_reference(name)]
        versions = self.context.versions_of(self.model)
        most_a_class = learner.validation_rows_with(methods, len(self.records.classes))
        validation = self.validation(most_a_class, grouped)
        key = key_of(as_dict(recipe), digest, parents, own_code, versions, *validation or ())
        if history == "epochs":
            key = key_of(key, history)
        return Checkpoint(
            key=key,
            shard=shard.number,
            slice=slice_,
            first_slice=first,
            rows=len(rows),
            rows_digest=digest,
            strata=strata,
            recipe=recipe,
            grouped=grouped,
            validation=validation,
            previous=previous_key,
            helper=helper_key,
            helper_gives=helper_kind,
            traced=history is not None,
            at_epoch_ends=history == "epochs",
        )

    def validation(self, most_a_class: int, grouped: bool) -> tuple[str, int] | None:
        """Return the hash and the number of the validation rows that a job reads, if any."""
        if not most_a_class:
            return None
        if most_a_class not in self._validation_rows:
            sample = held_out_sample(self.records.index, "validation", most_a_class)
            self._validation_rows[most_a_class] = sample
        rows = self._validation_rows[most_a_class]
        if not len(rows) and self.model.info.resumes:
            raise EvensliceError(
                "with_validation: there is no validation record. Raise the dataset's validation."
            )
        groups = [self._groups[rows]] if grouped else []
        return rows_digest(self._hashes.iloc[rows], *groups), len(rows)

    @cached_property
    def _validation_rows(self) -> dict[int, np.ndarray]:
        return {}

    @cached_property
    def _hashes(self) -> pd.DataFrame:
        return self.records.index[["digest", "subject_hash"]]

    @cached_property
    def _labels(self) -> np.ndarray:
        return self.records.index["label"].factorize()[0]

    @cached_property
    def _groups(self) -> np.ndarray:
        return group_hashes(self.records.index)

    @cached_property
    def _periods(self) -> np.ndarray:
        return periods(self.records.index.fillna({f"date:{self.arm.date or ''}": 0}), self.arm)
