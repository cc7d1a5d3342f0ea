"""Ids that only look alike. They may name one person or two, and only the user can say which."""

import re
import string
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.datasets.ids import normal
from evenslice.datasets.ids.arrays import matches

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?")
_BYTES = re.compile(r"""b(['"])(.*)\1""", re.DOTALL)
# Unless an id in lower case matches this, `plain_id` changes only its case and its zeros.
_COMPLICATED = (
    r"""[^!-~]|['"{}]|^[-+.,e\d]*[-+.,e][-+.,e\d]*$|^(urn:uuid:|0x|\\x)[0-9a-f-]{32}"""
    r"|^([0-9a-f]{4}-?){8}$"
)
_SHEET_DIGITS = 15
_NORMAL_UUID = f"{normal.NORMAL_UUID}|{normal.BARE_UUID}"
_MOST_DIGITS = 20
_SIMPLE = rf"(?:[a-z_/:#-]*|[A-Z_/:#-]*)[0-9]{{0,{_MOST_DIGITS}}}|{_NORMAL_UUID}"


def plain_id(text: str) -> str:
    """Reduce an id to what its look-alikes share.

    The result is the same for `0417`, `417`, `417.0`, `'417` and `b'417'`, and for `P-07` and
    `p-7`.
    """
    if quoted := _BYTES.fullmatch(text):
        with suppress(UnicodeError):
            raw = quoted[2].encode("latin-1").decode("unicode_escape").encode("latin-1")
            is_text = raw.isascii() and raw.decode().isprintable()
            text = raw.decode() if is_text else raw.hex()
    text = normalize("NFKC", text).casefold().strip().removeprefix("'")
    if len(text) >= 32 and re.fullmatch(normal.ANY_UUID, text):
        return normal.id_key(text)
    if _NUMBER.fullmatch(text):
        digits = f"{Decimal(text.replace(',', '.')):f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return re.sub(r"(?<!\d)0+(?=\d)", "", text)


def lookalike_pairs(
    ids: pd.Series | pa.ChunkedArray | list[str], listed: Collection[str], from_floats: bool = False
) -> list[tuple[str, str]]:
    """Pair each of the `ids` with each listed id that looks like it, but is not the same.

    With `from_floats`, a long number among the `ids` may have been rounded though it does not
    show it.
    """
    if not len(ids):
        return []
    by_plain, by_rounded = defaultdict(list), defaultdict(list)
    for entry in listed:
        by_plain[plain := plain_id(entry)].append(entry)
        for rounded in _rounded_forms(plain):
            by_rounded[rounded].append(entry)
    pairs = set()
    for entry in _possible_lookalikes(ids, {*by_plain, *by_rounded}):
        others = by_plain.get(plain := plain_id(entry), [])
        if normal.is_rounded(entry) or (from_floats and len(plain) > _SHEET_DIGITS):
            others = others + by_rounded.get(plain, [])
        key = normal.id_key(entry)
        pairs |= {(entry, other) for other in others if normal.id_key(other) != key}
    return sorted(pairs)


def are_simple(ids: pd.Series) -> bool:
    """Whether each is a UUID, or letters of one case and then a number, as in `P-0417`."""
    return bool(matches(pa.chunked_array(ids, pa.large_string()), _SIMPLE).all())


def simple_spellings(listed: Collection[str]) -> list[str]:
    """List every simple id that looks like one of these.

    Where all stored ids are simple (see `are_simple`), looking these up is quicker than a search.
    """
    found: list[str] = []
    for plain in map(plain_id, listed):
        letters = plain.rstrip(string.digits)
        number = plain.removeprefix(letters)
        padded = [number.zfill(n) for n in range(len(number), _MOST_DIGITS + 1)] if number else [""]
        found += [plain, *(case + one for case in (letters, letters.upper()) for one in padded)]
    return list(dict.fromkeys(found))


def _rounded_forms(plain: str) -> set[str]:
    """List what a float or a spreadsheet would round a long number to."""
    if not (normal.SHORTENED_FROM <= len(plain) < 300 and plain.isascii() and plain.isdecimal()):
        return set()
    number = float(plain)
    forms = [repr(number), f"{number:.0f}", f"{number:.14e}", f"{number:.5e}"]
    return {*map(plain_id, forms), plain[:_SHEET_DIGITS].ljust(len(plain), "0")}


def _possible_lookalikes(
    ids: pd.Series | pa.ChunkedArray | list[str], plain: Collection[str]
) -> set[str]:
    """Rule out nearly all of millions of ids at once, without the slow `plain_id`."""
    if not plain:
        return set()
    texts = ids if isinstance(ids, pa.ChunkedArray) else pa.array(ids, pa.large_string())
    # A UUID is found with its hyphens and without.
    wanted = {one.replace("0", "") for text in plain for one in (text, text.replace("-", ""))}
    lower = pc.ascii_lower(texts)
    is_suspect = pc.is_in(pc.replace_substring(lower, "0", ""), pa.array(wanted, texts.type))
    is_complicated = np.asarray(pc.match_substring_regex(lower, _COMPLICATED), bool)
    if is_complicated.any():
        is_complicated = is_complicated & ~matches(lower, _NORMAL_UUID)
    return set(texts.filter(np.asarray(is_suspect) | is_complicated).to_pylist())
