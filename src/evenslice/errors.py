"""The one error that users see, and the wording that its messages share."""

import errno
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

# The errors that this process has shown, for `--json`.
failures: list[str] = []


class EvensliceError(Exception):
    """Something the user can put right. The message says what, where and how."""


class StaleModelWarning(UserWarning):
    """A loaded model cannot tell whether it is still the one in service."""


def printable(text: str) -> str:
    """Replace control characters by spaces, so that a user's text cannot steer the terminal."""
    return "".join(mark if mark.isprintable() else " " for mark in text)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names, and count the rest."""
    quoted = [f'"{name}"' for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """Suggest the known name that is nearest to a wrong one, or else list them all."""
    by_folded = {option.casefold(): option for option in known}
    close = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.7)
    if close:
        return f'Did you mean "{by_folded[close[0]]}"?'
    return f"Choose from {listing(by_folded.values(), 24)}." if by_folded else "There are none."


def is_out_of_memory(error: BaseException) -> bool:
    """torch's allocators, cuBLAS and cuDNN each say so in a RuntimeError of their own."""
    signs = "out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED", "can't allocate memory"
    is_from_torch = isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    return is_from_torch or isinstance(error, MemoryError)


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


def describe_os_error(error: OSError) -> str:
    if is_disk_full(error):
        return "The disk is full. Free some space (`evenslice clean` may help) and run again."
    return f"{error.filename}: {error.strerror}." if error.filename else f"{error}."


def message_of(error: EvensliceError | OSError) -> str:
    return describe_os_error(error) if isinstance(error, OSError) else str(error)


def show_failure(error: EvensliceError | OSError) -> None:
    if (message := message_of(error)) not in failures:
        failures.append(message)
        sys.stdout.flush()
        print(f"Error: {message}", file=sys.stderr)


@contextmanager
def explained() -> Iterator[None]:
    """End the process with one line, and no traceback, on an error that the user can put right."""
    try:
        yield
    except (EvensliceError, OSError) as error:
        show_failure(error)
        sys.exit(1)
