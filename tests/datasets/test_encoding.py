"""What a model is given: scaled numbers, deep images, and new records unlike the training ones."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from project import patients
from readings import Reading
from sklearn.linear_model import LogisticRegression

from evenslice.config.dataset import Dataset
from evenslice.datasets.images.pixels import Square, decode_all
from evenslice.datasets.tables.seen import DataWarning
from evenslice.datasets.unlabelled import read_unlabelled
from evenslice.errors import EvensliceError
from evenslice.learners.neural.encoding import TableEncoder
from evenslice.learners.neural.recipe import Layout

pytestmark = pytest.mark.usefixtures("project")
RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.normal(size=2_000)


@pytest.mark.parametrize(
    ("values", "cut"),
    [
        (np.where(np.arange(2_000) < 10, 1e6, NORMAL), 0.5),
        (np.where(np.arange(2_000) < 100, -99_999, NORMAL), 0.5),
        (np.exp(4 * NORMAL), 0.05),
        (np.exp(4 * NORMAL), 500),
        (np.where(NORMAL > 1.5, np.exp(8 * NORMAL - 12), 0), 10),
    ],
)
def test_outliers_and_long_tails_leave_a_column_usable(values, cut):
    encoder, rows = TableEncoder(Layout("table", [1], 1), 8), torch.tensor(values)[:, None]
    encoder.fit(rows)
    inputs, above = encoder(rows).numpy(), values > cut
    right = LogisticRegression(class_weight="balanced").fit(inputs, above).predict(inputs) == above
    assert min(right[above].mean(), right[~above].mean()) > 0.9


def test_an_old_checkpoint_keeps_its_plain_scaling():
    encoder = TableEncoder(Layout("table", [1], 1), 8)
    old = {"standardize.mean": torch.tensor([10.0]), "standardize.scale": torch.tensor([2.0])}
    encoder.load_state_dict(old)
    assert encoder(torch.tensor([[14.0], [99.0]]).double()).tolist() == [[2, 0], [6, 0]]


GREY = RANDOM.integers(0, 256, (40, 40)).astype(np.uint16)
HOT = np.where(np.arange(1_600).reshape(40, 40) == np.argmax(GREY), 65_535, GREY * 16)
DEEP = {
    "8.png": GREY,
    "10.png": GREY * 4,
    "12.png": GREY * 16,
    "hot-pixel.png": HOT.astype(np.uint16),
    "offset.png": GREY + 7_000,
    "unit.tif": (GREY / 255).astype(np.float32),
    "float.tif": (GREY * 16).astype(np.float32),
    "signed.tif": GREY.astype(np.int32) * 8 - 1_000,
}


@pytest.mark.parametrize("name", DEEP)
def test_a_deep_image_is_read_at_its_own_range(name):
    Image.fromarray(DEEP[name]).save(name)
    assert np.abs(decode_all([Path(name)], Square(40, 1))[0, ..., 0].astype(int) - GREY).max() <= 2


def test_an_old_model_gets_the_pixels_that_it_was_trained_on():
    Image.fromarray(GREY * 16).save("12.png")
    old = {"layout": {"kind": "image", "shape": [40, 40, 1]}}
    (batch,) = read_unlabelled(Path("12.png"), Dataset(images="."), old)
    assert (batch.inputs[0, ..., 0] == GREY >> 4).all()


class Trained(Reading):
    def __init__(self, **settings):
        self.table = patients(200).assign(town=[f"t{n % 90}" for n in range(200)], note="")
        self.table.loc[self.table["town"] == "t1", "note"] = "seen"
        self.table.to_csv("t.csv", index=False)
        super().__init__("t.csv", types={"risk": "category"}, **settings)

    def changed(self, **changes):
        self.table.assign(**changes).to_csv("new.csv", index=False)
        return self.encode_file("new.csv")


@pytest.fixture
def trained():
    return Trained()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"age": ""}, 'column "age" is missing in 200 of 200'),
        ({"ward": "NA"}, 'column "ward" is missing in 200 of 200'),
        ({"sex": "female"}, 'such as "female", in 200 of 200'),
        ({"ward": ["west"] + ["east"] * 199}, 'such as "west", in 1 of 200'),
        ({"weight": 70_000}, 'column "weight" has numbers of a size'),
        ({"weight": 30}, 'column "weight" has numbers of a size'),
    ],
)
def test_a_column_unlike_the_training_one_gets_one_warning(trained, changes, message):
    with pytest.warns(DataWarning, match=message) as caught:
        trained.changed(**changes, note="")
    assert len(caught) == 1


@pytest.mark.parametrize(
    "container", [dict, lambda row: [row] * 3, lambda row: pd.DataFrame([row])]
)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ward": "west"}, 'column "ward" has values that few or no'),
        ({"age": None}, 'column "age" is missing'),
        ({"age": -999}, 'column "age" has numbers of a size'),
        ({"weight": 70_000}, 'column "weight" has numbers of a size'),
    ],
)
def test_a_call_of_any_size_is_checked(trained, container, change, message):
    usual = trained.table.iloc[0].to_dict() | {"town": "new, as most are", "seen": "2031-01-01"}
    with warnings.catch_warnings(action="error"):
        trained.encode(container(usual))
    with pytest.warns(DataWarning, match=message):
        trained.encode(container(usual | change))


def test_a_row_without_any_value_warns_although_each_column_has_gaps():
    trained = Reading.of(patients()[["id", "stroke"]].assign(x=[1.5, None, 2.5] * 40))
    with pytest.warns(DataWarning, match="every feature is missing in the one row"):
        trained.encode({"x": None})


def test_a_file_in_another_encoding_warns_of_the_column_that_it_garbles():
    table = patients().assign(town=["Évoralba", "Norby", "Sudby", "Ostby", ""] * 24)
    table.to_csv("t.csv", index=False, encoding="latin-1")
    table.to_csv("new.csv", index=False)
    with pytest.warns(DataWarning, match=r'column "town" has values .* predict --encoding'):
        Reading("t.csv", encoding="latin-1").encode_file("new.csv")


def test_only_values_of_several_subjects_are_kept(trained):
    assert len(trained.seen["ward"]["values"]) == 3 and trained.seen["town"]["values"] == []
    table = patients(200).assign(person=np.arange(200) // 10, note=["own"] * 40 + ["usual"] * 160)
    assert len(Reading.of(table, subject="person").seen["note"]["values"]) == 1


def test_a_data_frame_of_any_types_gives_the_inputs_of_its_file(trained):
    frame = trained.table.astype({"age": "Sparse[int]", "ward": "category"}).assign(unused=1j)
    with warnings.catch_warnings(action="ignore"):
        assert (trained.encode(frame) == trained.changed()).all()
        assert (trained.encode(frame[:2]) == trained.changed()[:2]).all()


def test_errors_speak_of_the_file_to_predict(trained):
    with pytest.raises(EvensliceError) as raised:
        trained.changed(age="old", seen="01/12/2025")
    age, seen = str(raised.value).splitlines()
    assert age.startswith("new.csv, line 2") and age.endswith("like 1234.5, or leave it empty.")
    assert seen.endswith("Write it like 2025-12-31, or leave it empty.")
    trained.table.assign(ward="Süd").to_csv("new.csv", encoding="cp1252")
    with pytest.raises(EvensliceError, match="predict --encoding"):
        trained.encode_file("new.csv")


@pytest.mark.slow
def test_predict_prints_each_warning_on_a_line(project):
    project.prepare().cli("run", "evaluate")
    patients().assign(ward="west", age="").to_csv("new.csv", index=False)
    printed = project.cli("predict", "s", "new.csv", "--arm", "sisa", "--output", "out.csv")
    age, ward = (line for line in printed.splitlines() if line.startswith("Warning: new.csv"))
    assert '"age" is missing' in age and 'such as "west"' in ward
