"""A value means the same by every route, whatever its type, unit or neighbours."""

import csv
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from functools import cache
from unicodedata import normalize

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project import patients
from readings import Reading

from evenslice.datasets.tables.notation import folded
from evenslice.errors import EvensliceError

pytestmark = [
    pytest.mark.usefixtures("project"),
    pytest.mark.filterwarnings("ignore::evenslice.DataWarning"),
]
NOTATIONS = {"plain": {}, "german": {"decimal": ",", "thousands": "."}}
BASE = patients(60)[["id", "stroke"]]


@cache
def model(kind, notation="plain"):
    options = {"types": {"x": kind}, "missing": ["NA", "-999"]} | NOTATIONS[notation]
    return Reading.of(BASE.assign(x=""), **options)


def outcome(encode, rows):
    try:
        return encode(rows)[0].tobytes()
    except EvensliceError:
        return "refused"


def by_every_route(trained, cell, arrow_type=None, beside=None):
    """The first row's input. The row beside it must not matter."""
    table = pa.table({" X": pa.array([cell, beside], arrow_type)})
    pq.write_table(table, "new.parquet")
    many = pd.DataFrame({"x": pd.Series([cell, beside] * 15, dtype=object)})
    arrow_backed = table.to_pandas(types_mapper=pd.ArrowDtype)
    containers = [{"x": cell}, [{"X": cell}, {"x": beside}], {"x": [cell, beside]}, many, many[:1]]
    containers += [many.iloc[0], table, pl.from_arrow(table), arrow_backed]
    containers += [pd.concat([arrow_backed] * 15), table[:1].to_pandas()]
    found = {outcome(trained.encode, rows) for rows in containers}
    return found | {outcome(trained.encode_file, "new.parquet")}


def as_csv(trained, text):
    with open("new.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=";").writerows([["x", "other"], [text, "a"]])
    return outcome(trained.encode_file, "new.csv")


MOMENTS = st.datetimes(datetime(1700, 1, 1), datetime(2250, 1, 1))
TYPED = st.one_of(
    st.tuples(st.integers(-(2**63), 2**63 - 1) | st.just(-999), st.just(pa.int64())),
    st.tuples(st.floats() | st.sampled_from([-999.0, 4e10 + 11, 1.25]), st.just(pa.float64())),
    st.tuples(st.floats(width=32).map(np.float32), st.just(pa.float32())),
    st.tuples(st.decimals(-(10**20), 10**20, places=10), st.just(pa.decimal128(38, 10))),
    st.tuples(st.booleans(), st.just(pa.bool_())),
    st.tuples(st.dates(), st.just(pa.date32())),
    st.tuples(MOMENTS, st.sampled_from([pa.timestamp("us"), pa.timestamp("ns")])),
    st.tuples(
        MOMENTS.map(lambda moment: moment.replace(tzinfo=timezone(timedelta(hours=2)))),
        st.just(pa.timestamp("us", "Asia/Tokyo")),
    ),
    st.tuples(
        st.integers(-(10**9), 10**9).map(lambda seconds: timedelta(0, seconds)),
        st.sampled_from([pa.duration(unit) for unit in ("s", "ms", "us", "ns")]),
    ),
)
KINDS = st.sampled_from(["number", "date", "category"])


@settings(max_examples=120)
@given(KINDS, st.sampled_from([*NOTATIONS]), TYPED)
def test_a_typed_value_means_what_its_text_does_by_every_route(kind, notation, typed):
    trained, (cell, arrow_type) = model(kind, notation), typed
    (found,) = by_every_route(trained, cell, arrow_type)
    if isinstance(cell, timedelta):
        cell = cell / timedelta(1)
    text = f"{cell:f}" if isinstance(cell, Decimal) else str(cell).replace("nan", "")
    if not isinstance(cell, date):
        text = text.replace(".", trained.schema.decimal)
    assert as_csv(trained, text) == found


PIECES = ["1", "0", "999", "-", "+", ".", ",", " ", "e", "E5", "na", "é", "inf", "True", "\xa0"]
PIECES += ["2024-02-29", "2023-02-29", "T", "10:30", ":59", "Z", " UTC", "٣", " days", "#REF!"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)


@settings(max_examples=150)
@given(KINDS, st.sampled_from([*NOTATIONS]), TEXTS, st.sampled_from([None, "NA"]))
def test_a_text_means_the_same_by_every_route(kind, notation, text, beside):
    trained = model(kind, notation)
    assert by_every_route(trained, text, pa.string(), beside) == {as_csv(trained, text)}


@given(st.text(st.characters(categories=["Lu", "Ll", "Nd"], max_codepoint=0x12F), min_size=1))
def test_a_category_ignores_case_outer_spaces_and_unicode_form(text):
    encode = model("category").encode
    spellings = [text, text.upper(), f" {text.lower()}\xa0", normalize("NFD", text)]
    assert len({encode({"x": one}).item() for one in spellings}) == 1
    assert encode({"x": text}).item() != encode({"x": text + "x"}).item()


@pytest.mark.parametrize(
    ("kind", "cells", "value"),
    [
        ("number", [True, "TRUE", 1, np.int8(1), "1.0", Decimal("1.00"), timedelta(1)], 1),
        ("number", ["1 days 12:00:00", np.timedelta64(36, "h"), pd.Timedelta("36h")], 1.5),
        ("number", [None, pd.NA, "#DIV/0!", "na", -999.0, "-999.0", np.float32("nan")], np.nan),
        ("date", ["1970-01-02 12:00:00 UTC", "1970/1/2 14:00+02:00", np.datetime64(36, "h")], 1.5),
        ("date", [date.max, "infinity", datetime(9999, 12, 31, tzinfo=UTC)], 2_932_896),
        ("date", ["9999-12-31 23:59:59.9999999"], 2_932_897),
    ],
)
def test_these_cells_have_this_value(kind, cells, value):
    rows = [{"x": cell} for cell in cells]
    for given_rows in (rows, pd.DataFrame(rows * 20, dtype=object)):
        np.testing.assert_allclose(model(kind).encode(given_rows), value, rtol=1e-15)


def test_which_labels_are_the_same():
    same = [["1", "1.0", "True"], ["Süd", " SU\u0308D"], ["40000000011", "4.0000000011e+10"]]
    same += [["007"], ["7"], ["3e4"], ["30000"]]
    assert [len(set(map(folded, texts))) for texts in same] == [1] * len(same)
    assert len({folded(texts[0]) for texts in same}) == len(same)


def test_a_bad_cell_in_a_dict_is_named_by_its_row():
    with pytest.raises(EvensliceError, match='row 2: column "x" holds numbers, but "old"'):
        model("number").encode([{"x": 1}, {"x": "old"}])
    with pytest.raises(EvensliceError, match="hold several values"):
        model("category").encode([{"x": ["a"]}])


def parquet(column, name="x", **options):
    table = pa.table(BASE.drop(columns=name, errors="ignore").assign(n=1.5))
    pq.write_table(table.append_column(name, column), "t.parquet", **options)
    return "t.parquet"


def test_far_and_infinite_dates_in_parquet_are_the_last_day():
    stamps = pa.array([datetime(9999, 12, 31), datetime(1970, 1, 2)] * 30)
    path = parquet(stamps, use_deprecated_int96_timestamps=True, store_schema=False)
    assert Reading(path).column("x")[:2].tolist() == [2_932_896, 1]
    days = pa.array([2**31 - 1, 1] * 30, pa.int32()).cast(pa.date32())
    assert Reading(parquet(days)).column("x")[:2].tolist() == [2_932_896, 1]


def test_an_interval_of_duckdb_is_its_days():
    rows = "select range id, range % 2 stroke, to_days(3) + to_hours(12) x from range(60)"
    duckdb.sql(rows).write_parquet("t.parquet")
    assert set(Reading("t.parquet").column("x")) == {3.5}


@pytest.mark.parametrize(
    ("labels", "texts"), [([b"yes", b"No"], ["yes", "No"]), ([1.0, None, 0.0], ["1", "", "0"])]
)
def test_a_typed_label_is_spelt_as_a_person_would(labels, texts):
    rows = Reading(parquet(pa.array((labels * 30)[:60]), "stroke")).source.rows
    assert rows["label"][: len(texts)].tolist() == texts


def test_a_column_of_lists_is_left_out_and_cannot_be_a_feature():
    path = parquet(pa.array([[1], [2, 3]] * 30))
    (note,) = Reading(path).inputs.notes
    assert note.startswith('Column "x" is left out')
    for asked in ({"features": ["x", "n"]}, {"types": {"x": "category"}}):
        with pytest.raises(EvensliceError, match='"x" cannot be read: its cells hold several'):
            Reading(path, **asked)


def test_the_bins_and_periods_of_pandas_mean_what_their_text_does():
    table = patients(60)
    table["age"] = pd.cut(table["age"], [0, 50, 99])
    table["seen"] = pd.to_datetime(table["seen"]).dt.to_period("D")
    trained = Reading.of(table)
    for rows in (table, table[:2], table.to_dict("records")):
        assert (trained.encode(rows) == trained.values[: len(rows)]).all()


def test_a_named_index_is_a_column():
    table = patients(60).assign(id=range(1_001, 1_061)).set_index("id")
    table.to_parquet("t.parquet")
    trained = Reading("t.parquet")
    assert trained.rows["id"].tolist() == list(map(str, table.index))
    assert (trained.encode(table.set_index("age")[:2]) == trained.values[:2]).all()
