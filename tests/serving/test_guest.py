"""A served model in someone else's process, and evenslice on someone else's machine."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
from project import Project, patients, write_image

import evenslice
from evenslice.errors import EvensliceError
from evenslice.learners import checkpoints
from evenslice.runner import allocation, memory
from evenslice.serving import model_format
from evenslice.serving.model import ServedModel, load_in_working_folder
from evenslice.serving.trial import try_out

# The arm takes two definitions from the one file.
PLUG_IN = """
from torch import nn
from evenslice import Method

def net(shape, classes):
    return nn.Sequential(nn.Linear(shape[0], 4), nn.ReLU(), nn.Linear(4, classes))

class Halved(Method):
    def losses(self, losses, logits, batch):
        return losses / 2
"""
ARMS = {
    "tally": {"model": "tally"},
    "trees": {"model": {"name": "trees", "rounds": 5}},
    # Wide enough for torch to share the work among threads.
    "mlp": {"model": {"hidden": [512], "buckets": 128}},
    "own": {"model": "guest_code:net", "methods": ["guest_code:Halved"]},
}
ROWS = patients(300)
NEW = ROWS.drop(columns="stroke")
SHARD = f"{model_format.SHARD}0000"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("guest"))
    (project.folder / "guest_code.py").write_text(PLUG_IN)
    project.write_table(ROWS.assign(stroke=(ROWS["stroke"] == "yes").astype(float))).configure(ARMS)
    for arm in ARMS:
        project.serve(arm, arm)
    project.cli("run", "serve")
    return project


def altered(host, name, change):
    """The model's file, after `change(manifest, recipe, arrays)`."""
    content = host.served_bytes(name)[model_format.MODEL_FILE]
    manifest, parts = (
        model_format.manifest_of(content, name).model_dump(),
        model_format.parts_of(content, name),
    )
    described = checkpoints.description_in(parts[SHARD], name)
    change(manifest, described["recipe"], arrays := checkpoints.arrays_in(parts[SHARD]))
    parts[SHARD] = safetensors.numpy.save(arrays, {checkpoints.ENTRY: json.dumps(described)})
    return model_format.pack(model_format.Manifest(**manifest), parts)


def as_folder(folder, content):
    Path(folder).mkdir()
    Path(folder, model_format.MODEL_FILE).write_bytes(content)
    return folder


def run_script(script, folder):
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_folder_s_code_runs_only_if_it_is_trusted(host, project):
    folder = host.folder / "served/own"
    with pytest.raises(EvensliceError, match=r"guest_code\.py.*trust_code=True"):
        evenslice.load(folder)
    model = evenslice.load(folder, trust_code=True)
    assert np.array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(NEW), model.predict_proba(NEW)
    )


def test_the_working_folder_s_own_code_needs_no_trust_until_it_differs(host, project):
    shutil.copytree(host.folder / "served/own", "own")
    Path("guest_code.py").write_text(PLUG_IN + "\n# A comment.\ndef other(): pass\n")
    expected = load_in_working_folder("own").predict_proba(NEW)
    Path("guest_code.py").write_text(PLUG_IN.replace("ReLU", "Tanh"))
    with pytest.raises(EvensliceError, match="--trust-code"):
        load_in_working_folder("own")
    assert np.array_equal(load_in_working_folder("own", True).predict_proba(NEW), expected)


MARK = "open('ran', 'w').close()\n\ndef it():\n    pass"
WAYS_TO_NAME_CODE = {
    "aggregation": lambda manifest, *_: manifest.update(aggregation="marker:it"),
    "bare module": lambda manifest, *_: manifest.update(aggregation="marker"),
    "network": lambda _, recipe, __: recipe["architecture"].update(name="marker:it"),
    "method": lambda _, recipe, __: recipe.update(methods=[["marker:it", {}]]),
    "bare method": lambda _, recipe, __: recipe.update(methods=[["marker", {}]]),
    "carried file": lambda manifest, *_: manifest.update(own_code={"torch.py": MARK}),
    "copy of a library": lambda manifest, *_: manifest.update(
        aggregation="marker:it", own_code={"marker.py": MARK}
    ),
}


@pytest.mark.parametrize("load", [evenslice.load, load_in_working_folder])
@pytest.mark.parametrize("way", WAYS_TO_NAME_CODE)
def test_no_altered_file_imports_anything_without_trust(host, project, monkeypatch, load, way):
    Path("installed").mkdir()
    Path("installed/marker.py").write_text(MARK)
    monkeypatch.syspath_prepend(project.folder / "installed")
    with pytest.raises(EvensliceError, match="trust_code=True"):
        load(as_folder("altered", altered(host, "mlp", WAYS_TO_NAME_CODE[way])))
    assert not Path("ran").exists()


IN_AN_APPLICATION = """
import ctypes, os, random, signal, sys, threading, traceback
import evenslice, lightgbm, numpy as np, pandas as pd, torch

rows = pd.concat([pd.read_csv("new.csv")] * 4)
gbm, native = lightgbm.basic._LIB, ctypes.CDLL(torch._C.__file__)
torch.set_num_threads(3)
gbm.LGBM_SetMaxThreads(5)

def settings():
    gbm.LGBM_GetMaxThreads(ctypes.byref(most := ctypes.c_int()))
    later = []
    thread = threading.Thread(target=lambda: later.append(torch.get_num_threads()))
    thread.start(), thread.join()
    return {
        "threads": (torch.__config__.parallel_info(), later, gbm.omp_get_max_threads()),
        "lightgbm": (most.value, gbm.OMP_NUM_THREADS()),
        "denormals": (torch.tensor([1e-40]) * 1).item(),
        "random": (torch.get_rng_state().tolist(), np.random.get_state()[2], random.getstate()),
        "environment": dict(os.environ),
    }

# malloc's settings cannot be read, so the call that changes them is watched for.
tuned = []
sys.addaudithook(lambda event, args: event == "ctypes.dlsym" and tuned.append(args[1]))
before = settings()
models = {name: evenslice.load(name) for name in sorted(os.listdir()) if os.path.isdir(name)}
expected = {name: model.predict_proba(rows) for name, model in models.items()}
print("changed:", [name for name, now in settings().items() if now != before[name]])
print("tuned malloc:", "mallopt" in tuned)

# The application's own work leaves OpenMP with a team, which a fork does not copy.
torch.ones(1_000, 1_000).exp()
lightgbm.train({"num_threads": 3, "verbosity": -1}, lightgbm.Dataset(np.eye(50), np.arange(50)), 1)
failed = []
for name, model in models.items():
    if not (child := os.fork()):
        signal.alarm(20)
        both = [evenslice.load(name), model]
        os._exit(not all(np.array_equal(m.predict_proba(rows), expected[name]) for m in both))
    failed += [name] * bool(os.waitpid(child, 0)[1])
print("failed in a fork:", failed)
"""


@pytest.fixture(scope="module")
def application(host, tmp_path_factory):
    """What an application found, that used each kind of model on one thread and on two."""
    folder = tmp_path_factory.mktemp("application")
    NEW.to_csv(folder / "new.csv", index=False)
    for name in ("tally", "trees", "mlp"):
        shutil.copytree(host.folder / "served" / name, folder / name)
        two = altered(host, name, lambda manifest, *_: manifest["setup"].update(threads=2))
        as_folder(folder / f"{name} on two", two)
    return run_script(IN_AN_APPLICATION, folder).splitlines()


def test_a_model_leaves_the_application_s_settings_alone(application):
    assert application[:2] == ["changed: []", "tuned malloc: False"]


def test_a_model_loads_and_answers_in_a_forked_worker(application):
    assert application[2] == "failed in a fork: []"


def test_a_model_that_would_fail_an_application_fails_its_trial(host, project):
    def diverge(manifest, recipe, arrays):
        arrays |= {name: array * np.nan for name, array in arrays.items() if "bias" in name}

    inputs = np.ones((3, len(NEW.columns) - 1))
    for name in ARMS:
        try_out(host.served_bytes(name)[model_format.MODEL_FILE], inputs)
    for name, change, message in [
        ("mlp", diverge, "not finite"),
        ("mlp", lambda _, __, arrays: arrays.popitem(), "loading state_dict"),
        ("own", lambda manifest, *_: manifest["own_code"].update({"guest_code.py": ""}), "net"),
    ]:
        with pytest.raises(EvensliceError, match=message):
            try_out(altered(host, name, change), inputs)


def test_the_score_is_the_accuracy_however_the_labels_are_typed(host):
    model, truth = evenslice.load(host.folder / "served/tally"), ROWS["stroke"] == "yes"
    accuracy = np.mean(model.predict(NEW).astype(float) == truth)
    assert accuracy > 0.8
    for labels in (truth.astype(kind) for kind in (int, float, "float32", "Int64")):
        assert model.score(NEW, labels) == model.score(NEW, labels.astype(str)) == accuracy


@pytest.mark.parametrize(
    ("classes", "labels", "expected"),
    [
        (["No", "Yes"], ["YES", " no", "maybe"], ["Yes", "No", None]),
        (["false", "true"], [True, False], ["true", "false"]),
        (["0", "1"], ["1.0", None], ["1", None]),
        (["7", "07"], ["07", "7", "7.0"], ["07", "7", "7"]),
        (["9007199254740992", "9007199254740993"], [2**53 + 1], ["9007199254740993"]),
    ],
)
def test_a_label_finds_its_class(classes, labels, expected):
    for name in classes:
        always = SimpleNamespace(predict=lambda rows, name=name: [name])
        scores = [ServedModel.score(always, None, [label]) for label in labels]
        assert scores == [name == one for one in expected]


@pytest.fixture
def without_openmp(tmp_path_factory):
    """A folder for the path, from which LightGBM fails as it does in a slim container."""
    folder = tmp_path_factory.mktemp("slim")
    (folder / "lightgbm.py").write_text("raise OSError('libgomp.so.1: cannot open shared object')")
    return folder


def test_loading_trees_without_openmp_says_what_to_install(host, without_openmp, monkeypatch):
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.syspath_prepend(without_openmp)
    with pytest.raises(EvensliceError, match="apt-get install libgomp1"):
        evenslice.load(host.folder / "served/trees")


@pytest.mark.slow
def test_training_trees_without_openmp_says_what_to_install(project, without_openmp):
    path = os.pathsep.join(filter(None, [str(without_openmp), os.getenv("PYTHONPATH")]))
    project.prepare({"trees": ARMS["trees"]})
    output = project.cli("run", "train", status=1, env=os.environ | {"PYTHONPATH": path})
    assert "apt-get install libgomp1" in output


@pytest.mark.parametrize(
    ("groups", "limits", "megabytes"),
    [
        ("0::/", {"memory.max": 300 << 20}, 300),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 200 << 20}, 200),
        ("4:memory:/docker/c0\n0::/", {"memory/memory.limit_in_bytes": 100 << 20}, 100),
        ("4:memory:/a", {"memory/a/memory.limit_in_bytes": 2**63 - 4096}, None),
        ("", {}, None),
    ],
)
def test_a_run_budgets_its_cgroup_s_memory(tmp_path, monkeypatch, groups, limits, megabytes):
    for name, text in {"own": groups, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n" if text else "")
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    budget, unset = {}, {"mem_mb": SimpleNamespace(value=None)}
    allocation.limit_local_run(
        SimpleNamespace(global_resources=unset, register_resource=budget.__setitem__, cores=1)
    )
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    assert budget["mem_mb"] == (megabytes or physical) + allocation.SHARED_MB


@pytest.mark.slow
def test_a_backbone_from_a_pickle_is_served_without_it(project):
    import timm
    import torch

    for number in range(40):
        write_image(f"pictures/{'ab'[number % 2]}/{number}.png", number, (32, 32))
    weights = timm.create_model("test_resnet").state_dict()
    torch.save({"state_dict": weights, "trained_in": "/home/someone"}, "w.pth")
    model = {"name": "timm/test_resnet", "frozen": True, "weights": "w.pth"}
    source = {"images": "pictures", "image_size": 32, "validation": 0.3}
    project.configure({"frozen": {"model": model}}, source=source).serve("frozen")
    project.cli("run", "evaluate", "serve")
    expected = evenslice.predict("s", "pictures", arm="frozen")["predicted"]
    Path("w.pth").unlink()
    state = torch.get_rng_state()
    served = evenslice.load("served/risk")
    assert list(served.predict(sorted(Path("pictures").rglob("*.png")))) == list(expected)
    assert torch.equal(torch.get_rng_state(), state)
    content = project.served_bytes()[model_format.MODEL_FILE]
    assert b"someone" not in content
    try_out(content, np.zeros((2, 32, 32, 3), np.uint8))
