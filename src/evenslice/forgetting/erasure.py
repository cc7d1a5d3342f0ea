"""Erasure: every artifact of a dataset that no current plan names is removed."""

from collections.abc import Collection, Iterator
from pathlib import Path

from evenslice.store import files, paths


def stale_files(dataset: str, named: Collection[str]) -> list[Path]:
    """Records come last: while an old file of them is there, an interrupted erasure resumes."""
    found = Path(paths.ARTIFACTS, dataset).glob("*/*")
    stale = [path for path in found if paths.key_in(path) not in named]
    return sorted(stale, key=lambda path: (path.parent.name == "records", path))


def stale_plans(current: Collection[str]) -> list[Path]:
    return [path for path in Path(paths.PLANS).glob("*") if paths.key_in(path) not in current]


def studies_on(dataset: str) -> list[str]:
    """The studies with results from this dataset, whichever config made them."""
    summaries = sorted(Path().glob(paths.study_summary("*")))
    return [path.parent.name for path in summaries if files.read_json(path)["dataset"] == dataset]


def datasets_on_disk() -> list[str]:
    folders = Path(paths.ARTIFACTS).glob("*")
    return sorted(folder.name for folder in folders if folder != Path(paths.RUN))


def temporary_files() -> Iterator[Path]:
    for folder in (paths.RESULTS, paths.RECEIPTS, paths.RUN, Path(paths.PAGE).parent):
        yield from Path(folder).rglob(f".*{files.PARTIAL}")
    yield from Path().glob(paths.SCRATCH)


def remove_results(study: str) -> None:
    """The summary goes last, because it is what ties the others to their dataset."""
    summary = Path(paths.study_summary(study))
    for path in sorted(summary.parent.glob("*"), key=lambda path: path == summary):
        files.remove(path)
    files.remove(summary.parent)


def erase(dataset: str, named: Collection[str], plan: str) -> None:
    """Results and report go too, and are made again from what remains."""
    logs = [*Path(paths.run_log("*")).parent.glob("*.log"), *Path(".snakemake/log").glob("*")]
    for path in [
        paths.STAMPS,
        paths.PAGE,
        paths.FIGURES,
        paths.TABLES,
        paths.SUMMARY,
        paths.NOTICE,
    ]:
        files.remove(path)
    for leftover in [*stale_plans([plan]), *temporary_files()]:
        files.remove(leftover)
    for log in logs:
        log.write_bytes(b"")  # emptied, not removed: this run has some of them open
    for study in studies_on(dataset):
        remove_results(study)
    for stale in stale_files(dataset, named):
        files.remove(stale)
