"""A loaded model follows its folder, and so do the recipes in the docs."""

import json
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from project import ROOT, patients

import evenslice
from evenslice import StaleModelWarning
from evenslice.serving import following, model_format
from evenslice.store import files

NEW = patients(30, seed=1).drop(columns="stroke")
FILE = Path("served/risk", model_format.MODEL_FILE)
pytestmark = pytest.mark.filterwarnings("ignore::evenslice.DataWarning")


@pytest.fixture
def versions(served, monkeypatch):
    """Two models' files, of which the first is in served/risk, with their answers."""
    monkeypatch.setattr(following, "SECONDS_BETWEEN_LOOKS", 0)
    models = [evenslice.load(f"served/{name}", follow=False) for name in ("risk", "tr")]
    contents = [served.served_bytes(name)[model_format.MODEL_FILE] for name in ("risk", "tr")]
    return contents, [model.predict_proba(NEW) for model in models]


def test_a_model_takes_up_a_new_version_unless_it_is_told_not_to(versions, monkeypatch):
    (_, second), (before, after) = versions
    model, kept = evenslice.load("served/risk"), evenslice.load("served/risk", follow=False)
    predict, unpickled, earlier = model.predict_proba, pickle.dumps(model), model.current()
    assert model.is_superseded() is kept.is_superseded() is False
    files.write_bytes(FILE, second)
    monkeypatch.chdir("served")
    assert np.array_equal(predict(NEW), after) and model.version == model_format.version_of(second)
    assert np.array_equal(pickle.loads(unpickled).predict_proba(NEW), after)
    assert model.is_superseded() is False and len(model.explain(NEW)) == len(NEW)
    for old in (kept, earlier):
        assert np.array_equal(old.predict_proba(NEW), before) and old.is_superseded()


def test_a_model_is_less_than_a_second_late(served, monkeypatch):
    model, now = evenslice.load("served/risk"), time.monotonic
    first = model.version
    shutil.copy("served/tr/model.safetensors", FILE)
    monkeypatch.setattr(time, "monotonic", lambda: now() + 0.99)
    assert model.version != first


def test_no_call_mixes_two_versions_or_gets_an_old_one(versions, monkeypatch):
    (contents, answers), model, loads = versions, evenslice.load("served/risk"), []
    load = following.load_version
    monkeypatch.setattr(following, "load_version", lambda *given: loads.append(1) or load(*given))
    with ThreadPoolExecutor(4) as pool:
        for number in (1, 0) * 3:
            under_way = [pool.submit(model.predict_proba, NEW) for _ in range(6)]
            files.write_bytes(FILE, contents[number])
            later = list(pool.map(model.predict_proba, [NEW] * 6))
            assert all(np.array_equal(found, answers[number]) for found in later)
            for call in under_way:
                assert any(np.array_equal(call.result(), answer) for answer in answers)
    assert len(loads) == 6


def test_a_worker_that_is_forked_during_a_load_goes_on_following(versions, monkeypatch):
    (first, second), model = versions[0], evenslice.load("served/risk")
    load, is_loading = following.load_version, threading.Event()

    def slow_load(*given):
        is_loading.set()
        time.sleep(0.1)
        return load(*given)

    monkeypatch.setattr(following, "load_version", slow_load)
    files.write_bytes(FILE, second)
    (thread := threading.Thread(target=model.current)).start()
    is_loading.wait()
    if not (child := os.fork()):
        try:
            threading.Timer(20, os._exit, [2]).start()
            files.write_bytes(FILE, first)
            os._exit(0 if model.version == model_format.version_of(first) else 1)
        finally:
            os._exit(3)
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("fault", ["gone", "half copied", "untrusted code"])
def test_a_folder_that_cannot_be_followed_warns_until_it_is_back(versions, fault):
    ((_, second), (before, after)), model = versions, evenslice.load("served/risk")
    if fault == "gone":
        shutil.rmtree("served/risk")
    elif fault == "half copied":
        FILE.write_bytes(second[: len(second) // 2])
    else:
        manifest = model_format.manifest_of(second, "")
        manifest.own_code = {"mine.py": "open('ran', 'w')"}
        FILE.write_bytes(model_format.pack(manifest, model_format.parts_of(second, "")))
    for _ in range(2):
        with pytest.warns(StaleModelWarning, match="served/risk cannot be followed"):
            assert np.array_equal(model.predict_proba(NEW), before)
    assert model.is_superseded() and not Path("ran").exists()
    files.write_bytes(FILE, second)
    with warnings.catch_warnings(action="error", category=StaleModelWarning):
        assert np.array_equal(model.predict_proba(NEW), after)


@pytest.mark.parametrize("follow", [True, False])
def test_a_copy_never_claims_to_be_current(versions, tmp_path_factory, follow):
    elsewhere = tmp_path_factory.mktemp("image")
    copy = evenslice.load(shutil.copytree("served/risk", elsewhere / "served/risk"), follow=follow)
    os.symlink(FILE.parent.absolute(), elsewhere / "link")
    assert evenslice.load(elsewhere / "link", follow=follow).is_superseded() is False
    assert copy.is_superseded("served/risk") is False
    files.write_bytes(FILE, versions[0][1])
    with pytest.warns(StaleModelWarning, match="may be a copy"):
        assert copy.is_superseded() is None
    assert copy.is_superseded("served/risk") is True


def recipe(heading):
    section = (ROOT / "docs/guides/serving.md").read_text().partition(f"### {heading}\n")[2]
    return re.findall(r"```python\n(.*?)```", re.split(r"\n#+ ", section)[0], re.DOTALL)


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen([sys.executable, *map(str, arguments)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def post(port, rows):
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/predict", json.dumps(rows).encode(), headers
    )
    directly = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with directly.open(request, timeout=120) as answer:
        return json.load(answer)


# It answers each line of its input, with the model that it loaded at its start.
MLFLOW_CLIENT = """
import sys, json, mlflow, pandas as pd
model = mlflow.pyfunc.load_model(sys.argv[1])
for line in sys.stdin:
    answer = model.predict(pd.DataFrame(json.loads(line)))
    print(json.dumps({"version": answer["version"][0], "predicted": [*answer["predicted"]]}))
"""


@pytest.mark.slow
def test_the_recipes_answer_with_the_new_version_after_a_deletion(served, monkeypatch):
    (app,), (pointer, logging) = recipe("FastAPI"), recipe("MLflow")
    Path("app.py").write_text(app)
    Path("pointer.py").write_text(pointer)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Path("mlruns").absolute().as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    uri = subprocess.check_output([sys.executable, "-c", logging], text=True).split()[-1]
    rows, pipes = NEW.to_dict("records"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        socket.create_server(("127.0.0.1", 0)) as port,
        running("-m", "uvicorn", "app:app", "--fd", port.fileno(), pass_fds=[port.fileno()]),
        running("-u", "-c", MLFLOW_CLIENT, uri, **pipes) as client,
    ):

        def version_that_both_answer_with():
            model = evenslice.load("served/risk")
            expected = {"version": model.version, "predicted": model.predict(rows).tolist()}
            print(json.dumps(rows), file=client.stdin, flush=True)
            assert json.loads(client.stdout.readline()) == expected
            assert post(port.getsockname()[1], rows) == expected
            return model.version

        first, old = version_that_both_answer_with(), FILE.read_bytes()
        served.cli("forget", "patients", served.trained_id())
        assert version_that_both_answer_with() != first
        with pytest.raises(urllib.error.HTTPError, match="422"):
            post(port.getsockname()[1], [rows[0] | {"age": "old"}])
    stored = b"".join(path.read_bytes() for path in Path("mlruns").rglob("*") if path.is_file())
    assert b"class Pointer" in stored and len(stored) < 20_000
    assert not any(content[-64:] in stored for content in (old, FILE.read_bytes()))
