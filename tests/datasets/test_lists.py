"""Deletion lists, and requests as people export them."""

import gzip
from pathlib import Path

import pandas as pd
import pytest
from readings import read_request

from evenslice.datasets.ids.lists import add_ids, read_ids, tidy_ids
from evenslice.errors import EvensliceError

pytestmark = pytest.mark.usefixtures("project")
IDS = ["1011", "1012"]
LISTS = [
    "1011\n1012",
    "\ufeff1011\r\n\ufeff1012\r\n",
    " 1011 \r\r1012\r1011",
    '"1011"\n"1012"\n',
    '"Member_ID"\n"1011"\n"1012"\n',
    "1011\nmember_id\n1012\n",
]
TABLES = [
    "member_id,ticket\n1011,T-1\n1012,T-2\n",
    'Requests of May\n\nticket;"Member ID"\n"T;1";1011\nT-2;1012\n',
    "ticket\tMEMBER_ID\nT-1\t1011\nT-2\t1012\n",
    "member_id,\n1011,\n1012,\n",
]
UNNAMED = ["1011,T-1\n1012,T-2\n", "customer|ticket\n1011|T-1\n", '"1011","T-1"\n', "1011\tT-1\n"]


def written(text):
    Path("ids.csv").write_bytes(text.encode())
    return "ids.csv"


@pytest.mark.parametrize("text", [*LISTS, *TABLES, "Requests of May\nmember_id\n1011\n1012"])
def test_a_request_is_read_as_it_was_exported(text):
    Path("ids.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert (
        read_request(written(text), "member_id") == IDS == read_request("ids.csv.gz", "member_id")
    )


@pytest.mark.parametrize("header", [True, False])
def test_a_request_is_read_from_excel_and_parquet(header):
    table = pd.DataFrame({"member_id": [1011.0, 1012.0]} | ({"ticket": "T"} if header else {}))
    table.to_excel("ids.xlsx", index=False, header=header, startrow=1, startcol=1)
    table.to_parquet("ids.parquet")
    assert read_request("ids.xlsx", "member_id") == read_request("ids.parquet", "member_id") == IDS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((text, 'one table with the heading "member_id"') for text in UNNAMED),
        ("member_id\n", "holds no ids"),
        ("member_id,ticket\n1011,T-1\n,T-2\n", 'line 3: "member_id" is empty'),
        ("member_id,ticket\n1011,T-1\n1012\n", "line 3: 1 fields"),
    ],
)
def test_a_request_that_is_unclear_gets_the_cause(text, message):
    with pytest.raises(EvensliceError, match=message):
        read_request(written(text), "member_id")


def test_a_request_is_found_on_its_sheet():
    with pd.ExcelWriter("ids.xlsx") as book:
        pd.DataFrame({"Read me": ["From legal"]}).to_excel(book, sheet_name="a", index=False)
        pd.DataFrame({"Member ID": IDS}).to_excel(book, sheet_name="b", index=False)
    assert read_request("ids.xlsx", "member_id") == IDS


def test_a_request_that_is_not_there_is_no_empty_request():
    with pytest.raises(EvensliceError, match="is not a file"):
        read_request("ids.csv", "member_id")


@pytest.mark.parametrize("text", LISTS)
def test_a_deletion_list_may_be_quoted_or_joined(text):
    assert read_ids(written(text), "member_id") == IDS


@pytest.mark.parametrize("column", ["member_id", None])
@pytest.mark.parametrize("text", TABLES + UNNAMED)
def test_a_table_is_never_taken_for_a_deletion_list(text, column):
    with pytest.raises(EvensliceError, match="looks like a table"):
        read_ids(written(text), column)


@pytest.mark.parametrize(
    "ids", [["a,b/1.png", "a,b/2.png"], ["Smith, John", "Doe, Jane"], ["A|1", "A|2"], ["1,2"]]
)
def test_ids_may_hold_delimiters(ids):
    path = written("\n".join(ids))
    assert read_ids(path) == read_request(path, "id") == ids


def test_adding_an_id_never_makes_a_list_look_like_a_table():
    add_ids(written("Smith, John"), ["Doe, Jane 2"])
    assert read_ids("ids.csv") == ["Smith, John", "Doe, Jane 2"]


def test_any_id_can_be_added_and_what_the_user_wrote_stays():
    own, odd = '\ufeffmember_id\r\n"1011"\r\n\r\n1012', ["1,2", "3,4", "5,6", '"q"', "a\tb", "7;8"]
    add_ids(written(own), ["1011", *odd])
    assert Path("ids.csv").read_bytes().startswith(own.encode())
    assert read_ids("ids.csv", "member_id") == [*IDS, *odd]


@pytest.mark.parametrize(
    "entry",
    [
        "1e5",
        "1e+5",
        "417.0",
        "-3",
        "a.b@c.org",
        "ab" * 16,
        "AB" * 16,
        "abcd-" * 7 + "abcd",
        "e\u0301",
    ],
)
def test_a_list_gives_each_id_in_its_normal_spelling(entry):
    """A list of nothing but plain ids takes a shortcut."""
    assert read_ids(written(f"r1\n{entry}\nr1\n")) == tidy_ids(["r1", entry])
