"""Errors in a user's data: several at once, and worded for training or for predicting."""

from collections.abc import Iterator
from contextlib import contextmanager

from evenslice.errors import EvensliceError

MOST_NAMED = 100


class Misread(EvensliceError):
    """An error in the data whose remedy depends on whether we train or predict.

    In training, a setting can mend it. A trained model's settings are fixed, so the file must
    change.
    """

    def __init__(self, what: str, to_train: str, to_predict: str) -> None:
        super().__init__(f"{what} {to_train}")
        self.what = what
        self.when_predicting = f"{what} {to_predict}"


class BadLine(EvensliceError):
    """A line of a text file that cannot be split into cells."""

    def __init__(self, file: object, line: int, what: str) -> None:
        super().__init__(f"{file}, line {line}: {what}")
        self.file, self.line, self.what = file, line, what

    def moved_down(self, lines: int) -> "BadLine":
        return BadLine(self.file, self.line + lines, self.what)


class UnclosedQuote(BadLine):
    """A quoted field does not end, at least within the text that has been read so far."""


class Problems:
    """Collects errors, so that the user can mend them all in one go."""

    def __init__(self, predicting: bool = False) -> None:
        self.predicting = predicting
        self.messages: list[str] = []

    @contextmanager
    def collected(self) -> Iterator[None]:
        try:
            yield
        except Misread as error:
            self.messages.append(error.when_predicting if self.predicting else str(error))
        except EvensliceError as error:
            self.messages.append(str(error))

    def raise_any(self) -> None:
        if self.messages:
            raise all_at_once(self.messages)


def all_at_once(messages: list[str]) -> EvensliceError:
    distinct = list(dict.fromkeys(messages))
    if len(distinct) > MOST_NAMED:
        distinct[MOST_NAMED:] = [f"And {len(distinct) - MOST_NAMED:,} more."]
    return EvensliceError("\n".join(distinct))
