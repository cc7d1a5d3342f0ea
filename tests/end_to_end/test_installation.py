"""An installed evenslice carries its workflow and its presets."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from project import ROOT


@pytest.mark.slow
def test_the_wheel_works_outside_the_checkout(project):
    source = shutil.copytree(ROOT, "source", ignore=shutil.ignore_patterns(".*", "artifacts"))
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", "site"]
    subprocess.run([*pip, f"./{source}"], check=True)
    shutil.rmtree(source)
    installed = {"env": os.environ | {"PYTHONPATH": str(project.folder / "site")}}
    project.cli("init", "--preset", "paper-cpu", "--configfile", "paper.yaml", **installed)
    assert "utkface" in Path("paper.yaml").read_text()
    assert "Report: reports/index.html" in project.prepare().cli("run", **installed)
    rules = project.cli("run", "--forceall", "--dry-run", "--verbose", **installed)
    assert "site/evenslice/pipeline" in rules
