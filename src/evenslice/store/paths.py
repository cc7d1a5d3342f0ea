"""Where everything lives, relative to the working folder."""

from pathlib import PurePath

ARTIFACTS = "artifacts"
RESULTS = "results"
RECEIPTS = "receipts"
PAGE = "reports/index.html"
FIGURES = "reports/figures"
TABLES = "reports/tables"

# A dataset's name cannot start with an underscore.
RUN = f"{ARTIFACTS}/_run"
LOCK = f"{RUN}/lock"
PLANS = f"{RUN}/plans"
STAMPS = f"{RUN}/done"
SCRATCH = f"{RUN}/scratch"
SUMMARY = f"{RUN}/summary.txt"
# What the receipts say, until the terminal has shown it.
NOTICE = f"{RUN}/notice.txt"

RESULT_TABLES = ("assignments", "checkpoints", "predictions", "metrics")
_SUFFIXES = {"checkpoints": "safetensors", "selections": "json", "summaries": "json"}


def artifact(kind: str, dataset: str = "{dataset}", key: str = "{key}") -> str:
    return f"{ARTIFACTS}/{dataset}/{kind}/{key}.{_SUFFIXES.get(kind, 'parquet')}"


def key_in(path: str | PurePath) -> str:
    return PurePath(path).name.partition(".")[0]


def companion(path: str, ending: str) -> str:
    """Name a file that shares an artifact's key, and so is kept and erased with it."""
    return f"{path.rpartition('.')[0]}.{ending}"


def log(rule: str, dataset: str = "{dataset}", key: str = "{key}") -> str:
    return f"{ARTIFACTS}/{dataset}/logs/{key}.{rule}.log"


def run_log(name: str) -> str:
    return f"{RUN}/logs/{name}.log"


def survey(key: str) -> str:
    return f"{PLANS}/{key}.json"


def plan(key: str) -> str:
    return f"{PLANS}/{key}.sqlite"


def stamp(step: str, key: str) -> str:
    """Say which plan a fixed-name output follows. A step has one stamp at a time."""
    return f"{STAMPS}/{step}/{key}"


def details(study: str) -> str:
    """The tables that only evenslice itself reads."""
    return f"{RESULTS}/{study}/details"


def result(study: str, table: str) -> str:
    folder = f"{RESULTS}/{study}" if table in RESULT_TABLES else details(study)
    return f"{folder}/{table}.parquet"


def study_summary(study: str) -> str:
    return f"{RESULTS}/{study}/study.json"
