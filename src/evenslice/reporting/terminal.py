"""What a run prints when it ends: each verdict, and the table that it rests on."""

import textwrap
from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from evenslice.reporting.cautions import data_cautions
from evenslice.reporting.names import printable
from evenslice.reporting.results import Results
from evenslice.reporting.service import in_service
from evenslice.reporting.tables.advice import glance
from evenslice.reporting.tables.served import catches
from evenslice.reporting.tables.table import Table
from evenslice.reporting.verdict import Verdict, verdict_on
from evenslice.reporting.wording import NO_BREAK, as_text, describe_arms, unbroken
from evenslice.store import paths

WIDTH = 100


def headline(studies: list[Results]) -> str:
    lines = [line for study in studies for part in _study(study) for line in part.split("\n")]
    return "\n".join([*map(str.rstrip, lines), "", f"Report: {paths.PAGE}", ""])


def _study(study: Results) -> Iterator[str]:
    yield "\n" + f"Study {study.name} ".ljust(WIDTH, "─")
    for served, table in zip(study.served, catches(study), strict=True):
        yield from _screen(in_service(served), table, [])
        yield ""
    verdict = verdict_on(study)
    notes = [*data_cautions(study)]
    notes += ["The report has its rehearsal, before and after."] * bool(study.rehearsed)
    yield from _screen(verdict, next(glance(study)).with_diverged(study.diverged), notes)
    yield "\nThe arms, or ways to train:"
    yield from (_wrapped(f"  {arm}: {what}") for arm, what in describe_arms(study).items())
    if verdict.serve:
        yield "\nTo serve it, put this in the config, and run `evenslice run serve`:"
        yield verdict.serve.rstrip()


def _screen(verdict: Verdict, table: Table, notes: list[str]) -> Iterator[str]:
    yield from map(_wrapped, [verdict.headline, *verdict.reasons])
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, heading in enumerate(table.header):
        if table.is_text(at):
            grid.add_column(printable(heading), overflow="fold", max_width=24)
        else:
            grid.add_column(printable(heading), justify="right", overflow="fold", max_width=10)
    for row in table.rows:
        grid.add_row(
            *(f"{cell:,}" if isinstance(cell, int) else printable(str(cell)) for cell in row)
        )
    console = Console(width=WIDTH, markup=False, emoji=False, color_system=None)
    with console.capture() as captured:
        console.print(grid)
    yield from ["\n" + captured.get(), _wrapped(table.note)]
    yield from (_wrapped(f"Note: {note}") for note in [*verdict.notes, *notes])


def _wrapped(sentence: str) -> str:
    text = unbroken(as_text(sentence))
    lines = textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False)
    return lines.replace(NO_BREAK, " ")
