import numpy as np
import pandas as pd
import pytest
from project import SISA

import evenslice
from evenslice.evaluation.clusters import Clusters
from evenslice.evaluation.ensemble import aggregate
from evenslice.evaluation.fairness import fairness_metrics
from evenslice.evaluation.judging import Comparison
from evenslice.evaluation.repair import best_offsets
from evenslice.evaluation.selection import select
from evenslice.evaluation.served import few_records


def rows_of(counts):
    """From {"<group><label><predicted>": how many}."""
    rows = [list(kind) for kind, count in counts.items() for _ in range(count)]
    return pd.DataFrame(rows, columns=["group:sex", "label", "predicted"])


def test_softmax_and_vote_can_disagree():
    logits = np.log([[[0.4, 0.6]], [[0.4, 0.6]], [[0.99, 0.01]]])
    assert aggregate(logits, "softmax")[0] == pytest.approx([1.79 / 3, 1.21 / 3])
    assert aggregate(logits, "vote")[0] == pytest.approx([1 / 3, 2 / 3], abs=1e-5)


def test_fairness_against_counts_by_hand():
    rows = rows_of({"myy": 8, "myn": 2, "mny": 3, "mnn": 7, "fyy": 2, "fyn": 3, "fny": 1, "fnn": 9})
    found = {m.metric: m.value for m, _ in fairness_metrics(rows, "group:sex", "m", "y")}
    assert found == pytest.approx(
        {
            "statistical_parity_difference": 3 / 15 - 11 / 20,
            "equal_opportunity_difference": 2 / 5 - 8 / 10,
            "average_odds_difference": (2 / 5 - 8 / 10 + 1 / 10 - 3 / 10) / 2,
        }
    )


def test_an_undefined_difference_says_why():
    found = list(fairness_metrics(rows_of({"myy": 2, "mnn": 2, "fnn": 2}), "group:sex", "m", "y"))
    assert found[0][0].value == -0.5
    assert np.isnan(found[1][0].value)
    assert found[1][1] == "the unprivileged group has no record with the favourable label"


@pytest.mark.slow
@pytest.mark.parametrize("records_a_subject", [1, 5])
def test_the_noise_of_a_contrast_is_its_spread_over_fresh_subjects(records_a_subject):
    """An arm gets all of a subject's records right, or all of them wrong."""
    people, random, found = rows_of({"mnn": 400, "myy": 150}), np.random.default_rng(0), []
    rates = np.where(people["label"] == "y", 0.4, 0.1)
    subjects = np.repeat(range(len(people)), records_a_subject)
    for _ in range(100):
        comparison, hardness = (
            Comparison(people.iloc[subjects], subjects),
            random.random(len(rates)),
        )
        for_b = np.where(random.random(len(rates)) < 0.8, hardness, 1 - hardness)
        comparison.add("a", (hardness < rates)[subjects])
        comparison.add("b", (for_b < rates)[subjects])
        found.append(comparison.contrasts())
    by_measure = pd.concat(found).query("arm < other").groupby("measure")
    spreads = by_measure["difference"].std()
    assert by_measure["noise"].mean().tolist() == pytest.approx(spreads.tolist(), rel=0.2)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_moved_threshold_undoes_the_prior(classes):
    """The logits are the true ones under a long-tailed prior."""
    random, trained = np.random.default_rng(0), 10_000 // 10 ** np.arange(classes)
    labels = np.repeat(range(classes), 4_000)
    evidence = 2 * random.normal(2 * np.eye(classes)[labels])
    offsets = best_offsets(evidence + np.log(trained), labels, trained)
    assert np.ptp(offsets + np.log(trained)) < 0.6
    assert best_offsets(evidence[:10], labels[:10], trained) is None


def test_a_note_on_few_records_reads_well_for_none():
    assert [few_records(n).split()[:2] for n in (0, 1, 7)] == [
        ["No", "validation"],
        ["Only", "one"],
        ["Only", "7"],
    ]


def test_the_two_selection_rules_can_disagree():
    rows = rows_of({"mnn": 8, "fyy": 2})
    predicted = [np.array(["n"] * 10), np.array(["n"] * 5 + ["y"] * 5)]
    assert select(rows, predicted)["chosen"] == {"mean": 0, "worst-group": 1}


def test_what_the_small_cluster_caught():
    training = rows_of({"myy": 6, "fyy": 4}).assign(id=list("abcdefghij"))
    history = training.assign(loss_0=[9, 0, 0, 0, 0, 0, 9, 9, 0, 0])
    caught = Clusters.of([history], ["y"]).catch(training)
    assert caught == {"records": 10, "small": 3, "precision": 2 / 3, "recall": 2 / 4}


def test_metrics_follow_from_the_predictions(project):
    project.prepare(dataset={"groups": ["sex"]}, training={"learning_rate": 0.05}).build("results")
    test = project.result("predictions").query("split == 'test'").merge(project.table)
    wrong = test["label"] != test["predicted"]
    assert 0 < wrong.mean() < 0.5
    assert project.metric("balanced_error").item() == wrong.groupby(test["label"]).mean().mean()
    assert project.metric("error", "group", "sex=f").item() == wrong[test["sex"] == "f"].mean()
    worst = 1 - wrong.groupby([test["label"], test["sex"]]).mean().max()
    assert project.metric("worst_group_accuracy").item() == pytest.approx(worst)


def test_predict_agrees_with_the_study_whatever_else_is_in_the_batch(project):
    """With dropout, so evaluation in train mode would show."""
    arm = SISA | {"model": {"dropout": 0.5}, "grid": {"learning_rate": [1e-6, 0.05]}}
    project.prepare({"a": arm}, repeats=2).build("results")
    stored = project.result("predictions").query("repeat == 1 and selected_by == 'mean'")[:7]
    records = stored[["id"]].merge(project.table).drop(columns="stroke")
    found = evenslice.predict("s", records, arm="a", repeat=1)
    assert found["id"].tolist() == stored["id"].tolist()
    np.testing.assert_allclose(found["probability_yes"], stored["probability_yes"], atol=1e-6)
    assert len(evenslice.predict("s", records.assign(ward="unseen", age=None), arm="a")) == 7
    with pytest.raises(evenslice.EvensliceError, match='lacks the column "age"'):
        evenslice.predict("s", records.drop(columns="age"), arm="a")
