"""Writes reports/reproduction/, and the tables in the pages of findings, from finished runs.

    python benchmarks/reproduction/build.py FOLDER...

The folders hold results of the presets, or of some of their studies. A table in docs/ follows a
comment that names it: `<!-- module.function -->` for findings, or `<!-- study/table -->`. One that
needs a study which is in no folder stays as it is, so a study can be run again alone. Read the
sentences around a table that has changed: they are not generated.
"""

import re
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

from claims import UNDECIDED, Grid
from koch_soll import TABLE_II

from evenslice.config.settings import Report
from evenslice.reporting.exports import as_csv
from evenslice.reporting.figures import study_figures
from evenslice.reporting.results import load_studies
from evenslice.reporting.tables import tables_of
from evenslice.store import files

ROOT = Path(__file__).parents[2]
OUTPUT = ROOT / "reports/reproduction"
PAGES = sorted((ROOT / "docs").rglob("*.md"))
# Left out to keep the repository small, or because they follow the machine's speed. Each run's own
# report has them.
SKIPPED = {"by-class", "rehearsal", "arms", "names", "too-small"}
SKIPPED |= {"glance", "advice", "batch-times", "batch-costs"}
# Only these are kept of a rehearsed study, whose arms are all one model before the deletion.
AUDITED = {"trace", "trace-by-class"}
VERDICTS = ["holds", "holds, narrowly", UNDECIDED, "does not hold, narrowly", "does not hold"]
VERDICT_ROW = rf"^\|.*\d.*\| ({'|'.join(VERDICTS)}) \|$"


class NotRun(Exception):
    pass


class ByStudy(dict):
    def __missing__(self, name):
        raise NotRun(name)


def write_study(study):
    folder, summary = OUTPUT / study.name, study.summary
    files.remove(*folder.glob("*"))
    setup = f"{'; '.join(summary['hardware'])} with torch {summary['versions']['torch']}\n"
    files.write_bytes(folder / "setup.txt", setup.encode())
    tables = {table.name: table for table in tables_of(study)}
    for name in AUDITED if study.rehearsed else tables.keys() - SKIPPED:
        files.write_bytes(folder / f"{name}.csv", as_csv(tables[name]))
    shown = "".join(page.read_text() for page in PAGES)
    for _, exported in study_figures(study):
        for name in (name for name in exported if f"reproduction/{study.name}/{name}" in shown):
            files.write_bytes(folder / name, exported[name])
    return tables


def table_named(label, studies, tables):
    """Its header and rows."""
    if label == "verdicts":
        return count_verdicts()
    if "/" in label:
        study, name = label.split("/")
        return tables[study][name].header, tables[study][name].rows
    module, function = label.split(".")
    claims = getattr(import_module(module), function)(studies)
    if isinstance(claims, Grid):
        return claims.header, claims.rows
    rows = [
        [claim.words, claim.published, claim.ours, claim.rule, claim.verdict] for claim in claims
    ]
    if any(row[1] for row in rows):
        return ["finding", "published", "ours", "rule", "verdict"], rows
    return ["finding", "ours", "rule", "verdict"], [[row[0], *row[2:]] for row in rows]


def count_verdicts():
    """Of all the pages' tables."""
    pages = "\n".join(page.read_text() for page in PAGES)
    counts = Counter(re.findall(VERDICT_ROW, pages, re.MULTILINE))
    return ["findings", *VERDICTS], [[counts.total(), *(counts[one] for one in VERDICTS)]]


def main(folders):
    studies = ByStudy()
    for folder in map(Path, folders):
        names = sorted(path.parent.name for path in folder.glob("results/*/study.json"))
        # A sweep is drawn in the order of its studies, which here is that of their numbers.
        names.sort(key=lambda name: (len(name), name))
        studies |= {study.name: study for study in load_studies(names, Report(), folder)}
    tables = ByStudy({name: write_study(study) for name, study in studies.items()})
    TABLE_II.T.round(4).to_csv(OUTPUT / "published-table-ii.csv", index_label="arm")

    def refreshed(found):
        try:
            header, rows = table_named(found[1], studies, tables)
        except NotRun:
            return found[0]
        lines = [
            f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows]
        ]
        return "\n".join([f"<!-- {found[1]} -->", *lines, ""])

    # The page that counts the verdicts comes last.
    for page in sorted(PAGES, key=lambda page: "<!-- verdicts -->" in page.read_text()):
        page.write_text(re.sub(r"<!-- (\S+) -->\n(\|.*\n)+", refreshed, page.read_text()))


if __name__ == "__main__":
    main(sys.argv[1:])
