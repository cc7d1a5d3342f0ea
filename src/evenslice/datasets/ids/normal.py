"""The normal spelling of an id, to which sources, deletion lists and requests are all brought.

It depends on nothing but the id. So it is the same before a source has been read, in every dataset
of the same people, and under any settings. No change of a config can bring a forgotten person back.
"""

import re
from contextlib import suppress
from decimal import Decimal

from evenslice.errors import EvensliceError

# From here on, a 64-bit float cannot tell all whole numbers apart.
FLOAT_LIMIT = 2**53
# A spreadsheet shows a number of this many digits as 1.23457E+11, and saves it so in a CSV file.
SHORTENED_FROM, SHORTENED_TO = 12, 6

# Python and Arrow read these patterns alike. 12e4 may be a hexadecimal token, and 417,000 may be
# a number of thousands, so neither is a float.
FLOAT = r"-?(?:[0-9]+(?:\.0+|,0|,00|,0000+)|[1-9](?:[.,][0-9]+[eE]\+?|[eE]\+)[0-9]{1,3})"
ANY_UUID = r"(?:urn:uuid:|URN:UUID:|0x|\\x)?\{?(?:[0-9a-fA-F]{4}-?){7}[0-9a-fA-F]{4}\}?"
NORMAL_UUID = r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"
BARE_UUID = r"[0-9a-f]{32}"

_FLOAT, _ANY_UUID = re.compile(FLOAT), re.compile(ANY_UUID)
_NORMAL_UUID, _BARE_UUID = re.compile(NORMAL_UUID), re.compile(BARE_UUID)
_ZERO_FRACTION = re.compile(r"[.,]0+$")


def normal_id(text: str) -> str:
    """Write `417.0` and `4.17e+02` as `417`, and a UUID in lower case, without braces.

    32 hexadecimal digits get no hyphens here, because they may as well be an MD5 digest, which
    nobody writes with any. See `id_key`.
    """
    if _FLOAT.fullmatch(text):
        whole = _whole_number(text)
        return text if whole is None or _may_be_rounded(text, whole) else whole
    if len(text) >= 32 and _ANY_UUID.fullmatch(text):
        digits = text.lower().removeprefix("urn:uuid:").removeprefix("0x").removeprefix("\\x")
        digits = digits.strip("{}")
        return with_hyphens(digits.replace("-", "")) if "-" in digits else digits
    return text


def id_key(text: str) -> str:
    """Return what ids are compared by: two name the same person exactly if their keys are equal."""
    normal = normal_id(text)
    return with_hyphens(normal) if _BARE_UUID.fullmatch(normal) else normal


def with_hyphens(digits: str) -> str:
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def stored_spellings(text: str) -> list[str]:
    """List the spellings under which a source's rows with this id can be stored."""
    key = id_key(text)
    if not _NORMAL_UUID.fullmatch(key):
        return [key]
    spellings = [key, digits := key.replace("-", "")]
    with suppress(UnicodeError):  # a few UUIDs in a million are printable text as bytes
        if (as_text := bytes.fromhex(digits).decode()).isprintable():
            spellings.append(as_text)
    return spellings


def is_rounded(text: str) -> bool:
    """Whether it is a whole number written as a float, which may have lost its last digits."""
    whole = _whole_number(text) if _FLOAT.fullmatch(text) else None
    return whole is not None and _may_be_rounded(text, whole)


def rounded_id(place: str, text: str) -> EvensliceError:
    return EvensliceError(
        f"{place}: the id {text} is a floating-point number, which cannot hold all of its digits, "
        "so it may name the wrong person. Take the ids from their origin again, as text or as "
        "integers."
    )


def _whole_number(text: str) -> str | None:
    if _ZERO_FRACTION.search(text):
        return _ZERO_FRACTION.sub("", text)  # zeros in front stay
    number = Decimal(text.replace(",", "."))
    return str(int(number)) if number == int(number) else None


def _may_be_rounded(text: str, whole: str) -> bool:
    if abs(Decimal(whole)) >= FLOAT_LIMIT:
        return True
    # Spreadsheets and C's %g cut a number to six digits. R and Java drop only zeros.
    mantissa, has_plus, _ = text.lower().partition("e+")
    written, needed = sum(map(str.isdigit, mantissa)), len(whole.lstrip("-"))
    is_cut = written == SHORTENED_TO or (written < SHORTENED_TO and needed >= SHORTENED_FROM)
    return bool(has_plus) and written < needed and is_cut
