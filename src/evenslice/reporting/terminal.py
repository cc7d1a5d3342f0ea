"""What a run prints when it ends."""

import textwrap

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from evenslice.reporting.advice import advise
from evenslice.reporting.cautions import data_cautions
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import Table
from evenslice.store import paths

WIDTH = 100


def printable(text: str) -> str:
    return "".join(mark if mark.isprintable() else " " for mark in text)


def headline(studies: list[Results], tables: dict[str, list[Table]]) -> str:
    console = Console(width=WIDTH, markup=False, emoji=False, color_system=None)
    with console.capture() as captured:
        for study in studies:
            table = tables[study.name][0]
            grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            grid.add_column(f"{study.name}\n(test records)", overflow="fold")
            for heading in table.header[1:]:
                lines = printable(heading).replace(" ", "\n", 1)
                grid.add_column(lines, justify="right", overflow="fold")
            for arm, *numbers in table.rows:
                grid.add_row(printable(arm), *(number.alone for number in numbers))
            console.print("", grid, sep="\n")
            advice = advise(study)
            notes = [f"Note: {note}" for note in data_cautions(study)]
            notes += ["The report has its rehearsal, before and after."] * bool(study.rehearsed)
            for sentence in [*([advice.verdict] if advice else []), *notes]:
                console.print(textwrap.fill(printable(sentence), WIDTH))
    return f"{captured.get()}\nReport: {paths.PAGE}\n"
