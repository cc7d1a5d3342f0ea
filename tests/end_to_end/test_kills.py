"""A request that is killed at any instant ends, when run again, as if it had never been stopped.

A sample of the instants is tried; EVENSLICE_EVERY_KILL=1 tries them all.
"""

import os
import shutil
from itertools import count

import pytest
from project import Project

STRIDE = 1 if os.getenv("EVENSLICE_EVERY_KILL") else 17


def served_by(project):
    return [project.served_bytes(name) for name in ("risk", "tr")]


def outcome(project):
    varying = dict.fromkeys(["requested", "files_erased", "completed", "journal"])
    stored = project.folder.glob("artifacts/patients/*/*")
    return {
        "checkpoints": project.checkpoint_bytes(),
        "served": served_by(project),
        "receipts": [receipt | varying for receipt in project.receipts()],
        "files": {path.name for path in stored if path.suffix != ".log"},
        "faults": project.ask("status", "patients")["faults"],
    }


def listed(project, record):
    return "forget", "patients", record["id"]


def removed(project, record):
    project.write_table(project.table[project.table["id"] != record["id"]])
    return "run", "serve"


@pytest.mark.parametrize(
    ("depart", "instants"),
    [
        (listed, [30]),
        *(
            pytest.param(one, count(1 + STRIDE // 2, STRIDE), marks=pytest.mark.slow)
            for one in (listed, removed)
        ),
    ],
)
def test_a_killed_request_ends_with_the_same_files_and_receipt(
    served, tmp_path_factory, depart, instants
):
    record, scratch = served.trained_record(), tmp_path_factory.mktemp("killed")
    command, kills = depart(served, record), 0
    shutil.copytree(".", scratch / "start")
    served.cli(*command)
    expected = outcome(served)
    assert len(expected["receipts"]) == 1 and expected["faults"] == []
    for instant in instants:
        project = Project(shutil.copytree(scratch / "start", scratch / str(instant)))
        if not project.kill_at(instant, *command):
            break
        kills += 1
        if project.ask("status", "patients", record["id"], status=None)["state"] == "erased":
            assert not project.traces_of(record) and served_by(project) == expected["served"]
        project.cli(*command)
        assert outcome(project) == expected and not project.traces_of(record), instant
    assert kills
