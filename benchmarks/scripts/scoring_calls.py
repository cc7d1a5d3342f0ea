"""Prints, as JSON, how long it takes to load and score: `scoring_calls.py SCRIPT [--cpu]`.

In place of a script beside this one, `evenslice` stands for the served model.
"""

import json
import statistics
import sys
import time
from importlib import import_module
from pathlib import Path

clock = time.process_time if "--cpu" in sys.argv else time.perf_counter


def seconds(work, *arguments):
    started = clock()
    work(*arguments)
    return clock() - started


started = clock()
if sys.argv[1] == "evenslice":
    score = import_module("evenslice").load("served/model").predict_proba
else:
    score = import_module(sys.argv[1]).load()
loading = clock() - started

if Path("new.csv").exists():
    new = import_module("pandas").read_csv("new.csv")
else:
    new = sorted(Path("new").rglob("*.jpg"))
one = statistics.median(seconds(score, new[row : row + 1]) for row in range(50))
print(json.dumps({"load": loading, "one": one, "many": seconds(score, new)}))
