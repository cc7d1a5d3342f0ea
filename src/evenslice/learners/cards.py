"""The NVIDIA cards of this machine, and which of them torch can use, found without importing it."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

BF16_CAPABILITY = 8.0
# The free memory that lets a job start CUDA and train a small model.
ROOM_MB = 2_048
# By the CUDA that torch is built for, newest first: the oldest driver that runs it, and the lowest
# and highest compute capability that torch's wheels have kernels for.
_BUILDS = [
    ((13, 0), 580, 7.5, 99.0),
    ((12, 8), 525, 7.5, 99.0),
    ((12, 0), 525, 5.0, 9.0),
]


@dataclass(frozen=True)
class Card:
    uuid: str
    name: str
    driver: str
    # None where the driver is too old to say.
    capability: float | None


@cache
def torch_cuda() -> tuple[int, int] | None:
    """The version of CUDA that the installed torch is built for, if any."""
    package = find_spec("torch")
    assert package and package.origin
    text = Path(package.origin).with_name("version.py").read_text()
    found = re.search(r"^cuda\b.*= *['\"](\d+)\.(\d+)", text, re.MULTILINE)
    return (int(found[1]), int(found[2])) if found else None


def installed_cards() -> list[Card]:
    """List the machine's cards, in the order of their PCI buses."""
    fields = "uuid", "name", "driver_version"
    return [_card(*cells) for cells in _query(*fields, "compute_cap") or _query(*fields)]


def _query(*fields: str) -> list[list[str]]:
    """Ask nvidia-smi for a row for each card. It gives none if it does not know a field."""
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader"]
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode:
        return []
    rows = (line.split(", ") for line in answer.stdout.splitlines())
    return [cells for cells in rows if len(cells) == len(fields)]


def _card(uuid: str, name: str, driver: str, capability: str = "") -> Card:
    is_known = re.fullmatch(r"\d+\.\d+", capability)
    return Card(uuid, name, driver, float(capability) if is_known else None)


def why_unusable(card: Card) -> str | None:
    if (cuda := torch_cuda()) is None:
        return "the installed torch is built without CUDA"
    driver, lowest, highest = next(
        (needs for since, *needs in _BUILDS if cuda >= since), (0, 0, 99)
    )
    torch = f"the installed torch, built for CUDA {cuda[0]}.{cuda[1]},"
    if card.capability is not None and not lowest <= card.capability <= highest:
        needed = f"{lowest} or more" if card.capability < lowest else f"{highest} or less"
        return f"{card.name} has compute capability {card.capability}, and {torch} needs {needed}"
    if int(card.driver.partition(".")[0]) < driver:
        return f"the NVIDIA driver is {card.driver}, and {torch} needs {driver} or later"
    return None


def visible_gpus() -> dict[str, Card | None]:
    """Map each name in CUDA_VISIBLE_DEVICES to its card, or to None if the driver knows none."""
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        return {card.uuid: card for card in installed_cards()}
    named = [name.strip() for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",")]
    # CUDA stops reading at the first entry that names no device.
    stop = next((i for i, name in enumerate(named) if name in {"", "-1", "NoDevFiles"}), None)
    cards = installed_cards() if named[:stop] else []
    if os.getenv("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        # CUDA then counts from the card that it takes for the fastest. We guess the newest.
        cards.sort(key=lambda card: -(card.capability or 0))
    return {name: _card_named(name, cards) for name in named[:stop]}


def _card_named(name: str, cards: list[Card]) -> Card | None:
    if name.isdigit():
        return cards[int(name)] if int(name) < len(cards) else None
    return next((c for c in cards if c.uuid.startswith(name) or name.startswith("MIG-")), None)


def usable_gpus() -> dict[str, Card]:
    return {name: card for name, card in visible_gpus().items() if card and not why_unusable(card)}


def eligible_gpus() -> dict[str, Card | None]:
    """Return the usable cards, or else all visible ones.

    With `device: cuda`, a card that looks unusable is still tried, since NVIDIA's compatibility
    package may make it work.
    """
    return {**usable_gpus()} or visible_gpus()


def gpus_for_jobs() -> list[str]:
    """Name the eligible cards that have enough free memory now, or else the one with the most."""
    free_mb = {
        uuid: int(free.removesuffix(" MiB"))
        for uuid, free in _query("uuid", "memory.free")
        if free.endswith(" MiB")
    }
    # A card is not passed over if the driver does not say how full it is.
    room = {
        name: free_mb.get(card.uuid, ROOM_MB) if card else ROOM_MB
        for name, card in eligible_gpus().items()
    }
    enough = min(ROOM_MB, max(room.values(), default=0))
    return [name for name in room if room[name] >= enough]
