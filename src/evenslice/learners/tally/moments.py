"""From the sums to each class's mean and one shared covariance, with the strata balanced."""

from dataclasses import dataclass

import numpy as np

from evenslice.errors import EvensliceError
from evenslice.learners.tally.algebra import product, total
from evenslice.learners.tally.feature_map import FeatureMap
from evenslice.learners.tally.sums import UNSHARED, Sums, lower_triangle, matrix_name

# A stratum of this many records weighs half as much as a very large one.
HALF_SAY = 10


@dataclass(frozen=True, eq=False)
class Moments:
    feature_map: FeatureMap
    # The classes that have records, and the features that vary. The rest covers only those.
    present: np.ndarray
    varying: np.ndarray
    # The mean of the classes' means, and each class's mean less that, as (features, classes).
    centre: np.ndarray
    means: np.ndarray
    # Within the classes. Only its lower triangle is filled in.
    covariance: np.ndarray
    # For each class, how many equally weighted records would give as precise a mean.
    counts: np.ndarray


def say(counts: np.ndarray) -> np.ndarray:
    """A stratum's weight: near 1 if large, and less if tiny, or its noise would drown the rest."""
    return counts / (counts + HALF_SAY)


def balanced_moments(sums: Sums) -> Moments:
    if not sums.strata:
        raise EvensliceError("model: tally has no training record to learn from.")
    width, strata = sums.feature_map.width, [one.terms for one in sums.strata.values()]
    present, owner = np.unique([label for label, _ in sums.strata], return_inverse=True)
    sizes = np.array([terms[0] for terms in strata], np.float64)
    share_of_class = say(sizes) / np.bincount(owner, say(sizes))[owner]
    counts = 1 / np.bincount(owner, share_of_class**2 / sizes)
    class_shares = say(counts) / total(say(counts))

    means = np.zeros((len(present), width))
    for terms, number, weight in zip(strata, owner, share_of_class / sizes, strict=True):
        means[number] += weight * terms[1:]
    second = _second_moments(sums, sizes, class_shares[owner] * (share_of_class / sizes))

    overall_mean = total(class_shares[:, None] * means)
    varying = np.flatnonzero(second.diagonal() - overall_mean**2 > 1e-7)
    means = means[:, varying]
    covariance = second.take(varying, 0).take(varying, 1)
    covariance -= product(means.T * class_shares, means)
    centre = total(means) / len(means)
    return Moments(
        sums.feature_map, present, varying, centre, (means - centre).T, covariance, counts
    )


def _second_moments(sums: Sums, sizes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum of the records' products. `weights` are those of one record of each stratum.

    Records that share a matrix must share a weight, their mean one. That holds only for their
    spread around their stratum's mean: the means' own products get the weights that they should.
    """
    names = np.array([matrix_name(stratum, one.band) for stratum, one in sums.strata.items()])
    width, given = sums.feature_map.width, weights.copy()
    products = np.zeros(len(sums.products[names[0]]))
    for name, matrix in sums.products.items():
        own = names == name
        given[own] = weight = total(weights[own] * sizes[own]) / total(sizes[own])
        products += weight * matrix
    second = np.zeros((width, width))
    second[lower_triangle(width)] = products
    if any(one.band != UNSHARED for one in sums.strata.values()):
        totals = np.array([one.terms[1:] for one in sums.strata.values()], np.float64)
        second += product(totals.T * ((weights - given) / sizes), totals)
    return second
