"""`init` finishes in one go where the data shows what is meant, and else names every problem."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from project import patients, write_image
from ruamel.yaml import YAML

from evenslice.commands.init import init
from evenslice.commands.template import as_yaml
from evenslice.config.loading import load_settings
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.formats import files
from evenslice.datasets.images import reading as images
from evenslice.datasets.reading import read_source
from evenslice.datasets.records.building import build_records
from evenslice.errors import EvensliceError

pytestmark = pytest.mark.usefixtures("project")
ROWS = 120


def start(table, **options):
    table.to_csv("t.csv", index=False)
    init("config.yaml", "t.csv", None, None, {"label": "stroke"} | options)
    return load_settings().datasets["t"]


def read(dataset):
    return build_records(read_source(dataset, 0, {}), dataset, 0)


def with_cells(cells):
    return patients(ROWS)[["id", "stroke"]].assign(x=np.resize(cells, ROWS))


@pytest.fixture
def parses(monkeypatch):
    calls, parse = [], files.read_delimited
    monkeypatch.setattr(files, "read_delimited", lambda *given: calls.append(1) or parse(*given))
    images._cached_grid.cache_clear()
    return calls


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12.5%", "-3 %", "7"], [12.5, -3, 7]),
        (["$1,234.50", "-$5.00", "($7.00)"], [1234.5, -5, -7]),
        (["$1,234", "$12"], [1234, 12]),
        (["1.234,50 €", "12,00 €"], [1234.5, 12]),
        (["₹10", "₹2.5"], [10, 2.5]),
        (["1,5", "2"], [1.5, 2]),
        (["1,234,567", "12"], [1234567, 12]),
        (["05jan1970", "13FEB1970"], [4, 43]),
        (["05JAN1970:12:00:00", "06JAN1970:06:00:00"], [4.5, 5.25]),
        (["13.01.70", "02.01.70"], [12, 1]),
        (["13-Jan-70", "02-Jan-70"], [12, 1]),
        (["May 2, 1970", "January 13, 1970"], [121, 12]),
        (["13/01/1970", "02/01/1970"], [12, 1]),
        (["1/13/1970 12:00 PM", "1/2/1970 6:00 AM"], [12.5, 1.25]),
    ],
)
def test_signs_marks_and_dates_with_one_reading_are_set(cells, values, capsys, parses):
    dataset = start(with_cells(cells))
    printed = capsys.readouterr().out
    assert len(parses) == 1
    assert read(dataset)[1].load(np.arange(len(values)))[:, 0].tolist() == values
    written = dataset.model_fields_set & {"units", "decimal", "thousands", "date_format"}
    assert written and all(key in printed for key in written)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "12"], "Set decimal or thousands"),
        (["01/02/2024", "03/04/2024"], "Set date_format"),
        (["$1", "$2", "$3", "€4"], r"The column is in \$"),
        (["V12", *map(str, range(1, 3 * ROWS, 3))], '"V12" is not one'),
        (["70kg", *map(str, range(1, 30))], '"70kg" is not one'),
    ],
)
def test_what_has_two_readings_or_is_a_slip_is_an_error(cells, message):
    with pytest.raises(EvensliceError, match=message):
        start(with_cells(cells))


def test_codes_among_numbers_are_categories(capsys):
    numbers = list(map(str, range(401, 430)))
    columns = {"icd": [*numbers, "250.1", "V12"], "cabin": [*numbers, "12B"], "kids": [0, 1, "3+"]}
    columns["deck"] = [*map(str, range(1, 17)), *"ABCD", "5 7", "C D", *[""] * 30]
    dataset = start(patients(ROWS).assign(**{n: np.resize(v, ROWS) for n, v in columns.items()}))
    assert dataset.types == dict.fromkeys(columns, "category")
    assert '"icd", "cabin", "kids", "deck". This is written under types' in capsys.readouterr().out


def test_every_problem_is_named_at_once():
    table = patients(ROWS).astype(str)
    table.loc[3, "age"], table.loc[8, "weight"], table.loc[9, "id"] = "old", "heavy", "r0000"
    with pytest.raises(EvensliceError) as raised:
        start(table, id="id")
    assert [line.split(":")[0][-2:] for line in str(raised.value).splitlines()] == [
        "11",
        " 5",
        "10",
    ]


@pytest.mark.parametrize("name", ["patient_nbr", "CUSTNO", "MemberNumber", "userid"])
def test_a_repeating_person_number_is_the_subject(name):
    dataset = start(patients(ROWS).assign(**{name: np.arange(ROWS) // 3 * 7_919}))
    assert name not in dataset.features and dataset.subject == name


def test_another_id_that_repeats_is_only_proposed_as_the_subject(capsys):
    dataset = start(patients(ROWS).assign(clinic_id=np.arange(ROWS) // 3 * 7_919))
    assert not dataset.subject and dataset.ignore == ["clinic_id"]
    assert "set subject: clinic_id" in capsys.readouterr().out


def test_free_text_is_proposed_as_text():
    dataset = start(with_cells([f"a message of several words, number {n}" for n in range(60)]))
    assert dataset.features == ["x"] and dataset.types == {"x": "text"} and not dataset.ignore


def test_text_in_many_classes_gets_a_network_with_smoothed_labels():
    notes = [f"a message of several words, number {n}" for n in range(600)]
    start(patients(600).assign(x=notes, stroke=np.resize([*"abcdefghijkl"], 600)))
    (study,) = load_settings().studies.values()
    assert study.model.name == "mlp" and study.arms["even"].methods == ["label-smoothing"]


def test_a_column_that_is_added_or_dropped_later_changes_nothing():
    table = patients(ROWS).assign(email=[f"u{n}@x" for n in range(ROWS)])
    dataset = start(table)
    before = read(dataset)[0]
    table.drop(columns="email").assign(outcome=table["stroke"]).to_csv("t.csv", index=False)
    after = read(dataset)[0]
    assert after.index.equals(before.index) and after.description == before.description
    table.drop(columns="age").to_csv("t.csv", index=False)
    with pytest.raises(EvensliceError, match=r'features: t\.csv has no column "age"'):
        read(dataset)


def test_many_small_groups_get_a_warning_and_can_be_binned(capsys):
    dataset = start(patients(ROWS), groups=["age", "weight"])
    assert 'Warning: the group "age"' in capsys.readouterr().out and [*dataset.bins] == ["weight"]
    index = read(dataset.model_copy(update={"bins": dataset.bins | {"age": [40, 65]}}))[0].index
    names = ["under 40", "40 to under 65", "65 and over"]
    expected = pd.cut(patients(ROWS)["age"], [0, 40, 65, 99], right=False, labels=names)
    assert index["group:age"].tolist() == expected.tolist()


def test_notes_are_given_only_where_they_are_needed():
    table = with_cells(["11th", "HS-grad", "9th"]).assign(part="train")
    (note,) = read(start(table, split="part"))[0].description["notes"]
    assert "names no test record, so 20%" in note


@pytest.mark.parametrize(("folder", "suffix"), [(".", ".png"), (".", ""), ("scans", "")])
def test_a_table_of_images_is_recognised_and_parsed_once(folder, suffix, parses):
    for number in range(40):
        write_image(f"{folder}/IMG_{number}.png", number)
    table = pd.DataFrame({"patient_id": [f"p{n // 2}" for n in range(40)], "stroke": [*"ab"] * 20})
    dataset = start(table.assign(shot=[f"IMG_{n}{suffix}" for n in range(40)]))
    assert dataset.subject == "patient_id"
    before = fingerprint(dataset)
    assert read(dataset)[1].load(np.arange(40)).shape == (40, 128, 128, 3)
    write_image(f"{folder}/IMG_0.png", 99)
    assert fingerprint(dataset) != before
    assert len(parses) == 2  # one for init, and one for all the rest


def test_images_that_are_not_found_get_a_way_to_name_them(capsys):
    start(patients(ROWS).assign(image_id=[f"IMG_{n}" for n in range(ROWS)]))
    assert "--path-column image_id and --image-folder" in capsys.readouterr().out


def folder_of(*folders):
    for folder in folders:
        for number in range(12):
            write_image(f"pics/{folder}/{number}.png", number)


def test_unlabelled_test_images_are_counted_and_left_out(capsys):
    folder_of("train/a", "train/b", "test")
    init("config.yaml", "pics", None, None, {})
    printed = capsys.readouterr().out
    assert "2 classes" in printed and "have no label: 12." in printed


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["seg_train/a", "seg_train/b", "TestSet/a"], "look like splits"),
        (["train/a", "train/b", "extra"], '"extra" would be read as a class'),
        (["data/a", "data/b"], "Give pics/data"),
    ],
)
def test_an_ambiguous_layout_is_named(folders, message):
    folder_of(*folders)
    with pytest.raises(EvensliceError, match=message):
        init("config.yaml", "pics", None, None, {})


def test_every_damaged_image_is_named_at_once():
    folder_of("a", "b")
    damaged = [Path("pics", name) for name in ("a/3.png", "a/7.png", "b/1.png")]
    for path in damaged:
        path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(EvensliceError) as raised:
        init("config.yaml", "pics", None, None, {})
    assert [Path(line.split()[0]) for line in str(raised.value).splitlines()] == damaged


def test_any_name_is_written_so_that_both_versions_of_yaml_read_it_back():
    names = [
        "no",
        "089",
        "0o7",
        "1e3",
        "a: b",
        "a?b",
        "a,b",
        "x#",
        "null",
        "é\n",
        "long name " * 20,
    ]
    for value in [*names, names, dict.fromkeys(names, "%"), {"age": [40.5]}, False]:
        text = f"key: {as_yaml(value)}  # comment"
        assert YAML(typ="safe").load(text) == yaml.safe_load(text) == {"key": value}
