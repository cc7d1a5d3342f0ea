"""Tells when two ids may be one, written two ways."""

import re
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from unicodedata import normalize

import pandas as pd

from evenslice.store.hashing import texts_among

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?")
_BYTES = re.compile(r"""b(['"])(.*)\1""", re.DOTALL)
_UUID = re.compile(r"\{?([0-9a-f]{4}-?){8}\}?")
# A float keeps only about this many digits of a whole number.
_FLOAT_DIGITS = 15
# `plain_id` changes only the case, zeros and hyphens of an id, unless its lower case matches this.
_INTRICATE = r"""[^!-~]|['"{}]|^[-+.,e\d]*[-+.,e][-+.,e\d]*$"""


def plain_id(text: str) -> str:
    """The same for `0417`, `417`, `417.0`, `4.17e2` and `b'417'`, and for `P-07` and `p-7`."""
    if quoted := _BYTES.fullmatch(text):
        with suppress(UnicodeError):
            raw = quoted[2].encode("latin-1").decode("unicode_escape").encode("latin-1")
            is_text = raw.isascii() and raw.decode().isprintable()
            text = raw.decode() if is_text else raw.hex()
    text = normalize("NFKC", text).casefold().strip().removeprefix("'")
    if _UUID.fullmatch(text):
        return re.sub("[-{}]", "", text)
    if _NUMBER.fullmatch(text):
        digits = f"{Decimal(text.replace(',', '.')):f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return re.sub(r"(?<!\d)0+(?=\d)", "", text)


def respellings(ids: pd.Series | list[str], listed: Collection[str]) -> dict[str, str]:
    """Map each unlisted id that looks like a listed one to that listed id."""
    by_plain = {plain_id(entry): entry for entry in listed}
    long = {float(p): e for p, e in by_plain.items() if p.isdecimal() and len(p) > _FLOAT_DIGITS}
    found = {}
    for entry in set(_suspects(pd.Series(ids, dtype="str"), by_plain, bool(long))).difference(
        listed
    ):
        plain = plain_id(entry)
        if plain in by_plain:
            found[entry] = by_plain[plain]
        elif long and plain.isdecimal() and plain != entry and float(plain) in long:
            found[entry] = long[float(plain)]
    return dict(sorted(found.items()))


def _suspects(ids: pd.Series, plain: Collection[str], is_any_long: bool) -> pd.Series:
    """Rule out nearly all of millions of ids at once, without `plain_id`."""

    def skeletons(texts: pd.Series) -> pd.Series:
        return texts.str.replace("0", "").str.replace("-", "")

    lower = ids.str.lower()
    is_alike = texts_among(skeletons(lower), skeletons(pd.Series(list(plain), dtype="str")))
    # A long number may be a listed one that was rounded, and then padded with zeros.
    is_padded = is_any_long and ids.str.startswith("0")
    return ids[is_alike | is_padded | lower.str.contains(_INTRICATE) | ~ids.str.isascii()]
