"""What a run prints when it ends: each verdict, and the table that it rests on."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table as Grid

from evenslice.reporting.audit import audit_verdict
from evenslice.reporting.cautions import data_cautions
from evenslice.reporting.names import printable, titles_of
from evenslice.reporting.numbers import Number
from evenslice.reporting.results import Results
from evenslice.reporting.service import in_service
from evenslice.reporting.tables.advice import glance
from evenslice.reporting.tables.served import catches
from evenslice.reporting.tables.table import Cell, Table
from evenslice.reporting.tables.trace import trace
from evenslice.reporting.verdict import Verdict, verdict_on
from evenslice.reporting.wording import NO_BREAK, as_text, describe_arms, unbroken
from evenslice.store import paths

# In letters.
WIDTH, WIDEST_COLUMN = 100, 24


def headline(studies: list[Results]) -> str:
    lines = [line for study in studies for part in _study(study) for line in part.split("\n")]
    return "\n".join([*map(str.rstrip, lines), "", f"Report: {paths.PAGE}", ""])


def _study(study: Results) -> Iterator[str]:
    yield "\n" + f"Study {study.name} ".ljust(WIDTH, "─")
    for served, table in zip(study.served, catches(study), strict=True):
        yield from _screen(in_service(study, served), table.finished([]), [])
        yield ""
    verdict, notes, titles = verdict_on(study), [*data_cautions(study)], titles_of(study)
    if study.is_audit and study.rehearsed:
        table = next(trace(study)).finished(study.rehearsed.diverged)
        table = replace(table, titles=titles).titled()
        yield from _screen(audit_verdict(study), table, [] if study.shows_advice else notes)
    elif study.rehearsed:
        notes.append("The report has its rehearsal, before and after.")
    if study.shows_advice:
        if study.is_audit:
            yield ""
        yield from _screen(verdict, next(glance(study)).finished(study.diverged), notes)
    yield "\nThe arms, or ways to train:"
    for arm, description in describe_arms(study).items():
        name = arm if titles[arm] == arm else f"{arm} ({titles[arm]})"
        yield _wrapped(f"  {name}: {description}")
    if study.shows_advice and verdict.serve:
        yield "\nTo serve it, put this in the config, and run `evenslice run serve`:"
        yield verdict.serve.rstrip()


def _screen(verdict: Verdict, table: Table, notes: list[str]) -> Iterator[str]:
    yield from map(_wrapped, [verdict.headline, *verdict.reasons])
    # A table that is too wide is printed in parts, so that no interval is broken across lines.
    parts = table.in_parts(math.ceil(sum(_widths(table)) / (WIDTH - 2 * len(table.header))))
    yield "\n" + "\n".join(map(_as_grid, parts))
    yield _wrapped(table.note)
    yield from (_wrapped(f"Note: {note}") for note in [*verdict.notes, *notes])


def _widths(table: Table) -> list[int]:
    """The letters that each column needs, if its heading is broken between words."""
    widths = []
    for at, heading in enumerate(table.header):
        lines = [line for row in table.rows for line in _cell(row[at]).split("\n")]
        widths.append(min(max(map(len, [*lines, *heading.split()])), WIDEST_COLUMN))
    return widths


def _as_grid(table: Table) -> str:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, (heading, width) in enumerate(zip(table.header, _widths(table), strict=True)):
        side: JustifyMethod = "left" if table.is_text(at) else "right"
        grid.add_column(printable(heading), justify=side, overflow="fold", max_width=max(width, 10))
    for row in table.rows:
        grid.add_row(*map(_cell, row))
    console = Console(width=WIDTH, markup=False, emoji=False, color_system=None)
    with console.capture() as captured:
        console.print(grid)
    return captured.get()


def _cell(cell: Cell) -> str:
    if isinstance(cell, Number):
        return f"{cell.alone}\n{cell.interval}".rstrip()
    return f"{cell:,}" if isinstance(cell, int) else printable(cell)


def _wrapped(sentence: str) -> str:
    text = unbroken(as_text(sentence))
    lines = textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False)
    return lines.replace(NO_BREAK, " ")
