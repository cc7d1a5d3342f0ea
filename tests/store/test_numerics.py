"""A result may change only together with its version in store/numerics.py.

numerics.json holds what each version gave. After raising a version, record what it gives with
`PYTHONPATH=tests/support python tests/store/test_numerics.py`, which never replaces the values of
the current versions.
Neural weights are compared within a tolerance, because their last bits depend on the processor.
"""

import hashlib
import json
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from project import SISA, Project
from safetensors.numpy import load_file, save

import evenslice
from evenslice.config.methods import METHODS
from evenslice.datasets.records.selection import load_records
from evenslice.store import numerics

RECORDED = Path(__file__).with_name("numerics.json")
FOR_IMAGES = [name for name, info in METHODS.items() if info.needs_pixels]
LAYOUTS = {
    "sisa": SISA,
    "even": SISA | {"strategy": "even", "cost_budget": 2},
    "undersampled": {"undersample": {"like_shards": 3}},
    "by-date": {"shards": 2, "placement": "by-date"},
    **{name: SISA | {"placement": name} for name in ("fewer-shards", "later-slices", "threshold")},
}
OTHERS = ["trees", "tally"]
# Plain steps keep a difference in the last bit small, where Adam could blow it up.
STEADY = {"epochs": 1, "batch_size": 16, "optimizer": "sgd", "learning_rate": 0.01}


def table():
    """From arithmetic alone, so that no library's random numbers come into it."""
    n = np.arange(90)
    return pd.DataFrame(
        {
            "id": [f"r{number:03d}" for number in n],
            "age": np.where(n % 17 == 3, np.nan, 20 + n * 37 % 61),
            "income": (n * 7919 % 101) ** 3 / 8,
            "ward": np.array(["north", "Süd", "", "TRUE"])[n * 5 % 4],
            "sex": np.array(["f", "m"])[n * n % 7 % 2],
            "seen": [f"2025-0{1 + number % 3}-{1 + number % 28:02d}" for number in n],
            "risk": 1 + n % 3,
            "stroke": np.where(n * 37 % 61 > 45, "yes", "no"),
        }
    )


def notes():
    words = np.array(["Dizzy,", "calm", "wärm", "pale", "slurred speech"])
    return [" ".join(words[[n % 4, n * 37 % 61 // 15, n * n % 3]]) for n in range(90)]


def digest(frame):
    return hashlib.sha256(repr(frame.to_numpy().tolist()).encode()).hexdigest()[:16]


def records(project):
    (path,) = project.folder.glob("artifacts/*/records/*.arrow")
    found = load_records(str(path)).with_names()
    inputs = found.inputs(np.arange(len(found.index)))
    return found.index.assign(input=[row.tobytes() for row in inputs])


def weights(project):
    """For each arm: sums of its weights under three fixed sets of factors."""
    found = {}
    for arm, rows in project.result("checkpoints").query("arm not in @OTHERS").groupby("arm"):
        stored = [load_file(project.folder / path) for path in rows["path"]]
        values = [one[name].ravel() for one in stored for name in sorted(one) if "keys" not in name]
        flat = np.arcsinh(np.concatenate(values).astype(float))
        found[arm] = [float(flat @ np.sin(np.arange(len(flat)) * step)) for step in (0.1, 1, 2.3)]
    return found


def stored_bytes(project, arm):
    """A hash of its arrays, which must be the same on any processor."""
    paths = project.result("checkpoints").query("arm == @arm")["path"]
    content = b"".join(save(load_file(project.folder / path)) for path in paths)
    return hashlib.sha256(content).hexdigest()[:16]


def predictions(project, arm):
    found = project.result("predictions").query("arm == @arm").dropna(axis=1)
    return found.iloc[:, -1].astype(float).round(6).tolist()


def observe(folder):
    """By the names of the versions that it depends on: each result."""
    tabular = Project(folder / "table").write_table(table())
    arms = LAYOUTS | {name: {"methods": [name]} for name in METHODS if name not in FOR_IMAGES}
    arms["tab"] = {"methods": [{"tab": {"epoch_ends": True, "margin": 0}}]}
    # With enough steps for several snapshots, and for the margin to come in.
    longer = {"epochs": 12, "learning_rate": 0.03}
    arms["tab-default"] = {"methods": ["tab"], "slices": 2, "training": longer}
    arms["adam"] = {"training": {"optimizer": "adam", "learning_rate": 0.003}}
    arms |= {name: {"model": name, "shards": 2, "strategy": "even"} for name in OTHERS}
    study = {"likelihood": {"column": "risk"}, "training": STEADY}
    tabular.configure(arms, {"groups": ["sex"]}, **study).serve("tally").build("results")

    images = Project(folder / "images")
    for number in range(24):
        pixels = (np.arange(20 * 16 * 3) ** 2 * (number + 1) % 251).astype(np.uint8)
        (path := images.folder / f"photos/{number % 2}/{number}.png").parent.mkdir(
            exist_ok=True, parents=True
        )
        Image.fromarray(pixels.reshape(20, 16, 3)).save(path)
    arms = {name: {"methods": [name]} for name in FOR_IMAGES}
    arms |= {
        "cnn": {},
        "resnet18": {"model": {"name": "resnet18"}, "training": {"learning_rate": 1e-5}},
    }
    arms["tally"] = {"model": "tally"}
    images.configure(arms, source={"images": "photos", "image_size": 16}, training=STEADY)
    images.config["compute"] = {"precision": "fp32"}
    images.save().build("results")

    served = evenslice.load(tabular.folder / "served/risk")
    rehearsed = Project(folder / "rehearsed").write_table(table())
    ways = {name: {"learning_rate": 1e-3} for name in ("fine-tune", "gradient-ascent", "scrub")}
    arms = {name: {"unlearning": {name: way}} for name, way in ways.items()}
    arms["ssd"] = {"unlearning": {"ssd": {"selection": 2}}}
    rehearsed.configure(arms, training=STEADY, rehearsal={"requests": 5}).build("results")
    unlearned = rehearsed.result("predictions", "s-rehearsed").groupby("arm")["probability_yes"]

    written = Project(folder / "text").write_table(table().assign(note=notes()))
    arms = {name: {"model": name} for name in OTHERS} | {"mlp": {}}
    written.configure(arms, {"types": {"note": "text"}}, training=STEADY).build("results")

    read, places = records(tabular), tabular.result("assignments")
    probabilities = tabular.result("predictions").groupby("arm")["probability_yes"].mean()
    return {
        "RECORDS": {
            "splits": digest(read[["id", "label", "split"]]),
            "encoding": digest(read[["input"]]),
        },
        "PIXELS": {"pixels": digest(records(images)[["id", "input"]])},
        "RECORDS SHARDING": {arm: digest(places[places["arm"] == arm]) for arm in LAYOUTS},
        "RECORDS SHARDING NEURAL": weights(tabular),
        "PIXELS RECORDS SHARDING NEURAL": weights(images),
        "RECORDS SHARDING NEURAL EVALUATION": probabilities.drop(
            [*OTHERS, "tab-default"]
        ).to_dict(),
        "RECORDS SHARDING TALLY SERVING": {
            "probabilities": served.predict_proba(table()[:9])[:, 1].tolist()
        },
        "RECORDS SHARDING NEURAL UNLEARNING": {
            arm: list(map(float, values[:6])) for arm, values in unlearned
        },
        "RECORDS SHARDING TREES": {
            "table": predictions(tabular, "trees"),
            "bytes": stored_bytes(tabular, "trees"),
        },
        "RECORDS SHARDING NEURAL TREES TALLY": {
            f"text, {arm}": predictions(written, arm) for arm in [*OTHERS, "mlp"]
        },
        "PIXELS RECORDS SHARDING TALLY": {
            "table": predictions(tabular, "tally"),
            "images": predictions(images, "tally"),
            "bytes": stored_bytes(tabular, "tally"),
        },
    }


def versioned(stages):
    return ", ".join(f"{stage} {getattr(numerics, stage)}" for stage in stages.split())


@pytest.mark.slow
def test_no_result_changes_without_a_new_version(tmp_path):
    recorded = json.loads(RECORDED.read_text())
    for stages, results in observe(tmp_path).items():
        assert results.keys() <= recorded.get(versioned(stages), {}).keys(), (
            "Record what is new: PYTHONPATH=tests/support python tests/store/test_numerics.py"
        )
        for name, expected in recorded[versioned(stages)].items():
            close = expected if isinstance(expected, str) else pytest.approx(expected, abs=1e-3)
            assert results[name] == close, f"{name} has changed. Raise one of {stages}."


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        observed = {versioned(stages): found for stages, found in observe(Path(scratch)).items()}
    earlier = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}
    current = {key: found | earlier.get(key, {}) for key, found in observed.items()}
    RECORDED.write_text(json.dumps(current, indent=1) + "\n")
