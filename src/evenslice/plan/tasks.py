"""The plan: a task for every artifact that is made from the records. A job runs a task.

It is stored as an SQLite file, so that each of thousands of jobs reads only its own entry.
"""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Self

from evenslice.errors import EvensliceError
from evenslice.plan.specs import EnsembleEntry, Spec
from evenslice.store import files, paths
from evenslice.store.checksums import ChecksumFile, checksum

# The time that it takes to start any job.
JOB_SECONDS = 0.15
PLAN_ERASED = "This job's plan was erased, because a record was deleted meanwhile. Run again."


@dataclass
class Task:
    # The paths of the artifacts that must exist first.
    needs: list[str]
    # Estimates of what the job takes.
    seconds: float = JOB_SECONDS
    memory_mb: int = 2_000
    disk_bytes: int = 0
    samples: int = 0
    # For a checkpoint: whether it stays on disk, and whether its job also writes a loss history.
    kept: bool = True
    traced: bool = False
    # Whether it belongs to a shard so quick that a cluster should bundle it with others.
    short: bool = False
    # The library that the learner is slow to import.
    heavy_import: str | None = None
    # For a tally or a backbone's features: a key shared by all artifacts that differ only in their
    # rows. After a deletion, an old one of the family gives the new one a head start.
    family: str | None = None
    # For a served model: its name.
    serves: str | None = None

    @property
    def needed_features(self) -> list[str]:
        """The cached features that the job reads, if its model has any."""
        return [path for path in self.needs if paths.kind_of(path) == "features"]


@dataclass
class Plan:
    # Both are keyed by output path. `read` leaves `specs` empty: a job gets its own by `read_spec`.
    tasks: dict[str, Task] = field(default_factory=dict)
    specs: dict[str, Spec] = field(default_factory=dict)
    # The records and the assignments, which no task makes.
    made_from: set[str] = field(default_factory=set)

    def write(self, key: str) -> None:
        rows = (
            (output, json.dumps(vars(task)), json.dumps(self.specs[output]))
            for output, task in self.tasks.items()
        )
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(f"PRAGMA user_version = {files.FORMAT_VERSION}")
            database.execute("CREATE TABLE tasks (output TEXT PRIMARY KEY, outline, spec)")
            database.executemany("INSERT INTO tasks VALUES (?, ?, ?)", rows)
            database.commit()
            files.write_bytes(path := paths.plan(key), database.serialize())
        checksums = {name: checksum(name) for name in (path, paths.plan_inputs(key))}
        ChecksumFile(paths.plan_checksums(key), checksums, made_from=sorted(self.made_from)).write()

    @classmethod
    def read(cls, key: str) -> Self:
        checksum_file = ChecksumFile.read(paths.plan_checksums(key))
        if not checksum_file or checksum_file.damaged():
            raise files.DamagedFile(f"{paths.plan(key)} is missing or damaged. Run again.")
        with _connect(key) as database:
            rows = database.execute("SELECT output, outline FROM tasks")
            tasks = {output: Task(**json.loads(outline)) for output, outline in rows}
        return cls(tasks, made_from=set(checksum_file.made_from))

    @property
    def keys(self) -> set[str]:
        return set(map(paths.key_in, [*self.tasks, *self.made_from]))

    def of_kind(self, kind: str) -> dict[str, Task]:
        return {path: task for path, task in self.tasks.items() if paths.kind_of(path) == kind}

    def kept_checkpoints(self) -> list[str]:
        return [output for output, task in self.of_kind("checkpoints").items() if task.kept]

    def summaries(self) -> dict[str, str]:
        """Map each study to the path of its summary."""
        return {paths.study_of(output): output for output in self.of_kind("summaries")}

    def model_artifacts(self) -> dict[str, str]:
        """Map each served model's name to the path of its file under artifacts/."""
        return {task.serves: output for output, task in self.tasks.items() if task.serves}

    def spec(self, key: str, output: str) -> Any:
        """Return an output's spec from memory, or else from the file of the plan with this key."""
        return self.specs.get(output) or read_spec(key, output)

    def outstanding(
        self, wanted: Iterable[str] | None = None, exists: Callable[[str], bool] = os.path.exists
    ) -> dict[str, Task]:
        """Return the tasks that must run before the wanted files, by default all of them, exist."""
        everything = [
            *self.kept_checkpoints(),
            *self.of_kind("summaries"),
            *self.of_kind("bundles"),
        ]
        waiting = everything if wanted is None else [*wanted]
        found: dict[str, Task] = {}
        while waiting:
            output = waiting.pop()
            if output not in found and not exists(output):
                found[output] = self.tasks[output]
                waiting += self.tasks[output].needs
        return found


def _connect(key: str) -> closing[sqlite3.Connection]:
    if not os.path.exists(paths.plan(key)):
        raise EvensliceError(PLAN_ERASED)
    return closing(sqlite3.connect(f"file:{paths.plan(key)}?immutable=1", uri=True))


def read_spec(key: str, output: str) -> Any:
    """Read one job's spec from the plan with this key. The caller knows which kind it is."""
    with _connect(key) as database:
        query = database.execute("SELECT spec FROM tasks WHERE output = ?", [output])
        return json.loads(query.fetchone()[0])


def summary_in(key: str, study: str) -> str:
    with _connect(key) as database:
        pattern = paths.artifact("summaries", "*", "*")
        found = database.execute("SELECT output FROM tasks WHERE output GLOB ?", [pattern])
        return str(next(output for (output,) in found if paths.study_of(output) == study))


def ensembles_in(key: str, study: str) -> list[EnsembleEntry]:
    return read_spec(key, summary_in(key, study))["ensembles"]
