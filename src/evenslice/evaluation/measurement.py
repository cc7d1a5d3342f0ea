"""All that is measured on a study's ensembles, gathered into tables."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from evenslice.config.arm import Arm
from evenslice.config.base import MOST_REQUESTS
from evenslice.config.dataset import Dataset
from evenslice.config.study import Study
from evenslice.datasets.records.selection import Records
from evenslice.datasets.source import GROUP
from evenslice.evaluation.by_record import record_metrics, with_scores
from evenslice.evaluation.ensemble import has_diverged
from evenslice.evaluation.fairness import fairness_metrics
from evenslice.evaluation.membership import (
    ACCURACIES,
    FORGOTTEN,
    KEPT,
    accuracy_metrics,
    membership_metrics,
    rankings,
    retraining_metrics,
)
from evenslice.evaluation.metrics import (
    Metric,
    batch_metrics,
    cost_metrics,
    error_metrics,
    multiples,
    ranking_metrics,
    without_values,
)
from evenslice.evaluation.outcomes import RETRAINED, Guesses
from evenslice.learners import learner_named
from evenslice.sharding.assignment import replacements
from evenslice.sharding.cost import deletion_costs
from evenslice.sharding.synthesis import Sample

Rows = list[dict[str, object]]
# An audit's columns, and their names in the table `traces`.
TRACED = {
    "before": "confidence_before",
    "after": "confidence",
    "retrained": "confidence_retrained",
    "is_right_after": "is_right",
    "is_right_retrained": "is_right_retrained",
}


@dataclass
class Audit:
    # For the forgotten, some kept and the held-out records: split, id, and for each ensemble its
    # confidence and whether it is right.
    confidences: pd.DataFrame
    # The predictions after exact retraining.
    retrained: pd.DataFrame


@dataclass
class Ensemble:
    """The models of one arm in one repeat: what they trained on, and what they predict."""

    arm: str
    sample: Sample
    # The shard and the slice of each training record.
    places: pd.DataFrame
    # Each distinct checkpoint's entry in the plan, with the measured `seconds` to retrain it.
    checkpoints: pd.DataFrame
    predictions: pd.DataFrame
    # In a rehearsed study: the samples that carrying out the simulated requests took.
    retrained: int | None = None
    audit: Audit | None = None


@dataclass
class Measurement:
    """Takes a study's ensembles one by one with `add`, and then gives its `tables`."""

    records: Records
    dataset: Dataset
    study: Study
    requests_at_once: int
    rows: dict[str, Rows] = field(default_factory=lambda: defaultdict(list))
    # Why a fairness metric is undefined on the test records, by "<key>: <metric>".
    undefined: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        index, classes = self.records.index, self.records.classes
        training = index[index["split"] == "train"]
        groups = [GROUP + name for name in self.records.group_columns]
        self.held_out = {
            split: index.loc[index["split"] == split, ["label", *groups]].reset_index(drop=True)
            for split in ("validation", "test")
        }
        rarest = str(training["label"].value_counts().sort_index().idxmin())
        self.positive = rarest if len(classes) == 2 else None
        self.favourable = self.positive and (self.dataset.favourable or self.positive)
        self.privileged = {
            name: self.dataset.privileged.get(name) or str(training[GROUP + name].mode()[0])
            for name in self.records.group_columns
            if self.positive
        }
        self._subject_numbers = pd.factorize(index["subject_hash"])[0]
        # For each held-out record, the number of its subject.
        self.subjects = {
            split: self._subject_numbers[index["split"] == split] for split in self.held_out
        }
        self._guesses: list[Guesses] = []
        self._rankings: list[pd.DataFrame] = []
        self._trained: dict[str, list[pd.DataFrame]] = {FORGOTTEN: [], KEPT: []}
        self._sizes: dict[str, str] = {}
        self._batches: dict[str, list[pd.DataFrame]] = defaultdict(list)

    def add(self, one: Ensemble) -> None:
        costs, accuracies = self._costs(one), self._accuracies(one)
        for (selected_by, split), part in one.predictions.groupby(["selected_by", "split"]):
            rows = self.held_out[split].assign(predicted=part["predicted"].array)
            where = {"arm": one.arm, "repeat": one.sample.repeat}
            errors = list(error_metrics(rows, one.sample, self.positive))
            found = [*errors, *ranking_metrics(rows, part.reset_index(drop=True), self.positive)]
            found += [*multiples(errors), *self._fairness(rows, split)]
            if is_diverged := has_diverged(rows["predicted"]):
                found = without_values(found)
            elif split == "test":
                self.keep_guesses(one.arm, one.sample.repeat, selected_by, rows["predicted"])
            found += [Metric("overall", "all", "diverged", float(is_diverged), len(rows)), *costs]
            if selected_by == "mean":
                found += [*self._audited(one, rows, split), *accuracies]
            self.rows["metrics"] += [
                where | {"selected_by": selected_by, "split": split} | metric._asdict()
                for metric in found
            ]

    def keep_guesses(self, arm: str, repeat: int, version: str, predicted: pd.Series) -> None:
        """Keeps predictions for the test records, from which the report takes its intervals."""
        classes = pd.Index(self.records.classes).get_indexer(predicted).astype(np.int16)
        self._guesses.append(Guesses(arm, repeat, version, classes))

    def _audited(self, one: Ensemble, rows: pd.DataFrame, split: str) -> list[Metric]:
        if one.audit is None:
            return []
        compared = one.audit.confidences[one.audit.confidences["split"].isin([FORGOTTEN, split])]
        positions = self._ids.get_indexer(compared["id"])
        described = self.records.index.iloc[positions][self.held_out[split].columns]
        compared = pd.concat(
            [part.reset_index(drop=True) for part in (compared, described)], axis=1
        )
        exact = one.audit.retrained.query("selected_by == 'mean' and split == @split")["predicted"]
        if split == "test":
            where = {"arm": one.arm, "repeat": one.sample.repeat, "record": positions}
            subjects = self._subject_numbers[positions]
            self._rankings.append(rankings(compared).assign(**where, subject=subjects))
            if not has_diverged(exact):
                self.keep_guesses(one.arm, one.sample.repeat, RETRAINED, exact)
        return [
            *membership_metrics(compared, one.sample.sizes),
            *retraining_metrics(rows, exact.to_numpy(), one.sample.sizes),
        ]

    def _accuracies(self, one: Ensemble) -> list[Metric]:
        """The accuracy on the forgotten and on the kept records. It also keeps their rows."""
        if one.audit is None:
            return []
        found: list[Metric] = []
        columns, self._sizes = ["id", "subject", *self.held_out["test"]], one.sample.sizes
        for split, name in ACCURACIES.items():
            own = one.audit.confidences[one.audit.confidences["split"] == split]
            rows = self.records.index.iloc[self._ids.get_indexer(own["id"])][columns]
            rows = rows.assign(**{new: own[old].array for old, new in TRACED.items()})
            found += accuracy_metrics(rows, name, one.sample.sizes)
            rows.insert(0, "arm", one.arm)
            rows.insert(1, "repeat", one.sample.repeat)
            self._trained[split].append(rows)
        return found

    def _traces(self) -> tuple[pd.DataFrame, Rows]:
        """The table `traces`, and the metrics of the test by record, which need all repeats."""
        traces = pd.concat(self._trained[FORGOTTEN], ignore_index=True)
        if not self.study.is_by_record or traces.empty:
            return traces, []
        by_arm = {arm: with_scores(own) for arm, own in traces.groupby("arm", sort=False)}
        splits = [split for split, rows in self.held_out.items() if len(rows)]
        metrics = [
            {"arm": arm, "repeat": repeat, "selected_by": "mean", "split": split} | metric._asdict()
            for arm, own in by_arm.items()
            for repeat, metric in record_metrics(own, self.study.repeats, self._sizes)
            for split in splits
        ]
        return pd.concat(by_arm.values(), ignore_index=True), metrics

    @cached_property
    def _ids(self) -> pd.Index:
        return pd.Index(self.records.index["id"])

    def _fairness(self, rows: pd.DataFrame, split: str) -> list[Metric]:
        found = []
        for name, value in self.privileged.items():
            for metric, reason in fairness_metrics(rows, GROUP + name, value, str(self.favourable)):
                found.append(metric)
                if reason and split == "test":
                    self.undefined[f"{metric.key}: {metric.metric}"] = reason
        return found

    def monolith_samples(self, arm: str, sample: Sample) -> int:
        """What costs are a share of: the samples of one plain model of this arm's kind."""
        model = self.study.model_of(self.study.arms[arm], self.dataset)
        training = self.study.training_of(Arm(), self.dataset)
        return learner_named(model.learner).monolith_samples(model, training, len(sample.rows))

    def _costs(self, one: Ensemble) -> list[Metric]:
        """What deletions cost, in counted samples and in measured seconds."""
        sample, arm = one.sample, self.study.arms[one.arm]
        likelihood = arm.likelihood or self.study.likelihood
        weights = sample.likelihoods(likelihood)
        subject = sample.subjects[0][sample.rows.index.get_indexer(one.places["row"])]
        places = one.places.assign(subject=subject)
        if sample.repeat == 0 and likelihood:
            grid = places.assign(likelihood=weights[subject]).groupby(["shard", "slice"])
            means = grid["likelihood"].mean().reset_index().assign(arm=one.arm)
            self.rows["likelihoods"] += means.to_dict("records")

        # A learner that subtracts records has a fixed cost for an update, and one for each record.
        # Any other trains its checkpoints again.
        update = one.checkpoints["update"].iloc[0]
        if update:
            samples, samples_a_record, seconds_a_record = update[0], 1, update[1]
        else:
            samples, samples_a_record, seconds_a_record = one.checkpoints["samples"], 0, 0
        model, whole = (
            self.study.model_of(arm, self.dataset),
            self.monolith_samples(one.arm, sample),
        )
        entering = replacements(sample, self.study, arm, model.info.resumes)
        changed = pd.concat([places[entering.columns], entering])
        priced, resumes = one.checkpoints.assign(cost=samples / whole), self.study.keep == "all"
        costs = deletion_costs(changed, priced, weights, resumes, samples_a_record / whole)
        seconds = costs.repriced(priced.assign(cost=priced["seconds"]), seconds_a_record)

        sizes, at_once = np.arange(1, MOST_REQUESTS + 1), self.requests_at_once
        batches = pd.DataFrame(
            {"training": seconds.batches(sizes), "cost": costs.batches(sizes)}, sizes
        )
        self._batches[one.arm].append(batches)
        found = [Metric("overall", "all", "forget_seconds", batches["training"][at_once], at_once)]
        found += cost_metrics(sample, costs, weights)
        found += batch_metrics(sample, costs, seconds, at_once)
        if one.retrained is not None and self.study.rehearsal:
            asked = sample.requests
            cost = costs.batches(np.array([asked]))[0] if update else one.retrained / whole
            found.append(Metric("overall", "all", "rehearsal_cost", float(cost), asked))
        return found

    def tables(self) -> dict[str, pd.DataFrame]:
        batches = pd.concat(
            pd.concat(repeats).groupby(level=0).mean().reset_index(names="requests").assign(arm=arm)
            for arm, repeats in self._batches.items()
        )
        found = {name: pd.DataFrame(rows) for name, rows in self.rows.items()}
        found["test-records"] = self.held_out["test"].assign(subject=self.subjects["test"])
        found["guesses"] = pd.DataFrame(self._guesses, columns=Guesses._fields)
        if self._rankings:
            found["rankings"] = pd.concat(self._rankings)
            found["traces"], by_record = self._traces()
            found["metrics"] = pd.DataFrame(self.rows["metrics"] + by_record)
            found["kept"] = pd.concat(self._trained[KEPT]).filter(regex="^(?!confidence)")
        return found | {"batches": batches}
