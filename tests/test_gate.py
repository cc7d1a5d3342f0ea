"""A new export goes live only if its model is not clearly worse than the served one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from warehouse import accept, without

from evenslice.errors import EvensliceError
from evenslice.evaluation.gaps import accuracy_gap, auc_gap


def as_frame(scores):
    return pd.DataFrame({"no": -scores, "yes": scores})


def test_the_gap_has_scikit_learns_aucs_and_the_spread_of_repeated_samples():
    random, gaps = np.random.default_rng(0), []
    labels = np.repeat(["no", "yes"], [160, 40])
    for _ in range(150):
        before = ((labels == "yes") + random.normal(size=200)).round(1)
        after = (before + random.normal(size=200)).round(1)
        gaps.append(gap := auc_gap(labels, as_frame(before), as_frame(after)))
    assert [gap.before, gap.after] == pytest.approx(
        [roc_auc_score(labels, s) for s in (before, after)]
    )
    spread = np.std([one.before - one.after for one in gaps])
    assert np.mean([one.error for one in gaps]) == pytest.approx(spread, rel=0.15)


def test_a_class_that_the_new_model_lacks_is_a_clear_loss():
    labels = np.repeat(["a", "b", "c"], 30)
    before = pd.get_dummies(labels, dtype=float)
    assert not auc_gap(labels, before, before).is_clear
    assert auc_gap(labels, before, before[["a", "b"]]).is_clear


def test_a_threshold_that_flags_nobody_is_a_clear_loss():
    labels = np.repeat(["no", "yes"], [500, 40])
    gap = accuracy_gap(labels, labels, np.full(540, "no"))
    assert (gap.before, gap.after, gap.is_clear) == (1, 0.5, True)
    assert not accuracy_gap(labels, labels, np.roll(labels, 2)).is_clear


def test_a_worse_model_is_held_back_while_a_request_goes_on(served):
    """No label changes and no cell is blank, so only the model can show it."""
    del served.config["serve"]["tr"]
    entry, table = served.trained_id(), served.table
    served.save().write_table(table.assign(age=table["age"].to_numpy()[::-1]))
    answer = served.ask("forget", "patients", entry)
    assert answer["finished"] and "clearly worse model than served/risk" in answer["stderr"]
    assert [one["outcome"] for one in served.journal("export")] == ["accepted", "held"]
    held = served.served_bytes()
    served.write_table(without(table, [entry])).build("serve")
    assert served.served_bytes() == held and not served.trained


@pytest.mark.slow
def test_nothing_is_left_of_a_held_export_and_it_can_be_allowed(served):
    before, table = (served.served_bytes(), served.checkpoint_bytes()), served.table
    broken = table.assign(age=table["age"].to_numpy()[::-1], weight=table["weight"] + 0.00001)
    assert "--allow-worse" in served.write_table(broken).cli("run", "serve", status=1)
    assert (served.served_bytes(), served.checkpoint_bytes()) == before
    assert not served.files_holding(np.float64(broken["weight"].round(5)[0]).tobytes())
    assert served.ask("status", "patients")["held_back_since"]
    served.cli("run", "serve", "--allow-worse")
    assert served.served_bytes() == served.never_having_seen([]).build("serve").served_bytes()


def test_a_rare_class_cannot_vanish_within_the_share_of_all_records(served):
    table = served.table
    rare = table.index[table["stroke"] == "yes"][:40]
    served.write_table(table.assign(stroke=table["stroke"].mask(table.index.isin(rare))))
    with pytest.raises(EvensliceError, match=r'40 of the \d+ records that were "yes"'):
        accept()


def with_wrong_ages(table):
    return table.assign(age=table["age"].to_numpy()[::-1])


@pytest.mark.slow
def test_a_worse_model_is_held_back_though_the_served_one_s_facts_are_lost(served):
    shutil.rmtree("artifacts/_run/served")
    served.write_table(with_wrong_ages(served.table))
    assert "clearly worse" in served.cli("run", "serve", status=1)


@pytest.mark.slow
def test_no_other_config_or_dataset_lets_a_worse_model_in(served):
    datasets, studies = served.config["datasets"], served.config["studies"]
    Path("trial.yaml").write_text(json.dumps({"datasets": datasets, "studies": studies}))
    datasets["wards"] = datasets["patients"] | {"label": "ward", "features": ["weight"]}
    studies["w"] = {"dataset": "wards", "arms": {"tally": {"model": "tally"}}}
    served.config["serve"] = {
        "risk": served.config["serve"]["risk"],
        "w": {"study": "w", "arm": "tally"},
    }
    before = served.save().build("serve").served_bytes()
    served.write_table(with_wrong_ages(served.table)[1:])
    assert "Only a run of config.yaml" in served.cli("run", "plan", "--configfile", "trial.yaml")
    assert "same source as patients" in served.cli("run", "serve", status=1)
    assert served.served_bytes() == before


# The request comes between reading the export and trying it.
MEANWHILE = """
from evenslice.steps import exports
from evenslice.journal.events import Requested
from evenslice.journal.history import History
judge = exports.judge_export
def late(job):
    if not History.writer().requests:
        open("deletions/patients.txt", "a").write("{entry}\\n")
        History.writer().record(Requested(dataset="patients", ids=["{entry}"]))
    judge(job)
exports.judge_export = late
"""


@pytest.mark.slow
def test_a_request_that_comes_while_an_export_is_tried_is_carried_out(served):
    record = served.trained_record()
    served.list_ids().write_table(served.table.assign(risk=1))
    served.cli("run", "serve", before=MEANWHILE.format(entry=record["id"]))
    assert served.receipts() and not served.traces_of(record)
