"""A file may write its numbers and dates otherwise than the schema, if that leaves no doubt."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from project import patients
from warehouse import ROLES, accept, contents, from_one_file, read, write_parts

from evenslice.commands.init import init
from evenslice.config.dataset import Dataset
from evenslice.config.loading import load_settings
from evenslice.datasets.clean_copy import copy_without
from evenslice.datasets.unlabelled import read_unlabelled
from evenslice.errors import EvensliceError

TABLE = patients(60).assign(
    fee=[np.nan, 12, 0.13, 1234.5] * 15,
    grade=["1.5", "2", "none"] * 20,
    # Only the last row tells the day from the month.
    seen=[f"2021-{n % 12 + 1:02}-{n % 7 + 1:02}" for n in range(59)] + ["2021-09-29"],
)
# No seen values are given, so every missing cell is unusual.
pytestmark = pytest.mark.filterwarnings("ignore::evenslice.DataWarning")
TYPES = {"types": {"grade": "category"}}


def resaved(rows, date_format="%Y-%m-%d", marks=None):
    """`marks` are the thousands and the decimal mark."""
    rows = rows.assign(seen=pd.to_datetime(rows["seen"]).dt.strftime(date_format))
    if marks:
        own = str.maketrans({",": marks[0], ".": marks[1]})
        for name in ("fee", "weight"):
            rows[name] = rows[name].map("{:,.10g}".format, "ignore").str.translate(own)
        rows["grade"] = rows["grade"].str.translate(own)
    return rows


def inputs_of(project, rows, name="new.csv"):
    TABLE.to_csv("patients.csv", index=False)
    encoding = contents(read(project, {"table": "patients.csv"}, **TYPES))[1]
    if name.endswith(".xlsx"):
        rows.to_excel(name, index=False)
    else:
        rows.to_csv(name, sep=";", index=False)
    batches = read_unlabelled(Path(name), Dataset(table=name, **ROLES), encoding)
    return np.concatenate([batch.inputs for batch in batches])


@pytest.mark.parametrize(
    ("date_format", "marks", "name"),
    [
        ("%d %b %Y", None, "new.csv"),
        ("%m/%d/%Y", (",", "."), "new.csv"),
        ("%d.%m.%Y", ("", ","), "new.csv"),
        ("%d/%m/%Y %H:%M", ("\xa0", ","), "new.csv"),
        ("%d.%m.%Y", None, "new.xlsx"),
    ],
)
def test_a_file_saved_in_another_notation_gives_the_same_inputs(project, date_format, marks, name):
    found = inputs_of(project, resaved(TABLE, date_format, marks), name)
    np.testing.assert_array_equal(found, inputs_of(project, TABLE))


def test_a_table_with_decimal_commas_takes_a_part_with_points(project):
    rows = TABLE.assign(grade="a")
    german = resaved(rows, marks=(".", ","))
    expected = from_one_file(project, german)
    read(project, write_parts(german[:30], 1, suffix="csv"))
    rows[30:].assign(weight=rows["weight"].map("{:.4f}".format)).to_csv("parts/b.csv", index=False)
    assert contents(accept()[0]) == expected and expected[1]["notation"]["thousands"] == "."


def test_a_first_reading_takes_parts_in_several_notations(project):
    rows = TABLE.assign(grade="a", seen=TABLE["seen"].str[:-2] + "28")
    expected, source = from_one_file(project, rows), write_parts(rows[:20], 1, suffix="csv")
    resaved(rows[20:40], "%d.%m.%Y", ("", ",")).to_csv("parts/b.csv", sep=";", index=False)
    resaved(rows[40:], "%m/%d/%Y").to_csv("parts/c.csv", index=False)
    init("other.yaml", "parts", None, None, {"label": "stroke"})
    assert {"fee", "weight", "seen"} <= set(
        load_settings(["other.yaml"]).datasets["parts"].features
    )
    assert contents(read(project, source)) == expected


def test_one_row_is_enough_if_it_leaves_no_doubt(project):
    row = TABLE[-1:].assign(weight=70)
    found = inputs_of(project, resaved(row, "%d.%m.%Y", ("", ",")))
    np.testing.assert_array_equal(found, inputs_of(project, row))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (resaved(TABLE[:-1], "%d/%m/%Y"), 'ambiguous: .* "%d/%m/%Y" or with "%m/%d/%Y"'),
        (resaved(TABLE, "%d %b %y"), "do not tell the century"),
        (TABLE.assign(fee="1,234", weight=70), 'ambiguous: .* "." as the decimal mark or with ","'),
        # In each of these, some cells fit the schema.
        (TABLE.assign(fee=["0.13", "0,13"] * 30), '"0,13" is not one'),
        (TABLE.assign(fee=["70.125", "71,250"] * 30), '"71,250" is not one'),
        (TABLE.assign(fee=["2.448,37", "3.241"] * 30), 'ambiguous: .* but that changes "3.241"'),
        (TABLE.assign(fee="0,13", weight="1.234"), '"0,13" is not one'),
        (TABLE.assign(seen=["29.09.2021", "2021-09-29"] * 30), '"29.09.2021" is not one'),
        (TABLE.assign(fee=["1,5", *["2"] * 59], weight=70), '"1,5" is not one'),
    ],
)
def test_a_notation_that_is_in_doubt_is_refused(project, rows, cause):
    with pytest.raises(EvensliceError, match=cause):
        inputs_of(project, rows)


def test_a_part_keeps_its_notation_when_the_row_that_told_it_is_gone(project):
    rows = TABLE.drop(columns="grade").assign(grade="a")
    whole, shorter = from_one_file(project, rows), from_one_file(project, rows[:-1])
    source = write_parts(rows[:30], 1, suffix="csv")
    read(project, source)
    late = resaved(rows[30:], "%m/%d/%Y", ("", ","))
    late.to_csv("parts/late.csv", sep=";", index=False)
    assert contents(accept()[0]) == whole

    late[:-1].to_csv("parts/late.csv", sep=";", index=False)
    snapshot = accept()[0]
    assert contents(snapshot) == shorter and project.journal("requested")[-1]["edited"] == 0
    copy = copy_without(
        Dataset(**source | ROLES), [], Path("copy"), snapshot.provenance.table_schema
    )
    copied = pd.read_parquet(Path(copy["table"], "00000.parquet"))
    assert copied["seen"].astype(str).tolist() == rows["seen"][30:-1].tolist()

    Path("parts/late.csv").rename("parts/other.csv")
    with pytest.raises(EvensliceError, match=r"other.csv, line 2: .* ambiguous"):
        accept()
