"""Names that fit in a figure. A shortened one carries a number, so that no two look alike."""

from itertools import accumulate

from rich.cells import cell_len

from evenslice.reporting.results import Results

# In the widths of a small Latin letter.
WIDEST_NAME, WIDEST_ARM = 40, 24
# Matplotlib's own font has the letters up to here.
LAST_CYRILLIC = "\u052f"


def printable(text: str) -> str:
    return "".join(mark if mark.isprintable() else " " for mark in text)


def width_of(text: str) -> float:
    return sum(_letter_width(letter) for letter in text)


def _letter_width(letter: str) -> float:
    return 1.7 if letter in "MWmw@%" else 1.25 if letter.isupper() else cell_len(letter)


def short(text: str, most: int = WIDEST_NAME) -> str:
    text = " ".join(printable(text).split())
    if width_of(text) <= most:
        return text
    fitting = sum(end <= most - 1 for end in accumulate(map(_letter_width, text)))
    return text[:fitting].rstrip() + "…"


def shortened(study: Results, name: str) -> str:
    """Of a class, a group or an arm."""
    most, number = _widest(study, name), f"[{study.name_numbers.get(name, '?')}]"
    if study.undrawable.intersection(name):
        return f"name {number}"
    return name if short(name, most) == name else f"{short(name, most - len(number) - 1)} {number}"


def labelled(study: Results, name: str) -> str:
    """For a legend or an axis, where an arm without marks needs its reason."""
    shown = shortened(study, name)
    return f"{shown} (diverged)" if name in study.diverged else shown


def _widest(study: Results, name: str) -> int:
    return WIDEST_ARM if name in study.arms else WIDEST_NAME


def numbered(study: Results) -> dict[str, int]:
    """The names that a figure may show by their number."""
    return {
        name: number
        for name, number in study.name_numbers.items()
        if shortened(study, name) != name or max(name, default="") > LAST_CYRILLIC
    }
