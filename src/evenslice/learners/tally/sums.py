"""For each stratum, the count of its records, and the sums of their features and of their products.

A stratum is a class, or a (class, group) pair. Integers add exactly in any order, so subtracting a
record gives the very bytes of sums that never held it.

The products take a matrix. Where there are many strata, those of about the same size share one.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from evenslice.errors import EvensliceError
from evenslice.learners.tally.feature_map import FeatureMap, chunks
from evenslice.learners.tally.integers import LARGEST

# A class number and a group hash.
Stratum = tuple[int, int]
# float32 adds the products of this many rows exactly.
EXACT_ROWS = 2**24 // LARGEST**2
PREFIX = "sums/"
# Each stratum has a matrix of its own while all of them together have at most this many entries.
MOST_UNSHARED_TERMS = 35_000_000
# Beyond that, strata of like size form a band, and share a matrix. This is the band of a stratum
# that shares none.
UNSHARED = 0
_TRIANGLE_ROWS_AT_ONCE = 128
# Sums of this many products of features stay under 2**53, so they are exact even as float64.
MOST_ROWS = 10**11
# Each stratum has a sum for every feature, and solving copies those several times.
MOST_STRATA = 5_000


def check_limits(rows: int, strata: int) -> None:
    if strata > MOST_STRATA:
        raise EvensliceError(
            f"model: tally keeps sums for each class, or each (class, group) pair. It has room "
            f"for {MOST_STRATA:,}, and there are {strata:,}. "
            "Name fewer groups, or set protect_groups: false."
        )
    if rows > MOST_ROWS:
        raise EvensliceError(
            f"model: tally sums at most {MOST_ROWS:,} records exactly, and there are {rows:,}. "
            "Use fewer."
        )


def product_terms(width: int) -> int:
    return width * (width + 1) // 2


def bands_for(sizes: Sequence[int], width: int) -> list[int]:
    """Give each stratum its band: band 1 for 1 to 3 records, band 2 for 4 to 15, and so on."""
    if len(sizes) * product_terms(width) <= MOST_UNSHARED_TERMS:
        return [UNSHARED] * len(sizes)
    return [(int(size).bit_length() + 1) // 2 for size in sizes]


@dataclass(frozen=True, eq=False)
class StratumSums:
    band: int
    # The count of its records, and then their features' sums.
    terms: np.ndarray


def matrix_name(stratum: Stratum, band: int) -> str:
    return "/".join(map(str, stratum)) if band == UNSHARED else str(band)


@dataclass(frozen=True, eq=False)
class Sums:
    feature_map: FeatureMap
    # Sorted, and only those with records.
    strata: dict[Stratum, StratumSums] = field(default_factory=dict)
    # By `matrix_name`: the lower triangle of the summed outer products, as int32 if that holds it.
    products: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return sum(int(one.terms[0]) for one in self.strata.values())

    def plus(
        self,
        inputs: np.ndarray,
        labels: np.ndarray,
        groups: np.ndarray,
        bands: Mapping[Stratum, int] | None = None,
    ) -> "Sums":
        """Add records. `bands` places the strata that are new. By default they share no matrix."""
        members = dict(rows_by_stratum(labels, groups))
        check_limits(self.rows + len(inputs), len(self.strata.keys() | members))
        return self._changed(inputs, members, 1, bands or {})

    def minus(self, inputs: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> "Sums":
        """Subtract records, which must have been added with these very inputs."""
        return self._changed(inputs, dict(rows_by_stratum(labels, groups)), -1, {})

    def to_arrays(self) -> dict[str, np.ndarray]:
        names = [[*stratum, one.band] for stratum, one in self.strata.items()]
        terms = np.array([one.terms for one in self.strata.values()], np.int64)
        own = {
            "strata": np.array(names, np.uint64).reshape(-1, 3),
            "terms": _narrowed(terms.reshape(-1, 1 + self.feature_map.width)),
            **{f"products/{name}": matrix for name, matrix in self.products.items()},
        }
        return self.feature_map.to_arrays() | {PREFIX + name: own[name] for name in own}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Sums":
        names, terms = arrays[f"{PREFIX}strata"].tolist(), arrays[f"{PREFIX}terms"]
        strata = {
            (label, group): StratumSums(band, own)
            for (label, group, band), own in zip(names, terms, strict=True)
        }
        matrices = sorted({matrix_name(stratum, one.band) for stratum, one in strata.items()})
        products = {name: arrays[f"{PREFIX}products/{name}"] for name in matrices}
        return cls(FeatureMap.from_arrays(arrays), strata, products)

    def _changed(
        self,
        inputs: np.ndarray,
        members: dict[Stratum, np.ndarray],
        sign: int,
        bands: Mapping[Stratum, int],
    ) -> "Sums":
        strata, products = dict(self.strata), dict(self.products)
        sharers: dict[str, list[Stratum]] = {}
        for stratum in members:
            empty = StratumSums(bands.get(stratum, UNSHARED), np.zeros(1, np.int64))
            name = matrix_name(stratum, strata.setdefault(stratum, empty).band)
            sharers.setdefault(name, []).append(stratum)
        for name, own in sharers.items():
            terms, matrix = _terms(self.feature_map, inputs, [members[one] for one in own])
            matrix *= sign
            matrix += products.get(name, 0)
            products[name] = _narrowed(matrix)
            for stratum, change in zip(own, terms, strict=True):
                old = strata[stratum]
                strata[stratum] = StratumSums(old.band, old.terms + sign * change)

        kept = {
            stratum: strata[stratum] for stratum in sorted(strata) if strata[stratum].terms[0] > 0
        }
        used = sorted({matrix_name(stratum, one.band) for stratum, one in kept.items()})
        remains = [strata[stratum].terms for stratum in strata.keys() - kept]
        if any(map(np.any, [*remains, *(products[name] for name in products.keys() - used)])):
            raise EvensliceError("The tally's sums do not hold the records to be subtracted.")
        return Sums(self.feature_map, kept, {name: products[name] for name in used})


def rows_by_stratum(labels: np.ndarray, groups: np.ndarray) -> Iterator[tuple[Stratum, np.ndarray]]:
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        for group in np.unique(groups[rows]):
            yield (int(label), int(group)), rows[groups[rows] == group]


@cache
def lower_triangle(width: int) -> np.ndarray:
    return np.tri(width, dtype=bool)


def _narrowed(terms: np.ndarray) -> np.ndarray:
    fits = max(terms.max(initial=0), -terms.min(initial=0)) <= np.iinfo(np.int32).max
    return terms.astype(np.int32) if fits else terms


def _terms(
    feature_map: FeatureMap, inputs: np.ndarray, members: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Sum the rows of some strata: each one's count and features, and the products of all."""
    width, rows, sizes = feature_map.width, np.concatenate(members), list(map(len, members))
    owners = np.repeat(np.arange(len(members)), sizes)
    terms = np.zeros((len(members), 1 + width), np.int64)
    terms[:, 0], products = sizes, np.zeros(product_terms(width), np.int64)
    for chunk in chunks(len(rows), EXACT_ROWS):
        features = feature_map.encode(inputs[rows[chunk]])
        present, starts = np.unique(owners[chunk], return_index=True)
        for owner, own in zip(present, np.split(features, starts[1:]), strict=True):
            terms[owner, 1:] += own.sum(0).astype(np.int32)
        _add_products(features, products)
    return terms, products


def _add_products(features: np.ndarray, products: np.ndarray) -> None:
    """Add to a packed lower triangle, a few of its rows at a time so that they stay in cache."""
    width = features.shape[1]
    for start in range(0, width, _TRIANGLE_ROWS_AT_ONCE):
        end = min(start + _TRIANGLE_ROWS_AT_ONCE, width)
        rows = features[:, start:end].T @ features[:, :end]
        lower = rows[lower_triangle(width)[start:end, :end]]
        products[product_terms(start) : product_terms(end)] += lower.astype(np.int32)
