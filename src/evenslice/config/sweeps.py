"""Expands `sweep:` into several arms or studies, with names that depend only on their values."""

import math
import re
from collections.abc import Iterator
from itertools import product
from typing import Any

from evenslice.config.base import WrongKey

MOST_COMBINATIONS = 1_000


def combinations(choices: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    if math.prod(map(len, choices.values())) > MOST_COMBINATIONS:
        raise ValueError(f"makes more than {MOST_COMBINATIONS:,} combinations. List fewer values.")
    return (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))


def expand(sections: Any) -> Any:
    if not isinstance(sections, dict):
        return sections
    expanded = {}
    for name, section in sections.items():
        try:
            for new_name, new_section in _expand_one(str(name), section):
                if new_name in expanded:
                    raise ValueError(
                        f'the name "{new_name}" comes up twice. '
                        "Rename one of them, or remove the repeated value from the sweep."
                    )
                expanded[new_name] = new_section
        except ValueError as error:
            raise WrongKey(f"{name}.sweep", str(error)) from None
    return expanded


def _expand_one(name: str, section: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(section, dict) or not section.get("sweep"):
        yield name, section
        return
    sweep = section["sweep"]
    if not isinstance(sweep, dict) or not all(isinstance(v, list) and v for v in sweep.values()):
        raise ValueError("give each key a list of values, as in {shards: [5, 10]}.")
    fixed = {key: value for key, value in section.items() if key != "sweep"}
    for values in combinations(sweep):
        suffix = "".join(f"-{key}-{spell(values[key])}" for key in sorted(values))
        yield name + suffix, fixed | values | {"swept_from": {"name": name, "values": values}}


def spell(value: Any) -> str:
    """Write a swept value as a part of a name."""
    if isinstance(value, dict):
        return "+".join(f"{spell(key)}-{spell(inner)}" for key, inner in value.items()) or "none"
    if isinstance(value, list):
        return "+".join(map(spell, value)) or "none"
    text = str(value).lower() if isinstance(value, bool | None) else str(value)
    return re.sub(r"[^A-Za-z0-9_.-]", "_", text)
