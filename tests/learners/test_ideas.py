"""The plug-ins that come with the preset `open-questions`."""

import runpy
import shutil
from types import SimpleNamespace

import pytest
import torch
from project import ROOT, patients, write_image

IDEAS = ROOT / "workflow/presets/open_questions.py"
PLUG_INS = runpy.run_path(str(IDEAS))


def stage_of(inputs, labels):
    return SimpleNamespace(
        inputs=torch.tensor(inputs)[:, None],
        labels=torch.tensor(labels),
        classes=2,
        generator=lambda purpose: torch.Generator().manual_seed(0),
    )


@pytest.mark.parametrize(("keep", "kept"), [("typical", {0, 1, 2}), ("hard", {3, 4, 5})])
def test_thinning_keeps_one_end_of_the_majority_and_all_of_a_small_class(keep, kept):
    stage = stage_of([0.0, 1, 2, 3, 4, 5, 8, 9], [0, 0, 0, 0, 0, 0, 1, 1])
    rows = PLUG_INS["Thin"](keep, share=0.5).resample(torch.arange(8), stage)
    assert set(rows.tolist()) == kept | {6, 7}


def test_the_curriculum_goes_from_the_true_shares_to_equal_ones():
    stage, state, shares = stage_of([0.0] * 100, [0] * 90 + [1] * 10), {}, []
    for _ in range(3):
        method = PLUG_INS["Curriculum"]([0, 0.5, 1])
        method.state = state
        shares.append(stage.labels[method.reorder(torch.zeros(10_000), stage)].float().mean())
    assert shares == pytest.approx([0.1, 0.25, 0.5], abs=0.02)


@pytest.mark.slow
def test_forgetting_equals_never_having_seen(project):
    table = patients(60)[["id", "stroke"]].assign(split=["train"] * 52 + ["test"] * 8)
    table["path"] = [str(project.folder / f"images/{name}.png") for name in table["id"]]
    for number, path in enumerate(table["path"]):
        write_image(path, number)
    methods = {
        "typical": {"open_questions:Thin": {"keep": "typical"}},
        "hard": {"open_questions:Thin": {"keep": "hard"}},
        "curriculum": {"open_questions:Curriculum": {"balance": [0, 1]}},
    }
    arms = {name: {"slices": 2, "methods": [method]} for name, method in methods.items()}
    source = {"images": "patients.csv", "label": "stroke", "id": "id", "split": "split"}
    shutil.copy(IDEAS, project.folder)
    project.write_table(table).configure(arms, {"image_size": 8}, source).build("results")

    # A record of the last slice, so that each arm resumes from a checkpoint that it keeps.
    forgotten, before = project.trained_id(), project.checkpoint_bytes()
    after = project.list_ids(forgotten).build("train").checkpoint_bytes()
    assert len(before.keys() & after.keys()) == len(after) / 2 == len(arms)
    never = project.never_having_seen([forgotten])
    shutil.copy(IDEAS, never.folder)
    assert never.build("train").checkpoint_bytes() == after
