import re

import lightgbm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load, save

from evenslice.learners.trees.fitting import fit
from evenslice.learners.trees.pruning import stored_form
from evenslice.learners.trees.scoring import Scorer
from evenslice.learners.trees.settings import Rebalancing, TreeSettings
from evenslice.learners.trees.vocabulary import FEWEST_SUBJECTS, fit_vocabulary, number_categories

HASHES = np.random.default_rng(0).integers(0, 2**48, 8).astype(np.float64)
QUICK = TreeSettings(rounds=30, learning_rate=0.3, leaves=8)


def fitted(rows, labels, *, numbers, classes=2, groups=None, seed=0, threads=1, **methods):
    groups = np.zeros(len(rows), np.uint64) if groups is None else groups
    subjects = np.arange(len(rows), dtype=np.uint64)
    given = {"numbers": numbers, "classes": classes, "seed": seed, "threads": threads}
    return fit(
        rows, labels, groups, subjects, settings=QUICK, methods=Rebalancing(**methods), **given
    )


def probabilities(arrays, rows):
    powers = np.exp(Scorer(load(save(arrays))).logits(rows))
    return powers / powers.sum(1, keepdims=True)


def table(count):
    """Two numbers and a category. Class 2 is told by a missing number, and 0 from 1 by both."""
    random = np.random.default_rng(0)
    numbers, category = random.normal(size=(count, 2)), random.integers(0, 8, count)
    labels = ((numbers[:, 0] > -0.5) & (category % 2 == 0)).astype(np.int64)
    labels[missing := random.random(count) < 0.2] = 2
    numbers[missing, 1] = np.nan
    return np.column_stack([numbers, HASHES[category]]), labels


@pytest.mark.parametrize("names", [(0, 1, 1), (0, 1, 2), (3, 0, 0), (4, 0, 2)], ids=str)
def test_categories_and_missing_values_are_learnt_whichever_classes_are_present(names, capfd):
    rows, labels = table(1500)
    labels = np.array(names)[labels]
    arrays = fitted(rows[:1000], labels[:1000], numbers=2, classes=max(names) + 1)
    shares = probabilities(arrays, rows[1000:])
    assert (shares.argmax(1) == labels[1000:]).mean() > 0.97
    assert (np.delete(shares, names, axis=1) < 1e-6).all()
    assert capfd.readouterr() == ("", "")


def test_a_missing_number_counts_as_typical_where_training_had_none():
    ages = np.random.default_rng(0).normal(50, 15, (500, 1))
    arrays = fitted(ages, (ages[:, 0] < 30).astype(int), numbers=1)
    missing, typical, zero = probabilities(arrays, np.array([[np.nan], [50], [0]]))[:, 1]
    assert missing == pytest.approx(typical, abs=0.01) and zero > 0.9
    assert arrays.pop("typical") not in ages
    # Trees of an earlier release predict as they did.
    assert probabilities(arrays, np.array([[np.nan]]))[0, 1] == zero


@settings(max_examples=25)
@given(
    labels=st.lists(st.integers(0, 2), min_size=1, max_size=9),
    numbers=st.integers(0, 2),
    costs=st.booleans(),
    tau=st.sampled_from([0, 0.5, 1]),
)
def test_a_handful_of_rows_gives_the_rebalanced_class_shares(labels, numbers, costs, tau):
    rows = np.resize(HASHES, (len(labels), 2))
    arrays = fitted(rows, np.array(labels), numbers=numbers, classes=3, costs=costs, tau=tau)
    counts = np.bincount(labels, minlength=3)
    wanted = (counts > 0) * np.maximum(counts, 1.0) ** (1 - tau - costs / 2)
    assert probabilities(arrays, rows)[0] == pytest.approx(wanted / wanted.sum(), abs=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("methods", "power"), [({}, 1), ({"costs": True}, 0.5), ({"tau": 1}, 0)], ids=str
)
def test_rebalancing_shifts_the_odds_as_its_definition_says(classes, methods, power):
    # For each value of the one column, the number of rows of each class.
    counts = np.array([[1500, 50, 100], [500, 150, 300]])[:, :classes]
    value, labels = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), classes)
    arrays = fitted(value[:, None] * 1.0, labels, numbers=1, classes=classes, **methods)
    wanted = counts * counts.sum(0) ** (power - 1.0)
    wanted /= wanted.sum(1, keepdims=True)
    assert probabilities(arrays, np.array([[0.0], [1.0]])) == pytest.approx(wanted, abs=0.02)


def test_adjusting_by_group_takes_away_what_the_group_tells():
    groups, labels = np.divmod(np.repeat(np.arange(4), [900, 100, 100, 900]), 2)
    rows = HASHES[groups][:, None]
    for by_group, wanted in [(False, [0.1, 0.9]), (True, [0.5, 0.5])]:
        arrays = fitted(
            rows, labels, numbers=0, groups=groups.astype(np.uint64), tau=1, by_group=by_group
        )
        assert probabilities(arrays, HASHES[:2, None])[:, 1] == pytest.approx(wanted, abs=0.02)


def test_the_bytes_follow_from_the_rows_and_the_seed_and_not_the_threads():
    rows, labels = table(300)
    first, again, other = (
        save(fitted(rows, labels, numbers=2, classes=3, seed=seed, threads=threads))
        for seed, threads in [(2**62, 1), (2**62, 2), (1, 1)]
    )
    assert first == again != other


def test_a_row_scores_to_the_same_bits_alone_and_in_a_batch():
    rows, labels = table(300)
    scorer = Scorer(fitted(rows, labels, numbers=2, classes=3))
    alone = np.concatenate([scorer.logits(row[None]) for row in rows])
    assert alone.tobytes() == scorer.logits(rows).tobytes()
    assert scorer.logits(rows[:0]).shape == (0, 3)


def test_the_stored_form_holds_no_extreme_value_rare_category_or_thread_count():
    rows, labels = table(500)
    rows[0] = [987_654_321, -123_456_789, 2**47 + 12_345]
    arrays = fitted(rows, labels, numbers=2, classes=3)
    for secret in (b"987654321", b"123456789", b"thread", np.uint64(rows[0, 2]).tobytes()):
        assert secret not in save(arrays)
    assert len(arrays["vocabulary"]) == len(HASHES)


@pytest.mark.parametrize(("classes", "count"), [(2, 3_000), (3, 400)])
def test_no_leaf_rests_on_fewer_than_five_records_and_the_others_stay(monkeypatch, classes, count):
    random = np.random.default_rng(0)
    rows = np.column_stack([random.normal(size=(count, 4)), random.choice(HASHES, count)])
    is_rare = rows[:, 0] + (rows[:, 4] == HASHES[0]) + random.normal(size=count) > 2.7
    labels = is_rare * random.integers(1, classes, count)
    given = {"numbers": 4, "classes": classes, "seed": 0, "settings": TreeSettings(rounds=60)}
    arguments = rows, labels, 0 * labels, np.arange(count)
    stored = fit(*arguments, methods=Rebalancing(costs=True), **given)
    monkeypatch.setattr("evenslice.learners.trees.fitting.stored_form", str)
    whole = fit(*arguments, methods=Rebalancing(costs=True), **given)

    def by_record_and_tree(arrays):
        """The number of training records in the leaf, and its value."""
        booster = lightgbm.Booster(model_str=arrays["trees"].tobytes().decode())
        leaves = booster.predict(number_categories(rows, 4, arrays["vocabulary"]), pred_leaf=True)
        assert [len(set(tree)) for tree in leaves.T] == [
            tree["num_leaves"] for tree in booster.dump_model()["tree_info"]
        ]
        sizes = [np.bincount(tree)[tree] for tree in leaves.T]
        values = [
            np.take([booster.get_leaf_output(number, leaf) for leaf in range(max(tree) + 1)], tree)
            for number, tree in enumerate(leaves.T)
        ]
        return np.array(sizes), np.array(values)

    (sizes, values), (old_sizes, old_values) = map(by_record_and_tree, (stored, whole))
    assert sizes.min() >= 5 > old_sizes.min()
    assert ((values == old_values) == (old_sizes >= 5)).all()
    trees = Scorer(stored)
    explained = trees.contributions(rows[:50]).sum(2) + trees.baselines()
    assert explained == pytest.approx(trees.logits(rows[:50]), abs=1e-9)
    assert not re.search(b"gain|weight|internal_value", stored["trees"].tobytes())


def test_a_tree_of_only_small_leaves_adds_nothing():
    numbers = np.arange(8.0)[:, None]
    parameters = {"min_data_in_leaf": 1, "min_data_in_bin": 1, "verbosity": -1}
    booster = lightgbm.train(parameters, lightgbm.Dataset(numbers, numbers[:, 0] > 3), 2)
    assert booster.predict(numbers).any()
    pruned = lightgbm.Booster(model_str=stored_form(booster.model_to_string()))
    assert not pruned.predict(numbers).any()


@settings(max_examples=30)
@given(seed=st.integers(0, 2**32), people=st.integers(1, 200))
def test_a_category_is_known_only_where_enough_subjects_have_it(seed, people):
    random = np.random.default_rng(seed)
    rows, subjects = random.choice(HASHES, (100, 2)), random.integers(0, people, 100)
    codes = number_categories(rows, 0, fit_vocabulary(rows, subjects))
    for column, coded in zip(rows.T, codes.T, strict=True):
        common = [v for v in sorted(HASHES) if len(set(subjects[column == v])) >= FEWEST_SUBJECTS]
        wanted = [common.index(value) if value in common else np.nan for value in column]
        assert np.array_equal(coded, wanted, equal_nan=True)
