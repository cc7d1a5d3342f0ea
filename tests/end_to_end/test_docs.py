import re
import runpy
from pathlib import Path

import pytest
from pages import blocks
from project import ROOT
from ruamel.yaml import YAML

from evenslice.config.loading import validate


def test_the_config_page_is_current_and_its_example_is_valid():
    writer = runpy.run_path(str(ROOT / "docs/write_config_page.py"))
    assert writer["page"]() == writer["PAGE"].read_text()
    config = validate(YAML(typ="safe").load(blocks("reference/config.md", "yaml")[0]))
    assert "sisa-shards-10" in config.studies["layouts"].arms


@pytest.mark.slow
def test_the_worked_example_runs_and_an_edit_retrains_only_its_arm(project):
    code = blocks("guides/extending.md", "python")[0]
    Path("mine.py").write_text(code)
    project.prepare(YAML(typ="safe").load(blocks("guides/extending.md", "yaml")[0])["arms"])
    project.build("results")
    before = project.result("checkpoints")
    assert set(before["arm"]) == {"method", "placement", "aggregation", "model"}

    edited = code.replace("** self.power", "** (2 * self.power)").replace("np.median", "np.max")
    Path("mine.py").write_text(edited)
    assert "2 of 10 training jobs" in project.cli("run", "evaluate")
    after = project.result("checkpoints")
    assert set(after["arm"][after["sha256"] != before["sha256"]]) == {"method"}


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            assert not anchor or anchor in anchors_in(linked), f"{page.name}: {target}#{anchor}"


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
