"""The speed of training a network, as ratios within one run. Use an idle machine.

python benchmarks/training.py [--rounds N] [--epochs E] [steps] [pipeline] [cores]
"""

import argparse
import os
import subprocess
import sys
import time
from statistics import median

from loops import BATCH, our_seconds
from workspace import seconds, workspace

from evenslice.learners.hardware import cpu_has_bf16, cpu_name
from evenslice.learners.neural.recipe import Setup
from evenslice.learners.neural.runtime import configure
from evenslice.plan.training_facts import TrainingFacts

SISA = {"shards": 5, "slices": 3}


def digits(project, model, name="mnist", **study):
    source = {"name": name}
    return project.configure({"sisa": SISA}, source=source, model={"name": model}, **study)


def plain_rate(at_once=1):
    """In processes of their own, so that they have none of our tuning of the allocator."""
    # They import first, and then start together.
    code = "import loops, torch; torch.set_num_threads(1); print(flush=True); input(); "
    code += "print(loops.plain_seconds('cpu', 15))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    command = [sys.executable, "-c", code]
    loops = [subprocess.Popen(command, cwd=sys.path[0], **pipes) for _ in range(at_once)]
    for loop in loops:
        loop.stdout.readline()
    for loop in loops:
        loop.stdin.write(b"\n")
    return sum(15 * BATCH / float(loop.communicate()[0]) for loop in loops)


def seconds_in_steps(project):
    return sum(TrainingFacts.of(path).seconds for path in project.result("checkpoints")["path"])


def steps(options):
    precisions = ["bf16", "fp32"] if cpu_has_bf16() else ["fp32"]
    setups = [Setup(precision=name) for name in precisions]
    configure(setups[0])
    rates = {"plain": [], **{setup.precision: [] for setup in setups}}
    for setup in setups:
        our_seconds(setup, 3)
    for _ in range(2 * options.rounds):
        rates["plain"].append(plain_rate())
        for setup in setups:
            rates[setup.precision].append(50 * BATCH / our_seconds(setup, 50))
    for name, found in rates.items():
        ratio = median(found) / median(rates["plain"])
        print(f"ResNet-18 steps, {name}: {median(found):,.0f} samples/s, {ratio:.2f}x")


def pipeline(options):
    """Also times a deletion, on the model that it has trained last."""
    rates, walls = [plain_rate(), plain_rate()], []
    for number in range(options.rounds):
        with workspace() as project:
            digits(project, "resnet18", training={"epochs": options.epochs})
            walls.append(seconds(project.cli, "run", "--cores", 1))
            rates.append(plain_rate())
            print(f"  {walls[-1]:.0f} s, {seconds_in_steps(project):.0f} s of it in training")
            if number == options.rounds - 1:
                samples = project.result("checkpoints")["steps"].sum() * BATCH
                wall, plain = median(walls), samples / median(rates)
                print(f"Pipeline, one core: {wall:.0f} s; plain {plain:.0f} s; {plain / wall:.2f}x")
                deletion(project)


def deletion(project):
    stages = project.result("checkpoints")
    sizes = stages["path"].map(os.path.getsize).groupby(stages["slice"]).max() / 1e6
    print(f"A checkpoint: {sizes.iloc[0]:.0f} MB, and {sizes.iloc[-1]:.0f} MB for a last slice")

    started = time.perf_counter()
    rebuilt = project.ask("forget", "patients", project.trained_id())["rebuilt"]
    wall = time.perf_counter() - started
    training = sum(TrainingFacts.of(entry["path"]).seconds for entry in rebuilt)
    print(f"forget: {wall:.1f} s; its steps {training:.1f} s")


def cores(options):
    walls, ceilings = {1: [], 2: []}, []
    for _ in range(options.rounds):
        for count, found in walls.items():
            with workspace() as project:
                digits(project, "cnn", repeats=10, training={"epochs": options.epochs})
                found.append(seconds(project.cli, "run", "--cores", count))
                training = seconds_in_steps(project) / count
                print(f"  on {count}: {found[-1]:.0f} s, {training:.0f} s of it in training")
        # Two virtual cores may share one real core, or its caches.
        ceilings.append(plain_rate(at_once=2) / plain_rate())
    one, two = map(median, walls.values())
    print(f"Cores: {one:.0f} s on one, {two:.0f} s on two; {one / two:.2f}x")
    print(f"Two plain loops side by side, against one: {median(ceilings):.2f}x")


def main():
    measures = {one.__name__: one for one in (steps, pipeline, cores)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"of {', '.join(measures)}; by default all")
    # A virtual machine's speed drifts, so the two sides of a ratio take turns.
    parser.add_argument("--rounds", type=int, default=3, help="how many runs a median is of")
    parser.add_argument("--epochs", type=float, default=5, help="for pipeline and cores")
    options = parser.parse_args()
    if unknown := set(options.measures) - measures.keys():
        parser.error(f"there is no measure {min(unknown)}. Choose from {', '.join(measures)}.")
    sys.stdout.reconfigure(line_buffering=True)
    print(cpu_name())
    for name in options.measures or measures:
        measures[name](options)


if __name__ == "__main__":
    main()
