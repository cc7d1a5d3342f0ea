"""What requests on record add to `status` and to a night's run.

    python benchmarks/journal.py [IDS] [--per-request 1]

A hundred requests are completed in each night. It prints CPU seconds, those of the jobs included,
and elapsed seconds. Each is a median of seven.
"""

import argparse
import os
import shutil
import time
from contextlib import chdir

import numpy as np
from workspace import Project, customers, workspace

from evenslice.datasets.ids.lists import add_ids
from evenslice.forgetting import closing, intake
from evenslice.journal.events import Erased, Export, Found, Requested, Served
from evenslice.serving.folder import in_service

NIGHTLY, ROWS = 100, 20_000


def put_on_record(ids, per_request):
    """The lines that those nights would have left."""
    history, version = intake.open_history({}, writes=True), in_service("risk").version
    fingerprint = history.accepted["patients"][-1]
    add_ids("deletions/patients.txt", ids)
    for night in in_batches(ids, NIGHTLY * per_request):
        with history.locked():
            for named in in_batches(night, per_request):
                history.record(
                    Requested(dataset="patients", ids=named, reference=f"T-{named[0]}", later=True)
                )
            lines = [one.asked.line for one in history.open_requests()]
            history.record(
                Export(dataset="patients", export=fingerprint, outcome="accepted"),
                Found(dataset="patients", ids=night),
                Erased(requests=lines),
                Served(
                    name="risk",
                    dataset="patients",
                    version=version,
                    applied=history.applied("patients"),
                ),
            )
        closing.close_requests(history, [])


def in_batches(ids, size):
    return (ids[start : start + size] for start in range(0, len(ids), size))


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
    parser = argparse.ArgumentParser()
    parser.add_argument("ids", nargs="?", type=int, default=10_000)
    parser.add_argument("--per-request", type=int, default=1)
    count = (given := parser.parse_args()).ids
    everyone = customers(ROWS + count)
    with workspace() as empty:
        empty.write_table(table := everyone[:ROWS]).configure(
            {"a": {"model": "tally"}}, {"label": "left"}
        )
        empty.serve("a").cli("run", "serve")
        full = Project(empty.folder / shutil.copytree(".", "full"))
        with chdir(full.folder):
            put_on_record(everyone["id"][ROWS:].tolist(), given.per_request)
        full.cli("run", "serve")
        rounds = list(zip(nights(empty, table), nights(full, table), strict=True))
    for name in rounds[0][0]:
        medians = (np.median([one[at][name] for one in rounds], axis=0) for at in (0, 1))
        for clock, none, many in zip(["CPU", "elapsed"], *medians, strict=True):
            print(
                f"{name:10} {clock:8} {none:.2f} s with none, {many:.2f} s with {count:,}: "
                f"{many - none:+.2f} s"
            )
