import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
from PIL import Image
from project import SISA, write_image

import evenslice
from evenslice.commands.init import init
from evenslice.config.dataset import Dataset
from evenslice.config.loading import load_settings
from evenslice.datasets.images import space
from evenslice.datasets.images.listing import list_images
from evenslice.datasets.images.pixels import Square, decode_all
from evenslice.datasets.reading import read_source
from evenslice.datasets.records.building import build_records
from evenslice.datasets.unlabelled import read_unlabelled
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
    assert (decode_all(list(Path().glob("*.png")), Square(8, 3)) == grey[..., None]).all()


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


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ({"photos/again": "."}, "photos/again is a link to a folder that holds it"),
        ({"photos/cat/a": "..", "photos/cat/b": ".."}, "photos/cat/a is a link to a folder that"),
        ({"photos/cat/up": "../.."}, "is a link to a folder that holds it"),
        ({"photos/kitten": "cat"}, "photos/cat and photos/kitten are the same folder"),
        ({"photos/cat/a": "../big dog", "photos/big dog/b": "../cat"}, "are the same folder"),
    ],
)
def test_links_that_would_repeat_images_are_refused(photos, links, message):
    for link, target in links.items():
        os.symlink(target, link)
    with pytest.raises(EvensliceError, match=message):
        init("new.yaml", "photos", None, None, {})


def test_a_link_to_a_folder_outside_is_followed(photos):
    write_image("elsewhere/0.png")
    os.symlink("../elsewhere", "photos/bird")
    assert Path("photos/bird/0.png") in list_images(Path("photos"))[0]


def test_a_folder_that_cannot_be_read_is_named(photos, monkeypatch):
    def scandir(path, real=os.scandir):
        if path == "photos/cat":
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(EvensliceError, match="photos/cat cannot be read"):
        list_images(Path("photos"))


def test_skipped_files_are_named_when_reading_and_when_predicting(photos, capsys):
    for name in ("cat/scan.dcm", "cat/.DS_Store", "cat/._0.png"):
        Path("photos", name).write_bytes(b"other")
    write_image("photos/.old/0.png")
    named = '".old", "cat/notes.txt", "cat/scan.dcm". '
    init("new.yaml", "photos", None, None, {})
    assert named in capsys.readouterr().out
    description = {"layout": {"kind": "image", "shape": [8, 8, 3]}}
    with pytest.warns(evenslice.DataWarning, match=named):
        read_unlabelled(Path("photos"), Dataset(images="photos"), description)


def write_people(count=30):
    for number in range(3 * count):
        write_image(f"faces/{'ab'[number // 3 % 2]}/person{number // 3}/{number}.png", number)


def test_init_takes_the_folders_below_the_classes_for_subjects(project, capsys):
    write_people()
    shutil.copy("faces/a/person0/0.png", "faces/b/person1/copy.png")
    init("config.yaml", "faces", None, "cnn", {"image_size": 8})
    printed, settings = capsys.readouterr().out, load_settings().datasets["faces"]
    assert "are taken as subjects" in printed
    assert 'byte for byte: 1 ("a/person0/0.png", "b/person1/copy.png")' in printed
    rows = build_records(read_source(settings, 0, {}), settings, 0, ["person4"])[0].index
    assert rows["subject"].nunique() == 29 and len(rows) == 88
    assert rows["split"].nunique() == 3 and rows.groupby("subject")["split"].nunique().max() == 1


def test_an_image_outside_the_subjects_folders_is_named(project, capsys):
    write_people()
    write_image("faces/a/loose.png", 999)
    with pytest.raises(EvensliceError, match=r'whose these images are: "faces/a/loose\.png"'):
        init("config.yaml", "faces", None, "cnn", {"subject": "person"})
    init("config.yaml", "faces", None, "cnn", {})
    assert "each image is its own subject" in capsys.readouterr().out


@pytest.mark.slow
def test_images_that_would_not_fit_on_the_disk_are_not_decoded(photos):
    assert space.decoded_bytes(load_settings().datasets["patients"]) == 40 * 32 * 32 * 3
    Path("photos/cat/0.png").write_bytes(b"decoding would stop here")
    almost_full = "import shutil; u = shutil.disk_usage\n"
    almost_full += "shutil.disk_usage = lambda path: u(path)._replace(free=100_000_000)"
    photos.configure(source={"images": "photos", "image_size": 1024})
    output = photos.cli("run", "plan", status=1, before=almost_full)
    assert "40 images take 0.13 GB" in output and "Lower image_size" in output


def test_a_name_from_hugging_face_gets_timm_s(photos):
    photos.configure(source={"images": "photos"}, model="facebook/dinov2-small")
    with pytest.raises(EvensliceError, match=r"timm/vit_small_patch14_dinov2\.lvd142m"):
        load_settings()
