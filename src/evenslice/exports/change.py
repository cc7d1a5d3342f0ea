"""How a new export differs from the survivors of the last accepted one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenslice.forgetting.reading import Reading
from evenslice.forgetting.survivors import Survivors
from evenslice.store.hashing import many_among


@dataclass
class Change:
    """Only the rows outside the parts that both have are looked at."""

    before: Survivors
    new: Reading

    @property
    def last(self) -> Reading:
        return self.before.reading

    @cached_property
    def old_rows(self) -> np.ndarray:
        return self.before.stays & self.last.outside_the_parts_of(self.new)

    @cached_property
    def new_rows(self) -> np.ndarray:
        return self.new.outside_the_parts_of(self.last)

    def lost(self, column: str) -> np.ndarray:
        """The positions of the old rows whose hash in this column the new export lacks."""
        return _lacking(column, self.last, self.old_rows, self.new, self.new_rows)

    def gained(self, column: str) -> np.ndarray:
        return _lacking(column, self.new, self.new_rows, self.last, self.old_rows)

    def keeps(self, setting: str) -> bool:
        return self.last.said.settings.get(setting) == self.new.said.settings.get(setting)


def _lacking(
    column: str, one: Reading, rows: np.ndarray, other: Reading, its_rows: np.ndarray
) -> np.ndarray:
    own, theirs = one.values(column, rows), other.values(column, its_rows)
    if np.array_equal(own, theirs):  # only the forgotten have left
        return np.empty(0, np.intp)
    return np.flatnonzero(rows)[~many_among(own, theirs)]
