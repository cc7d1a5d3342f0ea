"""Names that fit in a figure. A shortened one carries a number, so that no two look alike."""

from bisect import bisect_right
from itertools import accumulate

from pydantic import JsonValue
from rich.cells import cell_len

from evenslice.config.sweeps import spell
from evenslice.errors import printable
from evenslice.reporting.results import Results

# In the widths of a small Latin letter.
WIDEST_NAME, WIDEST_ARM = 40, 24
# Matplotlib's own font has the letters up to here.
LAST_CYRILLIC = "\u052f"


def width_of(text: str) -> float:
    return sum(_letter_width(letter) for letter in text)


def _letter_width(letter: str) -> float:
    if letter in "MWmw@%":
        return 1.7
    return 1.25 if letter.isupper() else cell_len(letter)


def _cut(text: str, most: int) -> str:
    """The text on one line. If that is wider than `most`, it is cut off with an ellipsis."""
    text = " ".join(printable(text).split())
    if width_of(text) <= most:
        return text
    fitting = bisect_right(list(accumulate(map(_letter_width, text))), most - 1)
    return text[:fitting].rstrip() + "…"


def shortened(study: Results, name: str) -> str:
    """The name of a class, a group or an arm, as a figure shows it."""
    most, number = _widest(study, name), f"[{study.name_numbers.get(name, '?')}]"
    text = title_of(study, name) if name in study.arms else name
    if study.undrawable.intersection(text):
        return f"name {number}"
    return text if _cut(text, most) == text else f"{_cut(text, most - len(number) - 1)} {number}"


def title_of(study: Results, arm: str) -> str:
    """The arm's `title`, or else its name.

    The names of a sweep's arms differ only at their ends, which a figure would cut off. So such an
    arm is called by the values in which it differs from the others, as in "tuned 0.01".
    """
    settings = study.arms[arm]["settings"]
    title, origin = settings.get("title"), settings.get("swept_from")
    if not origin or "title" in origin["values"]:
        return str(title or arm)
    if not title and width_of(arm) <= WIDEST_ARM:
        return arm
    origins = (one["settings"].get("swept_from") for one in study.arms.values())
    sweep = [_flattened(one["values"]) for one in origins if one and one["name"] == origin["name"]]

    def differing(values: dict[str, str]) -> str:
        own = (text for key, text in values.items() if any(one.get(key) != text for one in sweep))
        return ", ".join(own)

    if len(set(map(differing, sweep))) < len(sweep):  # the values alone would be ambiguous
        return arm
    return f"{title or origin['name']} {differing(_flattened(origin['values']))}".rstrip()


def titles_of(study: Results) -> dict[str, str]:
    return {arm: title_of(study, arm) for arm in study.arms}


def _flattened(value: JsonValue, path: str = "") -> dict[str, str]:
    """Each value within nested settings, as text, under its path."""
    if not isinstance(value, dict) or not value:
        return {path: spell(value)}
    inner = (_flattened(part, f"{path}.{key}") for key, part in value.items())
    return {key: text for values in inner for key, text in values.items()}


def labelled(study: Results, name: str) -> str:
    """The name for a legend or an axis. It says so if an arm diverged, and thus has no marks."""
    shown = shortened(study, name)
    return f"{shown} (diverged)" if name in study.diverged else shown


def _widest(study: Results, name: str) -> int:
    return WIDEST_ARM if name in study.arms else WIDEST_NAME


def numbered(study: Results) -> dict[str, int]:
    """The names that a figure may show by their number."""
    found = {}
    for name, number in study.name_numbers.items():
        text = title_of(study, name) if name in study.arms else name
        if shortened(study, name) != text or max(text, default="") > LAST_CYRILLIC:
            found[name] = number
    return found
