"""On a GPU: is training deterministic, is forgetting exact, and how fast is it?

    PYTHONPATH=src python benchmarks/gpu_check.py

It needs torch, torchvision, safetensors and numpy. `--device cpu` tries the script itself.
"""

import argparse
import sys

import safetensors.torch
import torch
from loops import BATCH, our_seconds, plain_seconds, random_digits, stage_of

from evenslice.learners.neural.checkpoint import serialize
from evenslice.learners.neural.loop import train_stage
from evenslice.learners.neural.recipe import Setup
from evenslice.learners.neural.runtime import configure

PAPER_SAMPLES = 853_000
METHODS = [("rotation", {"degrees": 20.0}), ("costs", {})]


def train_shard(setup, steps, without=None, kept=()):
    """Three slices of 200 records. `kept` holds the checkpoints that need no retraining."""
    pixels, labels = random_digits(600, setup.device)
    checkpoints = list(kept)
    for slice_ in range(len(kept), 3):
        rows = [row for row in range(200 * (slice_ + 1)) if row != without]
        stage = stage_of(pixels[rows], labels[rows], setup, steps, slice_, METHODS)
        previous = safetensors.torch.load(checkpoints[-1]) if checkpoints else None
        checkpoints.append(serialize(train_stage(stage, previous).tensors, stage.recipe, ""))
    return checkpoints


def check(setup, steps):
    first = train_shard(setup, steps)
    forgotten = train_shard(setup, steps, without=300, kept=first[:1])
    verdicts = {
        "deterministic": first == train_shard(setup, steps),
        "forgetting equals never seen": forgotten == train_shard(setup, steps, 300) != first,
    }
    for name, holds in verdicts.items():
        print(f"  {name}: {'yes' if holds else 'NO'}")
    return all(verdicts.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    device = parser.parse_args().device
    on_gpu = device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        sys.exit("torch sees no GPU here.")
    configure(Setup(device))
    steps, timed_steps = (20, PAPER_SAMPLES // BATCH) if on_gpu else (1, 3)
    torch.use_deterministic_algorithms(False)  # a plain loop would not ask for them
    plain = plain_seconds(device, timed_steps)
    print(f"plain loop: {timed_steps * BATCH:,} samples in {plain:.1f} s")
    passed = True
    for graphs in [False, True] if on_gpu else [False]:
        setup = Setup(device, "bf16" if on_gpu else "fp32", cuda_graphs=graphs)
        configure(setup)
        print(setup)
        passed &= check(setup, steps)
        ours = our_seconds(setup, timed_steps)
        print(f"  ours: {ours:.1f} s, {plain / ours:.1f}x")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
