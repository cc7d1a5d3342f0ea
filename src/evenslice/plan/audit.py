"""The extra tasks of a rehearsal: approximate unlearning, and the audit of what it leaves behind.

A rehearsal pretends that some subjects asked for deletion. Every arm is trained again without them,
which is exact. An approximate arm instead changes the original study's models, and the audit
compares the outcome with exact retraining.
"""

from dataclasses import dataclass
from functools import cache
from typing import cast

import numpy as np
import pandas as pd

from evenslice.config.methods import MOST_VALIDATION_ROWS
from evenslice.config.unlearning import NONE
from evenslice.datasets.records.selection import group_hashes
from evenslice.errors import EvensliceError
from evenslice.learners.interface import lowest_hashed
from evenslice.plan import specs
from evenslice.plan.chains import Ensemble, rows_digest
from evenslice.plan.study_planner import StudyPlanner
from evenslice.plan.tasks import JOB_SECONDS, Task
from evenslice.sharding.synthesis import rehearsed_rows
from evenslice.store import paths
from evenslice.store.hashing import uniform
from evenslice.store.keys import key_of

# The accuracy on the kept records is measured on at most this many.
MOST_KEPT = 2_000


@dataclass
class _OriginalEnsemble:
    """One ensemble of the original study, and what the rehearsal deletes from it."""

    entry: specs.EnsembleEntry
    # The positions of the records that it was trained on and is to forget.
    forgotten: np.ndarray
    # The positions of a sample of the records that stay.
    kept: np.ndarray
    # For an approximate arm: the models that vote after the deletion.
    unlearned: list[specs.CheckpointEntry]


class Rehearsal:
    """Plans the audits of one study.

    The planner calls `add_original` for each ensemble of the study, and later `add_rehearsed` for
    the same ensemble of `<name>-rehearsed`.
    """

    def __init__(self, original: StudyPlanner) -> None:
        self.planner, self.plan, self.context = original, original.plan, original.context
        self.index = original.records.index
        # By arm and repeat.
        self.before: dict[tuple[str, int], _OriginalEnsemble] = {}
        records, study, seed = original.records, original.study, self.context.settings.seed
        if study.rehearsal and study.rehearsal.file:
            self.context.confirm_list(study.rehearsal.file)
        self.leaving = cache(lambda repeat: rehearsed_rows(records, study, seed, repeat))

    def add_original(self, entry: specs.EnsembleEntry, ensemble: Ensemble, part: int) -> None:
        places = ensemble.assignment.places
        places = places.assign(leaves=places["row"].isin(self.leaving(ensemble.repeat)))
        unlearned = []
        if ensemble.arm.is_approximate:
            if places["leaves"].all():
                raise EvensliceError("unlearning: the requests leave no record. Ask for fewer.")
            shards = dict(iter(places.groupby("shard")))
            for voter in (one for one in entry["checkpoints"] if one["votes"]):
                of_shard = shards[voter["shard"]]
                if ensemble.arm.unlearning_method[0] == NONE or not of_shard["leaves"].any():
                    unlearned.append(voter)
                elif not of_shard["leaves"].all():  # an empty shard does not vote
                    unlearned.append(self._unlearn(voter, ensemble, of_shard, part))
        forgotten = np.unique(places["row"][places["leaves"]])
        kept = np.unique(places["row"][~places["leaves"]])
        random_numbers = uniform(
            self.index["id_hash"].to_numpy()[kept], self.context.settings.seed, "kept"
        )
        kept = kept[lowest_hashed(random_numbers, MOST_KEPT)]
        self.before[entry["arm"], entry["repeat"]] = _OriginalEnsemble(
            entry, forgotten, kept, unlearned
        )

    def _unlearn(
        self, voter: specs.CheckpointEntry, ensemble: Ensemble, places: pd.DataFrame, part: int
    ) -> specs.CheckpointEntry:
        """Add the task that makes a shard's model unlearn its records. Return the new model."""
        parent, (method, settings) = voter["path"], ensemble.arm.unlearning_method
        training = self.plan.tasks[parent]
        trained = cast(specs.TrainingSpec, self.plan.specs[parent])
        forgotten, kept = places["row"][places["leaves"]], places["row"][~places["leaves"]]
        grouped = trained["grouped"] or bool(settings.get("by_group"))
        most = MOST_VALIDATION_ROWS if settings.get("with_validation") else 0
        validation = ensemble.validation(most, grouped)
        spec = specs.UnlearningSpec(
            **specs.model_spec_in(trained),
            parent=parent,
            method=method,
            settings=settings,
            assignments=self.planner.plan_inputs.assignments[self.planner.build_target],
            part=part,
            shard=voter["shard"],
            forgotten=forgotten.tolist(),
            grouped=grouped,
            forgotten_digest=self._digest(forgotten.to_numpy(), grouped),
            kept_digest=self._digest(kept.to_numpy(), grouped),
            validation_digest=validation[0] if validation else None,
        )
        key = key_of(
            paths.key_in(parent),
            [spec["forgotten_digest"], spec["kept_digest"]],
            [method, settings, self.context.code.get(method), self.context.numerics["UNLEARNING"]],
            *validation or (),
        )
        # A guess, since only the job finds out how much work a method does.
        epochs = settings.get("epochs")
        samples = max(round(len(places) * (epochs if isinstance(epochs, int | float) else 1)), 1)
        task = Task(
            [parent, *training.needed_features],
            seconds=JOB_SECONDS + 2 * samples * (training.seconds - JOB_SECONDS) / training.samples,
            memory_mb=training.memory_mb + 500,
            disk_bytes=training.disk_bytes,
            samples=samples,
            short=training.short,
            heavy_import=training.heavy_import,
        )
        path = self.planner.put(self.planner.path("checkpoints", key + paths.UNLEARNED), task, spec)
        changed = voter.copy()
        changed.update({"path": path, "rows": len(kept), "steps": 0, "samples": samples})
        return changed

    def _digest(self, positions: np.ndarray, grouped: bool = False) -> str:
        rows = self.index.iloc[positions]
        return rows_digest(rows, group_hashes(rows)) if grouped else rows_digest(rows)

    def add_rehearsed(self, entry: specs.EnsembleEntry) -> None:
        """Give the entry its audit, and an approximate arm its own predictions."""
        before = self.before[entry["arm"], entry["repeat"]]
        arm = self.planner.study.arms[entry["arm"]]
        retrained = after = self._audited(entry["checkpoints"], entry["predictions"])
        if arm.is_approximate:
            scores = self.planner.add_scores(before.unlearned)
            entry["predictions"], entry["selection"] = self.planner.add_evaluation(arm, scores)
            after = self._audited(before.unlearned, entry["predictions"])
        ensembles = {
            "before": self._audited(before.entry["checkpoints"], before.entry["predictions"]),
            "after": after,
            "retrained": retrained,
        }
        needs = [
            path
            for one in ensembles.values()
            for candidate in [[one["predictions"]], *one["voters"], *one["scores"]]
            for path in candidate
        ]
        scoring, digest = after["scores"][0][0], self._digest(before.forgotten)
        needs += self.plan.tasks[scoring].needed_features
        spec = specs.AuditSpec(
            **specs.model_spec_in(self.plan.specs[scoring]),
            ensembles=ensembles,
            aggregation=arm.aggregation_rule,
            forgotten=before.forgotten.tolist(),
            forgotten_digest=digest,
            kept=before.kept.tolist(),
            kept_digest=self._digest(before.kept),
        )
        scoring_task = self.plan.tasks[scoring]
        task = Task(
            list(dict.fromkeys(needs)),
            memory_mb=scoring_task.memory_mb,
            disk_bytes=40 * (len(self.planner.scored) + len(before.forgotten) + len(before.kept)),
            short=scoring_task.short,
            heavy_import=scoring_task.heavy_import,
        )
        key = key_of(
            [one["predictions"] for one in ensembles.values()], digest, spec["kept_digest"]
        )
        entry["audit"] = specs.AuditEntry(
            path=self.planner.put(self.planner.path("audits", key), task, spec),
            retrained=retrained["predictions"],
            unlearned=before.unlearned,
        )

    def _audited(
        self, checkpoints: list[specs.CheckpointEntry], predictions: str
    ) -> specs.AuditedEnsemble:
        scores = self.planner.add_scores(checkpoints)
        return specs.AuditedEnsemble(
            voters=specs.voters_in(checkpoints), scores=scores, predictions=predictions
        )
