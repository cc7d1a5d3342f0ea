"""What requests on record add to `status` and to a night's run.

python benchmarks/journal.py [REQUESTS]

Each request names one id, and a hundred are completed in each night. It prints CPU seconds, those
of the jobs included, and elapsed seconds. Each is a median of seven.
"""

import os
import shutil
import sys
import time
from contextlib import chdir

import numpy as np
from workspace import Project, customers, workspace

from evenslice.datasets.ids.lists import add_ids
from evenslice.forgetting import closing, intake
from evenslice.journal.events import Erased, Export, Found, Requested, Served
from evenslice.serving.folder import in_service

NIGHTLY, ROWS = 100, 20_000


def put_on_record(ids):
    """The lines that those nights would have left."""
    history, version = intake.open_history({}, writes=True), in_service("risk").version
    fingerprint = history.accepted["patients"][-1]
    add_ids("deletions/patients.txt", ids)
    for start in range(0, len(ids), NIGHTLY):
        with history.locked():
            for entry in ids[start : start + NIGHTLY]:
                history.record(
                    Requested(dataset="patients", ids=[entry], reference=f"T-{entry}", later=True)
                )
            lines = [one.asked.line for one in history.open_requests()]
            history.record(
                Export(dataset="patients", export=fingerprint, outcome="accepted"),
                Found(dataset="patients", ids=ids[start : start + NIGHTLY]),
                Erased(requests=lines),
                Served(
                    name="risk",
                    dataset="patients",
                    version=version,
                    applied=history.applied("patients"),
                ),
            )
        closing.close_requests(history, [])


def seconds(project, *arguments):
    def clocks():
        return np.array([sum(os.times()[2:4]), time.perf_counter()])

    started = clocks()
    project.cli(*arguments)
    return clocks() - started


def nights(project, table):
    for night in range(7):
        entry = table["id"][night]
        project.cli("forget", "patients", entry, "--later")
        project.write_table(table[night + 1 :])
        yield {
            "run serve": seconds(project, "run", "serve"),
            "status": seconds(project, "status", "patients"),
            "status ID": seconds(project, "status", "patients", entry),
        }


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    everyone = customers(ROWS + count)
    with workspace() as empty:
        empty.write_table(table := everyone[:ROWS]).configure(
            {"a": {"model": "tally"}}, {"label": "left"}
        )
        empty.serve("a").cli("run", "serve")
        full = Project(empty.folder / shutil.copytree(".", "full"))
        with chdir(full.folder):
            put_on_record(everyone["id"][ROWS:].tolist())
        full.cli("run", "serve")
        rounds = list(zip(nights(empty, table), nights(full, table), strict=True))
    for name in rounds[0][0]:
        medians = (np.median([one[at][name] for one in rounds], axis=0) for at in (0, 1))
        for clock, none, many in zip(["CPU", "elapsed"], *medians, strict=True):
            print(
                f"{name:10} {clock:8} {none:.2f} s with none, {many:.2f} s with {count:,}: "
                f"{many - none:+.2f} s"
            )
