"""A user's own method or way to unlearn gets what a built-in one gets."""

from pathlib import Path

import pytest

import evenslice
from evenslice.config.loading import validate
from evenslice.errors import EvensliceError

OWN = """
from dataclasses import dataclass

import torch

from evenslice import Method


class Oversample(Method):
    def resample(self, rows, stage):
        counts = stage.labels.bincount()
        members = [rows[stage.labels == label] for label in stage.labels.unique()]
        return torch.cat([own.repeat(counts.max())[: counts.max()] for own in members])


@dataclass
class Prune(Method):
    every: int

    def resample(self, rows, stage):
        return rows[:: self.every]


class Inherits(Prune):
    pass


class Looks(Method):
    def __init__(self, by_group=False, with_validation=False):
        pass

    def start(self, stage, networks):
        assert len(stage.groups.unique()) == 2 and len(stage.validation.labels)
        assert not torch.isin(stage.validation.ids, stage.ids).any()


def looks(network, forgotten, kept, *, by_group=False, with_validation=False):
    assert len(kept.groups.unique()) == 2 and 0 < len(kept.validation) < len(kept)
    network(kept.validation.inputs)
"""
READING = {"by_group": True, "with_validation": True}


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"methods": [{"own:Prune": {"evry": 2}}]}, 'no setting "evry". Did you mean "every"'),
        ({"methods": ["own:Prune"]}, 'no default for "every"'),
        ({"methods": ["own:Looks"], "grid": {"own:Looks.x": [1]}}, 'no setting "x"'),
        ({"methods": [{"own:Oversample": {"x": 1}}]}, 'no setting "x"'),
        ({"unlearning": {"own:looks": {"kept": 1}}}, 'unlearning: own:looks has no setting "kept"'),
        ({"unlearning": {"own:looks": READING}}, "needs the dataset to name its groups"),
    ],
)
def test_wrong_settings_are_refused_before_any_work(project, arm, message):
    Path("own.py").write_text(OWN)
    with pytest.raises(EvensliceError, match=message):
        validate(project.configure({"a": arm}, rehearsal={"requests": 1}).config)


@pytest.mark.slow
def test_its_resampling_sets_the_steps_and_the_cost(project):
    Path("own.py").write_text(OWN)
    methods = {"ros": "ros", "own": "own:Oversample", "pruned": {"own:Inherits": {"every": 4}}}
    arms = {name: {"slices": 2, "methods": [one]} for name, one in methods.items()}
    training = {"epochs": 6, "batch_size": 8}
    project.prepare(arms | {"plain": {"slices": 2}}, training=training, keep="final")
    steps = project.build("results").result("checkpoints").groupby("arm")["steps"].sum()
    for work in (steps, project.metric("deletion_cost")):
        assert work["own"] == work["ros"] > work["plain"]
        assert work["pruned"] == pytest.approx(work["plain"] / 4, rel=0.2)
    ends = project.result("curves").groupby("arm")["step"].max()
    assert ends["own"] == ends["ros"]


@pytest.mark.slow
def test_it_can_read_groups_and_validation_records_and_then_holds_those(project):
    Path("own.py").write_text(OWN)
    arms = {
        "method": {"methods": [{"own:Looks": READING}]},
        "way": {"unlearning": {"own:looks": READING}},
    }
    project.prepare(arms, {"groups": ["sex"]}, rehearsal={"requests": 2}).build("results")
    before = project.result("checkpoints", "s-rehearsed")
    project.list_ids(project.result("predictions").query("split == 'validation'")["id"].iloc[0])
    for arm in arms:
        with pytest.raises(EvensliceError, match="still holds a record"):
            evenslice.predict("s-rehearsed", "patients.csv", arm=arm)
    project.build("plan")
    assert {(one.role, Path(one.path).exists()) for one in before.itertuples()} == {
        ("model", False),
        ("retrained", True),
    }
