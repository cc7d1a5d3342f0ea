"""`evenslice verify`: train again with no cache, compare the bytes, and look for leftovers."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir
from dataclasses import asdict, dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from evenslice.commands.answers import Reply
from evenslice.commands.calls import Call
from evenslice.commands.scratch import run_afresh, scratch_folder
from evenslice.commands.status import at_most
from evenslice.config.build_targets import BuildTarget, ServedName, StudyName
from evenslice.config.loading import load_settings, valid_datasets
from evenslice.errors import EvensliceError, listing, printable
from evenslice.evaluation.publishing import kept_checkpoints, open_study
from evenslice.forgetting import intake, lookalikes, survivors, verification
from evenslice.journal import receipts, signing
from evenslice.journal.events import Result, Verified
from evenslice.journal.history import History
from evenslice.learners import hardware, is_portable
from evenslice.night import notices
from evenslice.night.folder import keep_private, lock_folder, take_folder
from evenslice.night.start import context_of
from evenslice.plan import stored
from evenslice.plan.context import BuildContext
from evenslice.plan.plan_inputs import PlanInputs
from evenslice.plan.serving import libraries_to_load
from evenslice.plan.specs import MadeWith
from evenslice.plan.tasks import Plan
from evenslice.runner.command_line import CommandLine
from evenslice.serving import folder, model_format
from evenslice.store import files, outputs, paths

FAILED, NOT_COMPARABLE = 1, 3
_ANYWHERE = "These bytes are promised on any x86-64 processor, with any number of threads."
_ON_LIKE_MACHINES = "These bytes are promised only with the same hardware, libraries and threads."
_WITHOUT_PROJECT = (
    "This folder has no stored run, so only the model's bytes are checked. `evenslice check` "
    "checks a journal and its receipts."
)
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
    # A study has `checkpoints`, and a served model has a `version`.
    checkpoints: pd.DataFrame | None = None
    version: str | None = None
    # The arm that is verified, if the study has other arms too.
    only_arm: str | None = None

    @property
    def build_target(self) -> BuildTarget:
        return ServedName(self.name) if self.version else StudyName(self.name)


class Verification(BaseModel):
    name: str
    # None after an error.
    result: Result | None = None
    faults: list[str] = []
    notes: list[str] = []
    elsewhere: list[lookalikes.Elsewhere] = []
    # The journal, if the result was entered there.
    record: str | None = None
    # The version of a served model, or the number of a study's checkpoints.
    version: str | None = None
    checkpoints: int | None = None
    # What was compared with what, and whether those bytes are promised on any processor. Both are
    # None if it did not come to a comparison.
    compared: str | None = None
    portable: bool | None = None


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    # Why the bytes cannot be compared.
    obstacles: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    compared: str | None = None
    portable: bool | None = None

    @property
    def result(self) -> Result:
        return "failed" if self.faults else "not comparable" if self.obstacles else "verified"


def answer(call: Call, reply: Reply, name: str, arm: str | None) -> int:
    reply.answer = Verification(name=name)
    has_project = os.path.exists(paths.RUN) or bool(arm) or not folder.in_service(name)
    if has_project and not paths.is_project():
        raise EvensliceError(
            f"Nothing has been built in this folder, and it has no {folder.model_file(name)}. Run "
            "`evenslice run` first, or put the served folder there."
        )
    history, why_unrecorded = _open_folder(call, has_project)
    claim = _claim(name, arm)
    applied = history.applied(claim.dataset)
    check = _check_in_project if has_project else _check_model_alone
    found = check(call, history, claim)
    if not why_unrecorded:
        history.record(
            Verified(
                dataset=claim.dataset,
                name=name,
                version=claim.version,
                arm=claim.only_arm,
                result=found.result,
                applied=applied,
            )
        )
    if history.failure:
        raise history.failure

    barred = history.barred(claim.dataset)
    # An open request has not been looked for yet.
    waiting = {entry for one in history.open_requests() for entry in one.ids}
    settled = [entry for entry in barred if entry not in waiting]
    if has_project and (unmatched := receipts.unmatched(history, claim.dataset, settled)):
        found.notes.append(
            f"No record ever matched {listing(unmatched)}, so nothing was erased for that."
        )
    reply.answer = response = Verification(
        name=name,
        result=found.result,
        faults=found.faults + found.obstacles,
        notes=[*found.notes, *filter(None, [why_unrecorded])],
        elsewhere=list(lookalikes.elsewhere(history, claim.dataset, barred)) if barred else [],
        record=None if why_unrecorded else paths.JOURNAL,
        version=claim.version,
        checkpoints=None if claim.checkpoints is None else claim.checkpoints["path"].nunique(),
        compared=found.compared,
        portable=found.portable,
    )
    _show(response, found, has_project)
    return {"verified": 0, "failed": FAILED, "not comparable": NOT_COMPARABLE}[found.result]


def _open_folder(call: Call, has_project: bool) -> tuple[History, str | None]:
    """The journal, and why this command must not write to it, if it must not."""
    datasets = valid_datasets([call.configfile])
    if not has_project:
        return intake.open_history(datasets), _WITHOUT_PROJECT
    ours = filter(os.path.exists, [paths.RUN, paths.RECEIPTS, paths.JOURNAL])
    if not all(os.access(path, os.W_OK) for path in ours):
        reason = "this folder is read-only"
    elif History().chain.would_break_signature():
        reason = f"the journal is signed, and {signing.VARIABLE} cannot sign it further"
    else:
        return take_folder(datasets), None
    if _can_train_in_folder():
        keep_private(datasets)
        lock_folder()
    return intake.open_history(datasets), f"The result is not recorded, because {reason}."


def _can_train_in_folder() -> bool:
    """Whether the scratch folder can lie in the working folder, which is the best place for it.

    There a cluster's nodes can see it, and an erasure finds what a killed `verify` has left.
    """
    return all(os.access(path, os.W_OK) for path in (paths.RUN, paths.LOCK) if Path(path).exists())


def _check_in_project(call: Call, history: History, claim: Claim) -> Findings:
    untrue = list(verification.untrue_claims(valid_datasets([call.configfile]), claim.dataset))
    if history.open_requests(claim.dataset):
        return Findings(untrue)
    context, obstacles = _context_or_obstacle(history, claim)
    found = _compare(history, context, claim, call.options) if context else Findings([], obstacles)
    # A live source may have changed just before it was copied.
    if found.faults and (changed := _context_or_obstacle(history, claim)[1]):
        found = Findings(obstacles=changed)
    found.faults += untrue
    return found


def _check_model_alone(call: Call, history: History, claim: Claim) -> Findings:
    """For someone who has only the source, the config, the schema and the served folder."""
    settings, file = load_settings([call.configfile]), folder.model_file(claim.name)
    if claim.name not in settings.serve:
        raise EvensliceError(
            f'{call.configfile} does not serve "{claim.name}". Give the config that built it, and '
            "keep the served folder's name."
        )
    content = Path(file).read_bytes()
    needed = model_format.manifest_of(content, file).requirements
    if lacking := [one for one in needed if not _is_installed(one)]:
        advice = f"Install {paths.served(claim.name)}/{model_format.REQUIREMENTS_FILE} with pip."
        return Findings(obstacles=[f"it was made with {', '.join(lacking)}. {advice}"])

    context = context_of(settings, [claim.build_target])
    (dataset,) = context.datasets
    barred, served = history.barred(dataset), settings.serve[claim.name]
    with scratch_folder(is_in_project=False) as scratch:
        differences = run_afresh(
            scratch, context, barred, served.study, [served.arm], claim.name, [*call.options]
        )
        fresh = Path(
            scratch, _finished_plan(scratch, claim)[1].model_artifacts()[claim.name]
        ).read_bytes()
    found = _after_training(context, claim, barred, differences)
    if context.datasets[dataset].is_own_table and dataset not in context.schemas:
        found.notes.append(f"There is no schemas/{dataset}.yaml, so the schema was inferred.")
    if fresh != content:
        causes = (
            f"{file} differs from a fresh training. If the source still has forgotten rows, list "
            f"their ids in {history.datasets[dataset].deletions}. Check too that the export, the "
            "config, the schema and the release of evenslice are those that built it."
        )
        if found.portable:
            found.faults.append(causes)
        else:
            found.obstacles += [causes, _ON_LIKE_MACHINES]
    return found


def _is_installed(requirement: str) -> bool:
    """Whether exactly this version is installed. A served file lists it, so its bytes need it."""
    name, _, wanted = requirement.partition("==")
    try:
        return version(name).partition("+")[0] == wanted
    except (PackageNotFoundError, ValueError):
        return False


def _show(response: Verification, found: Findings, has_project: bool) -> None:
    for one in response.elsewhere:
        notices.warn(one.message)
    lines = (
        [f"In service: served/{response.name}, version {response.version}."]
        if response.version
        else []
    )
    if response.compared:
        lines.append(f"Compared: {response.compared}.")
    if response.result == "verified":
        equal = f"served/{response.name}, version {response.version}, equals"
        if not response.version:
            equal = f"all {response.checkpoints:,} checkpoints of {response.name} equal"
        leftovers = ", and nothing is left over" if has_project else ""
        lines += [
            f"Verified: {equal} a fresh training on the surviving records, byte for byte"
            f"{leftovers}.",
            _ANYWHERE if response.portable else _ON_LIKE_MACHINES,
        ]
    if response.record:
        lines.append(f"The result is recorded in {response.record}.")
    lines += [f"Note: {note}" for note in response.notes]
    print(*map(printable, lines), sep="\n", flush=True)
    if found.faults:
        faults = map(printable, at_most(found.faults))
        print("Verification failed.", *faults, sep="\n", file=sys.stderr)
    if found.obstacles:
        obstacles = map(printable, found.obstacles)
        print("The bytes cannot be compared here:", *obstacles, sep="\n  ", file=sys.stderr)


def _claim(name: str, arm: str | None) -> Claim:
    if arm is None and (model := folder.in_service(name)):
        if not (facts := model.facts):
            return Claim(name, model.dataset, [], version=model.version)
        made_with = {"": facts.made_with}
        return Claim(
            name,
            model.dataset,
            [facts.model_artifact],
            made_with,
            facts.hardware,
            facts.libraries,
            version=model.version,
        )
    if arm is None and ServedName(name) in stored.last_plans():
        raise EvensliceError(f"served/{name} is not here. Run `evenslice run serve`.")
    served = [model.name for model in folder.all_in_service() if model.dataset == name]
    if served and name not in outputs.result_checksum_files():
        raise EvensliceError(
            f'"{name}" is a dataset, and `verify` takes the name of a served model or a study. To '
            f"check the model in service, run `evenslice verify {served[0]}`."
        )
    summary, checkpoints = open_study(name, arm)
    by_arm = {arm: summary["arms"][arm]["made_with"] for arm in checkpoints["arm"].unique()}
    made_from = outputs.result_checksum_files()[name].made_from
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


def _context_or_obstacle(history: History, claim: Claim) -> tuple[BuildContext | None, list[str]]:
    try:
        return _context_behind(history, claim), []
    except EvensliceError as error:
        return None, [str(error)]


def _context_behind(history: History, claim: Claim) -> BuildContext:
    """The settings that it was built with, on this machine. Raises if its inputs are gone."""
    out_of_date = EvensliceError(
        f"{claim.name} is not from the latest run. Run `evenslice run` on its config first."
    )
    try:
        key = stored.last_plans()[claim.build_target]
        plan, plan_inputs = Plan.read(key), PlanInputs.read(key)
    except (KeyError, files.DamagedFile):
        raise out_of_date from None
    then, records = plan_inputs.context, plan_inputs.records.get(claim.dataset)
    snapshot = next(
        (one for one in survivors.snapshots(claim.dataset) if one.path == records), None
    )
    if not snapshot or not plan.tasks.keys() >= set(claim.made_from):
        raise out_of_date
    now = BuildContext.take(then.settings, [claim.build_target], then.schemas)
    # A learner's own number is among the versions that a checkpoint was made with.
    stages = ["RECORDS", "PIXELS", "SHARDING", "SERVING" if claim.version else "UNLEARNING"]
    if then.older_reader_keys or any(
        then.numerics.get(stage) != now.numerics[stage] for stage in stages
    ):
        raise EvensliceError(
            f"{claim.name} is from a release that computes it differently. "
            "Verify after the next run."
        )
    if not verification.source_gives(snapshot, now, history.barred(claim.dataset)):
        raise EvensliceError(
            f"{now.datasets[claim.dataset].source} is no longer the export that {claim.name} was "
            "built from, even apart from the forgotten rows. Verify after the run that accepts the "
            "new one."
        )
    return now


def _compare(
    history: History, context: BuildContext, claim: Claim, options: Sequence[str]
) -> Findings:
    obstacles = list(dict.fromkeys(_differences(context, claim)))
    if context.device == "cpu" and CommandLine(options).is_local:  # else jobs run elsewhere
        here = hardware.cpu_name()
        is_elsewhere = claim.hardware and not any(name.startswith(here) for name in claim.hardware)
        if is_elsewhere and not _is_portable(context, claim):
            obstacles.append(f"it was trained on {', '.join(claim.hardware)}, and this is {here}.")
    if obstacles:
        return Findings(obstacles=[*obstacles, _RETRAIN])
    served = context.settings.serve[claim.name] if claim.version else None
    study, arms = (served.study, [served.arm]) if served else (claim.name, list(claim.made_with))
    barred = history.barred(claim.dataset)
    with scratch_folder(is_in_project=_can_train_in_folder()) as scratch:
        differences = run_afresh(
            scratch, context, barred, study, arms, claim.name if served else None, [*options]
        )
        key, plan = _finished_plan(scratch, claim)
        if claim.checkpoints is None:
            built = plan.model_artifacts()[claim.name]
            faults, obstacles = verification.served_mismatches(claim.name, scratch, built)
        else:
            with chdir(scratch):
                fresh = kept_checkpoints(key, study)
            faults, obstacles = verification.mismatches(claim.checkpoints, scratch, fresh)
    found = _after_training(context, claim, barred, differences)
    found.faults, found.obstacles = faults, obstacles and [*obstacles, _RETRAIN]
    return found


def _finished_plan(scratch: Path, claim: Claim) -> tuple[str, Plan]:
    """The fresh run's plan, and its key."""
    with chdir(scratch):
        if key := stored.last_plans().get(claim.build_target):
            plan = Plan.read(key)
            if not plan.outstanding([*plan.kept_checkpoints(), *plan.model_artifacts().values()]):
                return key, plan
    raise EvensliceError(
        "The fresh training failed, so nothing was verified. Put the error above right, and "
        "verify again."
    )


def _after_training(
    context: BuildContext, claim: Claim, barred: list[str], schema_differences: list[str]
) -> Findings:
    """What was compared, and the notes on it. The caller adds whether the bytes are equal."""
    ours = folder.model_file(claim.name)
    if not claim.version:
        ours = f"the checkpoints of {listing(claim.made_with)}"
    (dataset,) = context.datasets.values()
    found = Findings(
        compared=f"{ours} with a training from scratch on {dataset.source} as it is now, leaving "
        f"out the ids on the deletion list ({len(barred):,})",
        portable=_is_portable(context, claim),
        notes=[f"The survivors alone would give another schema: {d}" for d in schema_differences],
    )
    if context.code:
        found.notes.append(
            "Any code of your own ran as it is. What it reads from other files is not checked."
        )
    return found


def _is_portable(context: BuildContext, claim: Claim) -> bool:
    study = context.studies[claim.build_target]
    dataset = context.datasets[study.dataset]
    arms = [study.arms[name] for name in claim.made_with if name] or study.arms.values()
    return dataset.is_table and all(is_portable(study.model_of(arm, dataset)) for arm in arms)


def _differences(context: BuildContext, claim: Claim) -> Iterator[str]:
    study, dataset = context.studies[claim.build_target], context.datasets[claim.dataset]
    for arm, made_with in claim.made_with.items():
        model = study.model_of(study.arms.get(arm) or next(iter(study.arms.values())), dataset)
        if claim.version:
            libraries = libraries_to_load(model, dataset)
        else:
            libraries = [] if dataset.is_table else ["pillow"]  # it decides an image's pixels
        then = {name: claim.libraries[name] for name in libraries if name in claim.libraries}
        now = context.versions | asdict(context.setup_of(model)) | context.versions_of(model)
        for key, was in {**then, **made_with["setup"], **made_with["versions"]}.items():
            if now.get(key) != was:
                change = "has changed" if key == "code" else f"was {was}, and is {now.get(key)}"
                yield f"{'the training code' if key == 'code' else key} {change}."
