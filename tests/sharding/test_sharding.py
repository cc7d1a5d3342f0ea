"""Synthesis, placement, `even` and deletion cost."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenslice.config.arm import Arm
from evenslice.config.study import Study
from evenslice.datasets.records.selection import Records
from evenslice.errors import EvensliceError
from evenslice.sharding.assignment import assign
from evenslice.sharding.cost import deletion_costs
from evenslice.sharding.even import allocate
from evenslice.sharding.long_tail import long_tail, shots
from evenslice.sharding.synthesis import draw_sample
from evenslice.sharding.undersampling import common_size
from evenslice.store.hashing import hash_texts


def sample_of(counts, repeat=0, **study):
    labels = np.repeat([str(label) for label in range(len(counts))], counts)
    ids = pd.Series([f"r{number}" for number in range(len(labels))])
    hashes = {"id_hash": hash_texts(ids), "subject_hash": hash_texts(ids)}
    index = pd.DataFrame({"id": ids, "label": labels, "split": "train"} | hashes)
    index["likelihood:risk"] = np.arange(len(index)) % 2 + 1.0
    settings = Study(dataset="d", arms={"a": {}}, **study)
    return draw_sample(
        Records(index, {"classes": sorted(set(labels))}), settings, 0, repeat
    ), settings


def places_of(sample, study, **arm):
    places = assign(sample, study, Arm(**arm)).places
    return places.assign(label=sample.rows["label"][places["row"]].to_numpy())


def test_each_class_gets_each_ratio_once_in_ten_repeats():
    samples = [
        sample_of([1_000] * 10, repeat, imbalance=[10, 100, 1000])[0] for repeat in range(10)
    ]
    counts = pd.DataFrame([sample.rows["label"].value_counts() for sample in samples])
    for label in counts:
        assert sorted(counts[label]) == [1, 10, 100] + [1_000] * 7


def test_size_and_ratio_can_be_set_apart():
    sample, _ = sample_of([600] * 3, imbalance=[25], minority_size=20)
    assert sorted(sample.rows["label"].value_counts()) == [20, 500, 500]


def test_undersampling_matches_the_paper_s_counts():
    counts = np.array([24_000] * 7 + [2_400, 240, 24])
    assert round(7 * common_size(counts, counts.sum() / 5**0.5) + 2_664) == 76_323
    for undersample, share in [({"like_shards": 5}, 5**-0.5), ({"fraction": 0.2}, 0.2)]:
        kept = places_of(*sample_of([10_000, 10_000, 100]), undersample=undersample)
        assert len(kept) == pytest.approx(20_100 * share, rel=0.04)
        assert (kept["label"] == "2").sum() == 100


@pytest.mark.parametrize(
    ("placement", "part"), [("fewer-shards", "shard"), ("later-slices", "slice")]
)
def test_tied_likelihoods_still_give_equal_parts_with_the_likeliest_last(placement, part):
    sample, study = sample_of([2_000, 2_000], likelihood={"column": "risk"})
    places = places_of(sample, study, shards=4, slices=4, placement=placement)
    parts = sample.rows["likelihood:risk"].groupby(places[part].to_numpy())
    assert parts.size().between(900, 1_100).all()
    assert parts.mean().tolist() == pytest.approx([1, 1, 2, 2], abs=0.05)


def test_a_threshold_shard_closes_at_its_expected_requests():
    sample, study = sample_of([2_000, 2_000], likelihood={"column": "risk"})
    places = places_of(sample, study, placement="threshold", threshold=1_000)
    expected = sample.rows["likelihood:risk"].groupby(places["shard"].to_numpy()).sum()
    assert expected.tolist() == pytest.approx([1_000] * 6, rel=0.09)


def test_a_selector_on_a_column_that_is_no_group_says_so():
    sample, _ = sample_of([20, 20])
    with pytest.raises(EvensliceError, match='needs "gender" among'):
        sample.members("gender=f")


def test_a_simulated_likelihood_moves_the_minority_by_one_deviation():
    sample, study = sample_of([8_000, 2_000], likelihood={"shift": {"minority": -1}})
    values = pd.Series(sample.likelihoods(study.likelihood)).groupby(sample.rows["label"])
    assert (values.mean()["1"] - values.mean()["0"]) / values.std()["0"] == pytest.approx(
        -1, abs=0.08
    )


def test_even_gives_every_shard_the_rare_records_and_is_sisa_on_balanced_data():
    layout = {"shards": 5, "slices": 3}
    places = places_of(*sample_of([5_000, 5_000, 50]), strategy="even", **layout)
    assert places.groupby("label").size().tolist() == [5_000, 5_000, 250]
    assert not places.duplicated(["row", "shard"]).any()
    balanced = sample_of([500, 400])
    even, sisa = (assign(*balanced, Arm(strategy=name, **layout)) for name in ("even", "sisa"))
    assert even.places.reset_index(drop=True).equals(sisa.places)
    assert even.facts == {"adjusts": False, "shared": []}


@given(st.lists(st.integers(1, 10**6), min_size=2, max_size=8), st.integers(2, 30), st.floats(1, 5))
def test_even_stays_within_its_budget_and_favours_the_rarest(counts, shards, budget):
    counts = np.sort(counts).astype(float)
    copies, _ = allocate(counts, counts, shards, budget)
    assert np.average(copies, weights=counts) ** 2 <= budget + 1e-9
    assert (np.diff(copies) <= 1e-9).all() and copies[0] <= shards and copies[-1] == 1


def test_deletion_cost_by_hand():
    places = pd.DataFrame({"subject": [0, 1, 2, 2], "shard": [0, 0, 0, 1], "slice": [0, 1, 1, 0]})
    jobs = pd.DataFrame({"shard": [0, 0, 1], "slice": [0, 1, 0], "cost": [1, 2, 4]})
    costs = deletion_costs(places, jobs, np.array([1.0, 1, 2]))
    assert costs.single.tolist() == [3, 2, 6]
    two = 1 * (1 - 0.75**2) + 2 + 4 * (1 - 0.5**2)
    assert costs.batches(np.array([1, 2, 1_000])).tolist() == pytest.approx([17 / 4, two, 7])


def test_a_learner_that_cannot_resume_has_one_slice_and_starts_its_shard_over():
    sample, study = sample_of([200, 200])
    arm = Arm(shards=3, slices=4)
    sliced, whole = (assign(sample, study, arm, resumes).places for resumes in (True, False))
    assert set(sliced["slice"]) == {0, 1, 2, 3}
    assert whole.equals(sliced.assign(slice=0))
    places = pd.DataFrame({"subject": [0, 1], "shard": [0, 0], "slice": [0, 1]})
    jobs = pd.DataFrame({"shard": [0, 0], "slice": [0, 1], "cost": [1, 2]})
    assert deletion_costs(places, jobs, np.ones(2), resumes=False).single.tolist() == [3, 3]


@pytest.mark.parametrize("placement", ["random", "fewer-shards", "later-slices", "threshold"])
def test_a_deletion_seldom_moves_another_record(placement):
    sample, study = sample_of([1_000, 1_000], likelihood={"column": "risk"})
    arm = Arm(shards=4, slices=4, placement=placement)
    before, moves = assign(sample, study, arm).places, 0
    for row in range(0, 2_000, 50):
        after = assign(replace(sample, rows=sample.rows.drop(row)), study, arm).places
        if not np.array_equal(after, before.drop(row)):
            moves += 1
    # Cuts at exact quantiles would move a record at most of these 40 deletions.
    assert moves <= (0 if placement == "random" else 4)


def test_a_long_tail_has_the_published_sizes_and_turns_with_the_repeat():
    classes = [f"{number:02d}" for number in range(100)]
    sizes = long_tail(classes, 500, 100, repeat=0)
    assert (sum(sizes.values()), sizes["00"], sizes["99"]) == (10_847, 500, 5)
    assert long_tail(classes, 500, 100, repeat=1)["00"] == 5
    assert [*map(shots, [101, 100, 20, 19])] == ["many-shot", *["medium-shot"] * 2, "few-shot"]
