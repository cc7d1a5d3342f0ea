"""`evenslice.Project` does what the commands do, and leaves its caller's process alone."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from project import ROOT

import evenslice


@pytest.fixture
def api(served, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    return evenslice.Project(served.folder)


def state_of_this_process():
    os.umask(umask := os.umask(0))
    handlers = list(map(signal.getsignal, [signal.SIGINT, signal.SIGTERM]))
    return os.getcwd(), os.listdir(), dict(os.environ), [*sys.path], [*sys.argv], umask, handlers


def test_it_answers_as_the_command_does_from_any_folder(served, api, capfd):
    (served.folder / "patients.csv").chmod(0o600)
    Path("asked.txt").write_text("r0002\n")
    before = state_of_this_process()
    asked = {"later": True, "reference": "T-1", "allow_worse": True}
    answer = api.forget("patients", "r0001", from_file="asked.txt", **asked)
    assert state_of_this_process() == before and capfd.readouterr() == ("", "")
    assert answer["accepted"] and not answer["finished"]
    assert served.journal("requested")[0]["reference"] == "T-1"
    assert answer | {"stderr": ""} == served.ask("forget", "patients", "r0001", "r0002", "--later")


@pytest.mark.parametrize("entry", [417.0, None, b"r0001", True, ["r0001"]])
def test_only_texts_and_whole_numbers_are_ids(project, entry):
    with pytest.raises(evenslice.EvensliceError, match=r"ids: .* Give a text"):
        evenslice.Project().forget("patients", [entry])


def test_a_folder_that_is_not_there_is_refused(project):
    with pytest.raises(evenslice.EvensliceError, match="typo is not a folder"):
        evenslice.Project("typo")


@pytest.mark.slow
def test_a_run_answers_in_json(served):
    answer = served.list_ids("r0001").ask("run", "serve")
    assert answer["finished"] and answer["open_requests"] == 0 and answer["error"] is None
    assert [Path(path).exists() for path in answer["receipts"]] == [True]
    assert [model["name"] for model in answer["served"]] == ["risk", "tr"]
    assert "sevre" in served.ask("run", "sevre", status=1)["error"]
    assert "--bogus" in served.ask("run", "--bogus", status=1)["error"]


@pytest.mark.slow
def test_bad_input_raises_the_command_s_message(served, api):
    with pytest.raises(evenslice.EvensliceError, match='patients has no "417"'):
        api.forget("patients", np.array([417]))
    (served.folder / "config.yaml").write_text("sed: 1")
    with pytest.raises(evenslice.EvensliceError, match=r"config\.yaml: "):
        api.run()


@pytest.mark.slow
def test_the_example_in_the_docs_runs_and_a_failed_verification_is_returned(served, api, caplog):
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/guides/python.md").read_text(), re.DOTALL
    )
    exec(code.replace("/srv/risk", str(served.folder)).replace("r0417", "r0001"), found := {})
    assert "Id: r0001" in found["letter"] and not caplog.text
    next(served.folder.glob("receipts/patients/*.json")).unlink()
    assert api.verify("risk")["result"] == "failed" and "was removed" in caplog.text


def test_importing_it_loads_no_library():
    code = "import sys, evenslice; evenslice.Project; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "evenslice.project" in loaded and not {"numpy", "pydantic", "snakemake"} & set(loaded)
