"""A new export goes live only if its model is not clearly worse than the served one."""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from project import ROOT
from scipy.special import expit
from sklearn.metrics import log_loss, precision_score, recall_score, roc_auc_score
from warehouse import accept, without

from evenslice.errors import EvensliceError
from evenslice.evaluation.gaps import Answers, accuracy_gap, auc_gap, calibration_gap
from evenslice.evaluation.nights import add_quality
from evenslice.evaluation.quality import quality_of
from evenslice.evaluation.regression import Evidence, compare
from evenslice.exports.gate import doubt_about_labels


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
    assert not auc_gap(labels, before, before).is_clear(3)
    assert auc_gap(labels, before, before[["a", "b"]]).is_clear(3)


def test_a_threshold_that_flags_nobody_is_a_clear_loss():
    labels = np.repeat(["no", "yes"], [500, 40])
    gap = accuracy_gap(labels, labels, np.full(540, "no"))
    assert (gap.before, gap.after, gap.is_clear(3)) == (1, 0.5, True)
    assert not accuracy_gap(labels, labels, np.roll(labels, 2)).is_clear(3)


@dataclass
class Export:
    """Validation records with two features, and the best model of them, which needs no fitting."""

    # The share of labels that are drawn at random, and what is added to every log-odds.
    shuffled: float = 0
    shift: float = 0
    # Whose labels are inverted: a small group's, or everybody's.
    inverted: str = ""
    # Whether the second feature is lost, or gives the label away.
    second: str = "sound"
    size: int = 4000

    def records(self):
        draws = np.random.default_rng(0).random((self.size, 6))
        first, second = (6 * draws[:, :2] - 3).T
        truth = draws[:, 2] < expit(first + second / 2 - 1.5 + self.shift)
        truth = np.where(draws[:, 3] < self.shuffled, draws[:, 4] < 0.3, truth)
        region = np.where(draws[:, 5] < 0.02, "isles", "main")
        truth ^= self.is_inverted(region)
        second = {"sound": second, "lost": second[::-1], "leak": 6.0 * truth - 3}[self.second]
        rows = pd.DataFrame({"id_hash": range(self.size), "group:region": region})
        return rows.assign(label=np.where(truth, "yes", "no"), first=first, second=second)

    def is_inverted(self, region):
        return (region == self.inverted) | (self.inverted == "all")

    def answers_on(self, export):
        rows = export.records()
        weight = {"sound": 0.5, "lost": 0, "leak": 3}[self.second]
        risks = expit(rows["first"] + weight * rows["second"] - 1.5 + self.shift).to_numpy()
        risks = (1 - self.shuffled) * risks + self.shuffled * 0.3
        risks = np.where(self.is_inverted(rows["group:region"]), 1 - risks, risks)
        predicted = np.where(risks >= np.quantile(risks, 0.6), "yes", "no")
        chances = pd.DataFrame({"no": 1 - risks, "yes": risks})
        return Answers(rows, np.ones(len(rows)), predicted, chances)


def judged(*exports, waived=(), version="new"):
    """The finding on the last export, after all the others have gone live."""
    *past, new = exports
    nights, last = [], past[-1]
    for at, export in enumerate(past):
        nights.append({"date": f"night {at}", "version": f"v{at}", "waived": at in waived})
        add_quality(nights[-1], quality_of(export.answers_on(export), "yes", export.size), None)
    answers = [model.answers_on(records) for records in (last, new) for model in (last, new)]
    return compare(Evidence(*answers, version, new.size, nights))


SOUND = Export()


def test_the_figures_are_scikit_learns():
    answers = SOUND.answers_on(SOUND)
    answers.weights = weights = np.where(answers.labels == "yes", 1.0, 3.0)
    truth, risks = answers.labels == "yes", answers.probabilities["yes"]
    for positive, how in ("yes", {"pos_label": "yes"}), (None, {"average": "macro"}):
        quality = quality_of(answers, positive, 1)
        assert quality["auc"]["value"] == pytest.approx(roc_auc_score(truth, risks))
        for key, score in ("recall", recall_score), ("precision", precision_score):
            expected = score(answers.labels, answers.predicted, sample_weight=weights, **how)
            assert quality[key]["value"] == pytest.approx(expected)
    even = np.full(len(truth), np.average(truth, weights=weights))
    own, plain = (log_loss(truth, one, sample_weight=weights) for one in (risks, even))
    gap = calibration_gap(answers.labels, weights, answers.probabilities, answers.probabilities)
    assert gap.before == pytest.approx(1 - own / plain)


def test_a_decay_is_stopped_though_no_night_is_clearly_worse_than_the_last():
    decay = [Export(shuffled=night / 40) for night in range(5)]
    assert not judged(*decay[:2]).worse and not judged(*decay[-2:]).worse
    assert judged(*decay).worse.since == "night 0"
    assert not judged(*decay, waived=[2]).worse
    assert judged(Export(shuffled=0.7), *decay, waived=[0]).worse.since == "night 1"


def test_a_loss_that_no_export_caused_does_not_hold_back_the_next():
    worse = Export(shuffled=0.2)
    assert not judged(SOUND, SOUND, worse, replace(worse, size=4040)).worse
    assert judged(SOUND, SOUND, worse, replace(worse, shuffled=0.24)).worse


def test_wrong_labels_in_a_small_group_are_held_back():
    assert judged(SOUND, Export(inverted="isles")).worse.among == "region=isles"


def test_risks_in_the_right_order_and_of_the_wrong_size_are_held_back():
    assert "probabilities" in judged(SOUND, Export(shift=1.5)).worse.measure


@pytest.mark.parametrize("fault", [Export(shuffled=0.7), Export(second="lost")])
def test_a_fault_is_held_back_and_its_repair_is_not(fault):
    assert judged(SOUND, fault).worse
    found = judged(SOUND, fault, replace(SOUND, size=4040), waived=[1])
    assert found.is_a_repair and not found.worse


@pytest.mark.parametrize("fault", [Export(inverted="all"), Export(second="leak")])
def test_an_export_that_only_looks_better_is_no_repair(fault):
    assert judged(SOUND, fault).worse
    assert judged(SOUND, Export(shuffled=0.4), fault, waived=[1]).worse


def test_other_units_are_no_repair_though_the_model_in_service_copes_with_them():
    last = SOUND.answers_on(SOUND)
    risks = last.probabilities["yes"] ** 1.1
    coping = replace(last, probabilities=pd.DataFrame({"no": 1 - risks, "yes": risks}))
    lost = Export(second="lost").answers_on(SOUND)
    assert compare(Evidence(last, lost, coping, last, "new", SOUND.size, [])).worse


def test_an_earlier_model_can_come_back_unless_it_needed_a_waiver():
    inverted = Export(inverted="all")
    assert judged(SOUND, inverted, SOUND, waived=[1], version="v0").is_a_repair
    assert judged(SOUND, inverted, SOUND, inverted, waived=[1], version="v1").worse


@pytest.mark.parametrize(
    ("lost", "gained", "class_sizes", "doubt"),
    [
        (24, 1, (300, 3_000), '"yes" has shrunk by 8%'),
        (12, 0, (300, 3_000), None),  # under a twentieth
        (60, 42, (300, 3_000), None),  # within chance, as when labels come and go
        (0, 600, (300, 3_000), None),  # late outcomes
        (24, 3, (300, 30_000), None),  # each of the three stands for ten records
        (120, 120, (300, 3_000), '40% of the records that were "yes"'),
    ],
)
def test_a_rare_class_that_loses_its_labels_is_in_doubt(lost, gained, class_sizes, doubt):
    was = pd.Series(["yes"] * 300 + ["no"] * 3_000, dtype="str")
    now = was.str.upper()
    now[:lost], now[300 : 300 + gained] = "no", "yes"
    found = doubt_about_labels(was, now, pd.Series(class_sizes, ["yes", "no"]))
    assert doubt in found if doubt else found is None


def with_shuffled_labels(table):
    return table.assign(stroke=table["stroke"].to_numpy()[::-1])


@pytest.mark.slow
def test_the_way_back_from_a_bad_night_works_as_the_docs_give_it(served):
    page = (ROOT / "docs/guides/serving.md").read_text()
    recipe = re.search(r"### The way back.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    status, restore, run = (line.partition("#")[0].split() for line in recipe.splitlines())
    good, entry = served.table, served.trained_id()
    Path("backup").mkdir()
    shutil.copy("patients.csv", "backup")
    served.write_table(with_shuffled_labels(good))
    assert "another label" in served.cli("run", "serve", status=1)
    served.cli("run", "serve", "--allow-worse")
    served.cli("forget", "patients", entry)
    first, bad = served.ask(*status[1:])["nights"]["tr"]
    assert bad["waived"] and bad["auc"] < 0.7 < first["auc"]

    subprocess.run(restore, check=True)
    served.cli(*run[1:])
    served.table = good
    assert (
        served.served_bytes()
        == served.never_having_seen([entry]).build_once("serve").served_bytes()
    )


@pytest.mark.slow
def test_a_floor_holds_back_a_first_model_and_an_export_but_no_deletion(served):
    served.serve("tally", "strict", floor={"auc": 0.5, "precision": 0.999})
    said = served.cli("run", "serve", status=1)
    assert re.search(r"serve.strict: floor: .* precision is 0.\d+, and the floor is 0.999", said)
    assert "AUC" not in said and not Path("served/strict").exists()

    del served.config["serve"]["strict"]
    served.config["serve"]["risk"]["floor"] = {"recall": 1}
    before, record = served.save().served_bytes(), served.trained_record()
    served.write_table(served.table.assign(risk=1))
    answer = served.ask("forget", "patients", record["id"])
    assert answer["finished"] and "served all the same" in answer["stderr"]
    assert served.served_bytes() != before and not served.traces_of(record)
    assert [one["outcome"] for one in served.journal("export")] == ["accepted", "held"]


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
    assert served.served_bytes() == served.never_having_seen([]).build_once("serve").served_bytes()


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
