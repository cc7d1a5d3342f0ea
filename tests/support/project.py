"""A working folder, driven through real commands as a user would."""

import hashlib
import json
import re
import shutil
import signal
import struct
import subprocess
import sys
from contextlib import chdir, suppress
from copy import deepcopy
from pathlib import Path

import commands
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock
from PIL import Image
from ruamel.yaml import YAML

from evenslice.errors import EvensliceError
from evenslice.plan import stored
from evenslice.plan.tasks import Plan
from evenslice.store import paths

ROOT = Path(__file__).parents[2]
SISA = {"shards": 2, "slices": 2}


# Counts renames, removals and syncs, in the command and in every job that is forked from it.
KILLER = """
import multiprocessing, os, signal
count, group = multiprocessing.get_context("fork").RawValue("i", 0), os.getpgid(0)
def counted(change):
    def changed(name, *others, **options):
        path = os.readlink(f"/proc/self/fd/{{name}}") if isinstance(name, int) else str(name)
        is_lasting = os.path.isfile(path) and (change is not sync or "journal" in path)
        if is_lasting and ".snakemake" not in path:
            count.value += 1
            if count.value == {change}:
                os.killpg(group, signal.SIGKILL)
                os.kill(os.getpid(), signal.SIGKILL)
        return change(name, *others, **options)
    return changed
sync = os.fsync
os.replace, os.unlink, os.fsync = map(counted, [os.replace, os.unlink, os.fsync])
"""


def patients(rows=120, seed=0):
    random = np.random.default_rng(seed)
    age = random.integers(20, 90, rows)
    days = pd.to_timedelta(random.integers(0, 80, rows), "D")
    return pd.DataFrame(
        {
            "id": [f"r{number:04d}" for number in range(rows)],
            "age": age,
            "weight": random.normal(70, 10, rows).round(3),
            "ward": random.choice(["north", "south", "east"], rows),
            "sex": random.choice(["f", "m"], rows),
            "seen": (pd.Timestamp("2025-01-01") + days).strftime("%Y-%m-%d"),
            "risk": random.integers(1, 4, rows),
            "stroke": np.where(age + random.normal(0, 5, rows) > 75, "yes", "no"),
        }
    )


def write_image(path, seed=0, size=(12, 12)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8)
    Image.fromarray(pixels).save(path)


def unpacked(path):
    content = path.read_bytes()
    with suppress(ValueError, OSError):
        columns = pq.read_table(pa.BufferReader(content)).columns
        content += b"".join(
            b.to_pybytes() for c in columns for a in c.chunks for b in a.buffers() if b
        )
    return content


def last_plan_key():
    """Of the config that ran last in this folder."""
    return list(stored.last_plans().values())[-1]


def trains_a_network(folder):
    """A guess from the folder's configs. A wrong one only makes a command slower."""
    for path in folder.glob("*.yaml"):
        with suppress(Exception):  # many tests break their config
            for study in YAML(typ="safe").load(path)["studies"].values():
                models = [study.get("model"), *(arm.get("model") for arm in study["arms"].values())]
                default, *names = (m.get("name") if isinstance(m, dict) else m for m in models)
                uses_features = re.search("encoder|backbone|frozen", str(models))
                if uses_features or {name or default for name in names} - {"trees", "tally"}:
                    return True
    return False


class Project:
    # Where `build_once` keeps its folders. conftest.py sets it, to one place for all workers.
    shared_builds = None

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.config = {}

    def write_table(self, table):
        self.table = table
        table.to_csv(self.folder / "patients.csv", index=False)
        return self

    def configure(self, arms=None, dataset=None, source=None, **study):
        source = source or {"table": "patients.csv", "label": "stroke", "id": "id"}
        small = {
            "model": {"hidden": [8], "buckets": 32},
            "training": {"epochs": 2, "batch_size": 16},
        }
        study = {"dataset": "patients", "arms": arms or {"sisa": SISA}} | small | study
        self.config = {"datasets": {"patients": source | (dataset or {})}, "studies": {"s": study}}
        return self.save()

    def serve(self, arm, name="risk", **settings):
        self.config.setdefault("serve", {})[name] = {"study": "s", "arm": arm, **settings}
        return self.save()

    def served_bytes(self, name="risk"):
        return {path.name: path.read_bytes() for path in (self.folder / "served" / name).iterdir()}

    def save(self):
        (self.folder / "config.yaml").write_text(json.dumps(self.config))
        return self

    def prepare(self, arms=None, dataset=None, **study):
        return self.write_table(patients()).configure(arms, dataset, **study)

    def never_having_seen(self, ids, column="id"):
        other = Project(self.folder / "never")
        other.config = self.config
        return other.write_table(self.table[~self.table[column].isin(ids)]).save()

    def list_ids(self, *ids):
        path = self.folder / "deletions/patients.txt"
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            file.writelines(f"{entry}\n" for entry in ids)
        return self

    def start(self, *arguments, module="evenslice", **options):
        command = [sys.executable, "-m", module, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        options.setdefault("umask", 0o022)
        return subprocess.Popen(command, cwd=self.folder, **pipes, **options)

    def _run(self, module, arguments, before="", apart=False):
        with_torch = trains_a_network(self.folder)
        return commands.run(module, arguments, self.folder, before, apart, with_torch)

    def cli(self, *arguments, status=0, module="evenslice", before="", **options):
        """With `options` for Popen, it is a process of its own from the start."""
        if options:
            process = self.start(*arguments, module=module, **options)
            output, found = process.communicate()[0], process.returncode
        else:
            found, output, _ = self._run(module, arguments, before)
        assert status in {found, None}, output
        assert "Traceback" not in output, output
        return output

    def ask(self, *arguments, status=0):
        """The JSON answer, with standard error under `stderr`."""
        found, out, errors = self._run("evenslice", [*arguments, "--json"], apart=True)
        assert status in {found, None} and "Traceback" not in errors, errors + out
        return json.loads(out) | {"stderr": errors}

    def kill_at(self, change, *arguments):
        """Kill a command just before its n-th lasting change. False if it makes fewer."""
        before = KILLER.format(change=change)
        status, output, _ = self._run("evenslice", [*arguments, "--cores", 1], before)
        assert "Traceback" not in output, output
        return status == -signal.SIGKILL

    def snakemake(self, *arguments, **options):
        return self.cli(
            *arguments, "--snakefile", ROOT / "Snakefile", module="snakemake", **options
        )

    def build(self, through="report"):
        """`evenslice run` up to `plan`, `train`, `results` (and `serve`) or `report`."""
        served = ["serve"] * bool(self.config.get("serve"))
        targets = {"results": ["evaluate", *served], "figures": []}.get(through, [through])
        before = self.checkpoint_times()
        status, output, errors = self._run("evenslice", ["run", *targets], apart=True)
        assert "Traceback" not in errors, errors
        if status:
            raise EvensliceError(errors)
        self.trained = [name for name, _ in self.checkpoint_times().items() - before.items()]
        self.output = output + errors
        return self

    def build_once(self, through="report"):
        """As `build`, but if any test has built the very same files, its folder is copied.

        Use it for a starting point or an expected result, and never for the run under test.
        """
        files = [(str(path.relative_to(self.folder)), path.read_bytes()) for path in self.files()]
        key = hashlib.sha256(repr([through, sorted(files)]).encode()).hexdigest()
        shared = self.shared_builds / key
        with FileLock(shared.with_suffix(".lock")):
            if shared.exists():
                shutil.copytree(shared, self.folder, dirs_exist_ok=True)
            else:
                shutil.copytree(self.build(through).folder, shared)
        return self

    @property
    def plan(self):
        with chdir(self.folder):
            return Plan.read(last_plan_key())

    def journal(self, *kinds):
        lines = map(json.loads, (self.folder / paths.JOURNAL).read_text().splitlines())
        return [line for line in lines if not kinds or line["event"] in kinds]

    def result(self, table, study="s"):
        return pd.read_parquet(self.folder / paths.result(study, table))

    def metric(self, metric, scope="overall", key="all", study="s"):
        """By arm, on the test records."""
        metrics = self.result("metrics", study)
        wanted = [metric, scope, key, "test", "mean"]
        chosen = (metrics[["metric", "scope", "key", "split", "selected_by"]] == wanted).all(axis=1)
        return metrics[chosen].groupby("arm")["value"].mean()

    def trained_id(self):
        return self.result("assignments").query("slice == slice.max()")["id"].iloc[0]

    def checkpoints(self):
        return sorted(self.folder.glob("artifacts/*/checkpoints/*.safetensors"))

    def checkpoint_bytes(self):
        """Of every one on the disk, so that a stale one shows too."""
        return {path.name: path.read_bytes() for path in self.checkpoints()}

    def checkpoint_times(self):
        return {path.name: path.stat().st_mtime_ns for path in self.checkpoints()}

    def receipts(self):
        return [json.loads(p.read_text()) for p in sorted(self.folder.glob("receipts/*/*.json"))]

    def files(self):
        return [path for path in self.folder.rglob("*") if path.is_file()]

    def files_holding(self, content):
        """By top-level name. Parquet files are searched unpacked too."""
        found = (path for path in self.files() if content in unpacked(path))
        return {path.relative_to(self.folder).parts[0] for path in found}

    def traces_of(self, record):
        """Where a row's id or its weight still stands, apart from where an id is meant to."""
        weight = struct.pack("d", record["weight"])
        named = self.files_holding(record["id"].encode()) - {"deletions", "receipts"}
        return (named | self.files_holding(weight)) - {"patients.csv", "never"}

    def trained_record(self, **place):
        places = self.result("assignments")
        for column, value in (place or {"slice": places["slice"].max()}).items():
            places = places[places[column] == value]
        return self.table.set_index("id", drop=False).loc[places["id"].iloc[0]]

    @property
    def page(self):
        return (self.folder / paths.PAGE).read_text()


def copied(original, project):
    shutil.copytree(original.folder, project.folder, dirs_exist_ok=True)
    project.config = deepcopy(original.config)
    project.table = original.table.copy()
    return project
