"""Column names, which match whatever their letter case, outer spaces and Unicode form."""

from collections import Counter
from collections.abc import Iterable, Sequence
from unicodedata import normalize

from evenslice.config.base import MOST_COLUMNS
from evenslice.errors import EvensliceError, listing


def tidy(text: str) -> str:
    return normalize("NFC", text).strip()


def caseless(text: str) -> str:
    return normalize("NFKC", normalize("NFKC", text).casefold()).strip()


class Names:
    """Looks a name up among these. An exact match wins, so `age` and `Age` can be two columns."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = set(names)
        counts = Counter(map(caseless, self._exact))
        self._alike = {key: name for name in self._exact if counts[key := caseless(name)] == 1}

    def find(self, name: str | None) -> str | None:
        return name if name is None or name in self._exact else self._alike.get(caseless(name))

    def spelling(self, name: str) -> str:
        """Return the name as it is spelt here, or unchanged if it is not here."""
        return self.find(name) or name


def column_names(source: object, header: Sequence[str]) -> list[str]:
    if len(header) > MOST_COLUMNS:
        raise EvensliceError(
            f"{source} has {len(header):,} columns, and the limit is {MOST_COLUMNS:,}. Keep fewer."
        )
    names = [tidy(name) or f"column_{index}" for index, name in enumerate(header, 1)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise EvensliceError(f"{source} has more than one column {listing(twice)}. Rename one.")
    return names
