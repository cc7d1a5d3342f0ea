"""Reads one table's file a block at a time, so that its size does not matter to `predict`."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from evenslice.config.base import MOST_LINE_LENGTH
from evenslice.config.dataset import Dataset
from evenslice.datasets.formats import files
from evenslice.datasets.formats.delimited import LINE
from evenslice.datasets.formats.grid import HEADER_WITHIN, Grid
from evenslice.datasets.formats.parquet import parquet_batches
from evenslice.datasets.formats.text import append_utf8, line_at
from evenslice.datasets.problems import BadLine, UnclosedQuote
from evenslice.store.locations import Location

BLOCK_BYTES = 4 << 20
BLOCK_ROWS = 50_000
# Each bad line costs a parse of its block, and a file that is full of them is no table.
MOST_BAD_LINES = 100


@dataclass
class Block:
    grid: Grid
    # By number: what is wrong with each line that could not be split into cells.
    bad_lines: dict[int, str] = field(default_factory=dict)


def read_blocks(
    file: Location, settings: Dataset, known_columns: Sequence[str], raw_times: bool, skip_bad: bool
) -> Iterator[Block]:
    """Yield blocks that together hold what `read_file` gives. A workbook is a single block."""
    if not file.status():
        raise file.missing()
    with file.open_for_ranges() as opened:
        kind = files.format_of(file, opened.read(8))
        opened.seek(0)
        if kind == "text":
            text = _TextBlocks(file, settings, known_columns, skip_bad)
            yield from text.read(io.BufferedReader(opened, BLOCK_BYTES))
        elif kind == "parquet":
            yield from map(Block, parquet_batches(file, opened, raw_times, BLOCK_ROWS))
        else:
            yield Block(files.read_file(file, settings, known_columns))


class _TextBlocks:
    """Reads a text file in blocks.

    The file's top lines decide its header and delimiter. They are therefore kept, and parsed again
    in front of every block.
    """

    def __init__(
        self, file: Location, settings: Dataset, known_columns: Sequence[str], skip_bad: bool
    ) -> None:
        self.file, self.settings = file, settings
        self.known_columns, self.skip_bad = known_columns, skip_bad
        # The top lines, followed by the current block.
        self.content = bytearray()
        self.top_lines = 0
        # How many of the file's lines lie between the top and the current block.
        self.lines_between = 0
        self.bad_lines: dict[int, str] = {}

    def read(self, opened: io.BufferedReader) -> Iterator[Block]:
        try:
            parse_at_length = BLOCK_BYTES
            for _ in append_utf8(self.content, self.file, self.settings.encoding, opened):
                if len(self.content) < parse_at_length:
                    continue
                unfinished = self._cut_off_unfinished_row()
                grid = self._parse(may_be_cut=len(self.content) < 4 * MOST_LINE_LENGTH)
                if grid and len(grid.lines) and grid.lines[-1] > HEADER_WITHIN:
                    yield self._take_block(grid)
                    parse_at_length = len(self.content) + BLOCK_BYTES
                else:
                    parse_at_length = 2 * len(self.content)
                self.content += unfinished
            last = self._parse(may_be_cut=False)
            assert last
            yield self._take_block(last)
        except BadLine as error:
            raise error.moved_down(self.lines_between) from None

    def _cut_off_unfinished_row(self) -> bytearray:
        """Cut off the last lines while the number of quotes is odd, and return them.

        A quote may also stand for inches, so this is only a guess, and `_parse` has the last word.
        """
        content, end = self.content, len(self.content)
        quotes, least = content.count(b'"'), end // 2
        while quotes % 2 and (quote := content.rfind(b'"', least, end)) >= 0:
            start = content.rfind(b"\n", 0, quote) + 1
            start = max(start, content.rfind(b"\r", start, quote) + 1)
            quotes, end = quotes - content.count(b'"', start, end), start
        unfinished = bytearray() if quotes % 2 else content[end:]
        del content[len(content) - len(unfinished) :]
        return unfinished

    def _parse(self, may_be_cut: bool) -> Grid | None:
        """Parse the content. Return None if it may end inside a quoted cell, and so needs more."""
        while True:
            try:
                return files.parse_text(
                    self.file, bytes(self.content), self.settings, self.known_columns
                )
            except BadLine as error:
                if may_be_cut and isinstance(error, UnclosedQuote):
                    return None
                if not self.skip_bad or len(self.bad_lines) == MOST_BAD_LINES:
                    raise
                in_file = error.moved_down(self.lines_between)
                if in_file.line in self.bad_lines:
                    raise
                self.bad_lines[in_file.line] = str(in_file)
                start, end = self._start_of(error.line), self._start_of(error.line + 1)
                self.content[start:end] = b"\r\n"

    def _take_block(self, grid: Grid) -> Block:
        """Return the grid's rows below the top lines, and remove them from the content."""
        new_rows = grid.only(grid.lines > self.top_lines)
        block = Block(replace(new_rows, lines=new_rows.lines + self.lines_between), self.bad_lines)
        if not self.top_lines and len(below := grid.lines[grid.lines > HEADER_WITHIN]):
            self.top_lines = int(below[0]) - 1
        self.lines_between += line_at(self.content, len(self.content)) - 1 - self.top_lines
        del self.content[self._start_of(self.top_lines + 1) :]
        self.bad_lines = {}
        return block

    def _start_of(self, line: int) -> int:
        starts = (found.start() for found in LINE.finditer(bytes(self.content)))
        return next(islice(starts, line - 1, None), len(self.content))
