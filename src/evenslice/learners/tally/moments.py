"""From the sums to each class's mean and one shared covariance, with the strata balanced."""

from dataclasses import dataclass

import numpy as np

from evenslice.errors import EvensliceError
from evenslice.learners.tally.algebra import product, total
from evenslice.learners.tally.feature_map import FeatureMap
from evenslice.learners.tally.sums import UNSHARED, Sums, lower_triangle, matrix_name

# A stratum of this many records weighs half as much as a very large one.
HALF_WEIGHT_SIZE = 10


@dataclass(frozen=True, eq=False)
class Moments:
    feature_map: FeatureMap
    # The classes that have records, and the features that vary. The rest covers only those.
    present: np.ndarray
    varying: np.ndarray
    # The mean of the classes' means, and each class's mean less that, as (features, classes).
    centre: np.ndarray
    means: np.ndarray
    # The covariance within the classes. Only its lower triangle is filled in.
    covariance: np.ndarray
    # For each class, how many equally weighted records would give as precise a mean.
    counts: np.ndarray


def weight_by_size(counts: np.ndarray) -> np.ndarray:
    """Weigh a large stratum by nearly 1, and a tiny one less, or its noise would drown the rest."""
    return counts / (counts + HALF_WEIGHT_SIZE)


def balanced_moments(sums: Sums) -> Moments:
    if not sums.strata:
        raise EvensliceError(
            "model: tally has no training record to learn from. "
            "Check the dataset's split and its deletion list."
        )
    width, strata = sums.feature_map.width, [one.terms for one in sums.strata.values()]
    present, class_of_stratum = np.unique([label for label, _ in sums.strata], return_inverse=True)
    sizes = np.array([terms[0] for terms in strata], np.float64)
    share_of_class = (
        weight_by_size(sizes)
        / np.bincount(class_of_stratum, weight_by_size(sizes))[class_of_stratum]
    )
    counts = 1 / np.bincount(class_of_stratum, share_of_class**2 / sizes)
    class_shares = weight_by_size(counts) / total(weight_by_size(counts))

    means = np.zeros((len(present), width))
    for terms, number, weight in zip(strata, class_of_stratum, share_of_class / sizes, strict=True):
        means[number] += weight * terms[1:]
    second = _second_moments(sums, sizes, class_shares[class_of_stratum] * (share_of_class / sizes))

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
    """Sum the records' outer products. `weights` has the weight of one record of each stratum.

    Strata that share a matrix have been summed together, so they can only get one weight: their
    mean one. The last step corrects the products of the strata's means to their proper weights. So
    only the spread around each mean keeps the shared weight.
    """
    names = np.array([matrix_name(stratum, one.band) for stratum, one in sums.strata.items()])
    width, shared_weights = sums.feature_map.width, weights.copy()
    products = np.zeros(len(sums.products[names[0]]))
    for name, matrix in sums.products.items():
        own = names == name
        shared_weights[own] = weight = total(weights[own] * sizes[own]) / total(sizes[own])
        products += weight * matrix
    second = np.zeros((width, width))
    second[lower_triangle(width)] = products
    if any(one.band != UNSHARED for one in sums.strata.values()):
        totals = np.array([one.terms[1:] for one in sums.strata.values()], np.float64)
        second += product(totals.T * ((weights - shared_weights) / sizes), totals)
    return second
