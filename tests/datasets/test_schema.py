"""The schema is a setting: a stored row depends only on its source row and the settings."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from project import patients
from readings import Reading

from evenslice.config.dataset import Dataset
from evenslice.datasets.clean_copy import copy_without
from evenslice.datasets.tables.schema import Schema, save_schema, stored_schema
from evenslice.errors import EvensliceError

pytestmark = pytest.mark.usefixtures("project")
FILE = Path("schemas/t.yaml")
TABLE = patients(120).assign(
    person=[f"p{n // 2}" for n in range(120)],
    email=[f"u{n}@x" for n in range(120)],
    zip=["02139", "94110"] * 60,
    fee=["1.234,50 €", "12,00 €", ""] * 40,
    born=["13/01/1970", "02/01/1980"] * 60,
    weight=["70,5", "81,25", "NA"] * 40,
    blank="",
)


def config(**settings):
    return Dataset(**{"table": "t.csv", "label": "stroke", "id": "id"} | settings)


def saved(table=TABLE, **settings):
    first = Reading.of(table, **settings)
    save_schema("t", first.schema)
    return first


def again(table, **settings):
    return Reading.of(table, schema=stored_schema("t", config(**settings)), **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"id": None},
        {"id": None, "subject": "PERSON", "ignore": ["Email"], "groups": ["Sex"]},
        {"subject": "id", "features": ["AGE", "email", "blank"], "types": {"Age": "category"}},
        {"ignore": ["seen"], "extras": {"date": [None]}, "groups": ["fee"], "bins": {"fee": [99]}},
    ],
)
def test_a_stored_schema_gives_the_rows_of_the_first_reading(settings):
    first = saved(**settings)
    schema = stored_schema("t", first.dataset)
    assert schema == first.schema == Schema.model_validate(schema.model_dump(mode="json"))
    np.testing.assert_equal(Reading("t.csv", schema, **settings).stored(), first.stored())


def test_a_config_of_three_keys_is_safe_and_its_schema_holds_no_cell():
    inputs = saved().inputs
    numbers = dict.fromkeys(["age", "weight", "risk", "fee"], "number")
    categories = dict.fromkeys(["ward", "sex", "zip"], "category")
    assert inputs.types == numbers | categories | {"seen": "date", "born": "date"}
    assert [note.split('"')[1] for note in inputs.notes] == ["blank", "email", "person"]
    stored = FILE.read_text() + " ".join(inputs.notes)
    assert not [cell for cell in ("north", "02139", "r0001", "u1@x", "1970") if cell in stored]


@pytest.mark.parametrize("id_column", ["id", None])
def test_a_later_column_is_no_feature_and_other_rows_change_no_type(id_column):
    first = saved(id=id_column)
    # Alone, these rows would have a number for a postcode, and dates that could be either way.
    later = again(TABLE.assign(leak=TABLE["stroke"])[1::2], id=id_column)
    assert later.description == first.description and "leak" in later.inputs.remarks[-1]
    assert later.rows["id"].tolist() == first.rows["id"][1::2].tolist()
    assert (later.inputs.content == first.inputs.content[1::2]).all()


def test_a_column_that_turns_into_text_is_an_error_and_not_categories():
    saved()
    with pytest.raises(EvensliceError, match='line 2: column "age" holds numbers, but "old"'):
        again(TABLE.assign(age="old"))
    with pytest.raises(EvensliceError, match=r'no column "age".* add it to ignore'):
        again(TABLE.drop(columns="age"))
    assert "age" not in again(TABLE.drop(columns="age"), ignore=["age"]).inputs.types


def test_forgotten_rows_leave_no_trace_in_the_schema():
    odd = TABLE.astype({"age": str})
    odd.loc[0, ["age", "zip", "blank"]] = "old", "012", "x"
    assert Reading.of(odd, forgotten=["r0000"]).schema == Reading.of(TABLE[1:]).schema


def test_the_config_overrides_the_schema_and_leaves_its_file_alone():
    first = saved(ignore=["sex"])
    before, types = FILE.read_bytes(), {"risk": "category", "new": "number", "email": "category"}
    later = again(TABLE.assign(new=1), types=types, ignore=["age"])
    expected = first.inputs.types | types | {"sex": "category"}
    assert later.inputs.types == {name: kind for name, kind in expected.items() if name != "age"}
    assert FILE.read_bytes() == before
    assert '"risk" is a number, and would be a category.' in first.schema.differences(later.schema)
    assert not first.schema.differences(first.schema)


def test_the_user_can_edit_the_schema():
    saved()
    before = again(TABLE).inputs.types
    FILE.write_text(FILE.read_text().replace("risk: {role: feature", "risk: {role: ignored"))
    assert before.pop("risk") == "number"
    assert again(TABLE).inputs.types == before


@pytest.mark.parametrize(
    ("settings", "edit", "message"),
    [
        ({"table": "u.csv"}, ("", ""), "is the schema of t.csv, and the config names u.csv"),
        ({"label": "sex"}, ("", ""), 'has "stroke" as the label, and the config has "sex"'),
        ({"subject": "person"}, ("", ""), "has none as the subject"),
        ({"features": ["new"]}, ("", ""), 'gives the feature "new" no type'),
        ({}, ("type: number", "type: float"), "columns.age.type: Input should be"),
        ({}, ("role: label", "rol: label"), 'Did you mean "role"'),
        ({}, ("columns:", "columns: ["), "not a valid schema"),
        ({}, ("format_version: 2", "format_version: 3"), "newer evenslice"),
    ],
)
def test_a_schema_that_does_not_fit_says_how_to_go_on(settings, edit, message):
    saved()
    FILE.write_text(FILE.read_text().replace(*edit))
    with pytest.raises(EvensliceError, match=message):
        stored_schema("t", config(**settings))


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
@pytest.mark.parametrize("id_column", ["id", None])
def test_a_copy_without_the_forgotten_gives_the_same_rows(name, id_column):
    table = TABLE.assign(seen=pd.to_datetime(TABLE["seen"]), dose=[0.5, 1.25] * 60)
    table.to_csv("t.csv", index=False, decimal=",")
    table.to_excel("t.xlsx", index=False)
    table.to_parquet("t.parquet")
    first = Reading(name, forgotten=["p3"], id=id_column, subject="person", groups=["ward"])
    settings = copy_without(first.dataset, ["p3"], Path("copy"), first.schema)
    copy = Reading(schema=first.schema.moved_to(Dataset(**settings)), **settings)
    assert len(copy.source.rows) == 118
    np.testing.assert_equal(copy.stored(), first.stored())


@pytest.mark.parametrize(
    ("cells", "settings", "remark"),
    [
        ([40000000011, 40000000022, 40000000033], {}, "may hold codes"),
        (
            [f"a note of several words, {n}" for n in range(60)],
            {"types": {"x": "category"}},
            "free text",
        ),
        ([0] * 30 + list(range(100, 1_000, 30)), {"label": "x"}, "If they are amounts"),
    ],
)
def test_a_column_that_is_likely_misused_gets_a_remark(cells, settings, remark):
    (found,) = Reading.of(patients().assign(x=np.resize(cells, 120)), **settings).inputs.remarks
    assert '"x"' in found and remark in found


def test_numbers_too_long_for_a_float_are_categories():
    reading = Reading.of(patients().assign(x=7_100_000_000_000_000_011 + np.arange(120) % 3))
    assert len(set(reading.column("x"))) == 3


def test_each_row_knows_its_line():
    Path("t.csv").write_text('Title\nid,stroke,x\n1,a,"two\nlines"\n\n2,b,c\n')
    assert Reading("t.csv").source.lines().tolist() == [3, 6]
