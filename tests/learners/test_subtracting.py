"""Trees and the tally in the pipeline, and the shortcut that subtracts records."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch
import timm
from project import patients, write_image
from sklearn.metrics import average_precision_score, roc_auc_score

import evenslice
from evenslice.config.loading import validate
from evenslice.errors import EvensliceError
from evenslice.plan.training_facts import TrainingFacts

TALLY = {"tally": {"model": "tally"}}


def rows_summed(project):
    """By the latest fit: its samples, less the validation records."""
    (path,) = project.result("checkpoints")["path"]
    validation = project.result("predictions").query("split == 'validation'")
    return TrainingFacts.of(path).samples - len(validation)


def equals_a_first_run(project, gone=()):
    (path,) = project.result("checkpoints")["path"]
    shutil.rmtree(project.folder / "never", ignore_errors=True)
    fresh = project.never_having_seen(gone).build("train")
    return Path(path).read_bytes() == (fresh.folder / path).read_bytes()


@pytest.mark.parametrize("groups", [[], ["sex"]])
@pytest.mark.slow
def test_a_deletion_subtracts_an_append_adds_and_an_edit_does_both(project, groups):
    table = patients(900)
    project.write_table(table[:880]).configure(TALLY, {"groups": groups}).build("results")
    first, second, third = project.result("assignments")["id"][:3]
    assert rows_summed(project) > 500
    assert project.ask("forget", "patients", first)["work"]["share"] < 0.2
    assert rows_summed(project) == 0 and equals_a_first_run(project, [first])

    project.write_table(table).build("results")
    assert 0 < rows_summed(project) <= 20 and equals_a_first_run(project, [first])

    table.loc[table["id"] == second, "weight"] += 9
    project.write_table(table[table["id"] != third]).build("results")
    assert rows_summed(project) == 1 and equals_a_first_run(project, [first])
    assert len(project.checkpoints()) == 1 and not list(Path().glob("artifacts/*/starts/*"))


@pytest.mark.parametrize("mishap", ["damaged sums", "a column moves", "other groups"])
@pytest.mark.slow
def test_sums_that_cannot_be_trusted_are_made_afresh(project, mishap):
    gone = (
        project.write_table(patients(400))
        .configure(TALLY, {"groups": ["sex"]})
        .build("results")
        .trained_id()
    )
    if mishap == "damaged sums":
        path = project.checkpoints()[0]
        path.write_bytes(path.read_bytes()[:-1] + b"\x7f")
    elif mishap == "a column moves":
        project.write_table(pd.concat([project.table, patients(1_200)[400:].assign(weight=1e4)]))
    else:
        Path("schemas/patients.yaml").unlink()
        project.configure(TALLY, {"groups": ["ward"]})
    project.list_ids(gone).build("results")
    assert rows_summed(project) == len(project.result("assignments"))
    assert equals_a_first_run(project, [gone])


@pytest.mark.slow
def test_a_tally_takes_the_study_s_frozen_backbone(project):
    for number in range(40):
        write_image(f"photos/{number % 2}/{number}.png", number, (32, 32))
    safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), "w.safetensors")
    model = {"name": "timm/test_resnet", "weights": "w.safetensors", "frozen": True}
    source = {"images": "photos", "image_size": 32}
    gone = project.configure(TALLY, source=source, model=model).build("results").trained_id()
    forgotten = project.list_ids(gone).build("results").checkpoint_bytes()
    assert rows_summed(project) == 0 and len(evenslice.predict("s", "photos", arm="tally")) == 40
    Path("photos", gone).unlink()
    Path("artifacts").rename("earlier")
    assert project.build("train").checkpoint_bytes() == forgotten


@pytest.mark.slow
def test_the_measures_that_users_choose_by(project):
    arms = TALLY | {"trees": {}, "sliced": {"shards": 3, "slices": 4}}
    project.write_table(patients(600)).configure(
        arms, model={"name": "trees"}, rehearsal={"requests": 5}
    )
    project.config["report"] = {"requests_at_once": 1_000}
    project.save().build()
    test = project.result("predictions").query("arm == 'trees' and split == 'test'")
    truth, risk = test["label"] == "yes", test["probability_yes"]
    assert project.metric("auc")["trees"] == roc_auc_score(truth, risk) > 0.9
    assert project.metric("average_precision")["trees"] == average_precision_score(truth, risk)
    assert (
        project.metric("recall", "class", "yes")["trees"]
        == (test["predicted"][truth] == "yes").mean()
    )

    checkpoints = project.result("checkpoints").query("arm == 'sliced'")
    assert checkpoints["slice"].tolist() == [0, 0, 0] and "Slices gain nothing" in project.page
    assert project.metric("deletion_cost")["sliced"] == pytest.approx(1 / 3, abs=0.02)
    every_shard = sum(TrainingFacts.of(path).seconds for path in checkpoints["path"])
    assert project.metric("deletion_seconds")["sliced"] == pytest.approx(every_shard)
    assert project.metric("rehearsal_cost", study="s-rehearsed")["tally"] < 0.2


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"model": "trees", "methods": ["focal"]}, "focal does not work with trees"),
        ({"model": "tally", "methods": ["costs"]}, "costs does not work with tally"),
        ({"model": "trees", "grid": {"epochs": [1, 2]}}, "epochs is for neural models"),
        ({"model": {"name": "mlp", "leaves": 4}}, "applies only to trees"),
    ],
)
def test_what_a_learner_cannot_do_is_refused_by_name(project, arm, message):
    with pytest.raises(EvensliceError, match=message):
        validate(project.configure({"a": arm}).config)


def test_too_many_strata_for_a_tally_are_refused_before_any_training(project):
    table = patients(12_000).assign(stroke=[f"c{number % 101}" for number in range(12_000)])
    table["ward"] = [f"w{number % 100}" for number in range(12_000)]
    with pytest.raises(EvensliceError, match=r"arms\.tally: model: tally .* has room for"):
        project.write_table(table).configure(TALLY, {"groups": ["ward"]}).build("plan")
