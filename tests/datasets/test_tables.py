"""A user's table: formats, `init`, and bad input."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlwt
from project import patients
from readings import Reading

from evenslice.commands.init import init
from evenslice.commands.predictions_file import check_output
from evenslice.config.dataset import Dataset
from evenslice.config.loading import load_settings
from evenslice.datasets.reading import read_source
from evenslice.datasets.records.building import build_records
from evenslice.errors import EvensliceError


def read(path, **settings):
    dataset = Dataset(**{"table": str(path), "label": "stroke", "id": "id"} | settings)
    return build_records(read_source(dataset, 0, {}), dataset, 0)[0]


@pytest.fixture
def table(project):
    table = patients(60).assign(id=[f"{n:03d}" for n in range(60)], smoker=[True, False] * 30)
    table.loc[5, "weight"], table.loc[6, "ward"], table.loc[7, "ward"] = np.nan, None, "Süd"
    project.write_table(table)
    return table


def write_xls(table, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for y, row in enumerate([list(table), *table.astype(object).to_numpy().tolist()]):
        for x, value in enumerate(row):
            sheet.write(y, x, "" if pd.isna(value) else value)
    book.save(path)


def typed(table):
    return table.assign(seen=pd.to_datetime(table["seen"]))


SAVED = {
    "a.tsv": (lambda t, p: t.to_csv(p, sep="\t", index=False), {}),
    "a.parquet": (lambda t, p: typed(t).to_parquet(p), {}),
    "a.xlsx": (lambda t, p: typed(t).to_excel(p, index=False, startrow=2), {}),
    "a.xls": (write_xls, {}),
    "bom.csv": (
        lambda t, p: t.to_csv(p, index=False, encoding="utf-8-sig", lineterminator="\r\n"),
        {},
    ),
    "quoted.csv": (lambda t, p: t.to_csv(p, index=False, quoting=csv.QUOTE_ALL, na_rep="NA"), {}),
    "title.csv": (
        lambda t, p: Path(p).write_text("Export of stroke data\n\n" + t.to_csv(index=False)),
        {},
    ),
    "german.csv": (
        lambda t, p: typed(t).to_csv(
            p, index=False, sep=";", decimal=",", encoding="cp1252", date_format="%d.%m.%Y"
        ),
        {"decimal": ",", "encoding": "cp1252", "date_format": "%d.%m.%Y"},
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_format_gives_the_same_records(table, name):
    save, settings = SAVED[name]
    save(table, name)
    records, clean = read(name, **settings), read("patients.csv")
    assert records.index[["id", "digest"]].equals(clean.index[["id", "digest"]])
    assert records.index["id"][0] == "000"
    types = {"age": "number", "seen": "date", "smoker": "category", "weight": "number"}
    assert records.description["types"].items() >= types.items()


def test_only_the_encoding_of_a_german_export_needs_a_setting(table):
    SAVED["german.csv"][0](table, "german.csv")
    with pytest.raises(EvensliceError, match="Set encoding"):
        read("german.csv")
    digests = read("german.csv", encoding="cp1252").index["digest"]
    assert digests.equals(read("patients.csv").index["digest"])


BAD = {
    "is empty": lambda t: t.iloc[:0, :0],
    "holds no records": lambda t: t[:0],
    "only one class": lambda t: t.assign(stroke="no"),
    'no column "stroke"': lambda t: t.rename(columns={"stroke": "strok"}),
    "is continuous": lambda t: t.assign(stroke=t["age"] + t.index / 100),
    'line 5: the id "000" is a duplicate': lambda t: t.replace({"id": {"003": "000"}}),
    'line 2: column "age" holds numbers, but "old"': lambda t: t.assign(age=["old", *t["age"][1:]]),
    "the limit is 5,000": lambda t: t[:2].join(pd.DataFrame(np.zeros((2, 5_000)))),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_gets_one_clear_message(table, message):
    BAD[message](table).to_csv("bad.csv", index=False)
    with pytest.raises(EvensliceError, match=message):
        read("bad.csv")


def test_a_short_row_is_refused_by_its_line(table):
    lines = Path("patients.csv").read_text().splitlines()
    lines[9] = lines[9].rpartition(",")[0]
    Path("short.csv").write_text("\n".join(lines))
    with pytest.raises(EvensliceError, match="line 10: 8 fields, but line 1 has 9"):
        read("short.csv")


def test_unlabelled_rows_are_counted_and_a_test_file_is_the_test_split(table):
    table[:40].assign(stroke=["", "", *table["stroke"][2:40]]).to_csv("train.csv", index=False)
    table[40:].to_csv("test.csv", index=False)
    records = read("train.csv", test_file="test.csv")
    assert "Records left out because they have no label: 2." in records.description["notes"]
    assert records.index.query("split == 'test'")["id"].tolist() == table["id"][40:].tolist()


def test_init_gives_each_column_its_role(project, capsys):
    table = patients(200).assign(patient_id=[f"p{n // 2}" for n in range(200)], zip="01234")
    table["note: long"] = [f"a note of several words on case {n}" for n in range(200)]
    table["email"], table["no"] = [f"u{n}" for n in range(200)], table["stroke"] == "yes"
    project.write_table(table)
    init("config.yaml", "patients.csv", None, None, {"label": "stroke", "groups": ["no"]})
    printed, settings = capsys.readouterr().out, load_settings()
    dataset = settings.datasets["patients"]
    assert (dataset.id, dataset.subject, dataset.groups) == ("id", "patient_id", ["no"])
    assert dataset.types == {"zip": "category", "note: long": "text"}
    assert dataset.features == [
        "age",
        "weight",
        "ward",
        "sex",
        "seen",
        "risk",
        "zip",
        "note: long",
        "no",
    ]
    assert dataset.max_vanished == 0.2
    assert dataset.ignore == ["email"]
    assert "200 rows" in printed
    assert '"no" alone gives the label away' in printed and printed.count("Warning") == 1
    assert {"even", "monolith-adjusted", "sisa", "rus-costs"} < settings.studies[
        "patients"
    ].arms.keys()
    with pytest.raises(EvensliceError, match="never overwrites"):
        init("config.yaml", None, "quick", None, {})


def test_a_file_without_a_header_is_predicted_with_or_without_its_label(project):
    table = patients()[["stroke", "age", "ward", "id"]]
    table.to_csv("full.data", sep=" ", header=False, index=False)
    table[["age", "ward", "id"]].to_csv("new.data", sep=" ", header=False, index=False)
    trained = Reading("full.data", label="column_1", id=None, header=False)
    full, new = (trained.encode_file(name) for name in ("full.data", "new.data"))
    assert (full == new).all() and new[:, 0].tolist() == table["age"].tolist()


def test_the_bank_table_as_people_saved_it(real_data):
    def digests(name):
        return read(real_data / "tables" / name, label="y", id=None).index["digest"]

    assert digests("bank-additional.csv").equals(digests("bank-resaved.csv"))
    with pytest.raises(EvensliceError, match="line 782"):
        digests("bank-damaged.csv")


def test_a_category_spelt_two_ways_is_named_but_not_in_a_stored_note(table):
    table.loc[:9, "ward"] = "north."
    inputs = Reading.of(table).inputs
    (remark,) = inputs.remarks
    assert '"north", "north." differ only in spelling' in remark and not inputs.notes


def test_codes_that_lost_their_zeros_are_not_predicted(project):
    trained = Reading.of(patients().assign(zip=["02139", "94110"] * 60))
    for rows in (pd.read_csv("t.csv"), pd.read_csv("t.csv").iloc[0].to_dict()):
        with pytest.raises(EvensliceError, match='"2139" in column "zip" has lost its leading'):
            trained.encode(rows)


def test_predictions_overwrite_only_predictions(table):
    Path("earlier.csv").write_text("id,predicted,probability_a\n")
    check_output(Path("earlier.csv"))
    for name, message in [("patients.csv", "holds other data"), ("out.xlsx", "must end in")]:
        with pytest.raises(EvensliceError, match=message):
            check_output(Path(name))


def test_a_wrong_label_is_put_right_in_a_file_with_decimal_commas(project):
    Path("eu.csv").write_text("id;yyy;p\n" + "0;Yes;1,5\n" * 20)
    with pytest.raises(EvensliceError, match='Did you mean "yyy"'):
        read("eu.csv", label="yy")
