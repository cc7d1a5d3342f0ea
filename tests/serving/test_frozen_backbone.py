"""A served tally on a frozen backbone's features."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from project import Project, write_image

import evenslice

pytestmark = pytest.mark.slow
# The tests' processes have imported torch already, so this stands in for its absence.
WITHOUT_THE_BACKBONE = "import sys; sys.modules['evenslice.learners.backbone'] = None"


@pytest.fixture(scope="module")
def served_once(tmp_path_factory):
    import safetensors.torch
    import timm
    import torch

    project = Project(tmp_path_factory.mktemp("frozen"))
    for number in range(60):
        write_image(project.folder / f"photos/{'ab'[number % 2]}/{number}.png", number, (32, 32))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        weights = timm.create_model("test_resnet").state_dict()
    safetensors.torch.save_file(weights, project.folder / "w.safetensors")
    model = {"name": "timm/test_resnet", "frozen": True, "weights": "w.safetensors"}
    source = {"images": "photos", "image_size": 32, "validation": 0.3}
    project.configure({"tally": {"model": "tally"}}, source=source, model=model)
    project.config["compute"] = {"precision": "fp32"}  # the same on every processor
    return project.serve("tally").build("serve")


@pytest.fixture
def served(served_once, project):
    shutil.copytree(served_once.folder, project.folder, dirs_exist_ok=True)
    project.config = served_once.config
    return project


def features_and_model(project):
    (features,) = Path("artifacts/patients/features").glob("*.arrow")
    return features.name, features.read_bytes(), project.served_bytes()


def test_a_deletion_needs_no_backbone_and_equals_a_first_run(served):
    before = features_and_model(served)
    served.cli("forget", "patients", "a/0.png", "b/1.png", "a/2.png", before=WITHOUT_THE_BACKBONE)
    forgotten = features_and_model(served)
    Path("artifacts").rename("earlier")
    Path("served").rename("served-earlier")
    assert features_and_model(served.build("serve")) == forgotten != before


def test_an_export_with_no_new_photo_is_judged_without_the_backbone(served):
    before = served.served_bytes()
    Path("photos/a/0.png").rename("photos/b/0.png")
    served.cli("run", "serve", before=WITHOUT_THE_BACKBONE)
    assert served.served_bytes() != before


def test_one_photo_alone_gets_nearly_the_answer_that_it_gets_in_a_batch(served):
    model, photos = evenslice.load("served/risk"), sorted(Path("photos").rglob("*.png"))
    together = model.predict_proba(photos)
    assert np.array_equal(model.predict_proba(photos[5:14]), together[5:14])
    alone = np.concatenate([model.predict_proba(photo) for photo in photos])
    np.testing.assert_allclose(alone, together, atol=1e-3)
