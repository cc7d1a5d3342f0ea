"""A repeat's training sample: the training records, cut to the study's imbalance."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.config.arm import Likelihood
from evenslice.config.study import LongTail, Study
from evenslice.datasets.ids.arrays import named_by
from evenslice.datasets.ids.lists import read_ids
from evenslice.datasets.records.selection import Records
from evenslice.datasets.source import GROUP
from evenslice.errors import EvensliceError, suggestion
from evenslice.sharding.coarse import coarse_counts, floor_to_two_digits
from evenslice.sharding.long_tail import SHOTS, long_tail, shots
from evenslice.store.hashing import uniform

MAJORITY = "majority"
# A simulated likelihood is normal with this mean and deviation, and never below zero.
LIKELIHOOD_MEAN, LIKELIHOOD_DEVIATION = 0.5, 0.125


@dataclass
class Sample:
    # The rows of `Records.index` that this repeat trains on, under their positions there.
    rows: pd.DataFrame
    # Each class's size group, such as "majority" or "1:100". Empty unless the study cuts classes.
    sizes: dict[str, str]
    seed: int
    repeat: int
    # Whether a rehearsal has deleted subjects from it, which may have emptied a class or a group.
    is_rehearsed: bool = False
    # How many subjects it has deleted.
    requests: int = 0
    # Whether every repeat has the first one's records and requests, as an audit by record needs.
    is_fixed: bool = False
    # The hashes of the subjects that a rehearsal's file names.
    listed: np.ndarray | None = None

    @property
    def draw(self) -> int:
        """The number that decides which records and requests are drawn: usually the repeat."""
        return 0 if self.is_fixed else self.repeat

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
            largest = min(self.sizes.values(), key=rarity, default=None)
            cut = [label for label, size in self.sizes.items() if size != largest]
            return self.rows["label"].isin(cut or counts.index[coarse < coarse.max()]).to_numpy()
        columns = {"class": "label"} | {
            name.removeprefix(GROUP): name for name in self.rows if name.startswith(GROUP)
        }
        column, _, value = selector.partition("=")
        if column in columns and (chosen := self.rows[columns[column]] == value).any():
            return chosen.to_numpy()
        if self.is_rehearsed:
            return np.zeros(len(self.rows), bool)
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
                raise EvensliceError(
                    f'likelihood: column "{likelihood.column}" is all zeros. '
                    "Name another column, or remove likelihood."
                )
            return values
        from scipy.special import ndtri

        normal = ndtri(uniform(self.subjects[1], self.seed, self.draw, "likelihood"))
        for selector, shift in likelihood.shift.items():
            normal = normal + shift * self.per_subject(self.members(selector))
        return np.maximum(LIKELIHOOD_MEAN + LIKELIHOOD_DEVIATION * normal, 1e-6)


def rarity(size: str) -> float:
    """Sorts a study's size groups from the largest classes to the smallest."""
    if size in SHOTS:
        return SHOTS.index(size)
    return 1 if size == MAJORITY else float(size.removeprefix("1:"))


def _quotas_and_sizes(
    study: Study, classes: list[str], uncut_size: int, repeat: int
) -> tuple[dict[str, int], dict[str, str]]:
    """Return how many records each class keeps, and the name of its size group."""
    if isinstance(study.imbalance, LongTail):
        quotas = long_tail(classes, uncut_size, study.imbalance.long_tail, repeat)
        return quotas, {label: shots(quota) for label, quota in quotas.items()}
    ratios = _ratios(study.imbalance, classes, repeat)
    quotas = {label: max(round(uncut_size / ratios.get(label, 1)), 1) for label in classes}
    cut = {label: f"1:{ratio:g}" for label, ratio in ratios.items()}
    return quotas, dict.fromkeys(classes, MAJORITY) | cut if cut else {}


def _ratios(imbalance: list[float], classes: list[str], repeat: int) -> dict[str, float]:
    """Choose the classes to cut. Over as many repeats as classes, each gets each ratio once."""
    if len(imbalance) >= len(classes):
        raise EvensliceError(
            f"imbalance: {len(imbalance)} ratios leave none of the {len(classes)} classes "
            "whole. List fewer."
        )
    stride = len(classes) // len(imbalance) if imbalance else 0
    return {
        classes[(repeat + position * stride) % len(classes)]: ratio
        for position, ratio in enumerate(imbalance)
    }


def draw_sample(records: Records, study: Study, seed: int, repeat: int) -> Sample:
    """Choose the records that one repeat of a study trains on."""
    splits = records.index["split"]
    used = splits == "train"
    if study.trains_on_test:
        used |= (splits == "test") & records.index["label"].isin(records.classes)
    rows, sizes = records.index[used], dict[str, str]()
    draw = 0 if study.is_by_record else repeat
    if study.imbalance or study.class_size:
        rows = rows.astype({"label": "str"})
        smallest = int(rows["label"].value_counts().min())
        uncut_size = study.class_size or floor_to_two_digits(smallest)
        if study.minority_size:
            cuts = study.imbalance
            ratio = cuts.long_tail if isinstance(cuts, LongTail) else cuts[0]
            uncut_size = round(study.minority_size * ratio)
        if uncut_size > smallest:
            raise EvensliceError(
                f"{'minority_size' if study.minority_size else 'class_size'}: this needs "
                f"{uncut_size:,} training records in every class, and the smallest has "
                f"{smallest:,}. Lower it, or set the dataset's validation to 0."
            )
        quotas, sizes = _quotas_and_sizes(study, records.classes, uncut_size, draw)
        random_numbers = pd.Series(
            uniform(rows["id_hash"].to_numpy(), seed, draw, "synthesis"), rows.index
        )
        rows = rows[
            random_numbers.groupby(rows["label"]).rank(method="first") <= rows["label"].map(quotas)
        ]
    sample = Sample(rows, sizes, seed, repeat, is_fixed=study.is_by_record)
    if study.rehearsal and study.rehearsal.file:
        subjects = records.named(rows.index.to_numpy())["subject"]
        is_listed = named_by(subjects, listed_ids(study.rehearsal.file))
        sample.listed = rows["subject_hash"].to_numpy()[is_listed]
    return after_requests(sample, study) if study.rehearses else sample


def listed_ids(file: str) -> list[str]:
    if not Path(file).is_file():
        raise EvensliceError(
            f'rehearsal.requests: there is no file "{file}". Give a number, a share such as 0.1, '
            "all, or a file with one id a line."
        )
    return read_ids(file)


def rehearsed_rows(records: Records, study: Study, seed: int, repeat: int) -> pd.Index:
    """The positions of the records that the study's rehearsal deletes in this repeat."""
    sample = draw_sample(records, study, seed, repeat)
    return sample.rows.index.difference(after_requests(sample, study).rows.index)


def after_requests(sample: Sample, study: Study, requests: int | None = None) -> Sample:
    """Delete the subjects of the rehearsal's first `requests` requests, by default of all."""
    assert study.rehearsal
    rehearsal, (subject, hashes) = study.rehearsal, sample.subjects
    weights = sample.likelihoods(study.likelihood if rehearsal.by == "likelihood" else None)
    if rehearsal.among:
        weights = weights * sample.per_subject(sample.members(rehearsal.among))
    if sample.listed is not None:
        weights = weights * np.isin(hashes, sample.listed)
        if not weights.any():
            raise EvensliceError(
                f"rehearsal.requests: {rehearsal.file} names no subject of the training records "
                "who can ask. List one id a line, from the dataset's subject column if it has one."
            )
    can_ask = np.flatnonzero(weights)
    asking = rehearsal.count(len(can_ask))
    if asking > min(len(can_ask), len(hashes) - 1):
        raise EvensliceError(
            f"rehearsal.requests: only {len(can_ask):,} subjects can ask, and one must remain. "
            + ("Lower it, or rounds." if rehearsal.rounds else "Lower it.")
        )
    # A weighted draw without replacement: give each subject an exponential waiting time, and take
    # the first to arrive.
    waits = (
        -np.log(uniform(hashes[can_ask], sample.seed, sample.draw, "requests")) / weights[can_ask]
    )
    leaving = can_ask[waits.argsort()[: asking if requests is None else requests]]
    rows = sample.rows[~np.isin(subject, leaving)]
    return replace(sample, rows=rows, is_rehearsed=True, requests=len(leaving))
