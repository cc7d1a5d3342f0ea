"""A rehearsal in rounds: each ensemble again, as it would be after each round of requests.

A checkpoint that a round does not touch keeps its key, and so is trained only once.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from evenslice.plan.chains import Ensemble
from evenslice.plan.inputs import naming
from evenslice.plan.specs import EnsembleEntry
from evenslice.plan.study_planner import StudyPlanner
from evenslice.sharding.assignment import Assignment


def add_rounds(
    planner: StudyPlanner,
    originals: list[tuple[EnsembleEntry, Ensemble]],
    assignments: Iterator[Assignment],
) -> None:
    """`assignments` has those of the rounds left, which are stored after the originals'."""
    parts = count(len(originals))
    for entry, ensemble in originals:
        for _ in range(planner.study.rounds):
            later = replace(ensemble, assignment=next(assignments))
            with naming(f"{planner.build_target.setting}.arms.{entry['arm']}"):
                added = planner.add_ensemble(entry["arm"], later, next(parts))
            entry.setdefault("rounds", []).append(added)
