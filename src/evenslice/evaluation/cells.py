"""The cells that arms are judged on: each class within each group, if it has enough records."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenslice.evaluation.scopes import strata

# Below this, one record moves a cell's error by more than 5 points.
FEWEST_RECORDS = 20
# Among so many classes, every arm all but fails on one, so the worst tenth of the cells counts.
MANY_CLASSES = 20

# A class and a group. The group is empty where the dataset names none.
Stratum = tuple[str, str]


@dataclass(eq=False)
class Cell:
    # One stratum, or several small ones that count together.
    strata: list[Stratum]
    # The positions of its records.
    members: np.ndarray

    @property
    def labels(self) -> set[str]:
        return {label for label, _ in self.strata}


def worst_cells_counted(cells: int, classes: int) -> int:
    """How many of its worst cells an arm is judged by."""
    return math.ceil(cells / 10) if classes >= MANY_CLASSES else 1


def judged_cells(rows: pd.DataFrame) -> list[Cell]:
    """The cells of these records that are large enough to judge an arm by.

    Small cells are pooled within their class, and what is still too small is pooled across classes.
    There are none if only one class could be judged: an arm that always names it would win.
    """
    cells = [Cell([(label, group)], members) for label, group, members in strata(rows)]
    judged, small = _large_and_small(cells)
    by_class: dict[str, list[Cell]] = {}
    for cell in small:
        by_class.setdefault(cell.strata[0][0], []).append(cell)
    pooled, small = _large_and_small([_pool(parts) for parts in by_class.values()])
    judged += pooled
    large = {label for cell in judged for label in cell.labels}
    # Rare classes are kept apart from the rare groups of large ones, which would hide their errors.
    judged += _pools_of([cell for cell in small if not cell.labels & large])
    judged += _pools_of([cell for cell in small if cell.labels & large])
    covered = {label for cell in judged for label in cell.labels}
    return judged if len(large) >= 2 or len(covered) > 2 else []


def _pools_of(cells: list[Cell]) -> list[Cell]:
    """Joins cells of similar size into pools that are just large enough to judge."""
    pools: list[Cell] = []
    waiting: list[Cell] = []
    for cell in sorted(cells, key=lambda cell: len(cell.members)):
        waiting.append(cell)
        if sum(len(one.members) for one in waiting) >= FEWEST_RECORDS:
            pools.append(_pool(waiting))
            waiting = []
    return [*pools[:-1], _pool([pools[-1], *waiting])] if pools else []


def _large_and_small(cells: list[Cell]) -> tuple[list[Cell], list[Cell]]:
    return (
        [cell for cell in cells if len(cell.members) >= FEWEST_RECORDS],
        [cell for cell in cells if len(cell.members) < FEWEST_RECORDS],
    )


def _pool(cells: list[Cell]) -> Cell:
    # The cells of two group columns overlap.
    members = np.unique(np.concatenate([cell.members for cell in cells]))
    return Cell([stratum for cell in cells for stratum in cell.strata], members)
