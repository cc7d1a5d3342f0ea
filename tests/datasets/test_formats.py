"""Files as people save them, and the limits on their size."""

import bz2
import csv
import gzip
import io
import lzma
import uuid
import zipfile
from decimal import Decimal
from hashlib import blake2b
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project import patients

from evenslice.config.base import MOST_HEADER_LENGTH, MOST_LINE_LENGTH
from evenslice.config.dataset import Dataset
from evenslice.config.loading import load_settings
from evenslice.datasets import progress
from evenslice.datasets.clean_copy import copy_without
from evenslice.datasets.formats import text as text_files
from evenslice.datasets.formats.files import read_file
from evenslice.datasets.reading import read_source
from evenslice.datasets.records.building import build_records
from evenslice.datasets.tables import columns
from evenslice.errors import EvensliceError
from evenslice.store.hashing import hash_texts

pytestmark = pytest.mark.usefixtures("project")
TEXT = patients(60).to_csv(index=False)


def read(path, forgotten=(), **settings):
    dataset = Dataset(**{"table": str(path), "label": "stroke", "id": "id"} | settings)
    return build_records(read_source(dataset, 0, {}), dataset, 0, forgotten)[0]


def read_text(text, **settings):
    Path("t.csv").write_text(text)
    return read("t.csv", **settings)


def by_the_csv_module(text):
    """The rows below the header with their lines, or the line of the first fault."""
    reader = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                if len(row) != 2:
                    return line
                rows.append((line, *cells))
            line = reader.line_num + 1
    except csv.Error:
        return line
    return rows[1:]


CELLS = st.sampled_from(["a", "é", "", " ", " b", 'c"d', '"e,f"', '"g\nh"', '"\r\n"', '"i""j"'])
ODD_LINES = st.sampled_from(["", " ", ",,", "k", ' "l,m",n', 'r,"s\n'])
LINES = st.tuples(CELLS, CELLS).map(",".join)


@settings(max_examples=200)
@given(
    st.lists(st.one_of(LINES, LINES, LINES, ODD_LINES), max_size=8),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([5, 17, 1_000]),
)
def test_any_block_size_gives_the_cells_and_lines_of_the_csv_module(lines, end, block):
    text = end.join(["x,y", "1,2", "3,4", *lines])
    Path("t.csv").write_bytes(text.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_files, "BLOCK_LENGTH", block)
        try:
            dataset = Dataset(table="t.csv", label="y", delimiter=",")
            grid = read_file(Path("t.csv"), dataset, ["y"])
        except EvensliceError as error:
            # A stray quote may come to light only on a later line.
            assert f"line {by_the_csv_module(text)}:" in str(error) or 'r,"s' in text
            return
    cells = ([cell.strip() for cell in column.to_pylist()] for column in grid.columns.values())
    assert list(zip(grid.lines, *cells, strict=True)) == by_the_csv_module(text)


def test_how_a_column_is_held_changes_no_record(monkeypatch):
    by_distinct_values = read_text(TEXT)
    monkeypatch.setattr(columns, "SAMPLED", 1)
    assert read_text(TEXT).index.equals(by_distinct_values.index)


def test_hashes_are_those_of_the_released_version():
    texts = ["a", "", "Süd", "a"]
    expected = [
        int.from_bytes(blake2b(t.encode(), digest_size=8).digest(), "little") for t in texts
    ]
    assert hash_texts(pd.Series(texts, dtype="str")).tolist() == expected


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, TEXT)
    return content.getvalue()


HEADER, *ROWS = TEXT.splitlines()
SAME = {
    "t.csv.gz": gzip.compress(TEXT.encode()),
    "t.csv.bz2": bz2.compress(TEXT.encode()),
    "t.csv.xz": lzma.compress(TEXT.encode()),
    "t.zip": zipped("export/t.csv", "__MACOSX/export/._t.csv"),
    "fast.csv.bz2": bz2.compress(TEXT.encode(), 1),
    "titled.csv": b"Stroke\n" + TEXT.encode(),
    "capitals.csv": "\n".join([HEADER.upper(), *ROWS]).encode(),
    "padded.csv": patients(60)
    .to_csv(index=False, quoting=csv.QUOTE_ALL)
    .replace(",", ", ")
    .encode(),
    "aligned.txt": TEXT.replace(",", "   ").replace("\n", " \n").encode(),
    "r.csv": "\n".join([HEADER, *(f"{n},{row}" for n, row in enumerate(ROWS))]).encode(),
    "spare-delimiter.csv": "\n".join([HEADER, *(f"{row}," for row in ROWS)]).encode(),
    "joined.csv": "\n".join([HEADER, *ROWS[:9], "\ufeff" + HEADER, *ROWS[9:]]).encode(),
}


@pytest.mark.parametrize("name", SAME)
def test_a_packed_or_oddly_exported_table_gives_the_same_records(name):
    Path(name).write_bytes(SAME[name])
    features = ["age", "weight", "ward", "sex", "seen", "risk"]
    assert read(name, features=features).index.equals(read_text(TEXT).index)


REFUSED = {
    "is a .dta file": ("t.dta", lambda: b"<stata_dta>\0"),
    "is a .xml file": ("t.xml.gz", lambda: gzip.compress(b"<rows/>")),
    "Export it as JSON Lines": ("t.json", lambda: patients().to_json(orient="records").encode()),
    "end its name in .xlsx, .gz": ("t.csv", lambda: gzip.compress(TEXT.encode())),
    "holds 2 files": ("t.zip", lambda: zipped("a.csv", "b.csv")),
    "not packed as its name says": ("t.csv.gz", TEXT.encode),
    "line 3: a quoted field is not closed": (
        "t.csv",
        lambda: "\n".join([HEADER, ROWS[0], ',"'.join(ROWS[1].rsplit(",", 1)), *ROWS[2:]]).encode(),
    ),
    "line 4: a quoted field is not closed": ("t.csv", TEXT.replace("r0002", '"r0002').encode),
    "line 3: 1000008 fields": ("t.csv", TEXT.replace("r0001", "," * 1_000_000).encode),
    "cut short": ("t.csv.gz", lambda: SAME["t.csv.gz"][:-30]),
    "line 2: it holds a NUL": ("t.csv", TEXT.replace("r0000", "r\0").encode),
    "Set encoding": ("t.csv", lambda: TEXT.encode("utf-16-le")),
    "not an Excel file": ("t.xlsx", TEXT.encode),
    "line 62: the limit for a line": (
        "t.csv",
        lambda: (TEXT + "x" * 2 * MOST_LINE_LENGTH).encode(),
    ),
    "line 1: the limit for a header": ("t.csv", lambda: b"x" * MOST_HEADER_LENGTH + TEXT.encode()),
}


def test_a_cell_of_megabytes_is_read():
    assert len(read_text(TEXT.replace("north", "n" * 3_000_000, 1)).index) == 60


def test_an_empty_file_without_a_header_is_refused():
    with pytest.raises(EvensliceError, match="is empty"):
        read_text("", header=False)


@pytest.mark.parametrize("message", REFUSED)
def test_a_file_that_is_not_read_gets_the_true_cause(message):
    name, content = REFUSED[message]
    Path(name).write_bytes(content())
    with pytest.raises(EvensliceError, match=message):
        read(name)


ALIASES = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 10)]
CHAIN = [f"a{n}: &a{n} [*a{n - 1}]" for n in range(1, 50)]


@pytest.mark.parametrize(
    ("message", "lines"),
    [
        ("limit for nesting", ["a: " + "[" * 5_000 + "]" * 5_000]),
        ("limit for nesting", ["a0: &a0 x", *CHAIN]),
        ("limit for nesting", ["a: &a [*a]"]),
        ("with its aliases written out", ["a0: &a0 x", *ALIASES]),
        ("too large", ["#" * 2_000_000]),
        ("not valid YAML", ["seed: 2025-13-01"]),
    ],
)
def test_a_config_past_a_limit_is_refused(message, lines):
    Path("config.yaml").write_text("\n".join(lines))
    with pytest.raises(EvensliceError, match=message):
        load_settings()


def workbook(ids=None):
    book = openpyxl.Workbook()
    table = patients(60) if ids is None else patients(60).assign(id=ids)
    for row in [list(table), *table.to_numpy().tolist()]:
        book.active.append(row)
    return book


def test_excel_errors_and_merged_cells_of_the_survivors_are_counted():
    book = workbook()
    book.active["C2"] = book.active["C3"] = "#DIV/0!"
    book.active.merge_cells("D5:D8")
    book.save("t.xlsx")
    errors, merged = sorted(read("t.xlsx", ["r0000"]).description["notes"], reverse=True)
    assert "#DIV/0!" in errors and errors.endswith(": 1.")
    assert "merged" in merged and merged.endswith(": 3.")


def test_a_stray_cell_far_out_in_a_sheet_is_refused():
    book = workbook()
    book.active["Z1048576"].number_format = "0.0"
    book.save("t.xlsx")
    assert len(read("t.xlsx").index) == 60
    book.active["Z1048576"] = " "
    book.save("t.xlsx")
    with pytest.raises(EvensliceError, match="column Z and row 1048576, and the limit is"):
        read("t.xlsx")


def write_ids(ids):
    if isinstance(ids, list):
        workbook(ids).save("t.xlsx")
        return "t.xlsx"
    pq.write_table(pa.table(patients(60).drop(columns="id")).append_column("id", ids), "t.parquet")
    return "t.parquet"


NUMBERS = range(60)
UUID = "00000000-0000-0000-0000-000000000000"
# The ids, and the first of them as it is spelt now and as the released version spelt it.
IDS = [
    ([123456789012345 + n for n in NUMBERS], "123456789012345", "123456789012345"),
    (pa.array([12345678901.0 + n for n in NUMBERS]), "12345678901", "1.2345678901e+10"),
    (pa.array([Decimal(f"{417 + n}.00") for n in NUMBERS]), "417", "417.00"),
    (pa.array(map(Decimal, NUMBERS), pa.decimal128(38, 10)), "0", "0E-10"),
    (pa.array([b"p%d" % n for n in NUMBERS]), "p0", "b'p0'"),
    (pa.array([bytes([255, n]) for n in NUMBERS]), "ff00", r"b'\xff\x00'"),
    (pa.array([uuid.UUID(int=n * 2**121).bytes for n in NUMBERS], pa.uuid()), UUID, UUID),
]


@pytest.mark.parametrize(("ids", "now", "before"), IDS)
def test_a_typed_id_is_read_as_shown_and_its_old_spelling_still_drops_it(ids, now, before):
    path = write_ids(ids)
    everyone = set(read(path).index["id"])
    for spelling in (now, before):
        assert everyone - set(read(path, [spelling]).index["id"]) == {now}
        dataset = Dataset(table=path, label="stroke", id="id")
        copy = copy_without(dataset, [spelling], Path("copy"))["table"]
        assert everyone - set(read(copy).index["id"]) == {now}


def test_parquet_columns_of_any_type_can_be_ignored():
    odd = {
        "bytes": pa.array([b"\xff" * 12] * 60, pa.binary(12)),
        "kinds": pa.array([b"\xff"] * 60).dictionary_encode(),
        "list": pa.array([[1]] * 60),
        "span": pa.array(pd.interval_range(0, 60).array),
        "wait": pa.array(range(60), pa.duration("s")),
    }
    table = pa.table(patients(60))
    pq.write_table(
        pa.table(dict(zip(table.column_names, table.columns, strict=True)) | odd), "t.parquet"
    )
    digests = read("t.parquet", ignore=list(odd)).index["digest"]
    assert digests.equals(read_text(TEXT).index["digest"])


def test_a_long_read_reports_its_progress(monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_LENGTH", 10_000)
    monkeypatch.setattr(text_files, "REPORTED_EVERY", 10_000)
    reports = []
    with progress.reported_to(lambda *report: reports.append(report)):
        read_text(patients(1_000).to_csv(index=False))
    fractions = [fraction for step, fraction in reports if step == "Reading t.csv"]
    assert fractions == sorted(fractions) and fractions[0] < 0.5 and fractions[-1] == 1
