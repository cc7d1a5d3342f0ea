"""Variants of `even` that are not built in. Run `evenslice run` in this folder to compare them."""

import numpy as np


def rare_in_slice(subjects, shards, slices, chosen):
    _, label, counts = np.unique(subjects.label, return_inverse=True, return_counts=True)
    rare = counts[label] < counts.max() / 2
    slice_ = np.where(rare, chosen, subjects.at_random(slices, "slice"))
    return subjects.at_random(shards, "shard"), slice_


def rare_in_last_slice(subjects, shards, slices):
    return rare_in_slice(subjects, shards, slices, slices - 1)


def rare_in_first_slice(subjects, shards, slices):
    return rare_in_slice(subjects, shards, slices, 0)


def weigh_by_confidence(logits):
    """A shard that saw few records like this one is unsure of it, and counts for less."""
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    probabilities = powers / powers.sum(-1, keepdims=True)
    return (probabilities * probabilities.max(-1, keepdims=True) ** 2).sum(0)
