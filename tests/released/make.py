"""Builds a working folder with each released version, and stores it as `format-<number>.tar.xz`.

Run it by hand, in a clone with its history: `python tests/released/make.py [FORMAT ...]`. It
imports nothing of today's code, so that the archives stay what those versions wrote.

Each folder has finished the study `s`, and has forgotten FORGOTTEN. `expected/` holds what the
release then predicted for `new.csv`. Last of all, WAITING was requested and left open.
"""

import getpass
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image

HERE = Path(__file__).resolve().parent
RELEASES = {1: "1998f22", 2: "050013b", 3: "45cbcf9"}
# Two training records.
FORGOTTEN, WAITING = "r0001", "r0002"
# A test record, and the `sex` that no other record has.
LONE, LONE_GROUP = "r0005", "undisclosed"
# Older than any clock that unpacks them: Snakemake refuses files from the future.
MODIFIED = 1_700_000_000

PLUG_IN = """
from torch import nn
from evenslice import Method

def net(shape, classes):
    return nn.Sequential(nn.Linear(shape[0], 4), nn.ReLU(), nn.Linear(4, classes))

class Halved(Method):
    def losses(self, losses, logits, batch):
        return losses / 2
"""
CONFIG = """\
datasets:
  patients: {table: patients.csv, label: stroke, id: id, groups: [sex], validation: 0.2}
studies:
  s:
    dataset: patients
    model: {hidden: [8], buckets: 32}
    training: {epochs: 4, batch_size: 16, learning_rate: 0.01}
    arms:
      sisa: {shards: 2, slices: 2}
      own: {model: "plug_in:net", methods: ["plug_in:Halved"]}
"""
# That release could not load a served `own`, which takes two definitions from one file.
SINCE_FORMAT_2 = """\
      net: {model: "plug_in:net"}
      trees: {model: {name: trees, rounds: 8}}
serve:
  risk: {study: s, arm: trees}
  mine: {study: s, arm: net}
"""
TALLY = """\
      tally: {model: tally}
serve:
  tally: {study: s, arm: tally}
"""


def patients(numbers: range, seed: int) -> pd.DataFrame:
    random, rows = np.random.default_rng(seed), len(numbers)
    age, ward = random.integers(20, 90, rows), random.choice(["North", "south", "EAST"], rows)
    days = pd.to_timedelta(random.integers(0, 80, rows), "D")
    is_ill = age + 20 * (ward == "North") + random.normal(0, 5, rows) > 75
    return pd.DataFrame(
        {
            "id": [f"r{number:04d}" for number in numbers],
            "age": pd.array(age, "Int64"),
            "weight": random.normal(70, 10, rows).round(3),
            "ward": ward,
            "sex": random.choice(["f", "m"], rows).astype(object),
            "seen": (pd.Timestamp("2025-01-01") + days).strftime("%Y-%m-%d"),
            "risk": random.integers(1, 4, rows),
            "stroke": np.where(is_ill, "yes", "no"),
        }
    )


def write_inputs(folder: Path, version: int) -> None:
    table, new = patients(range(200), 0), patients(range(1_000, 1_024), 1).drop(columns="stroke")
    table.loc[table["id"] == LONE, "sex"] = LONE_GROUP
    # What later versions read differently: a number that training never lacked, and letter case.
    new.loc[0, "age"], new.loc[1, "weight"], new.loc[2, "ward"] = pd.NA, np.nan, "north"
    table.to_csv(folder / "patients.csv", index=False)
    new.to_csv(folder / "new.csv", index=False)
    (folder / "plug_in.py").write_text(PLUG_IN)
    (folder / "config.yaml").write_text(CONFIG + SINCE_FORMAT_2 * (version >= 2))


def unpack_release(commit: str, source: Path) -> Callable[..., None]:
    """A function that runs one of that release's commands in a folder."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=HERE.parents[1])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(source, filter="data")
    environment = os.environ | {"PYTHONPATH": str(source / "src"), "CUDA_VISIBLE_DEVICES": ""}

    def evenslice(folder: Path, *arguments: str) -> None:
        command = [sys.executable, "-m", "evenslice", *arguments]
        subprocess.run(command, cwd=folder, env=environment, umask=0o022, check=True)

    return evenslice


def live_through(folder: Path, version: int, evenslice: Callable[..., None]) -> None:
    evenslice("run")
    evenslice("forget", "patients", FORGOTTEN, *["--reference", "T-1"] * (version >= 2))
    models = {arm: ["s", "--arm", arm] for arm in ["sisa", "own"]}
    if version >= 2:
        evenslice("run")  # `forget` rebuilt only what is served
        evenslice("verify", "risk")
        models |= {arm: ["s", "--arm", arm] for arm in ["net", "trees"]}
        models |= {name: [name] for name in ["risk", "mine"]}
    (folder / "expected").mkdir()
    for name, (model, *options) in models.items():
        evenslice("predict", model, "new.csv", *options, "--output", f"expected/{name}.csv")
    if version >= 2:
        evenslice("forget", "patients", WAITING, "--later", "--reference", "T-2")
    else:  # a request was open while its id was listed and no run had followed
        with (folder / "deletions/patients.txt").open("a") as ids:
            ids.write(f"{WAITING}\n")


def ship_tally(folder: Path, evenslice: Callable[..., None]) -> None:
    """Its sums take megabytes, so it is trained elsewhere, and only its served folder is kept."""
    (elsewhere := folder.with_name("elsewhere")).mkdir()
    write_inputs(elsewhere, 1)
    (elsewhere / "config.yaml").write_text(CONFIG + TALLY)
    evenslice(elsewhere, "run", "serve")
    evenslice(elsewhere, "predict", "tally", "new.csv", "--output", "tally.csv")
    shutil.copytree(elsewhere / "served/tally", folder / "shipped/tally")
    shutil.copy(elsewhere / "tally.csv", folder / "expected")


def check_story(folder: Path) -> None:
    held_out = pd.read_parquet(folder / "results/s/predictions.parquet")
    assert LONE in set(held_out.query("split == 'test'")["id"])
    assert WAITING in set(pd.read_parquet(folder / "results/s/assignments.parquet")["id"])
    receipt = json.loads(min(folder.glob("receipts/patients/*.json")).read_text())
    if receipt["format_version"] < 3:
        assert receipt["erased"] and LONE_GROUP in json.dumps(receipt["errors"])


def blank_figures(folder: Path) -> None:
    """They would be most of the archive. Their names stay, and their seals stay true."""
    for path in [*folder.rglob("*.png"), *folder.rglob("*.pdf")]:
        Image.new("1", (1, 1)).save(path)
    for path in folder.glob("reports/.*.seal"):
        seal = json.loads(path.read_text())
        for name in (name for name in seal["files"] if name.endswith((".png", ".pdf"))):
            content = (folder / name).read_bytes()
            seal["files"][name] = [len(content), hashlib.sha256(content).hexdigest()]
        path.write_text(json.dumps(seal) + "\n")


def pack(folder: Path, archive: Path) -> None:
    private = [str(folder.parent), str(HERE.parents[1]), sys.prefix, f"/{getpass.getuser()}/"]
    # Files of one kind side by side compress better.
    with tarfile.open(archive, "w:xz", preset=9) as files:
        for path in sorted(folder.rglob("*"), key=lambda path: (path.suffix, path)):
            name = path.relative_to(folder)
            if not path.is_file() or {".snakemake", "__pycache__"} & set(name.parts):
                continue
            content = path.read_bytes()
            assert not any(text.encode() in content for text in private), name
            entry = tarfile.TarInfo(str(name))
            entry.size, entry.mode, entry.mtime = len(content), path.stat().st_mode, MODIFIED
            files.addfile(entry, io.BytesIO(content))


def make(version: int) -> None:
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "project")).mkdir()
        write_inputs(folder, version)
        evenslice = unpack_release(RELEASES[version], Path(scratch, "release"))
        live_through(folder, version, partial(evenslice, folder))
        if version >= 2:
            ship_tally(folder, evenslice)
        check_story(folder)
        blank_figures(folder)
        pack(folder, HERE / f"format-{version}.tar.xz")


if __name__ == "__main__":
    for number in map(int, sys.argv[1:] or RELEASES):
        make(number)
