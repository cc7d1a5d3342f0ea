"""Adds one study's tasks to a plan: training, scoring, evaluation and a summary."""

import os
from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from typing import cast

import pandas as pd

from evenslice.config.arm import Arm, Model
from evenslice.config.build_targets import BuildTarget
from evenslice.datasets.records.selection import Records, group_hashes
from evenslice.errors import EvensliceError
from evenslice.learners import learner_named
from evenslice.learners.checkpoints import as_dict
from evenslice.learners.interface import Layout
from evenslice.plan import specs
from evenslice.plan.assignments import naming
from evenslice.plan.chains import Checkpoint, Ensemble, rows_digest
from evenslice.plan.context import weights_name
from evenslice.plan.plan_inputs import PlanInputs
from evenslice.plan.serving import add_model_artifact
from evenslice.plan.tasks import JOB_SECONDS, Plan, Task
from evenslice.sharding.assignment import Assignment
from evenslice.store import paths
from evenslice.store.keys import digest_of_arrays, key_of

# A shard that trains within this time is bundled with others on a cluster.
SHORT_SECONDS = 120
# Scoring a record takes about this fraction of the time that training on it does.
SCORING_FRACTION = 0.3
# Scoring reads the held-out records in large batches, however small the shard was.
SCORING_MB = 1_000
# Roughly what a small sentence encoder takes for a text.
TEXT_SECONDS = {"cpu": 6e-3, "cuda": 3e-4}
# The path of an ensemble's predictions or served model, and the checkpoints behind it.
Trained = tuple[str, list[specs.CheckpointEntry]]


class StudyPlanner:
    def __init__(
        self, plan: Plan, plan_inputs: PlanInputs, build_target: BuildTarget, records: Records
    ) -> None:
        self.plan = plan
        self.plan_inputs = plan_inputs
        self.build_target = build_target
        self.records = records
        self.context = plan_inputs.context
        self.study = self.context.studies[build_target]
        self.dataset = self.context.settings.datasets[self.study.dataset]

    @cached_property
    def scored(self) -> pd.DataFrame:
        """The validation and test records, which every shard's final model scores."""
        return self.records.index[self.records.index["split"] != "train"]

    @cached_property
    def scored_digest(self) -> str:
        return rows_digest(self.scored, (self.scored["split"] == "test").to_numpy())

    @cached_property
    def groups_digest(self) -> str:
        return digest_of_arrays(group_hashes(self.scored))

    def path(self, kind: str, key: str) -> str:
        return paths.artifact(kind, self.study.dataset, key)

    def put(self, output: str, task: Task, spec: specs.Spec) -> str:
        """Add a task unless the plan has it: arms that need the same artifact share its task."""
        self.plan.tasks.setdefault(output, task)
        self.plan.specs.setdefault(output, spec)
        return output

    def ensembles(self, assignments: Iterator[Assignment]) -> Iterator[tuple[str, Ensemble]]:
        for name, arm in self.study.arms.items():
            if arm.grid and not (self.scored["split"] == "validation").any():
                raise EvensliceError(
                    f"{self.build_target.setting}.arms.{name}.grid: choosing needs validation "
                    "records. Raise the dataset's validation."
                )
            model = self.study.model_of(arm, self.dataset)
            for repeat in range(self.study.repeats):
                assignment = next(assignments)
                yield name, Ensemble(self.context, self.records, arm, model, assignment, repeat)

    def add_served(self, assignments: Iterator[Assignment]) -> list[Trained]:
        ((_, ensemble),) = self.ensembles(assignments)
        with naming(self.build_target.setting):
            checkpoint_entries = self.add_checkpoints(ensemble, part=0)
        name = self.build_target.name
        path = add_model_artifact(
            self.plan, self.plan_inputs, name, ensemble.arm, ensemble.model, checkpoint_entries
        )
        return [(path, checkpoint_entries)]

    def add_checkpoints(self, ensemble: Ensemble, part: int) -> list[specs.CheckpointEntry]:
        """Add an ensemble's training tasks. `part` is its row group in the assignments' file."""
        checkpoint_entries = []
        for number, candidate in enumerate(self.study.candidates_of(ensemble.arm, self.dataset)):
            checkpoints = ensemble.checkpoints(candidate)
            voters = {checkpoint.shard: checkpoint for checkpoint in checkpoints}
            # The report shows the loss history of each shard's last helper.
            always_kept = {voter.key for voter in voters.values()}
            always_kept |= {str(v.helper) for v in voters.values() if "tab" in candidate.methods}
            of_candidate = [
                self.add_training(
                    one, ensemble.model, part, number, one is voters[one.shard], always_kept
                )
                for one in checkpoints
            ]
            for shard in voters:
                chain = [
                    self.plan.tasks[one["path"]] for one in of_candidate if one["shard"] == shard
                ]
                is_short = sum(task.seconds for task in chain) < SHORT_SECONDS
                for task in chain:
                    task.short = is_short
            checkpoint_entries += of_candidate
        return checkpoint_entries

    def add_ensemble(self, name: str, ensemble: Ensemble, part: int) -> specs.EnsembleEntry:
        checkpoint_entries = self.add_checkpoints(ensemble, part)
        predictions, selection = self.add_evaluation(
            ensemble.arm, self.add_scores(checkpoint_entries)
        )
        recipe = cast(specs.TrainingSpec, self.plan.specs[checkpoint_entries[-1]["path"]])["recipe"]
        return specs.EnsembleEntry(
            arm=name,
            repeat=ensemble.repeat,
            methods=[method for method, _ in recipe["methods"]],
            checkpoints=checkpoint_entries,
            selection=selection,
            predictions=predictions,
        )

    def model_spec(self, checkpoint: Checkpoint, model: Model) -> specs.ModelSpec:
        return specs.ModelSpec(
            learner=model.learner,
            setup=cast(specs.StoredSetup, asdict(checkpoint.recipe.setup)),
            records=self.plan_inputs.records[self.study.dataset],
            inputs=self.plan_inputs.inputs(self.study.dataset, model),
        )

    def add_features(self, model: Model) -> str | None:
        """Add the task that caches a frozen backbone's or an encoder's output, if there is one."""
        if model.encoder:
            return self.add_embeddings(model, model.encoder)
        if not model.frozen:
            return None
        spec = specs.FeatureSpec(
            records=self.plan_inputs.records[self.study.dataset],
            name=str(model.pretrained),
            weights=self.context.weights[weights_name(model)]["path"],
        )
        task = Task([], heavy_import="torch", family=self.plan_inputs.backbone_key(model))
        return self.put(self.plan_inputs.inputs(self.study.dataset, model), task, spec)

    def add_embeddings(self, model: Model, encoder: str) -> str:
        layout = self.context.layout_for(model, Layout(**self.records.description["layout"]))
        rows, dataset = len(self.records.index), self.study.dataset
        task = Task(
            [],
            seconds=JOB_SECONDS + TEXT_SECONDS[self.context.device] * rows * layout.texts,
            disk_bytes=8 * rows * layout.shape[0],
            heavy_import="torch",
            family=self.plan_inputs.backbone_key(model),
        )
        spec = specs.EmbeddingSpec(records=self.plan_inputs.records[dataset], encoder=encoder)
        return self.put(self.plan_inputs.inputs(dataset, model), task, spec)

    def add_training(
        self,
        one: Checkpoint,
        model: Model,
        part: int,
        candidate: int,
        votes: bool,
        always_kept: set[str],
    ) -> specs.CheckpointEntry:
        learner = learner_named(model.learner)
        previous = one.previous and self.path("checkpoints", one.previous)
        helper = one.helper and self.path("checkpoints", one.helper)
        history = (
            paths.beside("histories", helper) if helper and one.helper_gives == "history" else None
        )
        is_tuned = model.pretrained and not model.frozen
        weights = self.context.weights[weights_name(model)]["path"] if is_tuned else None
        weights_bytes = os.path.getsize(weights) if weights else 0
        work = learner.estimate(one.recipe, one.rows, weights_bytes, one.strata)
        family, update = None, None
        if work.update_seconds_a_row is not None:
            family = key_of(as_dict(one.recipe), one.grouped, self.context.versions_of(model))
            update = one.validation[1] if one.validation else 0, work.update_seconds_a_row
        task = Task(
            needs=[need for need in (previous, helper, self.add_features(model)) if need],
            seconds=JOB_SECONDS + work.seconds,
            memory_mb=work.memory_mb,
            disk_bytes=work.disk_bytes,
            samples=work.samples,
            kept=False,
            heavy_import=learner.heavy_import,
            family=family,
        )
        spec = specs.TrainingSpec(
            **self.model_spec(one, model),
            assignments=self.plan_inputs.assignments[self.build_target],
            part=part,
            shard=one.shard,
            slices=(one.first_slice, one.slice),
            rows_digest=one.rows_digest,
            grouped=one.grouped,
            validation_digest=one.validation[0] if one.validation else None,
            recipe=as_dict(one.recipe),
            versions=self.context.versions_of(model),
            previous=previous,
            helper=helper,
            history=history,
            weights=weights,
            traced=False,
            at_epoch_ends=one.at_epoch_ends,
        )
        path = self.put(self.path("checkpoints", one.key), task, spec)
        task, spec = self.plan.tasks[path], cast(specs.TrainingSpec, self.plan.specs[path])
        kept = one.key in always_kept or self.study.keep == "all"
        task.kept |= kept
        task.traced = spec["traced"] = task.traced or one.traced
        return specs.CheckpointEntry(
            candidate=candidate,
            role=one.role,
            shard=one.shard,
            slice=one.slice,
            path=path,
            rows=one.rows,
            steps=work.steps,
            samples=work.samples,
            update=update,
            votes=votes,
            kept=kept,
            history=history,
        )

    def add_scores(self, checkpoint_entries: list[specs.CheckpointEntry]) -> list[list[str]]:
        return [
            list(map(self.add_scoring, voters)) for voters in specs.voters_in(checkpoint_entries)
        ]

    def add_scoring(self, checkpoint: str) -> str:
        training = self.plan.tasks[checkpoint]
        seconds_a_sample = (training.seconds - JOB_SECONDS) / training.samples
        task = Task(
            [checkpoint, *training.needed_features],
            seconds=JOB_SECONDS + SCORING_FRACTION * seconds_a_sample * len(self.scored),
            memory_mb=training.memory_mb + SCORING_MB,
            disk_bytes=4 * len(self.scored) * len(self.records.classes),
            short=training.short,
            heavy_import=training.heavy_import,
        )
        spec = specs.ScoringSpec(
            **specs.model_spec_in(self.plan.specs[checkpoint]), checkpoint=checkpoint
        )
        key = key_of(paths.key_in(checkpoint), self.scored_digest)
        return self.put(self.path("scores", key), task, spec)

    def add_evaluation(self, arm: Arm, scores: list[list[str]]) -> tuple[str, str | None]:
        """Add the task that combines the shards' scores, after a grid's selection if there is one.

        Returns the paths of the predictions and of the selection.
        """
        rule, records = arm.aggregation_rule, self.plan_inputs.records[self.study.dataset]
        spec = specs.SelectionSpec(records=records, scores=scores, aggregation=rule)
        needs = list(dict.fromkeys(path for candidate in scores for path in candidate))
        key = key_of(scores, rule, self.context.code.get(rule), self.context.numerics["EVALUATION"])
        selection = None
        if arm.grid:
            key = key_of(key, self.groups_digest)
            selection = self.put(self.path("selections", key), Task(needs), spec)
        # Predictions are stored three times: here, in the study's table and in the published copy.
        disk_bytes = 3 * len(self.scored) * (20 + 4 * len(self.records.classes))
        task = Task([*needs, selection] if selection else needs, disk_bytes=disk_bytes)
        evaluation = specs.EvaluationSpec(**spec, selection=selection, discard=[])
        return self.put(self.path("predictions", key), task, evaluation), selection

    def add_summary(self, entries: list[specs.EnsembleEntry]) -> None:
        needs = [entry["predictions"] for entry in specs.with_rounds(entries)]
        needs += [entry["selection"] for entry in entries if entry["selection"]]
        for audit in (entry["audit"] for entry in entries if "audit" in entry):
            needs += [audit["path"], audit["retrained"]]
        checkpoint_entries = (one for entry in entries for one in specs.all_checkpoints(entry))
        needs += [one["path"] for one in checkpoint_entries if one["kept"]]
        requests = self.context.settings.report.requests_at_once
        versions = self.context.versions, self.context.numerics["EVALUATION"]
        key = key_of(self.plan_inputs.assignments[self.build_target], entries, *versions, requests)
        task = Task(list(dict.fromkeys(needs)), seconds=1 + 0.1 * len(entries))
        self.put(
            self.path("summaries", f"{key}.{self.build_target.name}"), task, {"ensembles": entries}
        )
