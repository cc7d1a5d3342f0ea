"""What a run prints when it ends: each verdict, and the table that it rests on."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from evenslice.reporting.audit import audit_verdict
from evenslice.reporting.cautions import data_cautions
from evenslice.reporting.names import printable, titles_of
from evenslice.reporting.numbers import Number
from evenslice.reporting.results import Results
from evenslice.reporting.service import in_service
from evenslice.reporting.tables.advice import glance
from evenslice.reporting.tables.served import catches
from evenslice.reporting.tables.table import Table
from evenslice.reporting.tables.trace import trace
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
        yield from _screen(in_service(study, served), table.finished([]), [])
        yield ""
    verdict, notes = verdict_on(study), [*data_cautions(study)]
    if study.is_audit and study.rehearsed:
        table = next(trace(study)).finished(study.rehearsed.diverged)
        table = replace(table, titles=titles_of(study)).titled()
        yield from _screen(audit_verdict(study), table, [] if study.shows_advice else notes)
    elif study.rehearsed:
        notes.append("The report has its rehearsal, before and after.")
    if study.shows_advice:
        if study.is_audit:
            yield ""
        yield from _screen(verdict, next(glance(study)).finished(study.diverged), notes)
    yield "\nThe arms, or ways to train:"
    for (arm, title), what in zip(
        titles_of(study).items(), describe_arms(study).values(), strict=True
    ):
        yield _wrapped(f"  {arm}: {what}" if title == arm else f"  {arm} ({title}): {what}")
    if study.shows_advice and verdict.serve:
        yield "\nTo serve it, put this in the config, and run `evenslice run serve`:"
        yield verdict.serve.rstrip()


def _screen(verdict: Verdict, table: Table, notes: list[str]) -> Iterator[str]:
    yield from map(_wrapped, [verdict.headline, *verdict.reasons])
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    rows = [[_cell(cell) for cell in row] for row in table.rows]
    for at, heading in enumerate(table.header):
        if table.is_text(at):
            grid.add_column(printable(heading), overflow="fold", max_width=24)
        else:
            width = max(10, *(len(line) for row in rows for line in row[at].split("\n")))
            grid.add_column(printable(heading), justify="right", overflow="fold", max_width=width)
    for row in rows:
        grid.add_row(*row)
    console = Console(width=WIDTH, markup=False, emoji=False, color_system=None)
    with console.capture() as captured:
        console.print(grid)
    yield from ["\n" + captured.get(), _wrapped(table.note)]
    yield from (_wrapped(f"Note: {note}") for note in [*verdict.notes, *notes])


def _cell(cell: Number | int | str) -> str:
    if isinstance(cell, Number):
        return f"{cell.alone}\n{cell.interval}".rstrip()
    return f"{cell:,}" if isinstance(cell, int) else printable(cell)


def _wrapped(sentence: str) -> str:
    text = unbroken(as_text(sentence))
    lines = textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False)
    return lines.replace(NO_BREAK, " ")
