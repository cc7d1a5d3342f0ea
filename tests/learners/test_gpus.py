"""GPUs, through stand-ins: a scripted nvidia-smi, and a device that computes on the CPU."""

import gc
import os
import subprocess
import sys
import weakref
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from other_device import DEVICE, OtherDevice
from project import ROOT

from evenslice.config.build_targets import StudyName
from evenslice.config.loading import load_settings
from evenslice.config.methods import METHODS, with_defaults
from evenslice.errors import EvensliceError
from evenslice.learners import cards, hardware
from evenslice.learners.interface import Layout, Rows, Setup
from evenslice.learners.neural import checkpoint
from evenslice.learners.neural.loop import train_stage
from evenslice.learners.neural.methods.base import Method
from evenslice.learners.neural.recipe import Architecture, Optimization, Recipe
from evenslice.learners.neural.runtime import configure
from evenslice.learners.neural.stage import History, Stage
from evenslice.night.start import context_of
from evenslice.runner.gpus import claim_gpu

CLAIM = """
import os, sys
from evenslice.runner.gpus import claim_gpu
with claim_gpu(2):
    print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
    sys.stdin.read()
"""
# Like the real one, it knows `compute_cap` only from driver 510 on.
NVIDIA_SMI = """#!/bin/sh
case "$1" in
*memory.free*) printf '{free}' ;;
*compute_cap*) [ {driver} -ge 510 ] && printf '{listed}' ;;
*) printf '{listed}' | cut -d, -f1-3 ;;
esac
"""
A100, T4, GTX = ("A100", 8.0), ("T4", 7.5), ("GTX 1080", 6.1)


@pytest.fixture
def workstation(monkeypatch, tmp_path):
    def install(driver, *installed, cuda=(13, 0), named=None, free=()):
        lines = [
            f"GPU-{n}, {name}, {driver}.12, {level}" for n, (name, level) in enumerate(installed)
        ]
        memory = "\\n".join(f"GPU-{n}, {amount}" for n, amount in enumerate(free))
        script = tmp_path / "nvidia-smi"
        script.write_text(NVIDIA_SMI.format(driver=driver, listed="\\n".join(lines), free=memory))
        script.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", named or "")
        if named is None:
            monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        monkeypatch.setattr(cards, "torch_cuda", lambda: cuda)
        hardware._explain_once.cache_clear()

    return install


def test_torch_s_version_of_cuda_is_read_without_importing_it():
    assert cards.torch_cuda() == (
        torch.version.cuda and tuple(map(int, torch.version.cuda.split(".")))
    )


@pytest.mark.parametrize(
    ("driver", "card", "more", "reason"),
    [
        (
            550,
            A100,
            {},
            "driver is 550.12, and the installed torch, built for CUDA 13.0, needs 580",
        ),
        (470, A100, {}, "driver is 470.12"),
        (580, GTX, {}, "GTX 1080 has compute capability 6.1"),
        (580, ("RTX 5090", 12.0), {"cuda": (12, 6)}, "needs 9.0 or less"),
        (580, A100, {"cuda": None}, "built without CUDA"),
        (580, A100, {"named": "3"}, 'no driver knows the GPU "3"'),
    ],
)
def test_auto_says_why_it_leaves_a_gpu_alone(workstation, capsys, driver, card, more, reason):
    workstation(driver, card, **more)
    assert [hardware.choose_device("auto") for _ in range(2)] == ["cpu", "cpu"]
    assert capsys.readouterr().out.count(reason) == 1


@pytest.mark.parametrize(
    ("installed", "more", "precision"),
    [
        ([A100], {}, "bf16"),
        ([T4], {}, "fp32"),
        ([T4, A100], {}, "fp32"),
        ([GTX, A100], {}, "bf16"),
        ([T4, A100], {"named": "GPU-1"}, "bf16"),
        ([T4, A100], {"named": "0"}, "bf16"),
        ([GTX], {"cuda": (12, 6)}, "fp32"),
    ],
)
def test_bf16_is_used_only_if_every_usable_card_has_it(
    workstation, project, installed, more, precision
):
    workstation(580, *installed, **more)
    project.prepare()
    setup = context_of(load_settings(), [StudyName("s")]).torch_setup(convolutional=True)
    assert (setup.device, setup.precision) == ("cuda", precision)


def test_no_job_goes_to_an_old_card_beside_a_new_one(workstation, monkeypatch, tmp_path):
    workstation(580, GTX, A100)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with claim_gpu(1) as device:
        assert device == "GPU-1"


@pytest.mark.parametrize(
    ("free", "named", "taken"),
    [
        (["310 MiB", "81000 MiB", "9000 MiB"], None, ["GPU-1", "GPU-2", "GPU-1"]),
        (["310 MiB", "81000 MiB", "9000 MiB"], "0,2", ["2", "2"]),
        (["310 MiB", "[N/A]", "0 MiB"], None, ["GPU-1", "GPU-1"]),
        (["310 MiB", "5 MiB", "1500 MiB"], None, ["GPU-2", "GPU-2"]),
    ],
)
def test_a_full_card_is_passed_over(workstation, monkeypatch, tmp_path, free, named, taken):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with ExitStack() as jobs:
        for expected in taken:
            workstation(580, A100, A100, A100, named=named, free=free)
            assert jobs.enter_context(claim_gpu(2)) == expected


def test_a_full_card_still_counts_for_the_precision(workstation):
    workstation(580, T4, A100, free=["0 MiB", "81000 MiB"])
    assert not hardware.has_bf16("cuda")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that torch cannot use")
def test_a_job_on_a_node_with_an_old_driver_says_so(workstation):
    workstation(550, A100)
    with pytest.raises(EvensliceError, match=r"cannot use this GPU: the NVIDIA driver is 550\.12"):
        configure(Setup("cuda"))


def stage_on(device, kind="image", methods=()):
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (200, 12, 12, 3), np.uint8)
    inputs = images if kind == "image" else random.integers(0, 99, (200, 3)).astype(float)
    numbers = np.arange(200)
    rows = Rows(numbers % 2, numbers, numbers, numbers % 3, lambda chosen: inputs[chosen])
    recipe = Recipe(
        Layout(kind, list(inputs.shape[1:]), numbers=2 * (kind == "table")),
        ["a", "b"],
        Architecture("cnn" if kind == "image" else "mlp", [4], buckets=16),
        Optimization(8, optimizer="sgd"),
        Setup(),
        list(with_defaults({name: {} for name in methods}).items()),
        steps=2,
        seed=0,
        final=False,
    )
    stage = Stage.of(recipe, rows, device)
    stage.history = History(torch.linspace(0, 1, 200)[:, None] ** 9, torch.arange(200)[:, None] < 9)
    return stage


def two_stages(stage):
    def stored(outcome):
        return checkpoint.serialize(outcome.tensors, stage.recipe, "")

    first = stored(train_stage(stage, snapshots=[1]))
    return stored(train_stage(stage, checkpoint.load(first)[0]))


@pytest.mark.filterwarnings("ignore:.*meta parameter")
@pytest.mark.parametrize(
    ("kind", "method"),
    [("table", name) for name, info in METHODS.items() if not info.needs_pixels]
    + [("table", "other_device:Counting"), ("image", "rotation")],
)
def test_training_keeps_its_tensors_on_the_device(monkeypatch, kind, method):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2**30, 2**30))
    with OtherDevice():
        stage = stage_on(DEVICE, kind, [method])
        assert stage.inputs.device == DEVICE
        elsewhere = two_stages(stage)
    assert elsewhere == two_stages(stage_on(torch.device("cpu"), kind, [method]))


@pytest.mark.filterwarnings("ignore:.*meta parameter")
def test_a_large_stage_goes_to_the_device_a_batch_at_a_time(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2**20, 2**30))
    with OtherDevice() as device:
        stage = stage_on(DEVICE)
        train_stage(stage)
        assert device.largest_upload == 8 * 12 * 12 * 3
        elsewhere = two_stages(stage)
    assert elsewhere == two_stages(stage_on(torch.device("cpu")))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        (
            "raise torch.OutOfMemoryError('CUDA out of memory. Tried to allocate 2.00 GiB')",
            "The GPU ran out of memory. Lower compute.jobs_per_gpu",
        ),
        (
            # As inside a backbone or an encoder.
            "from evenslice.learners.library_errors import reported_as\n"
            "    with reported_as('It fails', 'Check the weights.'):\n"
            "        torch.use_deterministic_algorithms(True)\n"
            "        torch.zeros(1).put_(torch.tensor([0]), torch.ones(1))",
            "The model needs put_, whose result varies",
        ),
    ],
)
def test_what_a_gpu_cannot_do_is_one_line_of_advice(project, failure, advice):
    Path("mine.py").write_text(f"import torch\ndef net(shape, classes):\n    {failure}")
    output = project.prepare({"a": {"model": "mine:net"}}).cli("run", "train", status=1)
    assert advice in output
    assert "Tried to allocate" not in output


def test_dead_graphs_are_collected_before_a_capture(monkeypatch):
    stage = stage_on(torch.device("cpu"), "table")
    stage.recipe = replace(stage.recipe, setup=Setup(cuda_graphs=True))
    graph = Method()
    graph.itself, dead, seen = graph, weakref.ref(graph), []
    monkeypatch.setattr(torch.cuda, "make_graphed_callables", lambda *_: seen.append(dead()))
    gc.disable()
    try:
        del graph
        train_stage(stage)
    finally:
        gc.enable()
    assert seen == [None]


def test_the_warm_up_for_a_capture_leaves_no_trace_in_the_model(monkeypatch):
    def warm_up(model, arguments):
        for _ in range(3):
            model(*arguments)

    def trained(cuda_graphs):
        stage = stage_on(torch.device("cpu"))
        stage.recipe = replace(stage.recipe, setup=Setup(cuda_graphs=cuda_graphs))
        return {name: one.tolist() for name, one in train_stage(stage).tensors.items()}

    monkeypatch.setattr(torch.cuda, "make_graphed_callables", warm_up)
    plain = trained(cuda_graphs=False)
    assert any("running_mean" in name for name in plain)
    assert trained(cuda_graphs=True) == plain


@pytest.mark.parametrize(("named", "seen"), [("2, 5", ["2", "5"]), ("", []), ("1,-1,3", ["1"])])
def test_only_the_named_devices_are_seen(monkeypatch, named, seen):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", named)
    assert list(cards.visible_gpus()) == seen


def test_jobs_spread_evenly_and_a_killed_one_frees_its_place(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    jobs = []

    def start():
        jobs.append(subprocess.Popen([sys.executable, "-c", CLAIM], **pipes))
        return jobs[-1]

    try:
        assert [start().stdout.readline().strip() for _ in range(4)] == ["2", "5", "2", "5"]
        waiting = start()
        jobs[1].kill()
        assert waiting.stdout.readline().strip() == "5"
    finally:
        for job in jobs:
            job.kill()
            job.communicate()


@pytest.mark.slow
def test_the_gpu_check_begins_without_the_pipeline_s_libraries(tmp_path):
    for library in ("snakemake", "pydantic", "pandas"):
        (tmp_path / f"{library}.py").write_text("raise ImportError")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.getenv("PYTHONPATH")]))
    command = [sys.executable, ROOT / "benchmarks/gpu_check.py", tmp_path / "out"]
    command += ["--device", "cpu", "--only", "learner"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=True)
    output = (tmp_path / "out/results.txt").read_text()
    assert "deterministic: yes" in output and "never seen: yes" in output
