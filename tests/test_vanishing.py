"""A bad export is held back, and an unchanged source is not parsed again."""

import os
from pathlib import Path

import pandas as pd
import pytest
from project import patients

# Notes each parse of a table, in every process.
SPY = """
from evenslice.datasets.tables import cells

read = cells.read_delimited

def counted(*arguments):
    with open("parses.txt", "a") as file:
        file.write("x")
    return read(*arguments)

cells.read_delimited = counted
"""


@pytest.fixture
def limited(project):
    project.prepare({"a": {"model": "tally"}}, {"max_vanished": 0.2}).build()
    return project


@pytest.mark.slow
def test_a_cut_export_stops_the_run_with_the_old_model_intact(limited):
    before = limited.checkpoint_bytes()
    refusal = limited.write_table(limited.table[:60]).cli("run", "train", status=1)
    assert "60 of 120 records have vanished" in refusal and "--allow-vanished" in refusal
    assert limited.checkpoint_bytes() == before and len(limited.result("assignments")) > 60
    limited.cli("run", "train", "--allow-vanished")
    assert limited.checkpoint_bytes() == limited.never_having_seen([]).build().checkpoint_bytes()


def test_listed_ids_do_not_count(limited):
    limited.list_ids(*limited.table["id"][60:]).write_table(limited.table[:60]).build()
    assert len(limited.receipts()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("mid_line", [False, True])
def test_a_cut_export_does_not_delay_a_request(limited, mid_line):
    gone = limited.trained_id()
    expected = limited.never_having_seen([gone]).build().checkpoint_bytes()
    limited.write_table(limited.table[:60]).list_ids(gone)
    os.truncate("patients.csv", os.path.getsize("patients.csv") - 15 * mid_line)
    limited.cli("run", status=1)
    assert limited.checkpoint_bytes() == expected and limited.receipts()[0]["ids"] == [gone]
    assert "was not used" in limited.cli("verify", "s", status=1)


@pytest.mark.slow
def test_no_command_parses_the_source_more_often_than_it_must(limited):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(SPY)
    spied = {
        "env": os.environ | {"PYTHONPATH": f"{limited.folder}/site:{os.getenv('PYTHONPATH', '')}"}
    }
    limited.cli("forget", "patients", "r0001", "--dry-run", **spied)
    limited.cli("forget", "patients", "r0001", **spied)
    limited.list_ids("nobody").cli("run", "plan", **spied)
    assert not Path("parses.txt").exists()
    limited.write_table(pd.concat([limited.table, patients(121)[-1:]]))
    limited.cli("forget", "patients", "r0120", **spied)
    assert Path("parses.txt").read_text() == "x"
