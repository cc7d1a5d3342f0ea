"""A user's own code is part of what a model depends on."""

import sys
from pathlib import Path

import pytest

import evenslice
from evenslice.config.code import load_reference
from evenslice.errors import EvensliceError

NET = """
from torch import nn

def net(shape, classes):
    return nn.Sequential(nn.Linear(shape[0], 4), nn.ReLU(), nn.Linear(4, classes))
"""


@pytest.fixture
def own(project):
    Path("network.py").write_text(NET)
    return project.prepare({"plain": {}, "own": {"model": "network:net"}})


def test_predict_refuses_a_model_whose_code_has_changed(own):
    own.build("results")
    Path("network.py").write_text(NET + "# A comment changes nothing.\n")
    before = evenslice.predict("s", "patients.csv", arm="own")
    Path("network.py").write_text(NET.replace("ReLU", "Tanh"))
    with pytest.raises(EvensliceError, match="network:net has changed"):
        evenslice.predict("s", "patients.csv", arm="own")
    own.build("results")
    assert not evenslice.predict("s", "patients.csv", arm="own").equals(before)


@pytest.mark.slow
def test_an_edit_during_a_run_stores_nothing(own):
    process = own.start("run", "--cores", 1)
    assert any("training jobs left to run" in line for line in process.stdout)
    Path("network.py").write_text(NET.replace("ReLU", "Tanh"))
    assert "network:net was edited during the run" in process.communicate()[0]
    Path("network.py").write_text(NET)
    own.cli("run", "train")
    fresh = own.never_having_seen([])
    (fresh.folder / "network.py").write_text(NET)
    assert own.checkpoint_bytes() == fresh.build("train").checkpoint_bytes()


@pytest.mark.slow
def test_an_arm_can_go_with_its_code(own):
    own.build("results")
    Path("network.py").unlink()
    own.configure({"plain": {}}).build("results")
    assert set(own.result("checkpoints")["arm"]) == {"plain"}
    assert own.ask("verify", "s")["result"] == "verified"


def test_a_process_that_stays_alive_never_runs_code_from_before_an_edit(project):
    Path("rate.py").write_text("RATE = 1")
    Path("edited.py").write_text("from rate import RATE\ndef first(): return RATE")
    assert load_reference("edited:first")() == 1
    Path("rate.py").write_text("RATE = 2")
    assert load_reference("edited:first")() == 2
    Path("edited.py").write_text("def second(): return 3")
    assert load_reference("edited:second")() == 3


def test_an_edit_leaves_the_modules_of_other_folders_imported(project):
    assert load_reference("project:patients")
    theirs = sys.modules["project"]
    for rate in (1, 2):
        Path("changing.py").write_text(f"def rate(): return {rate}")
        assert load_reference("changing:rate")() == rate
    assert sys.modules["project"] is theirs
