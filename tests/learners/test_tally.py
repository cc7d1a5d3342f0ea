import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load, save

from evenslice.errors import EvensliceError
from evenslice.learners.interface import HeadStart, Layout, Materials, Rows, Setup
from evenslice.learners.tally.choosing import fit_head
from evenslice.learners.tally.feature_map import FeatureMap
from evenslice.learners.tally.head import Head
from evenslice.learners.tally.image_features import DIRECTIONS, WORKING_SIDE, ImageFeatures
from evenslice.learners.tally.integers import LARGEST, MOST_FEATURES
from evenslice.learners.tally.learner import LEARNER, Recipe
from evenslice.learners.tally.moments import balanced_moments
from evenslice.learners.tally.solving import DEFAULT_PENALTY, solve
from evenslice.learners.tally.sums import (
    EXACT_ROWS,
    MOST_ROWS,
    MOST_STRATA,
    Sums,
    bands_for,
    check_limits,
    product_terms,
    rows_by_stratum,
)

LAYOUTS = [
    ("table", (5,), 3),
    ("table", (2,), 0),
    ("table", (140,), 140),
    ("image", (28, 28, 1), 0),
    ("image", (8, 8, 3), 0),
    ("image", (45, 70, 3), 0),
    ("features", (24,), 0),
]
seeds = st.integers(0, 2**32)


def random_inputs(layout, count, random):
    kind, shape, numbers = layout
    if kind == "image":
        return random.integers(0, 256, (count, *shape), np.uint8)
    values = random.standard_cauchy((count, *shape))
    if kind == "features":
        return values.astype(np.float32)
    values[random.random(values.shape) < 0.1] = np.nan
    values[:, numbers:] = random.choice(random.integers(0, 2**48, 6), (count, shape[0] - numbers))
    return values


def fitted_map(layout, inputs):
    return FeatureMap.unfitted(*layout, seed=0).fitted(inputs, np.arange(len(inputs)))


def no_groups(labels):
    return np.zeros(len(labels), np.uint64)


def summed(layout, inputs, labels, groups=None):
    groups = no_groups(labels) if groups is None else groups
    return Sums(fitted_map(layout, inputs)).plus(inputs, labels, groups)


def default_head(sums, classes=2):
    return solve(balanced_moments(sums), DEFAULT_PENALTY[sums.feature_map.kind], classes).head()


def error(head, inputs, labels):
    return (head.logits(inputs).argmax(1) != labels).mean()


def blobs(random, labels, width=8, distance=2.5):
    points = random.normal(size=(len(labels), width)) + distance * np.eye(width)[labels]
    return np.column_stack([points, np.full(len(labels), 5)]).astype(np.float32)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@settings(max_examples=3)
@given(seed=seeds)
def test_a_record_has_the_same_small_integers_alone_and_in_a_batch(layout, seed):
    inputs = random_inputs(layout, 140, np.random.default_rng(seed))
    inputs[0] = 0
    feature_map = fitted_map(layout, inputs)
    features = feature_map.encode(inputs)
    assert features.shape == (140, feature_map.width)
    assert (features == features.round()).all() and 0 < np.abs(features).max() <= LARGEST
    for row in range(0, 140, 9):
        assert np.array_equal(feature_map.encode(inputs[row : row + 1])[0], features[row])


def test_pooled_edges_stay_where_float32_is_exact():
    gradients = np.arange(-4 * 255, 4 * 255 + 1, 5)
    across, down = (grid.ravel() for grid in np.meshgrid(gradients, gradients))
    strongest = (DIRECTIONS @ [across, down, np.hypot(across, down) - 0.5]).max()
    for side in range(1, WORKING_SIDE + 1):
        assert strongest * ImageFeatures((side, side, 1), 0).areas.max() < 2**24


def test_extreme_numbers_give_finite_features():
    inputs = np.resize([1e308, -1e308, 5e-324, 0, np.nan, 1e-300, 1], (60, 3))
    for sample in (inputs, inputs * 1e-308, inputs[:0]):
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            assert np.isfinite(fitted_map(("table", (3,), 3), sample).encode(inputs)).all()


@settings(max_examples=15)
@given(
    strata=st.lists(
        st.tuples(st.integers(0, 2), st.sampled_from([0, 2**64 - 1]), st.booleans()), max_size=12
    ),
    seed=seeds,
)
def test_subtracting_gives_the_bytes_of_summing_afresh(strata, seed):
    random = np.random.default_rng(seed)
    labels, groups, gone = (
        np.array([stratum[place] for stratum in strata], kind)
        for place, kind in enumerate([np.int64, np.uint64, bool])
    )
    inputs = random_inputs(LAYOUTS[0], len(strata), random)
    empty = Sums(fitted_map(LAYOUTS[0], inputs))
    stored = save(empty.plus(inputs, labels, groups).to_arrays())
    after = Sums.from_arrays(load(stored)).minus(inputs[gone], labels[gone], groups[gone])
    kept = random.permutation(np.flatnonzero(~gone))
    afresh = empty.plus(inputs[kept], labels[kept], groups[kept])
    assert save(after.to_arrays()) == save(afresh.to_arrays())
    assert save(after.plus(inputs[gone], labels[gone], groups[gone]).to_arrays()) == stored
    if len(kept):
        assert save(default_head(after, 3).to_arrays()) == save(default_head(afresh, 3).to_arrays())


def test_sums_of_the_largest_features_are_exact_and_narrow_again_after_a_deletion():
    inputs = np.zeros((130 * EXACT_ROWS, 70), np.float32)
    inputs[:, 0], labels = 1, np.zeros(len(inputs), np.int64)
    sums = summed(("features", (70,), 0), inputs, labels)
    assert sums.products["0/0"].max() == len(inputs) * LARGEST**2 > 2**31
    fewer = sums.minus(inputs[:5000], labels[:5000], no_groups(labels[:5000]))
    assert fewer.products["0/0"].dtype == np.int32
    assert fewer.products["0/0"].max() == fewer.rows * LARGEST**2


def test_subtracting_a_record_that_was_never_added_is_refused():
    inputs, labels = blobs(np.random.default_rng(0), np.arange(2)), np.arange(2)
    sums = summed(("features", (9,), 0), inputs[:1], labels[:1])
    for label in labels:
        with pytest.raises(EvensliceError, match="do not hold"):
            sums.minus(inputs[1:], np.array([label]), no_groups([label]))


def test_one_deletion_seldom_moves_the_feature_map():
    random = np.random.default_rng(0)
    layout, moves = ("table", (8,), 8), 0
    for _ in range(10):
        inputs = random.lognormal(random.normal(size=8), size=(2000, 8))
        inputs[:, 0] = np.arange(2000) % 2
        whole = fitted_map(layout, inputs)
        moves += sum(fitted_map(layout, np.delete(inputs, row, 0)) != whole for row in range(20))
    assert moves <= 10
    assert fitted_map(layout, 10 * inputs) != whole


def test_the_feature_map_holds_nothing_of_a_few_subjects():
    def rulers(secret):
        inputs = np.column_stack([np.full(200, np.nan), np.zeros(200)])
        inputs[:60] = secret * np.linspace(1, 2, 60)[:, None]
        subjects = np.concatenate([np.arange(60) % 3, np.arange(60, 200)])
        return FeatureMap.unfitted("table", (2,), 2, 0).fitted(inputs, subjects).rulers

    assert rulers(123_456.0) == rulers(0.7)


@pytest.mark.parametrize("layout", [LAYOUTS[0], LAYOUTS[4], LAYOUTS[6]], ids=str)
def test_a_stored_head_scores_a_row_to_the_same_bits_alone_and_in_a_batch(layout):
    inputs = random_inputs(layout, 60, np.random.default_rng(0))
    head = default_head(summed(layout, inputs, np.arange(60) % 3), 3)
    loaded = Head.from_arrays(load(save(head.to_arrays())))
    assert loaded.feature_map == head.feature_map
    alone = np.concatenate([loaded.logits(row[None]) for row in inputs])
    assert alone.tobytes() == head.logits(inputs).tobytes()
    assert loaded.logits(inputs[:0]).shape == (0, 3)


def test_a_table_teaches_interactions_categories_and_missing_values():
    random = np.random.default_rng(0)
    numbers, category = random.normal(size=(3000, 3)), random.integers(0, 5, 3000)
    labels = ((numbers[:, 0] > 0) ^ (category < 2)).astype(int)
    labels[missing := random.random(3000) < 0.2] = 2
    numbers[missing, 1] = np.nan
    inputs = np.column_stack([19_000 + 300 * numbers, random.integers(0, 2**48, 5)[category]])
    head = default_head(summed(("table", (4,), 3), inputs[:2000], labels[:2000]), 3)
    assert error(head, inputs[2000:], labels[2000:]) < 0.08


def test_images_teach_both_shape_and_colour():
    random, labels = np.random.default_rng(0), np.arange(120) % 4
    images = random.integers(0, 60, (120, 40, 40, 3), np.uint8)
    for image, label, place in zip(images, labels, random.integers(10, 26, 120), strict=True):
        (image.swapaxes(0, 1) if label % 2 else image)[place : place + 4, :, label // 2] = 250
    head = default_head(summed(("image", (40, 40, 3), 0), images[:80], labels[:80]), 4)
    assert error(head, images[80:], labels[80:]) < 0.05


def test_a_rare_class_is_found_as_often_as_a_common_one_and_an_absent_one_never():
    random, labels = np.random.default_rng(0), np.repeat([0, 2], [3000, 40])
    head = default_head(summed(("features", (9,), 0), blobs(random, labels), labels), 3)
    for label in (0, 2):
        fresh = np.full(1000, label)
        assert error(head, blobs(random, fresh), fresh) < 0.1
    logits = head.logits(blobs(random, np.ones(100, int)))
    assert np.isfinite(logits).all() and (logits.argmax(1) != 1).all()


def test_a_class_of_five_is_not_lost_in_the_noise_of_many_features():
    random, labels = np.random.default_rng(0), np.repeat([0, 1], [2000, 5])
    inputs, fresh = blobs(random, labels, 300, 5), np.arange(1000) % 2
    head = default_head(summed(("features", (301,), 0), inputs, labels))
    assert error(head, blobs(random, fresh, 300, 5), fresh) < 0.05


def test_validation_records_keep_many_rare_classes_from_outbidding_the_common_ones():
    random, layout = np.random.default_rng(0), ("features", (200,), 0)
    labels, held_out = np.repeat(range(40), [300] * 10 + [8] * 30), np.repeat(range(40), 50)
    centres = random.normal(0, 0.2, (40, 200))
    inputs, validation, test = (
        centres[own] + random.normal(size=(len(own), 200)) for own in (labels, held_out, held_out)
    )
    sums, common = summed(layout, inputs, labels), held_out < 10
    plain, chosen = default_head(sums, 40), fit_head(sums, 40, validation, held_out, 0 * held_out)
    assert error(chosen, test, held_out) < error(plain, test, held_out)
    common_errors = [error(head, test[common], held_out[common]) for head in (chosen, plain)]
    assert common_errors[0] < common_errors[1] - 0.2


def test_groups_are_balanced_and_a_cell_of_one_record_does_little_harm():
    random = np.random.default_rng(0)

    def records(sizes):
        labels, groups = np.repeat([0, 0, 1, 1], sizes), np.repeat([0, 1, 0, 1], sizes)
        inputs = blobs(random, labels, distance=2)
        inputs[:, 5] += 6 * groups - 3
        return inputs, labels, groups.astype(np.uint64)

    inputs, labels, groups = records([2000, 60, 60, 2000])
    against_the_trend, layout = records([0, 500, 500, 0])[:2], ("features", (9,), 0)
    assert error(default_head(summed(layout, inputs, labels)), *against_the_trend) > 0.4
    sums = summed(layout, inputs, labels, groups)
    assert error(default_head(sums), *against_the_trend) < 0.14
    odd = sums.plus(inputs[-1:], np.array([0]), np.array([7], np.uint64))
    assert error(default_head(odd), *against_the_trend) < 0.15


def test_validation_records_choose_the_penalty_and_the_scale():
    random, labels = np.random.default_rng(0), np.arange(4200) % 2
    # Only a small difference between two inputs tells the class, and a penalty blurs it.
    inputs = np.repeat(random.normal(size=(4200, 1)), 3, axis=1).astype(np.float32)
    inputs[:, 0] += 0.3 * labels + 0.1 * random.normal(size=4200)
    inputs[:, 2] = 3
    sums = summed(("features", (3,), 0), inputs[:200], labels[:200])

    def head(rows):
        return fit_head(sums, 2, inputs[rows], labels[rows], no_groups(labels[rows]))

    assert head(slice(0)).penalty == head(slice(5)).penalty == DEFAULT_PENALTY["features"]
    chosen = head(slice(200, 2200))
    assert chosen.penalty < DEFAULT_PENALTY["features"]
    confidence = 1 / (1 + np.exp(-np.abs(np.diff(chosen.logits(inputs[2200:])))))
    accuracy = 1 - error(chosen, inputs[2200:], labels[2200:])
    assert confidence.mean() == pytest.approx(accuracy, abs=0.03)


@pytest.mark.parametrize("labels", [[1], [1, 1, 1], [0, 1]], ids=str)
def test_identical_records_or_a_single_class_still_give_a_head(labels):
    inputs, validation = np.ones((30, 2)), np.arange(30) % 3 - 1
    sums = summed(("table", (2,), 1), inputs[: len(labels)], np.array(labels))
    logits = fit_head(sums, 2, inputs, validation, no_groups(validation)).logits(inputs)
    assert np.isfinite(logits).all() and logits[0].argmax() in labels


def test_limits_are_refused_before_any_work():
    widest = FeatureMap.unfitted("features", (MOST_FEATURES,), 0, 0)
    check_limits(MOST_ROWS, MOST_STRATA)
    assert MOST_ROWS * LARGEST**2 < 2**53
    for layout, rows, strata, message in [
        (("features", (MOST_FEATURES,), 0), 10, MOST_STRATA + 1, "fewer groups"),
        (("features", (8,), 0), MOST_ROWS + 1, 2, "records exactly"),
        (("features", (MOST_FEATURES + 1,), 0), 10, 2, "narrower"),
        (("image", (2000, 2000, 3), 0), 10, 2, "image_size"),
        (("table", (769,), 769), 10, 2, "768 columns of numbers"),
        (("table", (1001,), 0), 10, 2, "1,000 of categories"),
    ]:
        with pytest.raises(EvensliceError, match=message):
            FeatureMap.unfitted(*layout, 0)
            check_limits(rows, strata)
    labels = np.arange(MOST_STRATA + 1)
    with pytest.raises(EvensliceError, match="fewer groups"):
        Sums(widest).plus(np.ones((len(labels), 1)), labels, no_groups(labels))


def fitted_tally(inputs, labels, ids, start=None):
    def rows_of(ids):
        hashes = ids.astype(np.uint64)
        return Rows(labels[ids], hashes, hashes, no_groups(ids), inputs[ids].__getitem__)

    recipe = Recipe(Layout("features", [inputs.shape[1]]), [*"abcdef"], Setup(), 0, True)
    if start:
        checkpoint, held = start
        left = LEARNER.without(checkpoint, rows_of(np.setdiff1d(held, ids)))
        start = HeadStart(left, np.flatnonzero(~np.isin(ids, held)))
    materials = Materials(rows_of(ids), validation=rows_of(ids[:0]), head_start=start)
    return LEARNER.fit(recipe, materials, "key").checkpoint


@settings(max_examples=25)
@given(seed=seeds, shares=st.tuples(st.floats(0.05, 1), st.floats(0.05, 1)))
def test_strata_that_change_their_matrix_end_with_the_bytes_of_summing_afresh(seed, shares):
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(6), [1, 2, 5, 17, 18, 70])
    inputs = blobs(random, labels)
    old, new = (np.union1d(np.flatnonzero(random.random(113) < share), [50]) for share in shares)
    # With up to four strata, each has its own matrix.
    with patch("evenslice.learners.tally.sums.MOST_UNSHARED_TERMS", 4 * product_terms(9)):
        start = fitted_tally(inputs, labels, old), old
        assert fitted_tally(inputs, labels, new, start) == fitted_tally(inputs, labels, new)


@pytest.mark.parametrize(("classes", "groups"), [(3, 1), (5, 100), (1_000, 1)])
def test_the_estimate_of_the_disk_is_true_and_many_strata_take_little(classes, groups):
    random, labels = np.random.default_rng(0), np.arange(2_000) % classes
    inputs, ids = random.normal(size=(2_000, 400)), np.arange(2_000, dtype=np.uint64)
    rows = Rows(labels, ids, ids, ids // classes % groups, inputs.__getitem__)
    nobody = Rows(labels[:0], ids[:0], ids[:0], ids[:0], inputs.__getitem__)
    recipe = Recipe(Layout("features", [400]), list(map(str, range(classes))), Setup(), 0, True)
    written = len(LEARNER.fit(recipe, Materials(rows, validation=nobody), "").checkpoint)
    sizes = [len(members) for _, members in rows_by_stratum(labels, rows.groups)]
    assert LEARNER.estimate(recipe, 2_000, 0, sizes).disk_bytes == pytest.approx(written, rel=0.05)
    assert written < 6e6


def test_shared_matrices_give_nearly_the_covariance_of_separate_ones():
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(8), [5, 9, 20, 60, 70, 250, 300, 1000])
    inputs, groups = blobs(random, labels), random.integers(0, 2, len(labels)).astype(np.uint64)
    inputs[:, 0] += 2 * groups
    separate = summed(("features", (9,), 0), inputs, labels, groups)
    sizes = [one.terms[0] for one in separate.strata.values()]
    bands = dict(zip(separate.strata, bands_for(sizes, 10_000), strict=True))
    shared = Sums(separate.feature_map).plus(inputs, labels, groups, bands)
    assert len(shared.products) <= 5 < len(separate.products)
    exact, near = balanced_moments(separate), balanced_moments(shared)
    np.testing.assert_array_equal(near.means, exact.means)
    difference = np.tril(near.covariance - exact.covariance)
    assert np.abs(difference).max() < 0.05 * exact.covariance.max()


def test_importing_the_tally_needs_only_numpy():
    code = "import sys, evenslice.learners.tally.choosing; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "torch", "pandas", "pydantic", "lightgbm"} & set(imported)
