"""Snakemake itself: its versions, its linter, its catalogue and its messages.

pyproject.toml allows only the minor versions that runner/internals.py was checked against. To raise
them, run the tests, those on SLURM included.
"""

import json
import re
import runpy
import tomllib
from importlib.metadata import version

import commands
import jsonschema
import pytest
from packaging.requirements import Requirement
from project import ROOT
from ruamel.yaml import YAML


@pytest.mark.parametrize("name", ["snakemake", "snakemake-executor-plugin-slurm"])
def test_the_next_minor_version_is_not_allowed(name):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = (one.specifier for one in map(Requirement, listed) if one.name == name)
    major, minor, *_ = version(name).split(".")
    assert version(name) in allowed and f"{major}.{int(minor) + 1}" not in allowed


def test_a_failed_job_gives_its_own_cause_and_none_of_snakemake_s_noise(project):
    (project.folder / "mine.py").write_text(
        "import evenslice\n"
        "class Broken(evenslice.Method):\n"
        "    def start(self, stage, networks): raise evenslice.EvensliceError('My own fault.')"
    )
    output = project.prepare({"a": {"methods": ["mine:Broken"]}}).cli("run", "train", status=1)
    _, cause, log = output.splitlines()
    assert cause == "Error: My own fault." and log.startswith("(in train_slice; its log is")


def test_a_run_with_nothing_to_do_still_gives_the_headline(trained):
    trained.cli("run")
    times = {
        path: path.stat().st_mtime_ns for path in trained.files() if ".snakemake" not in path.parts
    }
    assert "Report: reports/index.html" in trained.snakemake()
    changed = {
        path.name for path in times if not path.exists() or path.stat().st_mtime_ns != times[path]
    }
    assert {name for name in changed if not name.endswith(("lock", ".log"))} == set()


def test_the_linter_misses_only_conda_environments():
    """Jobs must run with the libraries that the plan's keys name: those of the main process."""
    _, output, _ = commands.run("snakemake", ["--lint"], ROOT)
    titles = set(re.findall(r"^ +\* (.*):$", output, re.MULTILINE))
    assert titles == {"Specify a conda environment or container for each rule."}, output


@pytest.mark.parametrize(
    "config", [ROOT / "config/config.yaml", *sorted(ROOT.glob("workflow/presets/*.yaml"))]
)
def test_the_schema_is_current_and_accepts_our_configs(config):
    writer = runpy.run_path(str(ROOT / "docs/write_config_page.py"))
    assert writer["schema"]() == writer["SCHEMA"].read_text()
    check = jsonschema.Draft202012Validator(json.loads(writer["schema"]()))
    given = YAML(typ="safe").load(config)
    assert [f"{error.json_path}: {error.message}" for error in check.iter_errors(given)] == []
    assert not check.is_valid(given | {"sed": 1})
