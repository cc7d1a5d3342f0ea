"""Dropping records from a records file gives the bytes that reading the source again would."""

import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project import patients, write_image

from evenslice.config.dataset import Dataset
from evenslice.datasets.records import storage
from evenslice.datasets.records.building import build_records, read_source
from evenslice.datasets.records.narrowing import narrow
from evenslice.errors import EvensliceError
from evenslice.store import numerics, tables
from evenslice.store.hashing import many_among, texts_among

TABLE = {"table": "t.csv", "label": "stroke", "id": "id"}
# A column is mostly the first values, and holds each of the others in one row.
COLUMNS = [
    (["1", "2.5", ""], []),
    ([""], ["3"]),
    ([""], ["a"]),
    ([""], ["2025-01-01"]),
    (["a"], ["1", "2", "b", "c"]),
    (["a", "b"], ["2025-01-01", "1 May 2025", "7", "c"]),
    (["a", "b"], ["A", "b."]),
    (["true", "False", "3", "x", "y"], ["TRUE", "3.0"]),
    (["ab", "cd", "ef", "g", "123"], ["012", "5"]),
]


def write(path, dataset, forgotten=(), extras=None):
    records, inputs = build_records(read_source(dataset, 0, extras or {}), dataset, 0, forgotten)
    description = records.description | {"forgotten": len(forgotten)}
    storage.write_inputs(path, records.index, description, inputs.load)


def narrowed(dataset, forgotten, extras=None):
    """Whether narrowing all.parquet worked. If so, it must equal a fresh reading."""
    Path("narrow.parquet").unlink(missing_ok=True)
    extra = {"forgotten": len(forgotten)}
    if not narrow("all.parquet", "narrow.parquet", forgotten, dataset, extra):
        assert not [*Path().glob("narrow.parquet"), *Path().glob(".*")]
        return False
    write("fresh.parquet", dataset, forgotten, extras)
    assert tables.read_description("narrow.parquet") == tables.read_description("fresh.parquet")
    assert Path("narrow.parquet").read_bytes() == Path("fresh.parquet").read_bytes()
    return True


@settings(max_examples=50)
@given(st.integers(0, 2**32))
def test_narrowing_equals_a_fresh_reading_or_declines(seed):
    random, rows = np.random.default_rng(seed), 40
    table = patients(rows, seed)[["id", "age"]].assign(person=random.integers(30, size=rows))
    delicate = random.choice(rows, 6, replace=False)

    def column(usual, rare):
        cells = random.choice(usual, rows).astype(object)
        cells[random.choice(delicate, len(rare), replace=False)] = rare
        return cells

    for number in random.choice(len(COLUMNS), 2, replace=False):
        table[f"c{number}"] = column(*COLUMNS[number])
    table["stroke"] = column(["yes", "no"], ["", "", "Yes"])
    table["site"] = column(["n", "s"], ["w"])
    table["part"] = column(["train", "train", "test"], ["validation"])
    options = {"subject": "person", "split": "part", "groups": ["site"]}
    options = {key: value for key, value in options.items() if random.random() < 0.5}
    options |= {"privileged": {"site": "w"}} if "groups" in options and seed % 2 else {}
    options |= {"types": {"c8": "category"}} if "c8" in table and seed % 3 else {}
    dataset = Dataset(**TABLE, **options)
    subjects = table[dataset.subject or "id"].astype(str)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        table.to_csv("t.csv", index=False)
        try:
            write("all.parquet", dataset)
        except EvensliceError:
            return
        for count in (1, 3):
            narrowed(
                dataset, {*subjects[random.choice(delicate, count)], *random.choice(subjects, 2)}
            )


def test_an_ordinary_table_is_narrowed_again_and_again(project, monkeypatch):
    monkeypatch.setattr(storage, "ROW_GROUP_BYTES", 2_000)
    table = patients(300).assign(zip=["02139", "94110", "7"] * 100, grade=["1", "a", "b"] * 100)
    table.loc[:9, "stroke"], table.loc[20:39, "ward"] = "", "North"
    table.to_csv("t.csv", index=False)
    dataset = Dataset(**TABLE, groups=["age"], bins={"age": [50]}, types={"zip": "category"})
    extras = {"likelihood": ["risk"], "date": [None]}
    write("all.parquet", dataset, extras=extras)
    for step in (60, 20, 5):
        assert narrowed(dataset, {*table["id"][::step], "nobody"}, extras)
        Path("narrow.parquet").replace("all.parquet")
    description = tables.read_description("all.parquet")
    assert "Records left out because they have no label: 8." in description["notes"]
    assert storage.EVIDENCE not in description


def test_an_image_folder_is_narrowed_unless_its_pixels_are_out_of_date(project, monkeypatch):
    for number in range(30):
        write_image(f"photos/{'ab'[number % 2]}/{number}.png", number)
    write_image("photos/loose.png")
    dataset = Dataset(images="photos", image_size=8)
    write("all.parquet", dataset)
    assert narrowed(dataset, ["a/0.png", "loose.png"])
    monkeypatch.setattr(numerics, "PIXELS", numerics.PIXELS + 1)
    assert not narrowed(dataset, ["a/0.png"])


@pytest.mark.parametrize("cells", [["a", "b", "1"], ["", "", "1"]])
def test_a_type_that_may_move_needs_the_source(project, cells):
    """Without its first rows, the column is one of numbers; without its last, it is empty."""
    table = patients().assign(part=["train"] * 100 + ["test"] * 20)
    table["odd"] = pd.Series(cells)
    table.to_csv("t.csv", index=False)
    dataset = Dataset(**TABLE, split="part", validation=0)
    write("all.parquet", dataset)
    assert narrowed(dataset, ["r0050"])
    assert not narrowed(dataset, ["r0000", "r0001"] if cells[0] else ["r0002"])


def test_an_old_or_damaged_file_needs_the_source(project):
    patients().to_csv("t.csv", index=False)
    write("all.parquet", Dataset(**TABLE))
    stored, description = tables.read_table("all.parquet"), tables.read_description("all.parquet")
    tables.write_table("all.parquet", stored, description)
    assert not narrowed(Dataset(**TABLE), ["r0001"])
    Path("all.parquet").write_bytes(Path("all.parquet").read_bytes()[:500])
    assert not narrowed(Dataset(**TABLE), ["r0001"])


@given(*[st.lists(st.integers(0, 9) | st.integers(2**64 - 9, 2**64 - 1))] * 2)
def test_the_quick_searches_agree_with_a_plain_one(some, wanted):
    expected = [value in wanted for value in some]
    assert list(many_among(np.array(some, np.uint64), np.array(wanted, np.uint64))) == expected
    texts = (pd.Series(list(map(str, values)), dtype="str") for values in (some, wanted))
    assert list(texts_among(*texts)) == expected
