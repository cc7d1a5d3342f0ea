"""How many records and strata a tally holds."""

from evenslice.errors import EvensliceError

# Sums of this many products of features stay under 2**53, so they are exact even as float64.
MOST_ROWS = 10**11
# Each has a sum for every feature, and solving copies those several times.
MOST_STRATA = 5_000


def check_limits(rows: int, strata: int) -> None:
    if strata > MOST_STRATA:
        raise EvensliceError(
            f"model: tally keeps sums for each class, or each (class, group) pair. It has room "
            f"for {MOST_STRATA:,}, and there are {strata:,}. "
            "Name fewer groups, or set protect_groups: false."
        )
    if rows > MOST_ROWS:
        raise EvensliceError(
            f"model: tally sums at most {MOST_ROWS:,} records exactly, and there are {rows:,}. "
            "Use fewer."
        )
