"""A bad export is held back, and an unchanged source is not parsed again."""

import os
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
from project import patients

from evenslice.config.build_targets import StudyName
from evenslice.config.loading import load_settings
from evenslice.datasets.fingerprint import fingerprint
from evenslice.errors import EvensliceError
from evenslice.exports.part_reader import PartReader
from evenslice.exports.read_plans import ReadPlan
from evenslice.exports.reading import read_export
from evenslice.exports.verdicts import Verdict
from evenslice.journal.history import History
from evenslice.night.start import context_of

# Notes each parse of a table, in every process.
SPY = """
from evenslice.datasets.formats import files

read = files.read_delimited

def counted(*arguments):
    with open("parses.txt", "a") as file:
        file.write("x")
    return read(*arguments)

files.read_delimited = counted
"""


@pytest.fixture
def limited(project):
    return project.prepare({"a": {"model": "tally"}}, {"validation": 0.3}).build_once("results")


def test_a_cut_export_stops_the_run_with_the_old_model_intact(limited):
    before = limited.checkpoint_bytes()
    refusal = limited.write_table(limited.table[:60]).cli("run", "train", status=1)
    assert "60 of 120 records have vanished" in refusal and "--allow-vanished" in refusal
    assert limited.checkpoint_bytes() == before and len(limited.result("assignments")) > 60
    limited.cli("run", "train", "--allow-vanished")
    assert (
        limited.checkpoint_bytes()
        == limited.never_having_seen([]).build_once("train").checkpoint_bytes()
    )


def test_listed_ids_do_not_count(limited):
    limited.list_ids(*limited.table["id"][60:]).write_table(limited.table[:60]).build("results")
    assert [receipt["ids"] for receipt in limited.receipts()] == [list(patients()["id"][60:])]


@pytest.mark.slow
@pytest.mark.parametrize("mid_line", [False, True])
def test_a_cut_export_does_not_delay_a_request(limited, mid_line):
    gone = limited.trained_id()
    expected = limited.never_having_seen([gone]).build_once("train").checkpoint_bytes()
    limited.write_table(limited.table[:60]).list_ids(gone)
    os.truncate("patients.csv", os.path.getsize("patients.csv") - 15 * mid_line)
    limited.cli("run", status=1)
    assert limited.checkpoint_bytes() == expected and limited.receipts()[0]["ids"] == [gone]
    assert "no longer the export" in limited.cli("verify", "s", status=3)


@pytest.mark.slow
def test_no_command_parses_the_source_more_often_than_it_must(limited):
    spied = {"before": SPY}
    limited.cli("forget", "patients", "r0001", "--dry-run", **spied)
    limited.cli("forget", "patients", "r0001", **spied)
    limited.list_ids("nobody").cli("run", "plan", **spied)
    assert not Path("parses.txt").exists()
    limited.write_table(pd.concat([limited.table, patients(121)[-1:]]))
    limited.cli("run", "plan", **spied)
    assert Path("parses.txt").read_text() == "x"


def test_a_column_that_is_added_later_is_no_feature(limited):
    limited.write_table(limited.table.assign(outcome=limited.table["stroke"])).build("results")
    assert limited.trained == [] and limited.receipts() == []


@pytest.mark.slow
def test_listing_the_vanished_lifts_the_refusal_and_clean_keeps_the_last_good_models(served):
    table, before = served.table[150:].copy(), served.checkpoint_bytes()
    table.loc[200, "weight"] += 1
    gone = served.table["id"][:150]
    assert "150 of 400 records have vanished" in served.write_table(table).cli(
        "run", "serve", status=1
    )
    served.cli("clean")
    assert served.checkpoint_bytes() == before
    Path("gone.txt").write_text("\n".join(gone))
    assert served.ask("forget", "patients", "--from", "gone.txt")["error"] is None
    assert served.served_bytes() == served.never_having_seen([]).build_once("serve").served_bytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.assign(weight=None), '"weight" have gone blank'),
        (lambda table: table.assign(sex=""), '"sex" have gone blank'),
        (lambda table: table.assign(stroke=table["stroke"].str.upper(), weight=1.5), None),
    ],
)
def test_a_broken_export_is_held_back_until_it_is_allowed(served, change, cause):
    served.write_table(change(served.table))
    now = fingerprint(load_settings().datasets["patients"])
    context, verdict = context_of(load_settings(), [StudyName("s")]), Verdict()
    reader, plan = (
        PartReader(History(), context, "patients"),
        {"context": context.to_dict(), "export": now},
    )
    with pytest.raises(EvensliceError, match=cause) if cause else nullcontext():
        read_export(reader, ReadPlan(**plan), Verdict())
    read_export(reader, ReadPlan(**plan, waivers=["worse"]), verdict)
    assert verdict.records


@pytest.mark.slow
def test_a_request_goes_on_while_a_blank_export_is_held_back(served):
    entry, table = served.trained_id(), served.table
    expected = served.never_having_seen([entry]).build_once("serve").served_bytes()
    served.write_table(table.assign(weight=None)).list_ids(entry).cli("run", "serve", status=1)
    assert served.served_bytes() == expected
    served.cli("run", "serve", "--allow-worse")
    assert served.served_bytes() != expected
