"""How well an attacker can tell a model's deleted records from records that it never saw.

The audit by record asks whether a model differs from a retrained one at a record. That is also so
at records which no model has seen. This test asks whether it differs more at the deleted ones.
"""

import numpy as np

from evenslice.evaluation.intervals import Estimate, rate
from evenslice.evaluation.membership import shares_below

# Stored probabilities have 32 bits, which cannot hold log odds far beyond this.
MOST_CONFIDENCE = 80


def excess_confidence(confidences, retrained):
    """How much surer a model is of each record than the other repeats' retrained models are.

    Both are (repeats, records). The unit is the spread of those models, and the median record's
    variance is added to each record's, since a variance from few repeats is rough.
    """
    confidences = confidences.clip(-MOST_CONFIDENCE, MOST_CONFIDENCE)
    retrained = retrained.clip(-MOST_CONFIDENCE, MOST_CONFIDENCE)
    found = []
    for repeat, own in enumerate(confidences):
        others = np.delete(retrained, repeat, axis=0)
        variances = others.var(0, ddof=1)
        found.append((own - others.mean(0)) / np.sqrt(variances + np.median(variances)))
    return np.array(found)


def exposure(excess, labels, is_deleted, classes):
    """The chance that a deleted record has more `excess` than an unseen one of its class.

    It covers the deleted records of these classes. Its interval counts both kinds of record.
    """
    shares, weights = np.zeros(excess.shape), np.zeros(len(labels))
    for label in classes:
        deleted, unseen = (labels == label) & is_deleted, (labels == label) & ~is_deleted
        if not deleted.any():
            continue
        weights[deleted], weights[unseen] = 1, deleted.sum() / unseen.sum()
        for repeat, own in enumerate(excess):
            shares[repeat, deleted] = shares_below(own[deleted], own[unseen])
            shares[repeat, unseen] = 1 - shares_below(own[unseen], own[deleted])
    sides = []
    for side in is_deleted, ~is_deleted:
        records = np.flatnonzero(side & (weights > 0))
        among = np.broadcast_to(weights[records], (len(excess), len(records)))
        sides.append(rate(shares[:, records], records, among))
    return Estimate(sides[0].values, sides[0].terms + sides[1].terms, (0.0, 1.0))
