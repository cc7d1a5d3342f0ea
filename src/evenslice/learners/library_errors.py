"""Turns the errors of timm and transformers, which come in every type, into readable ones."""

from collections.abc import Iterator
from contextlib import contextmanager

from evenslice.errors import EvensliceError, is_out_of_memory

CAUSE_LENGTH = 200
# How torch refuses a kernel whose result varies from run to run.
NOT_DETERMINISTIC = "does not have a deterministic implementation"


@contextmanager
def reported_as(failure: str, advice: str) -> Iterator[None]:
    """Turn any error into one line for the user, unless it has advice of its own."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error) or NOT_DETERMINISTIC in str(error):
            raise
        cause = " ".join(str(error).split())[:CAUSE_LENGTH] or type(error).__name__
        raise EvensliceError(f"{failure} ({cause}). {advice}") from None
