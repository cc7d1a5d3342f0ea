"""The whole `forget` of 1,000 texts from a served tally, against scripts that fit again.

    python benchmarks/text_forgetting.py [--rows 100000] [--distinct N] [--sample N] [--rounds 3]

The texts are Banking77's questions with a number added, and each intent is split into two classes.
All runs on one core, as fresh processes. CPU seconds include those of all that a command starts.
Two options shorten the half hour that it takes, most of which is encoding. `--distinct` repeats so
many texts, each of which evenslice encodes once. `--sample` times the script's encoding on so many
texts, and scales that up.
"""

import argparse
import ctypes
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from text_accuracy import ENCODER, stored
from workspace import workspace

from evenslice.config.dataset import Dataset
from evenslice.datasets.builtin.downloads import builtin_files

REQUESTS = 1_000
FORGET = [sys.executable, "-m", "evenslice", "forget", "tickets", "--from", "ids.txt"]
PR_SET_CHILD_SUBREAPER = 36
# As sentence-transformers does it: sorted by length, in batches of 32. It prints the loop's times.
ENCODE = f"""
import sys, time, pandas as pd, torch, transformers
texts = sorted(pd.read_csv("tickets.csv")["text"].sample(int(sys.argv[1]), random_state=0), key=len)
tokenizer = transformers.AutoTokenizer.from_pretrained("{ENCODER}")
model = transformers.AutoModel.from_pretrained("{ENCODER}")
cpu, wall = time.process_time(), time.perf_counter()
with torch.inference_mode():
    for start in range(0, len(texts), 32):
        batch = tokenizer(texts[start : start + 32], padding=True, return_tensors="pt")
        (model(**batch)[0] * batch["attention_mask"][..., None]).sum(1)
print(time.process_time() - cpu, time.perf_counter() - wall)
"""
FIT = """
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
{}.fit(np.load("vectors.npy"), np.load("labels.npy"))
"""
MODELS = {
    "logistic regression": "LogisticRegression(C=10)",
    "discriminant analysis": "LinearDiscriminantAnalysis(solver='lsqr', shrinkage=0.01)",
}


def tickets(rows, distinct):
    files = builtin_files(Dataset(name="banking77"), download=True)
    questions = pd.concat(map(pd.read_csv, files)).sample(frac=1, random_state=0)
    number = np.arange(rows) % distinct
    asked = questions.iloc[number % len(questions)].reset_index(drop=True)
    return pd.DataFrame(
        {
            "id": [f"t{row:07d}" for row in range(rows)],
            "text": asked["text"] + " " + (number // len(questions)).astype(str),
            "queue": asked["category"] + (asked["text"].str.len() % 2).astype(str),
        }
    )


def measure(command):
    """Its CPU and wall seconds, and what it printed."""
    pinned = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), *command]
    before, started = os.times(), time.perf_counter()
    output = subprocess.check_output(pinned, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    wall = time.perf_counter() - started
    with suppress(ChildProcessError):  # a process counts only once it has been waited for
        while True:
            os.wait()
    return np.array([sum(os.times()[2:4]) - sum(before[2:4]), wall]), output


def compare(project, rows, distinct, sample, rounds):
    (table := tickets(rows, distinct)).to_csv("tickets.csv", index=False)
    dataset = {"table": "tickets.csv", "label": "queue", "id": "id", "types": {"text": "text"}}
    arms = {"tally": {"model": {"name": "tally", "encoder": ENCODER}}}
    project.config = {
        "datasets": {"tickets": dataset},
        "studies": {"s": {"dataset": "tickets", "arms": arms}},
    }
    project.serve("tally").cli("run", "serve")
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    ids, timings = table["id"].sample(rounds * REQUESTS, random_state=0).to_numpy(), []
    for some in np.split(ids, rounds):
        Path("ids.txt").write_text("\n".join(some))
        timings.append(measure([*FORGET, "--cores", "1"])[0])
    yield "evenslice forget", np.median(timings, 0)

    index, _, vectors = stored()
    is_training = (index["split"] == "train").to_numpy()
    np.save("vectors.npy", vectors[is_training])
    np.save("labels.npy", index["label"].cat.codes[is_training])
    fits = {n: measure([sys.executable, "-c", FIT.format(model)])[0] for n, model in MODELS.items()}
    yield from ((f"from cached embeddings: {name}", taken) for name, taken in fits.items())
    whole, output = measure([sys.executable, "-c", ENCODE, str(sample := min(sample, len(index)))])
    encoding = whole + np.array(output.split(), float) * (len(index) / sample - 1)
    yield "encode again, then logistic regression", encoding + fits["logistic regression"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for option in ("--rows", "--distinct", "--sample"):
        parser.add_argument(option, type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with workspace() as project:
        found = dict(compare(project, given.rows, given.distinct, given.sample, given.rounds))
    times = pd.DataFrame(found, ["CPU s", "wall s"]).T
    ratios = (times / times.iloc[0]).add_suffix(", times forget's")
    print(times.join(ratios).round(1).to_string())
