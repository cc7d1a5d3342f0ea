"""`evenslice verify`: train again with no cache, compare the bytes, and look for leftovers."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from evenslice.commands.answers import Reply
from evenslice.commands.calls import Call
from evenslice.commands.scratch import run_afresh, scratch_folder
from evenslice.commands.status import at_most
from evenslice.config.loading import valid_datasets
from evenslice.config.products import Product, ServedName, StudyName
from evenslice.datasets.fingerprint import fingerprint
from evenslice.errors import EvensliceError, listing
from evenslice.evaluation.publishing import kept_checkpoints, open_study
from evenslice.forgetting import lookalikes, survivors, verification
from evenslice.journal import receipts
from evenslice.journal.events import Result, Verified
from evenslice.journal.history import History
from evenslice.learners import hardware, is_portable
from evenslice.night import notices
from evenslice.night.folder import take_folder
from evenslice.plan import stored
from evenslice.plan.blueprint import Blueprint
from evenslice.plan.specs import MadeWith
from evenslice.plan.survey import Survey
from evenslice.plan.tasks import Plan
from evenslice.reporting.names import printable
from evenslice.runner.command_line import CommandLine
from evenslice.serving import bundle, folder
from evenslice.store import artifacts, files, outputs, paths

FAILED, NOT_COMPARABLE = 1, 3
_ANYWHERE = "These bytes are promised on any x86-64 processor, with any number of threads."
_ON_LIKE_MACHINES = "These bytes are promised only with the same hardware, libraries and threads."
_RETRAIN = "Verify where it was trained, or retrain here with `evenslice redo train` first."


@dataclass
class Claim:
    """What is to be verified: some arms of a study, or a served model."""

    name: str
    dataset: str
    # The artifacts that it was published from.
    made_from: list[str]
    # The set-up and versions of each arm. A served model's one arm has no name here.
    made_with: dict[str, MadeWith] = field(default_factory=dict)
    hardware: list[str] = field(default_factory=list)
    libraries: dict[str, str] = field(default_factory=dict)
    # A study has the one, and a served model the other.
    checkpoints: pd.DataFrame | None = None
    version: str | None = None
    # Set if the study has others too.
    only_arm: str | None = None

    @property
    def product(self) -> Product:
        return ServedName(self.name) if self.version else StudyName(self.name)


class Verification(BaseModel):
    name: str
    # None after an error.
    result: Result | None = None
    faults: list[str] = []
    notes: list[str] = []
    elsewhere: list[lookalikes.Elsewhere] = []
    record: str | None = None
    # Of a served model, and of a study.
    version: str | None = None
    checkpoints: int | None = None
    # Whether its bytes are promised on any processor. None if it did not come to a comparison.
    portable: bool | None = None


def answer(call: Call, reply: Reply, name: str, arm: str | None) -> int:
    reply.answer = Verification(name=name)
    if not paths.is_project():
        raise EvensliceError("Nothing has been built in this folder. Run `evenslice run` first.")
    history = take_folder(valid_datasets([call.configfile]))
    claim = _claim(name, arm)
    applied = history.applied(claim.dataset)
    faults = list(verification.untrue_claims(claim.dataset))
    obstacles, notes, portable = list[str](), list[str](), None
    if all(one.completed for one in history.reaching(claim.dataset)):
        survey, obstacles = _survey_or_obstacle(claim)
        if survey:
            portable = _is_portable(survey, claim)
            mismatches, obstacles, notes = _compare(history, survey, claim, call.options)
            # A live source may have changed just before it was copied.
            if mismatches and (changed := _survey_or_obstacle(claim)[1]):
                mismatches, obstacles = [], changed
            faults = mismatches + faults

    result: Result = "failed" if faults else "not comparable" if obstacles else "verified"
    history.record(
        Verified(
            dataset=claim.dataset,
            name=name,
            version=claim.version,
            arm=claim.only_arm,
            result=result,
            applied=applied,
        )
    )
    if history.failure:
        raise history.failure
    barred = history.barred(claim.dataset)
    elsewhere = list(lookalikes.elsewhere(history, claim.dataset, barred))
    if unmatched := receipts.unmatched(history, claim.dataset, barred):
        notes.append(
            f"No record ever matched {listing(unmatched)}, so nothing was erased for that."
        )
    count = None if claim.checkpoints is None else int(claim.checkpoints["path"].nunique())
    reply.answer = Verification(
        name=name,
        result=result,
        faults=faults + obstacles,
        notes=notes,
        elsewhere=elsewhere,
        record=paths.JOURNAL,
        version=claim.version,
        checkpoints=count,
        portable=portable,
    )
    if claim.version:
        verified = f"served/{name}, version {claim.version}, equals"
    else:
        verified = f"all {count:,} checkpoints of {name} equal"
    for one in elsewhere:
        notices.warn(one.message)
    if faults:
        print("Verification failed.", *map(printable, at_most(faults)), sep="\n", file=sys.stderr)
    if obstacles:
        print("The bytes cannot be compared here:", *obstacles, sep="\n  ", file=sys.stderr)
    if faults or obstacles:
        return FAILED if faults else NOT_COMPARABLE
    print(
        f"Verified: {verified} a fresh training on the surviving records, byte for byte, and "
        f"nothing is left over. This is recorded in {paths.JOURNAL}.",
        _ANYWHERE if portable else _ON_LIKE_MACHINES,
        *(f"Note: {printable(note)}" for note in notes),
        sep="\n",
    )
    return 0


def _claim(name: str, arm: str | None) -> Claim:
    if arm is None and (model := folder.in_service(name)):
        if not (facts := model.facts):
            return Claim(name, model.dataset, [], version=model.version)
        made_with = {"": facts.made_with}
        return Claim(
            name,
            model.dataset,
            [facts.bundle],
            made_with,
            facts.hardware,
            facts.libraries,
            version=model.version,
        )
    if arm is None and ServedName(name) in stored.last_plans():
        raise EvensliceError(f"served/{name} is not here. Run `evenslice run serve`.")
    summary, checkpoints = open_study(name, arm)
    by_arm = {arm: summary["arms"][arm]["made_with"] for arm in checkpoints["arm"].unique()}
    made_from = outputs.result_seals()[name].made_from
    return Claim(
        name,
        summary["dataset"],
        made_from,
        by_arm,
        summary["hardware"],
        summary["versions"],
        checkpoints,
        only_arm=arm if len(summary["arms"]) > 1 else None,
    )


def _survey_or_obstacle(claim: Claim) -> tuple[Survey | None, list[str]]:
    try:
        return _survey_behind(claim), []
    except EvensliceError as error:
        return None, [str(error)]


def _survey_behind(claim: Claim) -> Survey:
    """The settings that it was built with, on this machine. Raises if its inputs are gone."""
    out_of_date = EvensliceError(
        f"{claim.name} is not from the latest run. Run `evenslice run` on its config first."
    )
    try:
        key = stored.last_plans()[claim.product]
        plan, blueprint = Plan.read(key), Blueprint.read(key)
    except (KeyError, files.DamagedFile):
        raise out_of_date from None
    then, records = blueprint.survey, blueprint.records.get(claim.dataset)
    reading = next((one for one in survivors.readings(claim.dataset) if one.path == records), None)
    if not reading or not plan.tasks.keys() >= set(claim.made_from):
        raise out_of_date
    if fingerprint(dataset := then.datasets[claim.dataset]) != reading.said.fingerprint:
        raise EvensliceError(
            f"{dataset.source} is no longer the export that {claim.name} was built from. Verify "
            "after the run that accepts the new one."
        )
    now = Survey.take(then.settings, [claim.product], then.schemas)
    # A learner's own number is among the versions that a checkpoint was made with.
    stages = ["RECORDS", "PIXELS", "SHARDING", "SERVING" if claim.version else "UNLEARNING"]
    if then.older_bases or any(then.numerics.get(stage) != now.numerics[stage] for stage in stages):
        raise EvensliceError(
            f"{claim.name} is from a release that computes it differently. "
            "Verify after the next run."
        )
    return now


def _compare(
    history: History, survey: Survey, claim: Claim, options: Sequence[str]
) -> tuple[list[str], list[str], list[str]]:
    """What is wrong, why the bytes cannot be compared, and notes."""
    obstacles = list(dict.fromkeys(_differences(survey, claim)))
    if survey.device == "cpu" and CommandLine(options).is_local:  # else jobs run elsewhere
        here = hardware.cpu_name()
        is_elsewhere = claim.hardware and not any(name.startswith(here) for name in claim.hardware)
        if is_elsewhere and not _is_portable(survey, claim):
            obstacles.append(f"it was trained on {', '.join(claim.hardware)}, and this is {here}.")
    if obstacles:
        return [], [*obstacles, _RETRAIN], []
    served = survey.settings.serve[claim.name] if claim.version else None
    study, arms = (served.study, [served.arm]) if served else (claim.name, list(claim.made_with))
    with scratch_folder():
        barred = history.barred(claim.dataset)
        differences = run_afresh(
            survey, barred, study, arms, claim.name if served else None, [*options]
        )
        with chdir(paths.SCRATCH):
            key = stored.last_plans().get(claim.product)
            plan = Plan.read(key) if key else None
            if (
                not key
                or not plan
                or plan.outstanding([*plan.kept_checkpoints(), *plan.bundles().values()])
            ):
                raise EvensliceError("The fresh training failed, so nothing was verified.")
            fresh = (
                artifacts.of_kind(claim.dataset, "checkpoints")
                if served
                else kept_checkpoints(key, study)
            )
        if claim.checkpoints is None:
            built = Path(paths.SCRATCH, plan.bundles()[claim.name])
            faults, obstacles = verification.served_mismatches(claim.name, built, fresh)
        else:
            faults, obstacles = verification.mismatches(claim.checkpoints, fresh)
    notes = [f"The survivors alone would give another schema: {one}" for one in differences]
    notes += ["Your own code ran as it is. What it reads from other files is not checked."] * bool(
        survey.code
    )
    return faults, obstacles and [*obstacles, _RETRAIN], notes


def _is_portable(survey: Survey, claim: Claim) -> bool:
    study, dataset = survey.studies[claim.product], survey.datasets[claim.dataset]
    arms = [study.arms[name] for name in claim.made_with if name] or study.arms.values()
    return dataset.is_table and all(is_portable(study.model_of(arm, dataset)) for arm in arms)


def _differences(survey: Survey, claim: Claim) -> Iterator[str]:
    study, dataset = survey.studies[claim.product], survey.datasets[claim.dataset]
    # Pillow decides an image's pixels, and a served folder lists the versions of its libraries.
    read_with = bundle.PACKAGES if claim.version else ["pillow"] * (not dataset.is_table)
    then = {name: claim.libraries[name] for name in read_with if name in claim.libraries}
    for arm, made_with in claim.made_with.items():
        model = study.model_of(study.arms.get(arm) or next(iter(study.arms.values())), dataset)
        now = survey.versions | asdict(survey.setup_of(model)) | survey.versions_of(model)
        for key, was in {**then, **made_with["setup"], **made_with["versions"]}.items():
            if now.get(key) != was:
                change = "has changed" if key == "code" else f"was {was}, and is {now.get(key)}"
                yield f"{'the training code' if key == 'code' else key} {change}."
