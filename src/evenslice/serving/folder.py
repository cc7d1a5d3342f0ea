"""Reads and replaces served/<name>/. What is known of a model lies outside its folder."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from evenslice.config.base import Given
from evenslice.evaluation.nights import Occasion, nights_until
from evenslice.evaluation.served import Night, ServedReport
from evenslice.journal.events import Applied, Served
from evenslice.journal.history import History
from evenslice.plan.specs import MadeWith
from evenslice.serving import model_format
from evenslice.store import artifacts, checksums, files, outputs, paths


@dataclass(kw_only=True)
class ModelArtifactFacts(checksums.Facts):
    report: ServedReport | None
    hardware: list[str]
    made_with: MadeWith
    # How it falls short of its settings, if it does.
    shortfall: str | None


@dataclass(kw_only=True)
class Facts:
    version: str
    # The artifact that it is a copy of.
    model_artifact: str = ""
    dataset: str
    # How the training file was read, which the model itself does not record.
    settings: Given
    report: ServedReport | None
    # What its bytes depend on, for `verify`.
    hardware: list[str]
    made_with: MadeWith
    libraries: dict[str, str]


@dataclass
class InService:
    name: str
    dataset: str
    version: str
    # None if the file of facts is lost, or describes another version.
    facts: Facts | None


def model_file(name: str) -> str:
    return f"{paths.served(name)}/{model_format.MODEL_FILE}"


def stored_facts(name: str) -> Facts | None:
    with suppress(files.DamagedFile), files.reading(path := paths.served_facts(name)):
        stored = dict(files.read_json(path)["facts"])
        return Facts(model_artifact=stored.pop("bundle", ""), **stored)
    return None


def store_facts(name: str, facts: Facts) -> None:
    stored = dict(vars(facts))
    stored["bundle"] = stored.pop("model_artifact")
    files.write_json(paths.served_facts(name), {"facts": stored}, indent=None)


def in_service(name: str) -> InService | None:
    """The model in served/<name>/, even if it is damaged. None if there is none of ours."""
    if not os.path.isfile(model_file(name)):
        return None
    # A night asks dozens of times, and `checksum` reads an unchanged file only once.
    facts, (_, sha256) = stored_facts(name), checksums.checksum(model_file(name))
    version = sha256[: model_format.VERSION_DIGITS]
    if facts and facts.version == version:
        return InService(name, facts.dataset, version, facts)
    with suppress(files.DamagedFile):
        manifest = model_format.manifest_of(Path(model_file(name)).read_bytes(), name)
        return InService(name, manifest.dataset, version, None)
    return InService(name, facts.dataset, version, None) if facts else None


def all_in_service() -> list[InService]:
    found = (in_service(folder.name) for folder in sorted(Path(paths.SERVED).glob("*/")))
    return list(filter(None, found))


def orphaned_facts() -> list[str]:
    found = artifacts.matching(os.path.dirname(paths.served_facts("")), r".+\.json")
    return [path for path in found if not os.path.exists(model_file(Path(path).stem))]


def publish(
    history: History, name: str, content: bytes, facts: Facts, applied: Applied
) -> list[str]:
    """Puts a model into service, and returns any warnings.

    A reader finds either the old model or the new one, and never an error or a mixture.
    """
    model, earlier = Path(model_file(name)), in_service(name)
    if model.exists() and not earlier:
        raise outputs.in_the_way([str(model)])
    requirements, warnings = model.with_name(model_format.REQUIREMENTS_FILE), []
    wanted = model_format.requirements_of(model_format.manifest_of(content, name))
    if _is_as_we_wrote_it(requirements, model):
        _replace(requirements, wanted)
    elif lacking := set(wanted.splitlines()[1:]) - set(requirements.read_bytes().splitlines()):
        warnings.append(
            f"{requirements} was edited, so it is left as it is. The model now needs "
            f"{b' '.join(sorted(lacking)).decode()}. Add that, or remove the file."
        )
    _replace(model, content)
    replaces = earlier.version if earlier and earlier.version != facts.version else None
    if replaces and any(one.completed for one in history.requests_held_by(replaces, facts.dataset)):
        warnings.append(
            f"served/{name} had gone back to version {replaces}, which may hold records that were "
            "forgotten. It is replaced again. Delete any copy of that version."
        )
    history.record(
        Served(
            name=name,
            dataset=facts.dataset,
            version=facts.version,
            replaces=replaces,
            applied=applied,
        )
    )
    if facts.report:
        before = earlier.facts.report if earlier and earlier.facts else None
        facts.report["nights"] = nights_until(_tonight(history, name, facts), facts.report, before)
    store_facts(name, facts)
    return warnings


def _tonight(history: History, name: str, facts: Facts) -> Occasion:
    today, export = date.today().isoformat(), history.last_export.get(facts.dataset)
    if export and export.outcome == "accepted":
        return Occasion(today, export.line, "worse" in export.waived)
    # The latest export is held back, so the model is of the same one as the last.
    nights = nights_of(name)
    return replace(Occasion.of(nights[-1]), date=today) if nights else Occasion(today, 0)


def nights_of(name: str) -> list[Night]:
    facts = stored_facts(name)
    return facts.report.get("nights", []) if facts and facts.report else []


def record_unchanged_model(history: History, name: str, facts: Facts, applied: Applied) -> None:
    """Records that a plan which took later requests into account gave the model in service."""
    history.record(
        Served(
            name=name, dataset=facts.dataset, version=facts.version, replaces=None, applied=applied
        )
    )
    store_facts(name, facts)


def withdraw(history: History, model: InService) -> None:
    path = Path(model_file(model.name))
    requirements = path.with_name(model_format.REQUIREMENTS_FILE)
    if _is_as_we_wrote_it(requirements, path):
        files.remove(requirements)
    files.remove(path)
    files.remove(paths.served_facts(model.name))
    history.record(
        Served(
            name=model.name,
            dataset=model.dataset,
            version=None,
            replaces=model.version,
            applied=None,
        )
    )


def _is_as_we_wrote_it(requirements: Path, model: Path) -> bool:
    with suppress(files.DamagedFile, FileNotFoundError):
        manifest = model_format.manifest_of(model.read_bytes(), str(model))
        return requirements.read_bytes() == model_format.requirements_of(manifest)
    return not requirements.exists()


def _replace(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        with files.atomic(path) as partial:
            partial.write_bytes(content)
            if path.exists():  # an application that could read the old version needs the new
                shutil.copymode(path, partial)
                with suppress(PermissionError):
                    os.chown(partial, -1, path.stat().st_gid)


def is_in_service(name: str) -> bool:
    return Path(model_file(name)).exists()
