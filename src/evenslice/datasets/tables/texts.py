"""How a free text is stored in a row: as its hash and its first bytes.

A row is an array of floats, so both are kept as the bits of floats. They are only copied, and never
computed with.
"""

import math
from collections.abc import Sequence

import numpy as np

# The column of the records that counts a row's texts that were cut, and the note on its sum.
CUT = "cut"
CUT_NOTE = "Texts cut at the dataset's text_bytes"


def plain_bytes(text: str) -> bytes:
    """Encode a text with all white space as single spaces, since line ends differ by format."""
    return " ".join(text.replace("\0", " ").split()).encode(errors="replace")


def cut(text: bytes, most_bytes: int) -> bytes:
    """Shorten a text, but never within a character."""
    return text if len(text) <= most_bytes else text[:most_bytes].decode(errors="ignore").encode()


def as_floats(hashes: np.ndarray) -> np.ndarray:
    """Keep 61 bits of each hash, under an exponent that makes no NaN and no subnormal number."""
    return (hashes >> np.uint64(3) | np.uint64(1 << 61)).view(np.float64)


def slots_for(size: int) -> int:
    """How many floats hold so many bytes."""
    return math.ceil(size / 8)


def packed(texts: Sequence[bytes], most_bytes: int) -> np.ndarray:
    """Pack texts into an array of shape (texts, slots), padded with zeros."""
    slots = slots_for(most_bytes)
    return np.array(texts, f"S{8 * slots}").view(np.float64).reshape(len(texts), slots)


def unpacked(slots: np.ndarray) -> list[str]:
    texts = np.ascontiguousarray(slots).view(f"S{8 * slots.shape[1]}").ravel()
    return [text.decode() for text in texts.tolist()]
