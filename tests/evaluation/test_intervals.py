"""The one routine for intervals: what it gives in known cases, and how often it holds the truth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from invented import Arm, invented
from scipy import stats
from simulated import SETTINGS, Setting, coverage, draw

from evenslice.evaluation.fairness import fairness_metrics
from evenslice.evaluation.intervals import interval, rate
from evenslice.evaluation.membership import AUCS, FORGOTTEN, auc_estimate, rankings
from evenslice.evaluation.outcomes import Outcomes, ScoredRecords
from evenslice.reporting.exports import as_csv, as_latex
from evenslice.reporting.tables import tables_of


def hits(*counts, records):
    """A repeat for each count, in which so many of the first records are hits."""
    return np.arange(records) < np.array(counts)[:, None]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["1 repeat", "10 repeats", "1 repeat, 4 records", "10 repeats, 4 records"]
)
def test_95_percent_of_the_intervals_hold_the_truth(name):
    held = coverage(SETTINGS[name], 1_000)
    assert held.between(0.92, 0.98).all(), held


@pytest.mark.parametrize("wrong", [0, 3, 80, 400])
def test_one_model_on_independent_records_gets_about_wilson_s_interval(wrong):
    found = interval(rate(hits(wrong, records=400), np.arange(400)))
    expected = stats.binomtest(wrong, 400).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=0.003)


def test_repeats_that_differ_widen_it_to_student_s():
    counts = [540, 1_620, 780]
    found = interval(rate(hits(*counts, records=10_000), np.arange(10_000)))
    student = stats.ttest_1samp(np.divide(counts, 10_000), 0).confidence_interval()
    assert found.high == pytest.approx(student.high, abs=0.002)


def test_neither_copies_of_a_record_nor_of_a_model_narrow_it():
    once = interval(rate(hits(20, records=100), np.arange(100)))
    copied = interval(rate(hits(100, 100, 100, records=500), np.arange(500) // 5))
    assert copied == pytest.approx(once)


def test_arms_that_err_on_the_same_records_are_easier_to_tell_apart():
    people, first = np.arange(200), hits(60, records=200)
    nested, apart = (
        interval(rate(second, people) - rate(first, people))
        for second in (hits(70, records=200), hits(70, records=200)[:, ::-1])
    )
    assert apart.low < 0 < nested.low and nested.value == pytest.approx(apart.value)


@settings(max_examples=60)
@given(st.data(), st.integers(1, 3), st.integers(1, 30))
def test_an_interval_always_has_width_and_holds_its_value(data, repeats, records):
    subjects = data.draw(arrays(int, records, elements=st.integers(0, 25)))
    one, other = (rate(data.draw(arrays(bool, (repeats, records))), subjects) for _ in "ab")
    for estimate, least in [(one, 0), (one.complement(), 0), (one - other, -1), (one - one, -1)]:
        found = interval(estimate)
        assert least <= found.low <= found.value <= found.high <= 1
        assert found.high - found.low > 0.01
        assert found.is_too_small or len({*subjects}) >= 20


def test_a_cell_of_few_subjects_is_marked_in_every_form_of_a_table():
    cells = {"a": (0, 400), "b": (0, 60)}
    study = invented(cells, {"mine": Arm([0.1, 0])}, repeats=2, records_a_subject=4)
    table = next(one for one in tables_of(study) if one.name == "headline")
    large, small = table.rows[0][1:3]
    assert not large.is_too_small and str(small).startswith("0.0%† (0.0 to 2")
    assert "Fewer than 20 test subjects" in table.note
    assert as_latex(table).count(r"$^\dagger$") >= 2
    assert "error: b (too few subjects)" in as_csv(table).decode()


def test_the_differences_with_intervals_are_aif360_s():
    outcomes = draw(Setting(repeats=1, records=3), np.random.default_rng(0))[0]["sisa"]
    rows = outcomes.test.rows.assign(predicted=np.take(["no", "yes"], outcomes.guesses[0]))
    for metric, _ in fairness_metrics(rows, "group:g", "a", "no"):
        assert outcomes.fairness(metric.metric, "g", "a", "no").value == pytest.approx(metric.value)


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "spread"), [(8, 0.0), (8, 0.3), (100, 0.0), (100, 0.3)])
def test_the_worst_cells_interval_allows_for_their_bad_luck(classes, spread):
    """With no spread, all classes are equally good, and the worst are only the unluckiest."""
    random, errors = np.random.default_rng(0), 0.3 + np.linspace(-spread, spread, classes)
    names, labels = [f"c{n:02}" for n in range(classes)], np.repeat(range(classes), 40)
    rows = pd.DataFrame({"label": np.take(names, labels), "subject": range(len(labels))})
    test, truth = ScoredRecords(rows, names, [{}]), errors[-(classes // 10 or 1) :].mean()
    held = []
    for _ in range(200):
        guesses = (labels + (random.random((1, len(labels))) < errors[labels])) % classes
        found = interval(Outcomes(test, guesses).worst_error())
        held.append(found.low <= truth <= found.high)
    assert np.mean(held) >= 0.92


@pytest.mark.slow
def test_the_membership_auc_counts_the_test_subjects_that_all_repeats_share():
    """Each repeat deletes other records, and there is no trace."""
    random, held = np.random.default_rng(0), []
    rows = pd.DataFrame({"label": "a", "split": np.repeat([FORGOTTEN, "test"], [60, 120])})
    for _ in range(150):
        shared, repeats = np.repeat(random.normal(size=40), 3), []
        for repeat in range(4):
            sure = np.concatenate([random.normal(size=60), shared]) + random.normal(0, 0.3, 180)
            records = np.r_[1_000 + 60 * repeat + np.arange(60), np.arange(120)]
            subjects = np.where(records < 1_000, records // 3, records)
            ranked = rankings(rows.assign(**dict.fromkeys(AUCS, sure)))
            repeats.append(ranked.assign(repeat=repeat, record=records, subject=subjects))
        found = interval(auc_estimate(pd.concat(repeats), "after", 4))
        held.append(found.low <= 0.5 <= found.high)
    assert 0.92 <= np.mean(held) < 1
