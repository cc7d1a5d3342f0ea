"""The work, and the rough time, memory and disk, of one fit."""

from collections.abc import Sequence

from evenslice.learners.interface import Estimate
from evenslice.learners.tally.choosing import PENALTY_FACTORS, validation_rows_a_class
from evenslice.learners.tally.integers import UNIT
from evenslice.learners.tally.sums import UNSHARED, bands_for, product_terms

# What the libraries and a batch of inputs take.
_BASE_MB = 600


def estimate(width: int, classes: int, strata: Sequence[int]) -> Estimate:
    """Estimate a fit with this many features. `strata` has the size of each stratum."""
    rows, rows_by_matrix = sum(strata), dict[tuple[int, int], int]()
    for number, (size, band) in enumerate(zip(strata, bands_for(strata, width), strict=True)):
        matrix = band, number if band == UNSHARED else 0
        rows_by_matrix[matrix] = rows_by_matrix.get(matrix, 0) + size
    # A sum outgrows 32 bits at about this many records.
    sizes = (8 if held > 2**31 / (2 * UNIT) ** 2 else 4 for held in rows_by_matrix.values())
    sums = sum(sizes) * product_terms(width) + 4 * width * len(strata)
    head, heads = 8 * width * classes, len(PENALTY_FACTORS)
    logits = 8 * classes * min(rows, classes * validation_rows_a_class(classes))
    # The sums are read, changed and serialized. Solving holds a few whole matrices.
    memory = 100 * rows + 4 * sums + 40 * width**2 + 24 * width * len(strata)
    memory += 2 * heads * (head + logits)
    seconds_a_row = 1e-11 * width**2 + 3e-9 * width
    solving = 3e-10 * width**2 * (width + 3 * classes)
    return Estimate(
        steps=1,
        samples=rows,
        seconds=rows * seconds_a_row + solving + 3e-8 * heads * logits,
        memory_mb=_BASE_MB + round(memory / 2**20),
        disk_bytes=sums + head,
        update_seconds_a_row=seconds_a_row,
    )
