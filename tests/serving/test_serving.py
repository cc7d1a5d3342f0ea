"""The served folder, and the model that `evenslice.load` makes of it."""

import json
import pickle
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from project import SISA, Project, last_plan_key, patients, write_image
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

import evenslice
from evenslice.config.build_targets import ServedName
from evenslice.config.loading import load_settings
from evenslice.config.serve import Target
from evenslice.datasets.records.selection import load_records
from evenslice.errors import EvensliceError
from evenslice.evaluation.calibration import fit_calibration
from evenslice.evaluation.thresholds import FEWEST_RECORDS, threshold_for
from evenslice.journal.events import Applied
from evenslice.journal.history import History
from evenslice.plan.plan_inputs import PlanInputs
from evenslice.plan.planner import make_plan
from evenslice.serving import folder, model_format
from evenslice.serving.describing import reports_on

ARMS = {
    "tally": {"model": "tally"},
    "trees": {"model": {"name": "trees", "rounds": 10}, "shards": 2},
    "sisa": SISA,
}
ROWS = patients(600)
NEW = patients(60, seed=1).drop(columns="stroke")


@pytest.fixture(scope="module")
def serving(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("serving")).write_table(ROWS).configure(ARMS)
    for arm in ARMS:
        project.serve(arm, arm, **{"target": {"recall": 0.9}} if arm == "tally" else {})
    return project.build("results")


def model_of(project, name):
    return evenslice.load(project.folder / "served" / name)


@pytest.mark.parametrize("name", ARMS)
def test_a_copy_of_the_folder_answers_as_scikit_learn_users_expect(serving, name, tmp_path):
    from sklearn.inspection import permutation_importance
    from sklearn.metrics import get_scorer

    model = evenslice.load(shutil.copytree(serving.folder / "served" / name, tmp_path / "copy"))
    probabilities = model.predict_proba(NEW)
    assert list(model.classes_) == ["no", "yes"] and np.allclose(probabilities.sum(1), 1)
    assert list(model.predict(NEW)) == [
        "yes" if p >= model.threshold_ else "no" for _, p in probabilities
    ]
    assert get_scorer("roc_auc")(model, ROWS, ROWS["stroke"]) > (0.6 if name == "sisa" else 0.9)
    assert permutation_importance(model, ROWS, ROWS["stroke"], n_repeats=1).importances.shape == (
        8,
        1,
    )
    assert model.score(ROWS, ROWS["stroke"].str.upper()) == model.score(ROWS, ROWS["stroke"]) > 0
    records = NEW.to_dict("records")
    for same in (records, NEW.to_dict("list"), NEW.astype(str), NEW[NEW.columns[::-1]]):
        assert np.array_equal(model.predict_proba(same), probabilities)
    for one in (records[3], [records[3]], NEW[3:4], NEW.iloc[3]):
        assert np.allclose(model.predict_proba(one), probabilities[3:4], atol=1e-6)
    assert model.predict([]).shape == (0,)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(NEW), probabilities)


@pytest.mark.parametrize("name", ["trees", "sisa"])
def test_without_a_target_it_decides_as_its_arm_did(serving, name):
    studied = serving.result("predictions").query("arm == @name")
    rows = ROWS.set_index("id").loc[studied["id"]]
    assert list(model_of(serving, name).predict(rows)) == list(studied["predicted"])


def test_the_target_is_met_on_validation_records_and_the_report_counts_test_records(
    serving, monkeypatch
):
    monkeypatch.chdir(serving.folder)
    held_out, model = (
        serving.result("predictions").query("arm == 'tally'"),
        model_of(serving, "tally"),
    )
    held_out = held_out.assign(served=model.predict(ROWS.set_index("id").loc[held_out["id"]]))
    assert (
        held_out.query("split == 'validation' and label == 'yes'")["served"] == "yes"
    ).mean() >= 0.9
    test = held_out.query("split == 'test'")
    counts = pd.crosstab(test["label"], test["served"]).to_numpy().tolist()
    assert reports_on(["tally"])[0]["confusion"] == counts


@pytest.mark.parametrize("name", ARMS)
def test_the_folder_holds_no_ids_records_or_sums(serving, name):
    stored = serving.served_bytes(name)
    content = b"".join(stored.values())
    assert not any(entry.encode() in content for entry in ROWS["id"])
    assert str(serving.folder).encode() not in content
    parts = model_format.parts_of(stored[model_format.MODEL_FILE], name).values()
    arrays = [array for part in parts for array in safetensors.numpy.load(part)]
    assert arrays and not [array for array in arrays if "sums" in array or "optimizer" in array]
    assert sum(weight.tobytes() in content for weight in ROWS["weight"].to_numpy()) < 3


def test_trees_and_a_tally_load_without_the_heavy_libraries(serving):
    script = (
        "import evenslice, json, sys\n"
        f"rows = {NEW[:20].to_dict('records')}\n"
        "for name in ('tally', 'trees'): evenslice.load('served/' + name).predict(rows)\n"
        "print(json.dumps(list(sys.modules)))"
    )
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=serving.folder))
    assert "lightgbm" in loaded and not {"torch", "snakemake", "python_calamine", "xxhash"} & {
        *loaded
    }


def publisher(serving):
    """A function that puts one of its models into service here, as `risk`."""
    with chdir(serving.folder):
        facts = {name: folder.stored_facts(name) for name in ARMS}
    applied = Applied(**serving.journal("served")[0]["applied"])

    def publish(name):
        content = serving.served_bytes(name)[model_format.MODEL_FILE]
        folder.publish(History(writes=True), "risk", content, replace(facts[name]), applied)
        return facts[name].version

    return publish


def test_no_reader_sees_an_error_or_a_mixture_while_it_is_replaced(serving, project):
    publish, seen = publisher(serving), []
    published = {publish("tally")}
    first = evenslice.load("served/risk", follow=False)
    assert not first.is_superseded()
    Path(folder.model_file("risk")).chmod(0o664)

    def replace_often():
        """Until the reader has met 20 changes, however slow it is."""
        deadline = time.monotonic() + 30
        while sum(a != b for a, b in pairwise(seen[:])) < 20 and time.monotonic() < deadline:
            published.update([publish("tally"), publish("trees")])

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(replace_often)
        while not writer.done():
            seen.append(evenslice.load("served/risk").version)
        writer.result()
    assert set(seen) == published and len(published) == 2
    assert Path(folder.model_file("risk")).stat().st_mode & 0o777 == 0o664
    assert first.is_superseded() and len(first.predict(NEW)) == len(NEW)


def test_a_foreign_or_damaged_file_gets_a_clear_error(serving, project):
    content = serving.served_bytes("tally")[model_format.MODEL_FILE]
    with pytest.raises(EvensliceError, match="holds no served model"):
        evenslice.load("served/risk")
    (mine := Path("served/risk/model.safetensors")).parent.mkdir(parents=True)
    for broken in (content[:-9], b"", b"mine"):
        mine.write_bytes(broken)
        with pytest.raises(EvensliceError, match="is damaged"):
            evenslice.load("served/risk")
    with pytest.raises(EvensliceError, match="never overwrites"):
        publisher(serving)("tally")
    assert mine.read_bytes() == b"mine"
    with pytest.raises(EvensliceError, match='lacks the column "age"'):
        model_of(serving, "tally").predict(NEW[:1].drop(columns="age").to_dict("records"))


@pytest.mark.parametrize(
    ("served", "dataset", "message"),
    [
        ({"arm": "tres"}, {}, 'serve.risk.arm: s has no arm "tres". Did you mean "trees"'),
        ({"target": {"recall": 0.5, "precision": 0.5}}, {}, "exactly one"),
        ({}, {"validation": 0}, "serve.risk: calibrating needs validation records"),
        ({"target": {"recall": 0.8}}, {"validation": 0.02}, "setting a threshold needs 5"),
        (
            {"target": {"precision": 0.99}},
            {"label": "sex", "ignore": ["stroke"]},
            "cannot be reached",
        ),
        ({"target": {"recall": 0.8}}, {"label": "ward"}, "needs two classes"),
    ],
)
def test_what_cannot_be_served_says_why(project, served, dataset, message):
    project.write_table(ROWS).configure({"trees": ARMS["trees"]}, dataset)
    with pytest.raises(EvensliceError, match=message):
        project.serve(**{"arm": "trees"} | served)
        load_settings()
        project.build("serve")


@pytest.mark.parametrize("name", ["risk", "tr"])
def test_only_the_libraries_that_a_served_file_lists_are_in_its_key(served, name):
    inputs = PlanInputs.read(last_plan_key())
    records = load_records(inputs.records["patients"])

    def built_with(versions):
        context = inputs.context.only([ServedName(name)])
        changed = replace(inputs, context=replace(context, versions=context.versions | versions))
        return make_plan(changed, lambda _: records, stores=False).model_artifacts()[name]

    requirements = served.served_bytes(name)["requirements.txt"].decode().splitlines()[1:]
    today = built_with({})
    in_the_key = [one for one in inputs.context.versions if built_with({one: "0"}) != today]
    assert today == folder.in_service(name).facts.model_artifact
    assert sorted(in_the_key) == [line.partition("==")[0] for line in requirements]


def test_training_on_the_test_records_too(project):
    project.write_table(ROWS).configure({"tally": ARMS["tally"]})
    project.serve("tally").serve("tally", "all", train_on_test=True).build("results")
    rows = {task.samples for task in project.plan.of_kind("checkpoints").values()}
    assert max(rows) - min(rows) == len(project.result("predictions").query("split == 'test'"))
    assert [report["split"] for report in reports_on(["risk", "all"])] == ["test", "validation"]


def test_images_and_own_code_are_served_from_the_folder_alone(
    project, tmp_path_factory, monkeypatch
):
    for number in range(60):
        write_image(f"pictures/{'abc'[number % 3]}/{number}.png", number)
    Path("mine.py").write_text(
        "import torch\n\ndef net(shape, classes):\n"
        "    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 8 * 8, classes))\n"
    )
    source = {"images": "pictures", "image_size": 8, "validation": 0.3}
    project.configure({"own": {"model": "mine:net"}}, source=source).serve("own").build("results")
    paths = [path.absolute() for path in sorted(Path("pictures").rglob("*.png"))[:4]]
    expected = evenslice.predict("s", "pictures", arm="own")["predicted"][:4]
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    (project.folder / "mine.py").unlink()
    model = evenslice.load(project.folder / "served/risk", trust_code=True)
    from PIL import Image

    arrays = np.stack([np.asarray(Image.open(path)) for path in paths])
    assert list(model.predict(paths)) == list(expected)
    assert np.array_equal(model.predict_proba(arrays), model.predict_proba(paths))
    assert model.predict(arrays[0]).shape == model.predict(str(paths[0])).shape == (1,)


def test_calibration_undoes_rebalancing_and_overconfidence():
    random = np.random.default_rng(0)
    logits = random.normal(-3, 1.5, 40_000)
    labels = (random.random(len(logits)) < 1 / (1 + np.exp(-logits))).astype(int)
    skewed = 1 / (1 + np.exp(-2 * (logits + 3)))
    scores = np.stack([1 - skewed, skewed], 1)
    calibrated = fit_calibration(scores, labels, np.ones(len(labels))).apply(scores)[:, 1]
    assert np.abs(calibrated - 1 / (1 + np.exp(-logits))).mean() < 0.005


@settings(max_examples=20)
@given(st.integers(0, 1_000), st.integers(2, 6), st.sampled_from([-3, 0, 1, 40]))
def test_calibration_finds_the_least_loss_that_scipy_does(seed, classes, skill):
    """Scores may be backwards, useless or certain, and a class may have no record."""
    random = np.random.default_rng(seed)
    labels, weights = random.integers(0, max(classes - 1, 2), 60), random.integers(1, 9, 60)
    scores = softmax(random.normal(size=(60, classes)) + skill * np.eye(classes)[labels], 1)

    def loss(values):
        factors, offsets = np.split(values, 2)
        logs = log_softmax(np.log(np.maximum(scores, 1e-30)) * factors + offsets, 1)
        penalty = (
            5 * classes * factors.var() + (factors.mean() - 1) ** 2 / 2 + offsets @ offsets / 20
        )
        return penalty - weights @ logs[np.arange(60), labels] / weights.mean()

    bounds = [(1e-3, None)] * classes + [(None, None)] * classes
    least = minimize(loss, np.repeat([1.0, 0], classes), bounds=bounds).fun
    found = fit_calibration(scores, labels, weights)
    assert found.factors.min() >= 1e-3
    assert loss(np.concatenate([found.factors, found.offsets])) <= least + 1e-4


@given(st.integers(0, 1_000), st.floats(0.05, 1), st.sampled_from(["recall", "precision"]))
def test_a_threshold_meets_its_target_despite_ties(seed, level, kind):
    random = np.random.default_rng(seed)
    risks = random.integers(1, 20, 80) / 20
    truth, weights = random.random(80) < risks, random.integers(1, 4, 80).astype(float)
    threshold, shortfall = threshold_for(Target(**{kind: level}), risks, truth, weights)

    def reached(flagged):
        return weights @ (flagged & truth) / (weights @ (truth if kind == "recall" else flagged))

    if shortfall:
        best = max(reached(risks >= cut) for cut in risks if (risks >= cut).sum() >= FEWEST_RECORDS)
        assert kind == "precision" and reached(risks >= threshold) == pytest.approx(best)
        assert best < level
    else:
        assert reached(risks >= threshold) >= level - 1e-9
