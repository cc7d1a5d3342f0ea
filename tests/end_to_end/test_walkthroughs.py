"""The two walk-throughs of the manual, followed as a reader would."""

from pathlib import Path

import pandas as pd
import pytest
from pages import follow

pytestmark = pytest.mark.slow


def test_a_researcher_gets_from_a_first_study_to_a_figure(project):
    first_run, second_run, _ = follow("guides/first-study.md", project)
    assert "22 of 22 training jobs" in first_run and "10 of 32 training jobs" in second_run
    for name in ("trade-off.pdf", "reports/figures/rare/errors.pdf"):
        assert Path(name).read_bytes().startswith(b"%PDF")
    assert list(Path("reports/tables/rare").glob("*.tex"))

    error = project.metric("error", "size", "1:25", study="rare")
    assert error["sisa"] > 0.95 and error["sisa"] > error["sisa-weighted"] > error["even"]
    cost = project.metric("deletion_cost", study="rare")
    assert cost["sisa"] == cost["sisa-weighted"] == pytest.approx(0.2, abs=0.01)
    assert cost["sisa"] < cost["even"] < 0.3


def test_an_engineer_gets_from_a_table_to_a_confirmed_deletion(project):
    follow("guides/first-deletion.md", project)
    assert len(pd.read_csv("patients.csv")) == 19_999
    (receipt,) = project.receipts()
    assert (receipt["ids"], receipt["reference"]) == (["p-00417"], "T-881")
    # The model had been trained on the patient, or its version would not have changed.
    assert receipt["served"][0]["superseded"]
    assert project.files_holding(b"p-00417") == {"deletions", "receipts"}
    assert not Path("reports/index.html").exists()
