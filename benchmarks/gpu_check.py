"""Everything that needs a GPU, unattended and with no network, the most important first.

    python benchmarks/gpu_check.py OUT [--seconds 520] [--only CHECK ...]

Each finding is added to OUT/results.txt at once, and each check has a log there. A check that uses
up its allowance is stopped, and the next begins. With `--only`, a check may take all the time.
`--device cpu` tries the script itself, at a tiny size.

`learner` and `loop` need only torch, torchvision, safetensors and numpy. The others run the real
commands, and `study` and `table` need MNIST under $EVENSLICE_DATA.
"""

import argparse
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT / "tests/support"), str(ROOT / "benchmarks/reproduction")]

# What Koch and Soll's ResNet-18 is trained on.
PAPER_SAMPLES = 853_000
SISA = {"shards": 2, "slices": 2}
# A model whose first job is killed while it holds the card, if the file `kill` exists.
KILLED_MODEL = """
import math, os, signal, torch
def net(shape, classes):
    if os.path.exists("kill"):
        os.remove("kill")
        torch.ones(1, device="cuda" if torch.cuda.is_available() else "cpu")
        os.kill(os.getpid(), signal.SIGKILL)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(math.prod(shape), classes))
"""


@dataclass
class Check:
    name: str
    device: str
    out: Path

    @property
    def on_gpu(self):
        return self.device == "cuda"

    def note(self, finding):
        with open(self.out / "results.txt", "a") as results:
            results.write(f"{self.name}: {finding}\n")

    def expect(self, claim, holds):
        self.note(f"{claim}: {'yes' if holds else 'NO'}")

    def folder(self, name, config, **compute):
        """A new working folder."""
        Path(name).mkdir()
        config = config | {"compute": {"device": self.device} | compute}
        Path(name, "config.yaml").write_text(json.dumps(config))
        return Path(name)


def evenslice(folder, *arguments, check=True, **environment):
    """Its output goes to the check's log as it comes. Returns the exit status and that output."""
    print(f"\n{folder}$ evenslice", *arguments, flush=True)
    command = [sys.executable, "-m", "evenslice", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    lines = []
    with subprocess.Popen(command, cwd=folder, env=os.environ | environment, **pipes) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    if check and process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return process.returncode, "".join(lines)


def seconds_of(folder, *arguments):
    started = time.perf_counter()
    evenslice(folder, *arguments)
    return time.perf_counter() - started


def models_in(folder):
    """By path, a hash of each checkpoint and served model."""
    from evenslice.store.keys import file_digest

    found = [*folder.glob("artifacts/*/checkpoints/*"), *folder.glob("served/*/*.safetensors")]
    return {str(path.relative_to(folder)): file_digest(path) for path in found}


def expect_equal_models(check, claim, folder, other):
    ours, theirs = models_in(folder), models_in(other)
    differing = sorted({path for path, _ in ours.items() ^ theirs.items()})
    print("These differ:", differing)
    check.expect(f"{claim} ({len(ours)} files, {len(differing)} differ)", ours and not differing)


def read_yaml(path):
    from ruamel.yaml import YAML

    return YAML(typ="safe").load(ROOT / path)


def write_photos(folder, count=80):
    from project import write_image

    for number in range(count):
        write_image(f"{folder}/{number % 2}/{number}.png", number, (32, 32))
    return {"images": os.path.abspath(folder), "image_size": 32, "validation": 0.2}


def learner(check):
    """Three slices of a ResNet-18, without the pipeline."""
    import safetensors.torch
    import torch
    from loops import random_digits, stage_of

    from evenslice.learners.neural.checkpoint import serialize
    from evenslice.learners.neural.loop import train_stage
    from evenslice.learners.neural.runtime import configure, hardware_name

    methods, steps = [("rotation", {"degrees": 20.0}), ("costs", {})], 20 if check.on_gpu else 1

    def train_shard(setup, without=None, kept=()):
        pixels, labels = random_digits(600, setup.device)
        checkpoints = list(kept)
        for slice_ in range(len(kept), 3):
            rows = [row for row in range(200 * (slice_ + 1)) if row != without]
            stage = stage_of(pixels[rows], labels[rows], setup, steps, slice_, methods)
            previous = safetensors.torch.load(checkpoints[-1]) if checkpoints else None
            checkpoints.append(serialize(train_stage(stage, previous).tensors, stage.recipe, ""))
        return checkpoints

    for setup in setups(check):
        check.note(f"torch {torch.__version__} on {hardware_name(configure(setup))}, {setup}")
        first = train_shard(setup)
        check.expect("deterministic", first == train_shard(setup))
        forgotten = train_shard(setup, without=300, kept=first[:1])
        check.expect("forgetting equals never seen", forgotten == train_shard(setup, 300) != first)
        last = safetensors.torch.load(first[-1])
        counted = {int(last[name]) for name in last if name.endswith("num_batches_tracked")}
        check.expect("batch norm counted only the steps", counted == {3 * steps})


def setups(check):
    from evenslice.learners.interface import Setup

    if not check.on_gpu:
        return [Setup()]
    return [Setup("cuda", "bf16"), Setup("cuda", "bf16", cuda_graphs=True)]


def forgetting(check):
    """Eight jobs share the card in the folder that forgets, and two in the one that never saw."""

    def config(photos):
        arm = SISA | {"model": "resnet18", "training": {"epochs": 1, "batch_size": 16}}
        return {
            "datasets": {"photos": photos},
            "studies": {"s": {"dataset": "photos", "arms": {"sisa": arm}}},
            "serve": {"photos": {"study": "s", "arm": "sisa"}},
        }

    folder = check.folder("forgets", config(write_photos("all")), jobs_per_gpu=8)
    evenslice(folder, "run", "serve")
    before, gone = models_in(folder), ["0/0.png", "1/1.png", "0/2.png"]
    evenslice(folder, "forget", "photos", *gone)
    check.expect("forget changed the models", models_in(folder) != before)
    never = check.folder("never", config(write_photos("fewer")), jobs_per_gpu=2)
    for photo in gone:
        Path("fewer", photo).unlink()
    evenslice(never, "run", "serve")
    expect_equal_models(check, "forget equals never having seen", folder, never)
    check.expect("verify passes", evenslice(folder, "verify", "photos", check=False)[0] == 0)
    arguments = "predict", "photos", os.path.abspath("fewer/0"), "--output", "predicted.csv"
    status, _ = evenslice(folder, *arguments, check=False, CUDA_VISIBLE_DEVICES="")
    check.expect("the served model predicts on a CPU", status == 0)


def everything(check):
    """Every model, method, way to unlearn and encoder. The pretrained ones have random weights."""
    import safetensors.torch
    import timm
    from tickets import tickets, write_encoder

    from evenslice.config.methods import METHODS
    from evenslice.config.unlearning import UNLEARNING

    tickets().to_csv(table := os.path.abspath("tickets.csv"), index=False)
    encoder = os.path.abspath(write_encoder("encoder"))
    weights = os.path.abspath("weights.safetensors")
    safetensors.torch.save_file(timm.create_model("resnet18").state_dict(), weights)
    backbone = {"name": "timm/resnet18", "weights": weights}
    on_photos = {name: {"methods": [name]} for name in METHODS if not METHODS[name].needs_groups}
    on_photos |= {
        "resnet18": {"model": "resnet18", "slices": 2},
        "fine-tuned": {"model": backbone},
        "frozen": {"model": backbone | {"frozen": True}},
    }
    on_text = {name: {"methods": [name]} for name in METHODS if METHODS[name].needs_groups}
    on_text["encoder"] = {"model": {"encoder": encoder}}
    small = {"training": {"epochs": 1, "batch_size": 16}}
    config = {
        "datasets": {
            "photos": write_photos("photos"),
            "tickets": {"table": table, "label": "queue", "id": "id", "groups": ["ward"]}
            | {"types": {"note": "text"}},
        },
        "studies": {
            "photos": small | {"dataset": "photos", "model": "cnn", "arms": on_photos},
            "text": small | {"dataset": "tickets", "arms": on_text},
            "unlearning": small
            | {"dataset": "photos", "model": "cnn", "rehearsal": {"requests": 5}}
            | {"arms": {name: {"unlearning": name} for name in UNLEARNING}},
        },
    }
    folders = [check.folder(f"{jobs}-jobs", config, jobs_per_gpu=jobs) for jobs in (12, 6)]
    for folder in folders:
        status, _ = evenslice(folder, "run", "evaluate", "--keep-going", check=False)
        check.expect(f"all finish with {folder}", status == 0)
    expect_equal_models(check, "the same bytes twice", *folders)


def faults(check):
    """A killed job and a full card each fail the run. The next run has the right bytes."""
    study = {"dataset": "photos", "model": "mine:net", "arms": {"one": {}}}
    config = {"datasets": {"photos": write_photos("photos")}, "studies": {"s": study}}
    calm, troubled = (check.folder(name, config, jobs_per_gpu=1) for name in ("calm", "troubled"))
    for folder in (calm, troubled):
        (folder / "mine.py").write_text(KILLED_MODEL)
    (troubled / "kill").touch()
    status, output = evenslice(troubled, "run", "train", check=False)
    check.expect("a killed job fails with no traceback", status and "Traceback" not in output)
    if check.on_gpu:
        import torch

        filling = torch.empty(torch.cuda.mem_get_info()[0] - 2**26, dtype=torch.uint8, device=0)
        status, output = evenslice(troubled, "run", "train", check=False)
        check.expect("a full card is named", status and "The GPU ran out of memory" in output)
        del filling
        torch.cuda.empty_cache()
    for folder in (troubled, calm):
        evenslice(folder, "run", "train")
    expect_equal_models(check, "the next run equals an undisturbed one", troubled, calm)


def loop(check):
    """Koch and Soll's ResNet-18, alone on the card. The plain loop runs a fifth of the steps."""
    import torch
    from loops import BATCH, our_seconds, plain_seconds

    from evenslice.learners.neural.runtime import configure

    steps = PAPER_SAMPLES // BATCH if check.on_gpu else 5
    plain = 5 * plain_seconds(check.device, steps // 5)
    check.note(f"a plain loop would take {plain:.1f} s for {steps * BATCH:,} samples")
    for setup in reversed(setups(check)):
        configure(setup)
        ours = our_seconds(setup, steps)
        check.note(f"ours takes {ours:.1f} s, {plain / ours:.1f}x as quick, with {setup}")
        with torch.profiler.profile() as profile:
            our_seconds(setup, min(steps, 30))
        for order in ("self_cpu_time_total", "self_device_time_total"):
            print(setup, profile.key_averages().table(order, row_limit=25), sep="\n", flush=True)


def first_run(check):
    """The README's first run: twice on the card, and once on the CPUs."""
    config = read_yaml("config.yaml")
    if not check.on_gpu:
        for study in config["studies"].values():
            study |= {"repeats": 1, "training": {"epochs": 0.1}, "arms": {"monolith": {}}}
    first, second = (check.folder(name, config) for name in ("first", "second"))
    check.note(f"{seconds_of(first, 'run'):.0f} s on {check.device}")
    evenslice(second, "run", "train")
    expect_equal_models(check, "the same bytes twice", first, second)
    on_cpus = seconds_of(check.folder("cpus", config, device="cpu"), "run")
    check.note(f"{on_cpus:.0f} s on {len(os.sched_getaffinity(0))} CPUs")


def table_ii_config(check, names, **changes):
    study = read_yaml("workflow/presets/paper.yaml")["studies"]["imbalance"]
    study |= {"dataset": "digits", "model": "resnet18"} | changes
    study["arms"] = {name: study["arms"][name] for name in names}
    digits = {"name": "mnist", "validation": 0}
    if not check.on_gpu:
        study |= {"repeats": 1, "model": "cnn", "training": {"epochs": 0.01}}
    return {"datasets": {"digits": digits}, "studies": {"s": study}}


def study(check):
    """Ten repeats of 5 x 3 SISA. On MNIST, 22 epochs are about as many samples as the paper's 5."""
    import pandas as pd
    from loops import BATCH

    folder = check.folder("study", table_ii_config(check, ["sisa"], training={"epochs": 22}))
    seconds = seconds_of(folder, "run", "evaluate")
    samples = BATCH * pd.read_parquet(folder / "results/s/checkpoints.parquet")["steps"].sum()
    check.note(f"{seconds * PAPER_SAMPLES / samples:.1f} s for each {PAPER_SAMPLES:,} samples")


def table(check):
    """Table II with ResNet-18 on MNIST, beside the published one, which is on EMNIST."""
    import pandas as pd
    from koch_soll import TABLE_II

    folder = check.folder("table", table_ii_config(check, TABLE_II.columns))
    evenslice(folder, "run", "evaluate")
    metrics = pd.read_parquet(folder / "results/s/metrics.parquet")
    metrics.to_parquet(check.out / "table-ii.parquet")
    errors = metrics.query("metric == 'error' and scope == 'size' and split == 'test'")
    ours = errors.pivot_table("value", "arm", "key", observed=True)
    both = pd.concat({"ours": ours[TABLE_II.index], "published": TABLE_II.T}, axis=1)
    check.note(f"errors\n{both.round(4).to_string()}")


# In order, with the most seconds that each may take. The last has whatever is left.
ALLOWANCES = {
    learner: 45,
    forgetting: 100,
    everything: 120,
    faults: 60,
    loop: 90,
    first_run: 200,
    study: 100,
    table: float("inf"),
}


def run_alone(work, check, folder):
    os.setsid()
    os.chdir(folder)
    log = os.open(check.out / f"{check.name}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for descriptor in (1, 2):
        os.dup2(log, descriptor)
    work(check)


def run_for(seconds, work, check):
    """In a process of its own, so that a crash or a hang costs only this check."""
    started = time.monotonic()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        process = multiprocessing.Process(target=run_alone, args=(work, check, folder))
        process.start()
        try:
            process.join(seconds)
        finally:
            if is_late := process.is_alive():
                os.killpg(process.pid, signal.SIGKILL)
                process.join()
        elapsed = time.monotonic() - started
        if is_late:
            done = len(list(Path(folder).glob("*/artifacts/*/checkpoints/*.safetensors")))
            check.note(f"stopped after {elapsed:.0f} s, with {done} checkpoints on the disk")
        else:
            check.expect(f"ended in {elapsed:.0f} s with no error", process.exitcode == 0)


def main():
    names = [work.__name__ for work in ALLOWANCES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--seconds", default=520, type=float)
    parser.add_argument("--only", nargs="+", choices=names)
    given = parser.parse_args()
    deadline, results = time.monotonic() + given.seconds, given.out / "results.txt"
    if results.exists():
        sys.exit(f"{results} exists already. Give another folder.")
    given.out.mkdir(parents=True, exist_ok=True)
    for work, allowance in ALLOWANCES.items():
        if given.only and work.__name__ not in given.only:
            continue
        check = Check(work.__name__, given.device, given.out.resolve())
        if (left := deadline - time.monotonic()) < 1:
            check.note("not begun, for lack of time")
        else:
            print(f"{check.name} ...", flush=True)
            run_for(left if given.only else min(left, allowance), work, check)
    print(results.read_text(), end="")
    sys.exit(1 if ": NO\n" in results.read_text() else 0)


if __name__ == "__main__":
    main()
