from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
from PIL import Image
from project import SISA, write_image

import evenslice
from evenslice.datasets.images.pixels import decode_all
from evenslice.errors import EvensliceError


@pytest.fixture
def photos(project):
    for number in range(40):
        name = (
            f"photos/{['cat', 'big dog'][number % 2]}/{number}.{['png', 'jpg', 'webp'][number % 3]}"
        )
        write_image(name, number, (20 + number, 30))
    Path("photos/cat/notes.txt").write_text("not an image")
    return project.configure(source={"images": "photos", "image_size": 32})


def test_modes_and_exif_rotation_give_the_same_pixels(project):
    grey = np.random.default_rng(0).integers(0, 256, (8, 8), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save("turned.png", exif=exif)
    Image.fromarray(grey.astype(np.uint16) * 257).save("deep.png")
    for mode in ("L", "P", "RGB", "RGBA"):
        Image.fromarray(grey).convert(mode).save(f"{mode}.png")
    assert (decode_all(list(Path().glob("*.png")), 8, 3) == grey[..., None]).all()


@pytest.mark.slow
def test_strays_are_counted_and_a_removed_image_is_forgotten(photos):
    gone = photos.build().trained_id()
    assert "Files skipped because they are not images: 1." in photos.page
    Path("photos", gone).unlink()
    photos.cli("run")
    assert photos.receipts()[0]["ids"] == [gone]
    assert photos.files_holding(gone.encode()) == {"receipts"}
    predicted = evenslice.predict("s", "photos", arm="sisa")
    assert len(predicted) == 39 and "probability_big dog" in predicted


def test_a_corrupt_image_is_named(photos):
    Path("photos/cat/0.png").write_bytes(Path("photos/cat/0.png").read_bytes()[:200])
    with pytest.raises(EvensliceError, match=r"photos/cat/0\.png is a damaged image"):
        photos.build()


@pytest.mark.parametrize("frozen", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_pretrained_backbone_forgets_exactly_and_predicts(photos, frozen):
    weights = timm.create_model("test_resnet").state_dict()
    safetensors.torch.save_file(weights, photos.folder / "weights.safetensors")
    model = {"name": "timm/test_resnet", "weights": "weights.safetensors", "frozen": frozen}
    source = photos.config["datasets"]["patients"]
    gone = photos.configure({"a": SISA}, source=source, model=model).build("results").trained_id()
    forgotten = photos.list_ids(gone).build("results").checkpoint_bytes()

    stored = photos.result("predictions")
    found = stored[["id"]].merge(evenslice.predict("s", "photos", arm="a"))
    np.testing.assert_allclose(found["probability_cat"], stored["probability_cat"], atol=1e-3)
    Path("photos", gone).unlink()
    Path("artifacts").rename("earlier")
    assert photos.build("train").checkpoint_bytes() == forgotten
