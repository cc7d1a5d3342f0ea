"""The declared version of what each part of evenslice computes.

These numbers, and not our source code, enter the cache keys. So a comment or a moved file retrains
nothing. Raise a number whenever its part can give another result for the same input: that renames
the part's artifacts. tests/store/test_numerics.py fails if a result changes and its number
does not.
"""

# From a source's cells to records: ids, splits, column types and encodings.
RECORDS = 5
# From an image file to pixels.
PIXELS = 3
# From a text to a sentence encoder's vector.
EMBEDDINGS = 1
# Samples, shards, slices and what `even` copies.
SHARDING = 1
# A neural network's weights and scores.
NEURAL = 2
# What training with `compute.cuda_graphs` adds to that.
CUDA_GRAPHS = 1
# The boosted trees, and the tally's features, sums and head.
TREES = 4
TALLY = 4
# The approximate ways to unlearn.
UNLEARNING = 1
# Predictions, metrics and the tables of results.
EVALUATION = 7
# A served folder: its calibration, its threshold and its layout.
SERVING = 4
