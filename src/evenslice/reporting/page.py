"""The report: one page that needs no other file."""

import base64
import io
import re
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image
from ruamel.yaml import YAML

from evenslice.evaluation.intervals import FEWEST_SUBJECTS
from evenslice.evaluation.summary import Summary
from evenslice.reporting import wording
from evenslice.reporting.advice import advise
from evenslice.reporting.audit import audit_verdict
from evenslice.reporting.cautions import cautions
from evenslice.reporting.findings import findings
from evenslice.reporting.numbers import Number
from evenslice.reporting.pictures import Picture
from evenslice.reporting.results import Results
from evenslice.reporting.service import in_service
from evenslice.reporting.tables.table import Table
from evenslice.reporting.topics import Topic
from evenslice.reporting.verdict import Verdict, serve_lines, verdict_on

# A table with more rows starts folded.
OPEN_ROWS = 16
# A table with more letters across is split, so that it fits on paper.
WIDEST_TABLE = 85


@dataclass
class Part:
    """All that a study's page has on one topic."""

    topic: Topic
    findings: list[str]
    pictures: list[Picture]
    tables: list[Table]
    # Examples from TAB's small cluster, each as its class and a data URL.
    images: list[tuple[str, str]]


@dataclass
class Section:
    """One study's part of the page."""

    name: str
    about: str
    advised: str | None
    verdict: Verdict
    # In a study of ways to unlearn: what it found. That comes first, and the advice later.
    audit: Verdict | None
    # Each arm in a few words.
    arms: dict[str, str]
    served: Part
    in_service: list[Verdict]
    first: Part
    parts: list[Part]
    cautions: list[str]
    settings: str
    hardware: list[str]
    shows_advice: bool


def render_page(
    studies: list[Results], tables: dict[str, list[Table]], pictures: dict[str, list[Picture]]
) -> str:
    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.tests["estimate"] = lambda cell: isinstance(cell, Number)
    environment.tests["unbreakable"] = lambda text: bool(re.search(r"\S{25}", text))
    environment.filters["prose"] = wording.as_html
    sections = [_section(study, tables[study.name], pictures[study.name]) for study in studies]
    return environment.get_template("page.jinja").render(
        studies=sections,
        serve=serve_lines([one.verdict.entry for one in sections if one.shows_advice]),
        versions=studies[0].summary["versions"],
        fewest_subjects=FEWEST_SUBJECTS,
        shots=wording.SHOT_TERMS if any(map(wording.size_terms, studies)) else "",
        open_rows=OPEN_ROWS,
        widest_table=WIDEST_TABLE,
    )


def _section(study: Results, tables: list[Table], pictures: list[Picture]) -> Section:
    found, tables = findings(study), tables + _example_rows(study)
    served, first, *parts = (
        Part(
            topic,
            found.get(topic, []),
            [picture for picture in pictures if picture.topic == topic],
            [table for table in tables if table.topic == topic],
            _example_images(study) if topic == Topic.METHODS else [],
        )
        for topic in Topic
    )
    return Section(
        name=study.name,
        about=_about(study.summary),
        advised=advise(study).arm,
        verdict=verdict_on(study),
        audit=audit_verdict(study) if study.is_audit else None,
        arms=wording.describe_arms(study),
        served=served,
        in_service=[in_service(study, one) for one in study.served],
        first=first,
        parts=[part for part in parts if part.tables or part.pictures],
        cautions=list(cautions(study)),
        settings=_settings(study.summary),
        hardware=study.summary["hardware"],
        shows_advice=study.shows_advice,
    )


def _about(summary: Summary) -> str:
    source, records = summary["dataset_settings"], summary["records"]
    name = source.get("name") or Path(source.get("table") or source["images"]).name
    trained = sum(summary["training_records"].values())
    text = (
        f"{name}: {len(records['classes']):,} classes, "
        f"{wording.count(trained, 'training record')}, "
        f"{wording.count(summary['splits']['test'], 'test record')}."
    )
    if isinstance(imbalance := summary["settings"].get("imbalance", []), dict):
        text += f" In training, the classes shrink exponentially, to 1:{imbalance['long_tail']:g}."
    elif ratios := [f"1:{ratio:g}" for ratio in imbalance]:
        text += f" In training, one class each is cut to {wording.joined(ratios)} of the others."
    return text


def _settings(summary: Summary) -> str:
    first = next(iter(summary["arms"].values()))
    shown = {
        "seed": summary["seed"],
        "dataset": summary["dataset_settings"],
        "study": summary["settings"],
        "first arm, with defaults": {
            "model": first["model"],
            "training": first["training"],
            **first["made_with"]["setup"],
        },
    }
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style = None
    yaml.dump(shown, text)
    return text.getvalue()


def _example_rows(study: Results) -> list[Table]:
    if not study.has("examples") or "pixels" in (examples := study.table("examples")):
        return []
    cells = examples[["label", *examples.filter(regex="^cell:")]]
    header = ["class", *(name.removeprefix("cell:") for name in cells.columns[1:])]
    note = "These are training records. Take care with whom you share this page."
    rows = cells.to_numpy().tolist()
    return [Table("examples", "From TAB's small cluster", note, header, rows, Topic.METHODS)]


def _example_images(study: Results) -> list[tuple[str, str]]:
    if not study.has("examples") or "pixels" not in (examples := study.table("examples")):
        return []
    height, width, channels = study.summary["records"]["layout"]["shape"]
    images = []
    for label, pixels in zip(examples["label"], examples["pixels"], strict=True):
        image = Image.frombytes("RGB" if channels == 3 else "L", (width, height), pixels)
        image.thumbnail((128, 128))
        image.save(png := io.BytesIO(), "PNG")
        images.append((label, "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()))
    return images
