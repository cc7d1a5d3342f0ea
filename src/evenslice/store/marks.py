"""Knows our results and reports by what is in them.

A checksum file is hidden, so a copy or a backup may leave it out. Its files must still be erased.
"""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from evenslice.store import files, paths


def files_of(checksum_file: str) -> list[str]:
    """What this checksum file listed, as far as it can be told without it."""
    if checksum_file == paths.FIGURES_CHECKSUMS:
        return [*_on_page(r"figures/[\w.+-]+/(?!served-)", "png", "pdf"), paths.PICTURES]
    if checksum_file == paths.REPORT_CHECKSUMS:
        names = _on_page(r"tables/[\w.+-]+/", "csv", "tex")
        names += _on_page(r"figures/[\w.+-]+/served-", "png", "pdf")
        return [*names, paths.SUMMARY, paths.PAGE] if _is_our_page() else names
    folder = Path(checksum_file).parent
    names = paths.result_files(folder.name)
    names += (paths.result(folder.name, table) for table in paths.OPTIONAL_TABLES)
    names += map(str, folder.glob("details/*.parquet"))
    marks = {name: has_our_mark(name) for name in filter(os.path.isfile, names)}
    is_ours = os.path.exists(checksum_file) or any(marks.values())
    return [name for name, mark in marks.items() if is_ours and mark is not False]


def _is_our_page() -> bool:
    with suppress(OSError), open(paths.PAGE, "rb") as page:
        return "· evenslice</title>".encode() in page.read(1_000)
    return False


def _on_page(start: str, *suffixes: str) -> list[str]:
    page = Path(paths.PAGE).read_text("utf-8", "replace") if _is_our_page() else ""
    names = re.findall(rf' data-file="({start}[\w.+-]+)"', page)
    return [f"{paths.REPORTS}/{name}.{end}" for name in names for end in suffixes]


def has_our_mark(name: str) -> bool | None:
    """None for a table or a JSON file that is too damaged to tell."""
    import pyarrow.parquet as pq

    with suppress(files.DamagedFile), files.reading(name):
        if name.endswith(".parquet"):
            return b"evenslice" in (pq.read_schema(name).metadata or {})
        if name.endswith(".json"):
            return "format_version" in json.loads(Path(name).read_bytes())
        return name.startswith(paths.RUN) or (name == paths.PAGE and _is_our_page())
    return None
