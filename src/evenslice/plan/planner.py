"""From a plan's inputs to the tasks of all its studies and served models."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from typing import cast

from evenslice.config.base import MOST_JOBS
from evenslice.config.build_targets import BuildTarget, ServedName
from evenslice.config.dataset import Dataset
from evenslice.datasets.records.selection import Records
from evenslice.datasets.source import GROUP
from evenslice.errors import EvensliceError, suggestion
from evenslice.plan import specs
from evenslice.plan.assignments import assignments_of, naming
from evenslice.plan.audit import Rehearsal
from evenslice.plan.chains import Ensemble
from evenslice.plan.plan_inputs import PlanInputs
from evenslice.plan.study_planner import StudyPlanner, Trained
from evenslice.plan.tasks import Plan
from evenslice.sharding.assignment import Assignment


class Unplannable(EvensliceError):
    """One study or served model cannot be planned on its records."""

    def __init__(self, build_target: BuildTarget, cause: EvensliceError) -> None:
        super().__init__(str(cause))
        self.build_target = build_target


def make_plan(plan_inputs: PlanInputs, records_of: Callable[[str], Records], stores: bool) -> Plan:
    """Plan every study and served model.

    `records_of` gives a dataset's records by its name. If `stores` is true, the assignments of
    records to shards are written to the disk.
    """
    plan = Plan()
    trained_for: dict[str, set[str]] = defaultdict(set)
    rehearsals: dict[str, Rehearsal] = {}
    for build_target, study in plan_inputs.context.studies.items():
        try:
            records = records_of(study.dataset)
            planner = StudyPlanner(plan, plan_inputs, build_target, records)
            assignments = assignments_of(plan_inputs, build_target, records, stores)
            if isinstance(build_target, ServedName):
                trained = planner.add_served(assignments)
            else:
                trained = _add_study(planner, assignments, rehearsals)
            for output, checkpoints in trained:
                trained_for[output] |= {one["path"] for one in checkpoints}
        except EvensliceError as error:
            raise Unplannable(build_target, error) from None
        plan.made_from |= {
            plan_inputs.records[study.dataset],
            plan_inputs.assignments[build_target],
        }
    if (jobs := len(plan.of_kind("checkpoints"))) > MOST_JOBS:
        raise EvensliceError(
            f"studies: these need {jobs:,} training jobs, and the limit is {MOST_JOBS:,}. "
            "Lower repeats, shards or slices, or split the config."
        )
    _mark_discards(plan, trained_for)
    return plan


def _mark_discards(plan: Plan, trained_for: dict[str, set[str]]) -> None:
    """With `keep: final`, list the checkpoints to delete once their ensemble is evaluated.

    `trained_for` maps each ensemble's output to its checkpoints. A checkpoint stays if a job
    outside the ensemble reads it.
    """
    readers = defaultdict(set)
    for output, task in plan.tasks.items():
        for need in task.needs:
            readers[need].add(output)
    for predictions, own in trained_for.items():
        spent = (path for path in own if not plan.tasks[path].kept and readers[path] <= own)
        cast(specs.EvaluationSpec, plan.specs[predictions])["discard"] = sorted(spent)


def _check_can_be_evaluated(records: Records, dataset: Dataset) -> None:
    """Refuse records on which a study's metrics cannot be computed."""
    if not (records.index["split"] == "test").any():
        remedy = "Give it labelled records." if dataset.test_file else "Raise test, or add rows."
        raise EvensliceError(
            f"test: {dataset.test_file or dataset.source} leaves no test record. {remedy}"
        )
    if dataset.favourable and dataset.favourable not in records.classes:
        hint = suggestion(dataset.favourable, records.classes)
        raise EvensliceError(f'favourable: there is no class "{dataset.favourable}". {hint}')
    for name, value in dataset.privileged.items():
        if value not in (values := records.index[GROUP + name].unique().tolist()):
            hint = suggestion(value, values)
            raise EvensliceError(f'privileged: column "{name}" has no "{value}". {hint}')


def _add_study(
    planner: StudyPlanner, assignments: Iterator[Assignment], rehearsals: dict[str, Rehearsal]
) -> list[Trained]:
    """Add the tasks of one study, and return each of its outputs with the checkpoints behind it.

    A study with a rehearsal is planned twice: as it is, and then as `<name>-rehearsed`, without the
    requested records. `rehearsals` carries what the second needs to know of the first.
    """
    study, build_target = planner.study, planner.build_target
    _check_can_be_evaluated(planner.records, planner.dataset)
    if study.rehearsal and not study.rehearses:
        rehearsals[build_target.name] = Rehearsal(planner)
    entries, trained, originals = [], [], []
    for part, (name, ensemble) in enumerate(planner.ensembles(assignments)):
        with naming(f"{build_target.setting}.arms.{name}"):
            entries.append(entry := planner.add_ensemble(name, ensemble, part))
            trained.append((entry["predictions"], entry["checkpoints"]))
            if study.rounds:
                originals.append((entry, ensemble))
            if study.rehearses:
                rehearsals[study.rehearses].add_rehearsed(entry)
            elif study.rehearsal:
                rehearsals[build_target.name].add_original(entry, ensemble, part)
    _add_rounds(planner, originals, assignments)
    planner.add_summary(entries)
    return trained + [
        (later["predictions"], later["checkpoints"])
        for entry in entries
        for later in entry.get("rounds", [])
    ]


def _add_rounds(
    planner: StudyPlanner,
    originals: list[tuple[specs.EnsembleEntry, Ensemble]],
    assignments: Iterator[Assignment],
) -> None:
    """Plan each ensemble again, as it would be after each round of rehearsed requests.

    A checkpoint that a round does not touch keeps its key, and so is trained only once.
    `assignments` has already yielded those of the originals; the rounds' come next.
    """
    parts = count(len(originals))
    for entry, ensemble in originals:
        for _ in range(planner.study.rounds):
            later = replace(ensemble, assignment=next(assignments))
            with naming(f"{planner.build_target.setting}.arms.{entry['arm']}"):
                added = planner.add_ensemble(entry["arm"], later, next(parts))
            entry.setdefault("rounds", []).append(added)
