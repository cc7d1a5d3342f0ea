"""Built-in datasets and presets, on small generated files in the official layouts."""

import gzip
import io
import tarfile
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from project import ROOT, write_image

from evenslice.commands.init import init, presets
from evenslice.config.builtins import BUILTINS
from evenslice.config.dataset import Dataset
from evenslice.config.loading import load_settings
from evenslice.datasets.builtin.downloads import EMNIST_MEMBERS, builtin_files
from evenslice.datasets.reading import read_source
from evenslice.datasets.records.building import build_records
from evenslice.errors import EvensliceError
from evenslice.plan.assignments import load_assignments
from evenslice.store import paths


@pytest.fixture
def data(project, monkeypatch):
    monkeypatch.setenv("EVENSLICE_DATA", str(project.folder / "data"))
    return project.folder / "data"


def read(name, **settings):
    dataset = Dataset(name=name, **settings)
    records, inputs = build_records(read_source(dataset, 0, {}), dataset, 0)
    texts = dict.fromkeys(records.index.select_dtypes("category"), "str")
    return records.index.astype(texts), inputs


def idx(array):
    shape = b"".join(side.to_bytes(4) for side in array.shape)
    return gzip.compress(bytes([0, 0, 8, array.ndim]) + shape + array.astype(np.uint8).tobytes(), 1)


def write_emnist(data, train, test):
    (data / "emnist").mkdir(parents=True)
    arrays = []
    for size in (train, test):
        arrays += [np.zeros((10 * size, 28, 28), np.uint8), np.arange(10 * size) % 10]
        arrays[-2][np.arange(10 * size), 0, 10 + arrays[-1]] = 255
    with zipfile.ZipFile(data / "emnist/gzip.zip", "w") as archive:
        for name, array in zip(EMNIST_MEMBERS, arrays, strict=True):
            archive.writestr(f"gzip/{name}", idx(array))


def write_other_paper_data(data):
    random = np.random.default_rng(0)
    for n in range(80):
        write_image(data / f"UTKFace/{30 + n % 2 * 20}_0_{n // 2 % 2}_{n}.jpg.chip.jpg", n)
    write_image(data / "UTKFace/39_1_20170116174525125.jpg.chip.jpg")
    for folder in ("adult", "compas"):
        (data / folder).mkdir()
    people = [
        f"{20 + n}, Private, 1, HS, 9, Single, Sales, Own, White, {['Male', 'Female'][n % 2]}, "
        f"0, 0, 40, Peru, {['>50K', '<=50K'][n % 3 > 0]}"
        for n in range(60)
    ]
    (data / "adult/adult.data").write_text("\n".join(people))
    (data / "adult/adult.test").write_text("|1x3 Cross validator\n" + ".\n".join(people) + ".\n")
    counts = "age juv_fel_count juv_misd_count juv_other_count priors_count two_year_recid is_recid"
    cases = pd.DataFrame({name: random.integers(0, 2, 80) for name in counts.split()})
    texts = dict.fromkeys(["sex", "age_cat", "c_charge_degree", "c_charge_desc", "score_text"], "F")
    cases = cases.assign(id=range(80), days_b_screening_arrest=0, **texts)
    cases.assign(race=["Caucasian", "African-American"] * 40).to_csv(
        data / "compas/compas-scores-two-years.csv"
    )


def paper_preset(project):
    project.config = load_settings([ROOT / "workflow/presets/paper.yaml"]).given()
    for dataset in project.config["datasets"].values():
        dataset["checksums"] = False
    return project.config["studies"]


@pytest.mark.parametrize("preset", presets())
def test_every_preset_is_valid(project, preset):
    init("config.yaml", None, preset, None, {})
    assert load_settings(["config.yaml"]).studies


def test_a_preset_s_plug_ins_overwrite_no_file(project):
    Path("open_questions.py").write_text("mine")
    with pytest.raises(EvensliceError, match="never overwrites"):
        init("config.yaml", None, "open-questions", None, {})
    assert {path.name: path.read_text() for path in project.files()} == {
        "open_questions.py": "mine"
    }


@pytest.mark.slow
def test_the_paper_s_main_table_is_planned_at_full_size(project, data):
    write_emnist(data, 24_000, 10)
    study = paper_preset(project)["imbalance"]
    del study["arms"]["rus-fifth"]
    project.config["studies"] = {"imbalance": study}
    plan = project.save().build("plan").plan
    assert len(plan.of_kind("checkpoints")) == 860
    (path,) = (path for path in plan.made_from if paths.kind_of(path) == "assignments")
    # The monolith comes first, and has the whole sample in each of the ten repeats.
    assert [len(one.places) for one in islice(load_assignments(path), 10)] == [170_664] * 10


@pytest.mark.slow
def test_the_paper_preset_runs_on_small_files(project, data):
    write_emnist(data, 100, 2)
    write_other_paper_data(data)
    project.config["studies"] = paper_preset(project)
    for study in project.config["studies"].values():
        study |= {"repeats": 1, "training": {"epochs": 0.001, "batch_size": 2}}
        study |= {"minority_size": 1} if "minority_size" in study else {}
        for swept in (one["sweep"] for one in [study, *study["arms"].values()] if "sweep" in one):
            swept |= {key: values[:2] for key, values in swept.items()}
        # Hundreds of ResNets would take too long, so one arm stands in for them.
        study["model"] = {"name": "mlp", "hidden": [4]}
    project.config["studies"]["imbalance"]["arms"]["monolith"]["model"] = {"name": "resnet18"}
    project.config["studies"]["augmentation"]["model"] = {"name": "cnn"}
    project.save().build("figures")
    drawn = {str(path.relative_to("reports/figures")) for path in Path("reports").rglob("*.png")}
    expected = "imbalance/errors shards/layout slices/layout placement/placement faces/groups"
    expected += " adult/fairness compas/fairness size-minority_size-2400/sweep"
    assert drawn >= {f"{name}.png" for name in expected.split()}
    assert Path("reports/tables/augmentation/multiples.tex").exists()


def write_cifar(data, classes):
    """Record n has class n % 3, and one green pixel in row n and column 5."""
    names, labels = ("batches.meta.txt", 1) if classes == 10 else ("fine_label_names.txt", 2)
    members = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
    contents = {names: b"apple\nbear\ncloud\n\n"}
    for member in members if classes == 10 else ["train", "test"]:
        planes = np.zeros((6, 3, 32, 32), np.uint8)
        planes[np.arange(6), 1, np.arange(6), 5] = 255
        records = np.c_[np.full(6, 19), np.arange(6) % 3, planes.reshape(6, -1)][:, 2 - labels :]
        contents[f"{member}.bin"] = records.astype(np.uint8).tobytes()
    (data / "cifar").mkdir(parents=True)
    with tarfile.open(path := data / f"cifar/cifar-{classes}-binary.tar.gz", "w:gz") as archive:
        for name, content in contents.items():
            member = tarfile.TarInfo(f"cifar-{classes}-binary/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize(("classes", "training"), [(10, 30), (100, 6)])
def test_cifar_is_read_from_its_archive(data, classes, training):
    path, name = write_cifar(data, classes), f"cifar-{classes}"
    index, inputs = read(name, checksums=False, validation=0)
    assert index["split"].value_counts().to_dict() == {"train": training, "test": 6}
    rows = np.argwhere(inputs.load(np.arange(len(index))))
    assert (rows[:, 2:] == [5, 1]).all() and len(rows) == len(index)
    assert index["label"].tolist() == [["apple", "bear", "cloud"][row % 3] for row in rows[:, 1]]
    with pytest.raises(EvensliceError, match="not the published file"):
        read(name)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(EvensliceError, match="not a whole archive"):
        read(name, checksums=False)


def test_planted_digits_carry_another_digit_s_label(data):
    (data / "mnist").mkdir(parents=True)
    for split, size in [("train", 10_200), ("t10k", 10)]:
        digits = np.arange(size) % 10
        (data / f"mnist/{split}-images-idx3-ubyte.gz").write_bytes(idx(digits.reshape(-1, 1, 1)))
        (data / f"mnist/{split}-labels-idx1-ubyte.gz").write_bytes(idx(digits))
    index, inputs = read("planted-digits", checksums=False)
    index["shown"] = inputs.load(np.arange(len(index))).ravel().astype(str)
    is_planted = index["group:origin"] == "planted"
    assert (is_planted == (index["shown"] != index["label"])).all()
    assert index[is_planted].value_counts(["split", "shown"]).tolist() == [10] * 4
    genuine = index[~is_planted].query("split == 'train'")["label"].value_counts().sort_index()
    assert genuine.tolist() == [1_000] * 6 + [50] * 4


def test_emnist_is_turned_the_right_way_up(data):
    write_emnist(data, 3, 1)
    index, inputs = read("emnist-digits", checksums=False, validation=0)
    assert index["split"].value_counts().to_dict() == {"train": 30, "test": 10}
    assert inputs.load(np.array([0]))[0, 10, 0, 0] == 255
    with pytest.raises(EvensliceError, match=r"not the published file.*58c8d27c"):
        read("emnist-digits")


def test_a_download_is_checked(data, project):
    write_emnist(project.folder / "served", 1, 1)
    handler = partial(SimpleHTTPRequestHandler, directory=project.folder / "served/emnist")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        source = {"name": "emnist-digits", "mirror": f"http://127.0.0.1:{server.server_port}"}
        with pytest.raises(EvensliceError, match=f"sent another file.*put it in {data}/emnist"):
            builtin_files(Dataset(**source), download=True)
        assert not (data / "emnist/gzip.zip").exists()
        assert builtin_files(Dataset(**source, checksums=False), download=True)[0].exists()
        server.shutdown()


def test_a_missing_dataset_says_what_to_put_where(data):
    with pytest.raises(EvensliceError, match=f"Put {BUILTINS['bar'].contents} in {data}/BAR"):
        read("bar")


@pytest.mark.parametrize(("name", "bias", "colours"), [("even-odd", 0.99, 2), ("cmnist", 0.98, 10)])
def test_colour_follows_the_class_except_in_the_test(name, bias, colours):
    index, _ = read(name, digits="mnist-5k")
    usual = index.groupby("label")["group:colour"].transform(lambda values: values.mode()[0])
    agreement = (index["group:colour"] == usual).groupby(index["split"]).mean()
    assert agreement[["train", "validation"]].tolist() == pytest.approx([bias, bias], abs=0.015)
    assert agreement["test"] == pytest.approx(1 / colours, abs=0.04)


def test_waterbirds(data):
    birds = pd.DataFrame({"y": [0, 1, 0, 1], "place": [0, 1, 1, 0], "split": [0, 0, 1, 2]})
    birds["img_filename"] = [f"001.Bird/{n}.jpg" for n in range(4)]
    for name in birds["img_filename"]:
        write_image(data / "waterbirds" / name)
    birds.to_csv(data / "waterbirds/metadata.csv")
    index, inputs = read("waterbirds")
    assert index.loc[3, ["label", "group:place", "split"]].tolist() == ["waterbird", "land", "test"]
    assert inputs.load(np.arange(4)).shape == (4, 224, 224, 3)


def test_waterbirds_are_squashed_and_cropped_as_their_authors_do(data):
    across, down = np.meshgrid(np.linspace(0, 255, 500), np.linspace(0, 255, 300))
    image = Image.fromarray(np.dstack([across, down, down]).astype(np.uint8))
    (data / "waterbirds").mkdir(parents=True)
    birds = pd.DataFrame({"y": [0, 1, 0], "place": 0, "split": [0, 0, 2]})
    birds.assign(img_filename=["0.png", "1.png", "2.png"]).to_csv(data / "waterbirds/metadata.csv")
    for number in range(3):
        image.save(data / f"waterbirds/{number}.png")
    theirs = np.asarray(image.resize((256, 256), Image.Resampling.BILINEAR))[16:240, 16:240]
    ours = read("waterbirds")[1].load(np.arange(1))[0]
    assert np.abs(ours.astype(int) - theirs).max() <= 1


@pytest.mark.parametrize("form", ["txt", "csv"])
def test_celeba(data, form):
    rows = [("1.jpg", 1, -1, 0), ("2.jpg", -1, 1, 0), ("3.jpg", 1, 1, 1), ("4.jpg", -1, -1, 2)]
    for row in rows:
        write_image(data / "celeba/img_align_celeba" / row[0])
    gap, heads = {
        "txt": ("  ", ["4\nBlond_Hair Male \n", ""]),
        "csv": (",", ["image_id,Blond_Hair,Male\n", "image_id,partition\n"]),
    }[form]
    for name, head, columns in zip(
        ["attr_celeba", "eval_partition"], heads, [(0, 1, 2), (0, 3)], strict=True
    ):
        lines = "".join(gap.join(str(row[at]) for at in columns) + "\n" for row in rows)
        (data / f"celeba/list_{name}.{form}").write_text(head + lines)
    found = read("celeba")[0].loc[2, ["label", "group:gender", "split"]]
    assert found.tolist() == ["blond", "male", "validation"]


def test_cub(data):
    folder, names = data / "CUB_200_2011", ["001.Gull/a.jpg", "002.Tern/b.jpg", "002.Tern/c.jpg"]
    for name in names:
        write_image(folder / "images" / name)
    lists = {"images": names, "image_class_labels": [1, 2, 2], "train_test_split": [1, 1, 0]}
    for name, values in lists.items():
        (folder / f"{name}.txt").write_text("".join(f"{n} {v}\n" for n, v in enumerate(values, 1)))
    index, _ = read("cub", validation=0)
    assert index[["label", "split"]].values.tolist()[1:] == [
        ["002.Tern", "train"],
        ["002.Tern", "test"],
    ]


def test_the_real_files_give_the_published_counts(real_data):
    assert len(read("adult")[0]) == 45_222
    index, _ = read("compas")
    assert index["group:race"].value_counts().tolist() == [3_175, 2_103]
    assert read("mnist", validation=0)[0]["split"].value_counts().tolist() == [60_000, 10_000]
