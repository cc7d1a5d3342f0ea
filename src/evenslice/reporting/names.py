"""Names that fit in a figure. A shortened one carries a number, so that no two look alike."""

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
    text = title_of(study, name) if name in study.arms else name
    if study.undrawable.intersection(text):
        return f"name {number}"
    return text if short(text, most) == text else f"{short(text, most - len(number) - 1)} {number}"


def title_of(study: Results, arm: str) -> str:
    """Its `title`, or its name. A sweep's arms are told apart by their values, which come last."""
    settings = study.arms[arm]["settings"]
    title, origin = settings.get("title"), settings.get("swept_from")
    if not origin or (not title and width_of(arm) <= WIDEST_ARM) or "title" in origin["values"]:
        return str(title or arm)
    origins = (one["settings"].get("swept_from") for one in study.arms.values())
    sweep = [_leaves(one["values"]) for one in origins if one and one["name"] == origin["name"]]

    def spelt(leaves: dict[str, str]) -> str:
        own = (leaf for key, leaf in leaves.items() if any(one.get(key) != leaf for one in sweep))
        return ", ".join(own)

    if len(set(map(spelt, sweep))) < len(sweep):
        return arm
    return f"{title or origin['name']} {spelt(_leaves(origin['values']))}".rstrip()


def titles_of(study: Results) -> dict[str, str]:
    return {arm: title_of(study, arm) for arm in study.arms}


def _leaves(value: JsonValue, path: str = "") -> dict[str, str]:
    if not isinstance(value, dict) or not value:
        return {path: spell(value)}
    inner = (_leaves(part, f"{path}.{key}") for key, part in value.items())
    return {key: leaf for leaves in inner for key, leaf in leaves.items()}


def labelled(study: Results, name: str) -> str:
    """For a legend or an axis, where an arm without marks needs its reason."""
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
