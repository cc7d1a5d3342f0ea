"""Requests from a table or a query, which every run reads."""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

from evenslice.config.dataset import Dataset, RequestSource
from evenslice.datasets.ids.request_rows import RequestRow, RequestTable
from evenslice.datasets.sources.requests import read_requests
from evenslice.forgetting import intake
from evenslice.forgetting.status import dataset_status
from evenslice.journal.events import Withdrawn

slow = pytest.mark.slow
pytestmark = pytest.mark.usefixtures("project")
MARCH = "2020-03-04T00:00:00+00:00"
# This source answers only once the two other requests have their receipts.
WAITS_FOR_RECEIPTS = """
import glob, time
from evenslice.night import fetching
read = fetching.read_requests
def waiting(source, heading):
    while source.table == "slow.csv" and len(glob.glob("receipts/*/*.json")) < 2:
        time.sleep(0.1)
    return read(source, heading)
fetching.read_requests = waiting
"""
ENDLESS = "with recursive n(id) as (select 1 union all select id from n) select max(id) id from n"


def read(text, **settings):
    Path("requests.csv").write_text(text)
    return read_requests(RequestSource(table="requests.csv", **settings), "member_id")


@pytest.fixture
def risk(served):
    """Serves only the trees, and takes its requests from a file."""
    del served.config["serve"]["risk"]
    shutil.rmtree("served/risk")
    served.config["datasets"]["patients"]["requests"] = {"table": "requests.csv"}
    return served.save()


@pytest.mark.parametrize(
    ("date", "date_format", "moment"),
    [
        ("2020-03-04", None, MARCH),
        ("2020/03/04", None, MARCH),
        ("2020-03-04T01:00:00+01:00", "%d/%m/%Y", MARCH),
        ("4 March 2020", None, MARCH),
        ("04/03/2020", "%d/%m/%Y", MARCH),
        ("31.03.2020 09:30", None, "2020-03-31T09:30:00+00:00"),
        *((date, None, None) for date in ["04/03/2020", "13/03/20", "March 2020", "43894", "soon"]),
    ],
)
def test_a_date_is_never_guessed_and_never_costs_the_request(date, date_format, moment):
    table = read(f"Reference;Member ID;Received\nT-1;417.0;{date}\n", date_format=date_format)
    assert table.rows == [RequestRow("417", "T-1", moment)]
    assert ["line 2" in fault for fault in table.undated] == ([] if moment else [True])


def test_a_date_in_the_future_is_named_and_left_out():
    """A local time may be some hours ahead of UTC."""
    soon, late = (f"{datetime.now(UTC) + timedelta(hours=n):%Y-%m-%d %H:%M}" for n in (13, 30))
    table = read(f"member_id,received\n1,{soon}\n2,{late}\n")
    assert table.rows[0].received and table.rows[1] == RequestRow("2")
    (fault,) = table.undated
    assert "line 3" in fault and "in the future" in fault


def test_a_bad_row_is_named_and_costs_no_other():
    table = read('member_id,reference\n,T-1\n1.23457E+11,T-2\n"7\n8",T-3\n9,"T\n4"\n')
    assert table.rows == [RequestRow("9", "T 4")]
    assert [fault.partition(":")[0][-1] for fault in table.unusable] == ["2", "3", "4"]


def test_no_rows_are_no_error_but_another_column_is():
    assert read("member_id,reference\n") == read("member_id\n") == RequestTable()
    table = read("email\na@example.org\n")
    assert not table.rows and 'no column "member_id"' in table.unusable[0]


def test_a_query_and_a_folder_of_parts_are_read(monkeypatch):
    rows = pd.DataFrame({"member_id": [417], "reference": [881], "received": datetime(2020, 3, 4)})
    with closing(sqlite3.connect("crm.db")) as database:
        rows.to_sql("erasures", database)
    monkeypatch.setenv("CRM_URL", "sqlite:///crm.db")
    Path("parts").mkdir()
    Path("parts/0.parquet").write_text("cut")
    rows.to_parquet("parts/1.parquet")
    query = RequestSource(query="select * from erasures", database="CRM_URL")
    for source, faults in [(query, 0), (RequestSource(table="parts"), 1)]:
        table = read_requests(source, "member_id")
        assert (table.rows, len(table.unusable)) == ([RequestRow("417", "881", MARCH)], faults)


@pytest.mark.parametrize(
    ("requests", "message"),
    [
        ({}, "exactly one"),
        ({"query": "select 1", "database": "sqlite:///crm.db"}, "environment variable"),
        ({"table": "./patients.csv"}, "would erase everybody"),
    ],
)
def test_settings_that_make_no_sense_are_refused(requests, message):
    with pytest.raises(ValueError, match=message):
        Dataset(table="patients.csv", label="stroke", id="id", requests=requests)


def test_a_row_counts_once_even_after_a_withdrawal_and_is_open_since_it_was_received():
    history = intake.open_history({"p": Dataset(table="p.csv", label="y", id="id")}, writes=True)
    rows = [RequestRow("1", "T-1"), RequestRow("2", None, MARCH), RequestRow("3")]
    assert intake.unseen(history, "p", rows * 2) == rows
    intake.accept_rows(history, "p", rows)
    history.record(Withdrawn(dataset="p", ids=["1"]))
    further = [RequestRow("1", "T-2"), RequestRow("3", None, MARCH)]
    assert intake.unseen(history, "p", [*rows, RequestRow("1", "T-1", MARCH), *further]) == further
    status = dataset_status(history, "p")
    age = datetime.now(UTC) - datetime.fromisoformat(MARCH)
    assert status.oldest_open_seconds == pytest.approx(age.total_seconds(), abs=3_600)
    assert [(one.reference, one.state) for one in status.tickets] == [("T-1", "withdrawn")]


def test_a_run_carries_out_each_row_once_and_a_vanished_row_withdraws_nothing(risk):
    entry, before = risk.trained_id(), risk.served_bytes("tr")
    Path("requests.csv").write_text(f"id,reference,received\nnobody,T-1,\n{entry},T-2,2020-03-04\n")
    risk.cli("run", "serve")
    assert risk.served_bytes("tr") != before
    unknown, erased = risk.ask("status", "patients")["tickets"]
    assert (unknown["state"], unknown["unmatched"]) == ("barred", ["nobody"])
    assert (erased["state"], erased["ids"], erased["received"]) == ("erased", [entry], MARCH)
    assert MARCH in Path(*erased["receipts"]).read_text()
    journal = risk.journal()
    Path("requests.csv").write_text("id,reference\nnobody,T-1\n")
    risk.cli("run", "serve")
    assert risk.journal() == journal
    assert risk.ask("status", "patients", entry)["received"] == MARCH


@slow
def test_a_ticket_opens_again_if_the_old_model_comes_back(risk):
    old = risk.served_bytes("tr")["model.safetensors"]
    Path("requests.csv").write_text(f"id,reference\n{risk.trained_id()},T-1\n")
    risk.cli("run", "serve")
    assert risk.ask("verify", "tr")["result"] == "verified"
    Path("served/tr/model.safetensors").write_bytes(old)
    (ticket,) = risk.ask("status", "patients")["tickets"]
    assert (ticket["state"], ticket["completed"]) == ("open", None)


@slow
def test_a_source_that_is_slow_holds_up_neither_the_list_nor_another_source(risk):
    datasets = risk.config["datasets"]
    slowly = {"table": "slow.csv", "timeout": 300}
    risk.config["datasets"] = {"same": datasets["patients"] | {"requests": slowly}} | datasets
    Path("requests.csv").write_text("id\nr0002\n")
    Path("slow.csv").write_text("id\nr0003\n")
    risk.save().list_ids("r0001").cli("run", "serve", before=WAITS_FOR_RECEIPTS)
    assert [line["ids"] for line in risk.journal("requested")] == [["r0001"], ["r0002"], ["r0003"]]
    assert len(risk.receipts()) == 3


@slow
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"table": "gone.csv"}, "gone.csv does not exist"),
        ({"query": ENDLESS, "database": "CRM_URL", "timeout": 1}, "no answer within 1 s"),
    ],
)
def test_a_source_that_fails_is_an_error_and_the_night_goes_on(risk, monkeypatch, source, message):
    Path("crm.db").touch()
    monkeypatch.setenv("CRM_URL", "sqlite:///crm.db")
    risk.config["datasets"]["patients"]["requests"] = source
    risk.save().list_ids("r0001").write_table(risk.table[:-1])
    answer = risk.ask("run", "serve", status=1)
    assert "datasets.patients.requests" in answer["error"] and message in answer["error"]
    assert (len(answer["receipts"]), answer["open_requests"]) == (2, 0)


def test_forget_takes_the_same_columns(risk):
    Path("from.csv").write_text("id,reference,received\nr0001,T-1,2020-03-04\nr0002,,\nr0003,,\n")
    for _ in range(2):
        risk.cli("forget", "patients", "--from", "from.csv", "--later", "--reference", "BATCH")
    found = [(r["ids"], r["reference"], r["received"]) for r in risk.journal("requested")]
    assert found == [(["r0001"], "T-1", MARCH), (["r0002", "r0003"], "BATCH", None)]
