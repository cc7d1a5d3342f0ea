"""A repeat's training sample: the training records, cut to the study's imbalance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from evenslice.config.arm import Likelihood
from evenslice.config.study import Study
from evenslice.datasets.records.selection import Records
from evenslice.datasets.source import GROUP
from evenslice.errors import EvensliceError, suggestion
from evenslice.sharding.coarse import coarse_counts, floor_to_two_digits
from evenslice.store.hashing import uniform

MAJORITY = "majority"
# A simulated likelihood is normal with this mean and deviation, and never below zero.
LIKELIHOOD_MEAN, LIKELIHOOD_DEVIATION = 0.5, 0.125


@dataclass
class Sample:
    # The rows of `Records.index` that this repeat trains on, under their positions there.
    rows: pd.DataFrame
    # Each class's size group; empty without synthesis.
    sizes: dict[str, str]
    seed: int
    repeat: int

    @cached_property
    def subjects(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's subject number, and each subject's hash."""
        hashes = self.rows["subject_hash"].to_numpy()
        if "id_hash" in self.rows and np.array_equal(hashes, self.rows["id_hash"]):
            return np.arange(len(hashes)), hashes  # each record is its own subject
        return pd.factorize(hashes)

    def per_subject(self, values: np.ndarray) -> np.ndarray:
        """The largest value among each subject's rows."""
        return pd.Series(values).groupby(self.subjects[0]).max().to_numpy()

    def members(self, selector: str) -> np.ndarray:
        """Which rows are `minority`, `majority`, `class=<label>` or `<group column>=<value>`."""
        if selector == MAJORITY:
            return ~self.members("minority")
        if selector == "minority":
            counts = self.rows["label"].astype("str").value_counts()
            coarse = coarse_counts(counts.to_numpy())
            cut = [label for label, size in self.sizes.items() if size != MAJORITY]
            return self.rows["label"].isin(cut or counts.index[coarse < coarse.max()]).to_numpy()
        columns = {"class": "label"} | {
            name.removeprefix(GROUP): name for name in self.rows if name.startswith(GROUP)
        }
        column, _, value = selector.partition("=")
        if column in columns and (chosen := self.rows[columns[column]] == value).any():
            return chosen.to_numpy()
        if value and column not in columns:
            raise EvensliceError(f'"{selector}" needs "{column}" among the dataset\'s groups.')
        known = [f"{name}={v}" for name, key in columns.items() for v in self.rows[key].unique()]
        hint = suggestion(selector, ["minority", MAJORITY, *known])
        raise EvensliceError(f'no training record is "{selector}". {hint}')

    def likelihoods(self, likelihood: Likelihood | None) -> np.ndarray:
        """How likely each subject is to ask for deletion."""
        if likelihood is None:
            return np.ones(len(self.subjects[1]))
        if likelihood.column:
            values = self.per_subject(self.rows[f"likelihood:{likelihood.column}"].to_numpy())
            if not values.any():
                raise EvensliceError(f'likelihood: column "{likelihood.column}" is all zeros.')
            return values
        from scipy.special import ndtri

        normal = ndtri(uniform(self.subjects[1], self.seed, self.repeat, "likelihood"))
        for selector, shift in likelihood.shift.items():
            normal = normal + shift * self.per_subject(self.members(selector))
        return np.maximum(LIKELIHOOD_MEAN + LIKELIHOOD_DEVIATION * normal, 1e-6)


def size_groups(study: Study, classes: list[str], repeat: int) -> dict[str, str]:
    if not study.imbalance:
        return {}
    return dict.fromkeys(classes, MAJORITY) | {
        label: f"1:{ratio:g}" for label, ratio in _ratios(study, classes, repeat).items()
    }


def _ratios(study: Study, classes: list[str], repeat: int) -> dict[str, float]:
    """Over as many repeats as there are classes, each class gets each ratio once."""
    if len(study.imbalance) >= len(classes):
        raise EvensliceError(
            f"imbalance: {len(study.imbalance)} ratios leave none of the {len(classes)} classes "
            "whole. List fewer."
        )
    stride = len(classes) // len(study.imbalance) if study.imbalance else 0
    return {
        classes[(repeat + position * stride) % len(classes)]: ratio
        for position, ratio in enumerate(study.imbalance)
    }


def draw_sample(records: Records, study: Study, seed: int, repeat: int) -> Sample:
    splits = records.index["split"]
    used = splits == "train"
    if study.trains_on_test:
        used |= (splits == "test") & records.index["label"].isin(records.classes)
    rows = records.index[used]
    if study.imbalance or study.class_size:
        rows = rows.astype({"label": "str"})
        smallest = int(rows["label"].value_counts().min())
        whole = study.class_size or floor_to_two_digits(smallest)
        if study.minority_size:
            whole = round(study.minority_size * study.imbalance[0])
        if whole > smallest:
            raise EvensliceError(
                f"{'minority_size' if study.minority_size else 'class_size'}: this needs {whole:,} "
                f"training records in every class, and the smallest has {smallest:,}. "
                "Lower it, or set the dataset's validation to 0."
            )
        ratios = _ratios(study, records.classes, repeat)
        quotas = {label: max(round(whole / ratios.get(label, 1)), 1) for label in records.classes}
        lots = pd.Series(uniform(rows["id_hash"].to_numpy(), seed, repeat, "synthesis"), rows.index)
        rows = rows[lots.groupby(rows["label"]).rank(method="first") <= rows["label"].map(quotas)]
    sample = Sample(rows, size_groups(study, records.classes, repeat), seed, repeat)
    return _after_requests(sample, study) if study.rehearses else sample


def rehearsed_rows(records: Records, study: Study, seed: int, repeat: int) -> pd.Index:
    """The positions of the records that the study's rehearsal deletes in this repeat."""
    sample = draw_sample(records, study, seed, repeat)
    return sample.rows.index.difference(_after_requests(sample, study).rows.index)


def _after_requests(sample: Sample, study: Study) -> Sample:
    assert study.rehearsal
    rehearsal, (subject, hashes) = study.rehearsal, sample.subjects
    weights = sample.likelihoods(study.likelihood if rehearsal.by == "likelihood" else None)
    if rehearsal.among:
        weights = weights * sample.per_subject(sample.members(rehearsal.among))
    able = np.flatnonzero(weights)
    if rehearsal.requests > min(len(able), len(hashes) - 1):
        raise EvensliceError(
            f"rehearsal.requests: only {len(able):,} subjects can ask, and one must remain. "
            "Lower it."
        )
    # The first to arrive, when each waits an exponential time, are a weighted draw.
    waits = -np.log(uniform(hashes[able], sample.seed, sample.repeat, "requests")) / weights[able]
    leaving = able[waits.argsort()[: rehearsal.requests]]
    return Sample(sample.rows[~np.isin(subject, leaving)], sample.sizes, sample.seed, sample.repeat)
