"""The exported tables and figures go into a paper as they are."""

import shutil
import subprocess

import pytest
from invented import Arm, invented, night, serve

from evenslice.reporting.exports import as_latex, export_tables
from evenslice.reporting.figures import FIGURES
from evenslice.reporting.figures.rendering import render
from evenslice.reporting.numbers import Number
from evenslice.reporting.tables import tables_of
from evenslice.reporting.tables.table import Table

PAPER = r"""\documentclass[twocolumn]{article}
\usepackage{booktabs,graphicx}
\begin{document}
%s
\end{document}
"""
NAMES = ["[1] 50% & up_", r"*$\input{x}$ #1", '~^<a> "b" `c`\n\n\x7f', "Müller--Lüdenscheid"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_every_table_compiles_and_fits_a_column_whatever_the_names_hold(tmp_path):
    cells = {f"{label}|{group}": (30, 30) for label in NAMES[:2] for group in NAMES[2:]}
    cells[f"{NAMES[1]}|tiny"] = (3, 3)
    arms = {
        NAMES[0]: Arm([0.2] * 5),
        "sisa": Arm([0.1] * 5, kind="sharded", settings={"title": NAMES[1]}),
        "wild": Arm([0] * 5, diverges=(0,)),
    }
    nights = [night(f"2026-03-0{day}", 0.9, {f"g={NAMES[2]}": 0.8}) for day in (1, 2)]
    study = serve(invented(cells, arms, repeats=2), cells, "sisa", [0.1] * 5, nights=nights)
    tables = tables_of(study)
    assert len(tables) > 15 and any(table.has_small_cells for table in tables)
    tables.append(Table("long", "", "", ["class", "n"], [["a", Number(0.2, 0.1, 0.3)]] * 900))
    ((_, figure_files),) = render(study, {"figure": FIGURES["error-against-time"]})
    for name, content in [*export_tables(tables), *figure_files.items()]:
        (tmp_path / name).write_bytes(content)

    body = [rf"\noindent\input{{{table.name}.tex}}\clearpage" for table in tables]
    body.append(r"\noindent\includegraphics[width=\linewidth]{figure.pdf}")
    (tmp_path / "paper.tex").write_text(PAPER % "\n".join(body))
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper.tex"]
    status = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).returncode
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert status == 0, log[-2000:]
    assert r"Overfull \hbox" not in log and "Missing character" not in log


def test_tex_changes_no_letter_of_a_name():
    rows = [["a--b", Number(-0.1, unit="points")], ["5'' “x”", 12_000], ["[a]", ""]]
    assert as_latex(Table("t", "", "", ["class", "n"], rows)).splitlines()[6:9] == [
        r"a-{}-b & $-$10.0 \\",
        r"5'{}' {``}x{''} & 12,000 \\",
        r"{[}a] &  \\",
    ]
