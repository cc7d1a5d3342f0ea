"""The audit by record, and the ways to say whom a rehearsal deletes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from project import patients
from sklearn.metrics import roc_auc_score, roc_curve

from evenslice.config.loading import validate
from evenslice.config.settings import Report
from evenslice.config.study import Study
from evenslice.datasets.records.selection import Records
from evenslice.errors import EvensliceError
from evenslice.evaluation.by_record import RecordTest, log_ratios, with_scores
from evenslice.evaluation.intervals import interval
from evenslice.reporting.figures.rehearsal import record_roc, trace_against_cost
from evenslice.reporting.results import load_studies
from evenslice.reporting.tables import tables_of
from evenslice.reporting.tables.trace import by_record
from evenslice.reporting.terminal import headline
from evenslice.sharding.synthesis import rehearsed_rows
from evenslice.store.hashing import hash_texts

AFTER = "s-rehearsed"


def simulated(random, shift=0.0, shared=0.0, repeats=8, records=100):
    """Records differ far more than models do. `shared` is the noise of a repeat's seed."""
    centres, widths = random.normal(0, 5, records), random.uniform(0.5, 1.5, records)
    noise = random.normal(size=(2, repeats, records))
    noise += shared * random.normal(size=(repeats, records))
    unlearned, retrained = centres + widths * noise
    return RecordTest(*log_ratios(unlearned + shift, retrained), np.arange(records))


@pytest.mark.parametrize("shared", [0, 2])
def test_it_finds_nothing_between_two_retrainings(shared):
    random = np.random.default_rng(0)
    tests = [simulated(random, shared=shared) for _ in range(40)]
    for measure, truth, slack in [(RecordTest.auc, 0.5, 0.01), (RecordTest.found, 0.01, 0.004)]:
        found = [interval(measure(test)) for test in tests]
        assert np.mean([one.value for one in found]) == pytest.approx(truth, abs=slack)
        assert np.mean([one.low < truth < one.high for one in found]) >= 0.85


def test_the_intervals_hold_the_truth_where_there_is_a_trace():
    random = np.random.default_rng(0)
    many = simulated(random, shift=1.5, records=20_000)
    tests = [simulated(random, shift=1.5) for _ in range(40)]
    for measure in (RecordTest.auc, RecordTest.found):
        truth, found = measure(many).value, [interval(measure(test)) for test in tests]
        assert np.mean([one.low < truth < one.high for one in found]) >= 0.85
        assert np.median([one.low for one in found]) > truth / 2


def test_it_finds_a_trace_on_either_side_and_agrees_with_scikit_learn():
    test = simulated(np.random.default_rng(0), shift=np.resize([2, -2], 100))
    truth, scores = np.repeat([1, 0], 800), np.ravel([test.unlearned, test.retrained])
    assert 0.85 < test.auc().value == pytest.approx(roc_auc_score(truth, scores))
    alarms, found, _ = roc_curve(truth, scores)
    assert test.found().value == pytest.approx(found[alarms <= 0.01].max(), abs=0.02)


def test_a_model_without_randomness_is_found_at_once_or_not_at_all():
    retrained = np.tile([0.0, 1.0, np.inf], (4, 1))
    same, moved = (
        RecordTest(*log_ratios(unlearned, retrained), np.arange(3))
        for unlearned in (retrained, np.tile([0.1, 1.1, 5.0], (4, 1)))
    )
    assert (same.auc().value, same.found().value) == pytest.approx((0.5, 0.01))
    assert (moved.auc().value, moved.found().value) == pytest.approx((1, 1))


def test_no_score_for_a_record_of_too_few_repeats_or_an_arm_that_diverged():
    traces = pd.DataFrame({"repeat": [0, 1, 2, 3, 4, 0, 1], "id": [*"aaaaabb"]})
    traces = traces.assign(confidence=np.arange(7.0), confidence_retrained=np.arange(7.0)[::-1])
    assert with_scores(traces)["score"].notna().tolist() == [True] * 5 + [False] * 2
    traces.loc[0, "confidence"] = np.nan
    assert with_scores(traces)["score"].isna().all()


def deleted(repeat=0, study=(), **rehearsal):
    hashes = hash_texts(pd.Series(range(200), dtype="str"))
    index = pd.DataFrame({"label": np.repeat(["a", "b"], [160, 40]), "split": "train"})
    records = Records(index.assign(id_hash=hashes, subject_hash=hashes), {"classes": ["a", "b"]})
    given = {"dataset": "d", "arms": {"a": {}}, "repeats": 4, "rehearsal": rehearsal}
    return set(rehearsed_rows(records, Study.model_validate(given | dict(study)), 0, repeat))


def test_requests_are_a_share_or_a_whole_class():
    assert len(deleted(requests=0.1)) == 20
    assert len(deleted(requests=0.1, among="minority")) == 4
    assert deleted(requests="all", among="class=b") == set(range(160, 200))


@pytest.mark.parametrize("study", [{}, {"imbalance": [2]}, {"likelihood": {"shift": {}}}])
def test_by_record_every_repeat_deletes_the_same_records(study):
    asked = {
        "study": study,
        "requests": 9,
        "by": "likelihood" if "likelihood" in study else "random",
    }
    assert deleted(0, **asked) != deleted(1, **asked)
    assert deleted(0, **asked) == deleted(1, **asked, by_record=True)


@pytest.mark.parametrize(
    ("rehearsal", "message"),
    [
        ({"requests": 5, "by_record": True}, "repeats: by_record .* at least 4"),
        ({"requests": "all"}, "requests: all would leave no record"),
        ({"requests": 0.1, "rounds": 2}, "requests: with rounds"),
        *(({"requests": wrong}, "requests: give a whole number") for wrong in (0, 1.5, True, [1])),
    ],
)
def test_requests_that_cannot_work_are_refused(project, rehearsal, message):
    with pytest.raises(EvensliceError, match=message):
        validate(project.configure(rehearsal=rehearsal).config)


@pytest.mark.slow
def test_a_study_by_record_scores_the_listed_records_until_one_is_forgotten(project):
    table = patients(160).assign(stroke=np.random.default_rng(0).choice(["yes", "no"], 160))
    project.write_table(table).configure(
        {"exact": {}, "none": {"unlearning": "none"}},
        {"groups": ["sex"]},
        model={"hidden": [64], "dropout": 0, "buckets": 32},
        training={"epochs": 80, "batch_size": 64, "learning_rate": 0.02},
        repeats=4,
        rehearsal={"requests": "asked.txt", "by_record": True},
    )
    with pytest.raises(EvensliceError, match=r'no file "asked\.txt"'):
        project.build("plan")
    Path("asked.txt").write_text("nobody")
    with pytest.raises(EvensliceError, match=r"asked\.txt names no subject"):
        project.build("plan")
    Path("asked.txt").write_text("\n".join(listed := table["id"][:60]))
    traces = project.build("results").result("traces", AFTER)
    trained = set(project.result("assignments")["id"])
    assert traces["id"].value_counts().to_dict() == dict.fromkeys(trained & set(listed), 8)
    for scope, key in [("overall", "all"), ("class", "yes"), ("group", "sex=f")]:
        auc, found = (project.metric(f"record_{m}", scope, key, AFTER) for m in ("auc", "tpr"))
        assert (auc["exact"], found["exact"]) == pytest.approx((0.5, 0.01))
        assert auc["none"] > 0.65 and found["none"] > 0.01

    (study,) = load_studies(["s", AFTER], Report(), project.folder)
    (table,) = (one for one in tables_of(study) if one.name == "trace-by-record")
    assert {row[0] for row in table.rows} == {"yes", "no", "sex=f", "sex=m"}
    # An arm that diverged has no scores, but its records were deleted all the same.
    unscored = study.rehearsed._tables["traces"]
    unscored.loc[unscored["arm"] == "exact", ["score", "score_retrained"]] = np.nan
    (table,) = by_record(study)
    for arm in ("exact", "none"):
        counts = [row[2].value for row in table.rows if row[1] == arm and row[0] in {"yes", "no"}]
        assert sum(counts) == traces["id"].nunique()
    found = project.metric("record_tpr", study=AFTER)["none"]
    assert record_roc(study).description.endswith(f"none: {found:.1%}.")
    assert trace_against_cost(study).description.startswith("The AUC by record.")
    printed = headline([study])
    assert f"After deleting {traces['id'].nunique()} subjects, a trace" in printed
    assert not re.search(r"\([\d.]+ to(?! [\d.]+\))", printed), "an interval is broken"

    project.cli("forget", "patients", entry := traces["id"].iloc[0])
    assert project.files_holding(entry.encode()) <= {
        "patients.csv",
        "asked.txt",
        "deletions",
        "receipts",
    }
