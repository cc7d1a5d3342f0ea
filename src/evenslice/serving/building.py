"""From an arm's checkpoints to a served model: calibrate it, set its threshold, and measure it."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.config import code
from evenslice.config.build_targets import ServedName
from evenslice.config.serve import Served
from evenslice.datasets.records.sampling import HELD_OUT
from evenslice.datasets.records.selection import load_records, seen_values
from evenslice.datasets.records.storage import Stored
from evenslice.errors import EvensliceError
from evenslice.evaluation import served as measuring
from evenslice.evaluation.calibration import Calibration, fit_calibration
from evenslice.evaluation.ensemble import aggregate
from evenslice.evaluation.gaps import Answers
from evenslice.evaluation.quality import below_floor, quality_of, rows_in
from evenslice.evaluation.selection import best_candidate
from evenslice.evaluation.served import Quality, ServedReport
from evenslice.evaluation.thresholds import threshold_for
from evenslice.learners import checkpoints, learner_named
from evenslice.learners.frozen import cached_outputs, portable_weights
from evenslice.learners.interface import Setup
from evenslice.learners.text.encoder_files import read_files
from evenslice.plan.assignments import load_assignments
from evenslice.plan.chains import held_out_sample
from evenslice.plan.context import weights_name
from evenslice.plan.plan_inputs import PlanInputs
from evenslice.plan.serving import libraries_to_load
from evenslice.plan.specs import ServingSpec
from evenslice.serving import model_format
from evenslice.serving.model import decide
from evenslice.serving.trial import MOST_ROWS, try_out

# With fewer validation records than this in a class, the model is served with a caution.
ENOUGH_RECORDS = 30
_NOTATION = {"name", "decimal", "thousands", "missing", "date_format", "units"}


class Untrainable(EvensliceError):
    """These records allow no model at all."""


@dataclass
class Sample:
    """Held-out records. A weight says how many records of its class one stands for."""

    positions: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


def _accuracy(scores: np.ndarray, sample: Sample) -> float | None:
    if np.isnan(scores).any():
        return None
    # Rounded, or the order of a sum would break a tie.
    return float(np.float32(sample.weights @ (scores.argmax(1) == sample.labels)))


def _unless_diverged(scores: np.ndarray) -> np.ndarray:
    if np.isnan(scores).any():
        raise Untrainable("training diverged. Lower the arm's learning rate.")
    return scores


class Builder:
    def __init__(self, plan_inputs: PlanInputs, spec: ServingSpec) -> None:
        self.context, self.spec = plan_inputs.context, spec
        self.served: Served = self.context.settings.serve[spec["name"]]
        study = self.context.settings.studies[self.served.study]
        self.dataset_name, self.dataset = (
            study.dataset,
            self.context.settings.datasets[study.dataset],
        )
        self.model = study.model_of(study.arms[self.served.arm], self.dataset)
        self.records = load_records(spec["records"])
        self.assignments = plan_inputs.assignments[ServedName(spec["name"])]
        self.classes, self.index = self.records.classes, self.records.index
        # Why the target or the floor is not met, if one is not.
        self.shortfall: str | None = None

    def build(self) -> tuple[bytes, ServedReport]:
        """The model's file, and its report."""
        validation = self._sample("validation")
        counts = np.bincount(validation.labels, minlength=len(self.classes))
        if np.count_nonzero(counts) < 2:
            raise Untrainable(
                "calibrating needs validation records of two classes. "
                f"Raise datasets.{self.dataset_name}.validation."
            )
        # A grid's candidate is chosen by its accuracy, as in the study.
        candidates = [self._scores(voters, validation) for voters in self.spec["candidates"]]
        chosen = best_candidate([_accuracy(scores, validation) for scores in candidates])
        voters, scores = self.spec["candidates"][chosen], _unless_diverged(candidates[chosen])
        calibration = fit_calibration(scores, validation.labels, validation.weights)
        positive, threshold = self._threshold(calibration, scores, validation)
        content = self._pack(voters, calibration, positive, threshold)
        tried = self.records.stored_at(validation.positions[:MOST_ROWS])
        stored, inputs = Stored.open(self.spec["records"]), Stored.open(self.spec["inputs"])
        try_out(content, stored.inputs(tried), cached_outputs(stored, inputs, tried))

        split = "validation" if self.served.train_on_test else "test"
        judged = validation if self.served.train_on_test else self._sample(split)
        scores = scores if judged is validation else _unless_diverged(self._scores(voters, judged))
        report = self._report(judged, scores, calibration.apply(scores), positive, threshold)
        report["version"], report["split"] = model_format.version_of(content), split
        report["quality"] = self._quality(
            validation, candidates[chosen], calibration, positive, threshold
        )
        self.shortfall = self.shortfall or below_floor(self.served.floor, report)
        if counts.min() < ENOUGH_RECORDS:
            report["notes"].append(
                f"{measuring.few_records(counts.min())} the class "
                f'"{self.classes[counts.argmin()]}", too few for a sure calibration or threshold. '
                f"Raise datasets.{self.dataset_name}.validation."
            )
        if self.served.target and threshold is not None:
            flagged = np.count_nonzero(
                calibration.apply(candidates[chosen])[:, positive] >= threshold
            )
            if flagged < ENOUGH_RECORDS <= counts.min():
                report["notes"].append(
                    f"The threshold flags only {flagged} validation records, so the target may "
                    "have been met by chance. Lower it."
                )
        report["notes"] += filter(None, [self.shortfall, *self.records.description["notes"]])
        return content, report

    def _sample(self, split: str) -> Sample:
        positions = held_out_sample(self.index, split, HELD_OUT, self.context.settings.seed)
        labels = pd.Index(self.classes).get_indexer(self.index["label"].iloc[positions])
        totals = self.records.class_sizes(split)
        # A class that no training record has is never predicted, and is left out.
        positions, labels = positions[labels >= 0], labels[labels >= 0]
        sampled = np.bincount(labels, minlength=len(self.classes))
        return Sample(
            positions, labels, totals.reindex(self.classes).to_numpy()[labels] / sampled[labels]
        )

    def _scores(self, voters: list[str], sample: Sample) -> np.ndarray:
        learner, setup = learner_named(self.spec["learner"]), Setup(**self.spec["setup"])
        shards = [learner.open(Path(path).read_bytes(), setup) for path in voters]
        batches = Stored.open(self.spec["inputs"]).batches(self.records.stored_at(sample.positions))
        logits = [np.array([shard(batch) for shard in shards]) for batch in batches]
        if not logits:
            return np.empty((0, len(self.classes)))
        return aggregate(np.concatenate(logits, 1), self.spec["aggregation"])

    def _threshold(
        self, calibration: Calibration, scores: np.ndarray, sample: Sample
    ) -> tuple[int | None, float | None]:
        if len(self.classes) > 2:
            if self.served.target:
                self.shortfall = (
                    f"target: needs two classes, and there are {len(self.classes)}. Remove it."
                )
            return None, None
        counts = self.records.class_sizes("train")
        positive = self.classes.index(min(self.classes, key=lambda label: (counts[label], label)))
        if not self.served.target:
            return positive, calibration.at_even_scores(positive)
        risks, truth = calibration.apply(scores)[:, positive], sample.labels == positive
        threshold, self.shortfall = threshold_for(self.served.target, risks, truth, sample.weights)
        return positive, threshold

    def _pack(
        self,
        voters: list[str],
        calibration: Calibration,
        positive: int | None,
        threshold: float | None,
    ) -> bytes:
        learner, model = learner_named(self.spec["learner"]), self.model
        parts = {
            f"{model_format.SHARD}{number:04d}": checkpoints.only(
                Path(path).read_bytes(), learner.is_for_scoring
            )
            for number, path in enumerate(voters)
        }
        backbone = None
        if model.frozen:
            weights = self.context.weights[weights_name(model)]["path"]
            parts[model_format.BACKBONE] = portable_weights(weights)
            setup = self.context.backbone_versions(model)["features"]
            backbone = model_format.BackboneManifest(
                name=str(model.pretrained), setup=Setup(**setup)
            )
        if model.encoder:
            encoder = read_files(self.context.encoders[model.encoder])
            parts |= {model_format.ENCODER + name: content for name, content in encoder.items()}
        methods = [
            name for name, _ in checkpoints.recipe_in(parts[f"{model_format.SHARD}0000"])["methods"]
        ]
        own = filter(code.is_reference, [str(model.name), self.spec["aggregation"], *methods])
        places = next(load_assignments(self.assignments)).places
        # So that `predict` can name a table's records, wherever the folder lies.
        notation = _NOTATION | {"id"} if self.dataset.is_own_table else _NOTATION
        manifest = model_format.Manifest(
            dataset=self.dataset_name,
            notation=self.dataset.model_dump(include=notation),
            records=self.records.description,  # the manifest drops its notes
            seen_values=seen_values(self.records, places["row"].unique()),
            learner=self.spec["learner"],
            setup=Setup(**self.spec["setup"]),
            aggregation=self.spec["aggregation"],
            backbone=backbone,
            own_code=code.sources_of(*own),
            calibration=(calibration.factors.tolist(), calibration.offsets.tolist()),
            positive=positive,
            threshold=threshold,
            requirements=[
                f"{name}=={version(name).partition('+')[0]}"
                for name in libraries_to_load(model, self.dataset)
            ],
        )
        return model_format.pack(manifest, parts)

    def _quality(
        self,
        sample: Sample,
        scores: np.ndarray,
        calibration: Calibration,
        positive: int | None,
        threshold: float | None,
    ) -> Quality:
        classes, probabilities = np.array(self.classes, object), calibration.apply(scores)
        answers = Answers(
            self.records.named(sample.positions),
            sample.weights,
            classes[decide(scores, probabilities, positive, threshold)],
            pd.DataFrame(probabilities, columns=classes),
        )
        rare = None if positive is None else self.classes[positive]
        return quality_of(answers, rare, rows_in(self.records))

    def _report(
        self,
        sample: Sample,
        scores: np.ndarray,
        probabilities: np.ndarray,
        positive: int | None,
        threshold: float | None,
    ) -> ServedReport:
        labels, weights = sample.labels, sample.weights
        predicted = decide(scores, probabilities, positive, threshold)
        judged = probabilities.argmax(1) if positive is None else np.full(len(labels), positive)
        risks = probabilities[np.arange(len(labels)), judged]
        rows = self.records.named(sample.positions)
        target = self.served.target
        return ServedReport(
            name=self.spec["name"],
            study=self.served.study,
            arm=self.served.arm,
            version="",
            classes=self.classes,
            split="",
            confusion=measuring.confusion_of(labels, predicted, weights, len(self.classes)),
            calibration=measuring.calibration_bins(risks, judged == labels, weights),
            positive=None if positive is None else self.classes[positive],
            threshold=threshold,
            target=target.model_dump(exclude_none=True) if target else {},
            errors=measuring.errors_by_scope(rows, predicted != labels, weights)
            if len(rows)
            else [],
            notes=[],
            groups=measuring.catches_by_group(
                rows,
                predicted != labels,
                weights,
                None if positive is None else self.classes[positive],
            ),
        )
