"""`evenslice verify`: train again with no cache, compare the bytes, and look for leftovers."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

import pandas as pd

from evenslice.commands.published import open_study
from evenslice.commands.run import run
from evenslice.config.loading import DEFAULT, load_settings
from evenslice.config.settings import Settings
from evenslice.errors import EvensliceError
from evenslice.forgetting import departures
from evenslice.forgetting.verification import leftovers, mismatches
from evenslice.jobs import machine
from evenslice.jobs.admission import lock_folder
from evenslice.jobs.forgetting import keys_in_any_plan
from evenslice.jobs.plan import read_spec, summary_in
from evenslice.jobs.planner import is_convolutional
from evenslice.jobs.survey import Survey
from evenslice.store import files, paths, seals

FAILED, NOT_COMPARABLE = 1, 3
MOST_LINES = 20


def verify(configfile: str, name: str, arm: str | None, options: Sequence[str]) -> int:
    settings = load_settings([configfile])
    lock_folder()
    summary, checkpoints = open_study(name, arm)
    arms = list(checkpoints["arm"].unique())
    if name not in settings.studies or set(arms) - settings.studies[name].arms.keys():
        raise EvensliceError(
            f"The results of {name} are not from {configfile} as it stands. Run `evenslice run` "
            "first, or give the --configfile that made them."
        )
    dataset, survey = settings.studies[name].dataset, Survey.take(settings)
    obstacles = list(dict.fromkeys(_differences(survey, name, summary, arms)))
    if survey.device == "cpu" and "--workflow-profile" not in options:  # else jobs run elsewhere
        obstacles += _other_hardware(summary, {machine.cpu_name()})

    files.remove(paths.SCRATCH)
    try:
        fresh = _retrain(settings, name, arms, ["plan" if obstacles else "train", *options])
        if not obstacles:
            used = {
                seals.read_seal(path)["hardware"] for path in fresh["copy"] if Path(path).exists()
            }
            obstacles = _other_hardware(summary, used)
        faults = [] if obstacles else list(mismatches(checkpoints, fresh))
        with chdir(paths.SCRATCH):
            survivors = departures.readings(dataset)[0].resolve()
        faults += leftovers(dataset, survivors, keys_in_any_plan())
    finally:
        files.remove(paths.SCRATCH)

    if faults:
        more = [f"... and {len(faults) - MOST_LINES:,} more."] * (len(faults) > MOST_LINES)
        print("Verification failed.", *faults[:MOST_LINES], *more, sep="\n", file=sys.stderr)
    if obstacles:
        print("The bytes cannot be compared here:", *obstacles, sep="\n  ", file=sys.stderr)
    if faults or obstacles:
        return FAILED if faults else NOT_COMPARABLE
    print(
        f"Verified: all {checkpoints['path'].nunique():,} checkpoints of {name} equal a fresh "
        "training on the surviving records, byte for byte, and nothing is left over."
    )
    return 0


def _differences(survey: Survey, name: str, summary: dict, arms: list[str]) -> Iterator[str]:
    study = survey.settings.studies[name]
    for arm in arms:
        model = study.model_of(study.arms[arm], survey.settings.datasets[study.dataset])
        now = survey.setup(is_convolutional(model)) | survey.training_versions(model)
        made_with = summary["arms"][arm]["made_with"]
        for key, then in (made_with["setup"] | made_with["versions"]).items():
            if now.get(key) != then:
                change = "has changed" if key == "code" else f"was {then}, and is {now.get(key)}"
                yield f"{'the training code' if key == 'code' else key} {change}."


def _other_hardware(summary: dict[str, Any], used: set[str]) -> list[str]:
    if used == set(summary["hardware"]):
        return []
    return [f"it was trained on {', '.join(summary['hardware'])}, and this is {', '.join(used)}."]


def _retrain(settings: Settings, name: str, arms: list[str], options: list[str]) -> pd.DataFrame:
    """The fresh run's checkpoints: `path` is the name in that run, and `copy` where it lies."""
    study = settings.studies[name].given()
    study["arms"] = {arm: study["arms"][arm] for arm in arms}
    if "rehearses" not in study:
        study.pop("rehearsal", None)
    dataset = settings.datasets[study["dataset"]].given()
    dataset["deletions"] = settings.deletion_list(study["dataset"])
    models = [section.get("model", {}) for section in [study, *study["arms"].values()]]
    for section in [dataset, *models]:
        for key in ("table", "images", "test_file", "deletions", "weights"):
            if section.get(key):
                section[key] = os.path.abspath(section[key])
    config = settings.given() | {"datasets": {study["dataset"]: dataset}, "studies": {name: study}}
    files.write_bytes(Path(paths.SCRATCH, DEFAULT), json.dumps(config, ensure_ascii=False).encode())
    # The user's own modules and profiles are still to be found from the scratch folder.
    sys.path.insert(0, os.getcwd())
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getcwd(), os.getenv("PYTHONPATH")]))
    options = [os.path.abspath(o) if Path(o, DEFAULT).is_file() else o for o in options]
    with chdir(paths.SCRATCH):
        if run(DEFAULT, options):
            raise EvensliceError("The fresh training failed, so nothing was verified.")
        plan = str(next(Path().glob(paths.plan("*"))))
        entries = read_spec(plan, summary_in(plan, name))["ensembles"]
    jobs = pd.DataFrame(
        {"arm": entry["arm"], "repeat": entry["repeat"]} | job
        for entry in entries
        for job in entry["jobs"]
        if job["votes"] or settings.studies[name].keep == "all"
    )
    return jobs.assign(copy=f"{paths.SCRATCH}/" + jobs["path"])
