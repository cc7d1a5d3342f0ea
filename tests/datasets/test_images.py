import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import xxhash
from PIL import Image
from project import SISA, write_image

import evenslice
from evenslice.commands.init import init
from evenslice.config.dataset import Dataset
from evenslice.config.loading import load_settings
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.images.listing import list_images
from evenslice.datasets.images.pixels import Square, decode_all
from evenslice.datasets.reading import read_source
from evenslice.datasets.records.building import build_records
from evenslice.datasets.records.storage import Stored
from evenslice.datasets.sources import digests
from evenslice.datasets.unlabelled import read_unlabelled
from evenslice.errors import EvensliceError
from evenslice.store import files, locations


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
        next(read_unlabelled(Path("photos"), Dataset(images="photos"), description))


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


def test_no_path_or_hash_of_a_single_image_is_remembered(photos, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_NS", -(10**9))
    photo, settings = "photos/cat/0.png", Dataset(images="photos")
    digest, status = xxhash.xxh3_128_hexdigest(Path(photo).read_bytes()), os.stat(photo)
    entry = [[status.st_size, status.st_mtime_ns, status.st_ctime_ns], digest]
    files.write_json(digests.FILE, {"files": {photo: entry}})  # as release 0.3 wrote it
    digests.Digests().save()
    assert photo not in Path(digests.FILE).read_text()

    first = fingerprint(settings, digests=(known := digests.Digests()))
    known.save()
    assert not photos.files_holding(b"0.png") | photos.files_holding(digest.encode())
    with monkeypatch.context() as patch:
        patch.delattr(locations, "file_digest")
        assert fingerprint(settings) == first
    write_image(photo, 99)
    assert fingerprint(settings) != first


SETTLED = "from evenslice.datasets.sources import digests; digests.SETTLED_NS = -10**9"


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["folders", "table"])
def test_nothing_of_a_forgotten_photo_stays_but_a_word_of_its_copy(project, layout):
    write_people()
    own, copy = sorted(Path("faces/a/person14").iterdir()), Path("faces/b/person21/copy.png")
    shutil.copy(own[0], copy)
    source, arm = {"images": "faces", "subject": "folder"}, {"model": "tally"}
    if layout == "table":
        rows = [
            f"{path},{path.parts[1]},{path.parts[2]}\n" for path in Path("faces").rglob("*.png")
        ]
        Path("faces.csv").write_text("".join(["path,class,person\n", *rows]))
        source = {"images": "faces.csv", "label": "class", "subject": "person"}
    project.configure({"a": arm}, {"image_size": 8, "validation": 0.3}, source).serve("a")
    assert "byte for byte: 1" in project.cli("run", "serve", before=SETTLED)
    (records,) = Path("artifacts/patients/records").iterdir()
    stored = Stored.open(str(records)).frame(["id", "content"])
    hashes = stored["content"][stored["id"].str.endswith(f"person14/{own[1].name}")].to_numpy()
    assert project.files_holding(hashes.tobytes()) == {"artifacts"}

    assert "b/person21/copy.png" in project.cli("forget", "patients", "person14", before=SETTLED)
    assert project.files_holding(b"person14") <= {"deletions", "receipts", "faces.csv"}
    assert not project.files_holding(hashes.tobytes())
    assert not project.files_holding(xxhash.xxh3_128_hexdigest(own[1].read_bytes()).encode())
    answer = project.ask("confirm", "patients", "person14")
    assert "a copy of one of the photos" in answer["statement"]
    assert "b/person21/copy.png" in answer.pop("stderr") and "person21" not in str(answer)
    if layout == "folders":
        assert project.ask("verify", "risk")["result"] == "verified"
    else:
        project.cli("forget", "patients", "person21")
        assert project.ask("confirm", "patients", "person14")["elsewhere"] == []


@pytest.mark.slow
def test_a_copy_is_named_after_its_subject_has_left_the_source(project):
    write_people()
    shutil.copy("faces/a/person14/42.png", "faces/b/person21/copy.png")
    source = {"images": "faces", "subject": "folder", "image_size": 8}
    project.configure({"a": {"model": "tally"}}, source=source).cli("run", "plan")
    shutil.rmtree("faces/a/person14")
    Path("faces/b/person21/copy.png").rename("faces/b/person21/renamed.png")
    project.cli("run", "plan")
    (found,) = project.ask("status", "patients", "person14")["elsewhere"]
    assert found["ids"] == ["b/person21/renamed.png"]
