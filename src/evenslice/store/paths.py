"""Where everything lives, relative to the working folder."""

from pathlib import Path, PurePath

ARTIFACTS = "artifacts"
RESULTS = "results"
RECEIPTS = "receipts"
REPORTS = "reports"
SERVED = "served"
PAGE = f"{REPORTS}/index.html"
FIGURES = f"{REPORTS}/figures"
TABLES = f"{REPORTS}/tables"
FIGURES_CHECKSUMS = f"{REPORTS}/.figures.seal"
REPORT_CHECKSUMS = f"{REPORTS}/.report.seal"

JOURNAL = f"{RECEIPTS}/journal.jsonl"
# For each served name: the config file that it belongs to. It must outlast a loss of artifacts/.
SERVED_BY = f"{RECEIPTS}/served-by.json"

# This cannot clash with a dataset's folder, because no dataset's name starts with an underscore.
RUN = f"{ARTIFACTS}/_run"
LOCK = f"{RUN}/lock"
PLANS = f"{RUN}/plans"
# For each study and served model: the plan that holds its last valid settings.
LAST_PLANS = f"{RUN}/last-plans.json"
SCRATCH = f"{RUN}/scratch"
SUMMARY = f"{RUN}/summary.txt"
# The figures, on their way into the page.
PICTURES = f"{RUN}/pictures.json"
# Copies for Snakemake's own report. It empties this folder, so it cannot be one that users see.
WORKFLOW_FIGURES = f"{RUN}/figures"
# Messages to and from the jobs of the step that is running.
CURRENT = f"{RUN}/current"
WORK = f"{CURRENT}/work.json"
PROGRESS = f"{CURRENT}/progress.txt"
NOTES = f"{CURRENT}/notes.jsonl"
# Snakemake removes a job's outputs before it starts. So a stamp here stands in for the files of
# results/<study>, of the figures and of the report.
STAMPS = f"{RUN}/published"
# A dry run looks for its stamps here. The folder never exists, so all of them count as missing.
PREVIEW = f"{RUN}/preview"
# The input of the rules that make targets of our files.
LAST_RUN = f"{RUN}/last-run.txt"

RESULT_TABLES = ("assignments", "checkpoints", "predictions", "metrics")
# Only some studies have these.
OPTIONAL_TABLES = ("curves", "series", "traces")
# The folder of the checksum files.
CHECKSUM_FILES = "seals"
# Each kind of artifact has a folder of its own, and this suffix.
KINDS = {
    # Where the records are only a sample of an export, an index lists all of its rows. "pieces"
    # are the row batches of a source's parts, until they are joined into records.
    **dict.fromkeys(["pieces", "records", "indexes", "features"], "arrow"),
    "checkpoints": "safetensors",
    # A head start: what can be reused of an earlier artifact to make the one with this key.
    "starts": "start",
    # A served model's file, before it is copied to served/.
    "bundles": "bundle",
    **dict.fromkeys(["assignments", "histories", "curves", "scores"], "parquet"),
    **dict.fromkeys(["predictions", "audits"], "parquet"),
    **dict.fromkeys(["selections", "summaries", CHECKSUM_FILES], "json"),
    "logs": "log",
}
# Follows the key of a checkpoint that was unlearned approximately, and not trained.
UNLEARNED = ".unlearned"


def is_project(folder: str | Path = ".") -> bool:
    return any(Path(folder, name).exists() for name in (RUN, JOURNAL))


def artifact(kind: str, dataset: str = "{dataset}", key: str = "{key}") -> str:
    return f"{ARTIFACTS}/{dataset}/{kind}/{key}.{KINDS[kind]}"


def is_artifact(path: str) -> bool:
    return path.startswith(f"{ARTIFACTS}/") and not path.startswith(f"{RUN}/")


def dataset_of(artifact: str) -> str:
    return artifact.split("/")[1]


def kind_of(artifact: str) -> str:
    return artifact.split("/")[2]


def key_in(path: str | PurePath) -> str:
    return str(path).rpartition("/")[2].partition(".")[0]


def companion(path: str, ending: str) -> str:
    """Name a file that shares an artifact's key, and so is kept and erased with it."""
    return f"{path.rpartition('.')[0]}.{ending}"


def beside(kind: str, other: str) -> str:
    """Name the artifact of this kind that shares the other's key, and so is erased with it."""
    return artifact(kind, dataset_of(other), key_in(other))


def inferred_schema(dataset: str, folder: str = CURRENT) -> str:
    return f"{folder}/schemas/{dataset}.json"


def parts_read(dataset: str, number: int | str, folder: str = CURRENT) -> str:
    """Name the empty file that a job writes once it has read its parts."""
    return f"{folder}/parts/{dataset}/{number}"


def export(dataset: str, folder: str = CURRENT) -> str:
    """Name the file that says what came of reading the dataset's source."""
    return f"{folder}/exports/{dataset}.json"


def verdict(served_name: str, folder: str = CURRENT) -> str:
    """Name the file that says whether a new export makes this served model clearly worse."""
    return f"{folder}/verdicts/{served_name}.json"


def study_of(summary: str) -> str:
    """Return the study that a summary is of. A summary is named `<key>.<study>.json`."""
    return summary.rpartition("/")[2].partition(".")[2].removesuffix(".json")


def table_of(summary: str, table: str) -> str:
    return companion(summary, f"{table}.parquet")


def checksum_file(artifact: str) -> str:
    return f"{ARTIFACTS}/{dataset_of(artifact)}/seals/{key_in(artifact)}.{kind_of(artifact)}.json"


def log(rule: str, dataset: str = "{dataset}", key: str = "{key}") -> str:
    return f"{ARTIFACTS}/{dataset}/logs/{key}.{rule}.log"


def run_log(name: str) -> str:
    return f"{RUN}/logs/{name}.log"


def plan_inputs(key: str) -> str:
    return f"{PLANS}/{key}.json"


def plan(key: str) -> str:
    return f"{PLANS}/{key}.sqlite"


def plan_checksums(key: str) -> str:
    return f"{PLANS}/{key}.seal"


def results_stamp(study: str, folder: str = STAMPS) -> str:
    return f"{folder}/results/{study}"


def figures_stamp(folder: str = STAMPS) -> str:
    return f"{folder}/figures"


def report_stamp(folder: str = STAMPS) -> str:
    return f"{folder}/report"


def result(study: str, table: str) -> str:
    """Name a table of results. Those under details/ are only for evenslice itself."""
    is_public = table in RESULT_TABLES + OPTIONAL_TABLES
    return f"{RESULTS}/{study}/{'' if is_public else 'details/'}{table}.parquet"


def study_summary(study: str) -> str:
    return f"{RESULTS}/{study}/study.json"


def advice(study: str) -> str:
    return f"{RESULTS}/{study}/advice.json"


def result_files(study: str) -> list[str]:
    return [study_summary(study), advice(study), *(result(study, table) for table in RESULT_TABLES)]


def results_checksums(study: str) -> str:
    return f"{RESULTS}/{study}/.seal"


def served(name: str) -> str:
    return f"{SERVED}/{name}"


def served_facts(name: str) -> str:
    """Name the file of facts about a served model that must not be shipped with it."""
    return f"{RUN}/served/{name}.json"
