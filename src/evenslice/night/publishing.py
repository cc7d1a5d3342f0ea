"""Puts a served model's finished file into service."""

import os
from pathlib import Path

from evenslice.errors import EvensliceError, show_failure
from evenslice.forgetting import closing
from evenslice.forgetting.replanning import Planned
from evenslice.journal.history import History
from evenslice.night import erasing, notices
from evenslice.night.start import Night
from evenslice.serving import folder, model_format
from evenslice.store import checksums, paths


def facts_if_in_place(name: str, built: str) -> folder.Facts | None:
    """The facts of the model in service, or None unless it is a whole copy of this artifact."""
    facts = model.facts if (model := folder.in_service(name)) else None
    is_in_place = (
        facts
        and facts.model_artifact == built
        and checksums.is_intact(built, thorough=False)
        and checksums.sha256_of(built).startswith(facts.version)
        and os.path.exists(f"{paths.served(name)}/{model_format.REQUIREMENTS_FILE}")
    )
    return facts if is_in_place else None


def publish(night: Night, planned: Planned, name: str) -> None:
    """Does nothing if the model's job has failed."""
    history, built = night.history, planned.plan.model_artifacts()[name]
    applied = planned.plan_inputs.applied[paths.dataset_of(built)]
    if facts := facts_if_in_place(name, built):
        # A request may leave the model's bytes as they are. The journal must still note that.
        held = history.requests_held_by(facts.version, facts.dataset)
        if history.unapplied(applied, held) != held:
            folder.record_unchanged_model(history, name, facts, applied)
    elif checksums.is_intact(built):
        try:
            _replace(night, planned, name, built)
        except (EvensliceError, OSError) as error:
            show_failure(error)


def _replace(night: Night, planned: Planned, name: str, built: str) -> None:
    """If the new model misses its target or its floor, the old one stays in service. The exception
    is an old model that holds a forgotten record: it is replaced all the same."""
    content, built_facts = Path(built).read_bytes(), folder.ModelArtifactFacts.of(built)
    outdated = next((one for one in closing.outdated(night.history) if one.name == name), None)
    serving = folder.in_service(name)
    is_the_same = serving and serving.version == model_format.version_of(content)
    if content and (outdated or is_the_same or not built_facts.shortfall):
        _put_in_service(night.history, planned, name, content, built_facts)
        if built_facts.shortfall:
            why = "the last one held a forgotten record" if outdated else "it is already in service"
            nearest = (
                ", with the nearest threshold" if built_facts.shortfall.startswith("target") else ""
            )
            raise EvensliceError(
                f"serve.{name}: {built_facts.shortfall} The model is served all the same{nearest}, "
                f"because {why}."
            )
    elif outdated:
        erasing.withdraw(night, outdated, str(built_facts.shortfall))
    else:
        raise EvensliceError(f"serve.{name}: {built_facts.shortfall}")


def _put_in_service(
    history: History,
    planned: Planned,
    name: str,
    content: bytes,
    built_facts: folder.ModelArtifactFacts,
) -> None:
    built, context = planned.plan.model_artifacts()[name], planned.plan_inputs.context
    dataset = paths.dataset_of(built)
    facts = folder.Facts(
        version=model_format.version_of(content),
        model_artifact=built,
        dataset=dataset,
        settings=context.settings.datasets[dataset].given(),
        libraries=context.versions,
        report=built_facts.report,
        hardware=built_facts.hardware,
        made_with=built_facts.made_with,
    )
    applied = planned.plan_inputs.applied[dataset]
    for warning in folder.publish(history, name, content, facts, applied):
        notices.warn(warning)
