"""What every registered learner must do."""

import json
import subprocess
import sys

import numpy as np
import pytest
from project import Project

from evenslice.config.arm import Model, Training
from evenslice.config.learners import LEARNERS
from evenslice.learners import learner_named
from evenslice.learners.checkpoints import as_dict, recipe_in
from evenslice.learners.interface import Layout, Materials, RecipeOptions, Rows, Setup

# A model of each learner.
MODELS = {"neural": "mlp", "trees": "trees", "tally": "tally"}
pytestmark = pytest.mark.parametrize("name", LEARNERS)


def rows_of(count=300):
    """Of the three classes, the second has no row. The first number tells the others apart."""
    random = np.random.default_rng(count)
    labels = 2 * (np.arange(count) % 2)
    inputs = np.column_stack(
        [3 * labels + random.normal(size=count), random.integers(5, size=count)]
    )
    hashes = random.integers(2**63, size=count).astype(np.uint64)
    return Rows(labels, hashes, hashes, np.zeros(count, np.uint64), inputs.__getitem__)


def fitted(name, path):
    learner, training = learner_named(name), Training(batch_size=32, learning_rate=0.01)
    layout, model = Layout("table", [2], 1), Model(name=MODELS[name])
    recipe = learner.recipe(
        RecipeOptions(layout, [*"abc"], model, training, Setup(), {}, 7, 300, 2, 2_000, True)
    )
    path.write_bytes(
        learner.fit(recipe, Materials(rows_of(), validation=rows_of(50)), "key").checkpoint
    )
    return learner, recipe


def test_it_is_deterministic(name, tmp_path):
    for file in ("one", "other"):
        fitted(name, tmp_path / file)
    assert (tmp_path / "one").read_bytes() == (tmp_path / "other").read_bytes()


def test_it_comes_back_from_the_disk_and_never_predicts_an_absent_class(name, tmp_path):
    learner, recipe = fitted(name, path := tmp_path / "checkpoint")
    assert recipe_in(path.read_bytes()) == json.loads(json.dumps(as_dict(recipe)))
    assert learner.estimate(learner.read_recipe(recipe_in(path.read_bytes())), 300).samples > 0
    score, new = learner.open(path.read_bytes(), Setup()), rows_of(100)
    logits = score(new.inputs())
    assert logits.shape == (100, 3) and np.isfinite(logits).all()
    assert (logits.argmax(1) == new.labels).mean() > 0.95 and 1 not in logits.argmax(1)
    assert (score(new.inputs()[40:41]) == logits[40]).all()


def test_forgetting_equals_never_having_seen(name, project):
    """First a validation record, which only some learners hold, and then a training record."""
    project.prepare({"one": {}, "two": {"shards": 2, "slices": 2}}, model={"name": MODELS[name]})
    first = project.build("results").checkpoint_bytes()
    held_out = project.result("predictions").query("split == 'validation'")["id"].iloc[0]
    trained = project.trained_id()

    second = project.list_ids(held_out).build("train").checkpoint_bytes()
    assert (second != first) == bool(learner_named(name).validation_rows(2))
    third = project.list_ids(trained).build("train").checkpoint_bytes()
    assert third != second and third.keys() & second.keys()
    assert third == project.never_having_seen([held_out, trained]).build("train").checkpoint_bytes()


def test_planning_imports_no_torch(name, tmp_path):
    Project(tmp_path).prepare(model={"name": MODELS[name]}).build("plan")
    script = (
        "import sys; sys.modules['torch'] = None; sys.argv[1:] = 'forget patients r0001 -n'.split()"
        "\nfrom evenslice.cli import main; main()"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "This would retrain" in output
