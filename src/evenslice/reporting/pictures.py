"""Figures as the page holds them. One job draws them, and hands them to the next in a file."""

import os
from collections import defaultdict
from dataclasses import asdict, dataclass

from evenslice.store import files, paths


@dataclass
class Picture:
    name: str
    topic: str
    title: str
    caption: str
    description: str
    svg: str


def pictures_bytes(by_study: dict[str, list[Picture]]) -> bytes:
    stored = {study: list(map(asdict, pictures)) for study, pictures in by_study.items()}
    return files.json_bytes({"studies": stored})


def read_pictures() -> dict[str, list[Picture]]:
    """Each study's pictures. The list is empty if its figures have not been drawn."""
    stored = files.read_json(paths.PICTURES)["studies"] if os.path.exists(paths.PICTURES) else {}
    found = {study: [Picture(**one) for one in pictures] for study, pictures in stored.items()}
    return defaultdict(list, found)
