"""`evenslice verify`: train again with no cache, compare the bytes, and look for leftovers."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from evenslice.commands.answers import Answer
from evenslice.commands.scratch import run_afresh, scratch_folder
from evenslice.config.loading import load_settings
from evenslice.config.settings import Settings
from evenslice.errors import EvensliceError
from evenslice.evaluation.publishing import kept_checkpoints, open_study
from evenslice.evaluation.summary import MadeWith
from evenslice.forgetting.requests import keep_private
from evenslice.forgetting.verification import leftovers, mismatches, other_hardware, record
from evenslice.learners import hardware
from evenslice.plan.blueprint import Blueprint
from evenslice.plan.survey import Survey
from evenslice.runner.admission import lock_folder, refusals, survey_of
from evenslice.serving import bundle
from evenslice.serving.folder import in_service
from evenslice.store import artifacts, paths, seals

FAILED, NOT_COMPARABLE = 1, 3
MOST_LINES = 20
_WAY_TO_COMPARE = "Verify where it was trained, or retrain here with `evenslice redo train` first."


@dataclass
class Claim:
    """What is to be verified: some arms of a study, or a served model."""

    name: str
    study: str
    # By arm, and then for all of them.
    made_with: dict[str, MadeWith]
    hardware: list[str]
    libraries: dict[str, str]
    # A study's published checkpoints, or None for a served model.
    checkpoints: pd.DataFrame | None


def verify(
    configfile: str, name: str, arm: str | None, options: Sequence[str], answer: Answer
) -> int:
    answer |= {"name": name, "result": None}
    settings = load_settings([configfile])
    lock_folder()
    keep_private(settings.datasets)
    is_served = name in settings.serve and arm is None
    claim = (
        _served_claim(settings, name)
        if is_served
        else _study_claim(settings, name, arm, configfile)
    )
    blueprint = Blueprint(survey_of(settings, only_served=is_served))
    dataset = settings.studies[claim.study].dataset
    if refusal := refusals(blueprint.survey).get(dataset):
        raise EvensliceError(f"Nothing can be verified against this source. {refusal[1]}")
    faults, obstacles = _check(blueprint, claim, options)

    result = "failed" if faults else "not comparable" if obstacles else "verified"
    answer |= {"result": result, "study": claim.study, "arms": list(claim.made_with)}
    answer["faults"] = faults + obstacles
    if claim.checkpoints is None:
        answer["version"] = (served := in_service(name)) and served.version
        verified = f"served/{name}, version {answer['version']}, equals"
    else:
        answer["checkpoints"] = int(claim.checkpoints["path"].nunique())
        verified = f"all {answer['checkpoints']:,} checkpoints of {name} equal"
    answer["record"] = record(dataset, **answer)
    if faults:
        more = [f"... and {len(faults) - MOST_LINES:,} more."] * (len(faults) > MOST_LINES)
        print("Verification failed.", *faults[:MOST_LINES], *more, sep="\n", file=sys.stderr)
    if obstacles:
        print("The bytes cannot be compared here:", *obstacles, sep="\n  ", file=sys.stderr)
        print(_WAY_TO_COMPARE, file=sys.stderr)
    if faults or obstacles:
        return FAILED if faults else NOT_COMPARABLE
    print(
        f"Verified: {verified} a fresh training on the surviving records, byte for byte, and "
        f"nothing is left over. This is recorded in {answer['record']}."
    )
    if blueprint.survey.code:
        print("Your own code ran as it is. What it reads from other files is not checked.")
    return 0


def _study_claim(settings: Settings, name: str, arm: str | None, configfile: str) -> Claim:
    summary, checkpoints = open_study(name, arm)
    arms = list(checkpoints["arm"].unique())
    if name not in settings.studies or set(arms) - settings.studies[name].arms.keys():
        raise EvensliceError(
            f"The results of {name} are not from {configfile} as it stands. Run `evenslice run` "
            "first, or give the --configfile that made them."
        )
    made_with = {arm: summary["arms"][arm]["made_with"] for arm in arms}
    return Claim(name, name, made_with, summary["hardware"], summary["versions"], checkpoints)


def _served_claim(settings: Settings, name: str) -> Claim:
    served, seal = settings.serve[name], seals.Seal.read(paths.served_seal(name))
    if not in_service(name):
        raise EvensliceError(f"served/{name} is not here. Run `evenslice run serve`.")
    if seal is None:  # then the bytes are simply compared
        unknown = MadeWith(setup={}, versions={})  # type: ignore[typeddict-item]
        return Claim(name, served.study, {served.arm: unknown}, [], {}, None)
    facts = seal.facts
    return Claim(
        name,
        served.study,
        {served.arm: facts["made_with"]},
        facts["hardware"],
        facts["libraries"],
        None,
    )


def _check(
    blueprint: Blueprint, claim: Claim, options: Sequence[str]
) -> tuple[list[str], list[str]]:
    """What is wrong, and why the bytes cannot be compared."""
    survey, dataset = blueprint.survey, blueprint.survey.settings.studies[claim.study].dataset
    obstacles = list(dict.fromkeys(_differences(survey, claim)))
    if survey.device == "cpu" and "--workflow-profile" not in options:  # else jobs run elsewhere
        here = hardware.cpu_name()
        if claim.hardware and not any(name.startswith(here) for name in claim.hardware):
            obstacles.append(f"it was trained on {', '.join(claim.hardware)}, and this is {here}.")
    served = claim.name if claim.checkpoints is None else None
    target = "plan" if obstacles else "serve" if served else "train"
    with scratch_folder():
        run_afresh(survey.settings, claim.study, list(claim.made_with), served, [target, *options])
        with chdir(paths.SCRATCH):
            survivors = os.path.abspath(artifacts.finished(dataset, "records")[0])
        faults, obstacles = ([], obstacles) if obstacles else _compare(claim, dataset)
        faults += leftovers(dataset, survivors, blueprint.records[dataset], survey.sources[dataset])
    return faults, obstacles


def _compare(claim: Claim, dataset: str) -> tuple[list[str], list[str]]:
    if claim.checkpoints is not None:
        with chdir(paths.SCRATCH):
            fresh = kept_checkpoints(paths.key_in(artifacts.plans()[0]), claim.study)
        return mismatches(claim.checkpoints, fresh)
    files = (
        Path(paths.served(claim.name), f) for f in (bundle.MODEL_FILE, bundle.REQUIREMENTS_FILE)
    )
    faults = [
        f"{path} differs from a fresh training. Run `evenslice run serve`."
        for path in files
        if not path.exists() or path.read_bytes() != Path(paths.SCRATCH, path).read_bytes()
    ]
    seal = seals.Seal.read(paths.served_seal(claim.name))
    if not faults or not seal or seal.damaged():
        return faults, []
    with chdir(paths.SCRATCH):
        trained = artifacts.finished(dataset, "checkpoints")
    obstacles = sorted({difference for path in trained for difference in other_hardware(path)})
    return ([], obstacles) if obstacles else (faults, [])


def _differences(survey: Survey, claim: Claim) -> Iterator[str]:
    study = survey.settings.studies[claim.study]
    dataset = survey.settings.datasets[study.dataset]
    # Pillow decides an image's pixels, and a served folder lists the versions of its libraries.
    read_with = (
        bundle.PACKAGES if claim.checkpoints is None else ["pillow"] * (not dataset.is_table)
    )
    then = {name: claim.libraries[name] for name in read_with if name in claim.libraries}
    for arm, made_with in claim.made_with.items():
        model = study.model_of(study.arms[arm], dataset)
        now = survey.versions | asdict(survey.setup_of(model)) | survey.versions_of(model)
        for key, was in {**then, **made_with["setup"], **made_with["versions"]}.items():
            if now.get(key) != was:
                change = "has changed" if key == "code" else f"was {was}, and is {now.get(key)}"
                yield f"{'the training code' if key == 'code' else key} {change}."
