"""What all sections of the settings share."""

import re
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from evenslice.config.code import is_reference, reference_digest
from evenslice.errors import EvensliceError, suggestion

MOST_CLASSES = 1_000
MOST_COLUMNS = 5_000
MOST_GROUP_VALUES = 100
MOST_HEADER_LENGTH = 1_000_000
MOST_IMAGE_SIZE = 1_024
MOST_JOBS = 100_000
MOST_LINE_LENGTH = 20_000_000
MOST_REQUESTS = 1_000
MOST_SHEET_CELLS = 20_000_000
MOST_TEXT_COLUMNS = 8
MOST_WORKBOOK_BYTES = 2_000_000_000


class WrongKey(ValueError):
    """A validation error that names the key at fault, relative to the section that raises it."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,99}", name):
        raise ValueError(
            "this name becomes a folder: use letters, digits and _ . + -, "
            "and start with a letter or digit."
        )
    return name


# A section's settings as a config gives them.
Given = dict[str, Any]
Text = Annotated[str, BeforeValidator(_as_text)]
FolderName = Annotated[Text, AfterValidator(_folder_name)]


class Section(BaseModel):
    # docs/write_config_page.py reads each setting's docstring. If pydantic did, every command would
    # parse these source files as it starts.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, given: Any) -> Any:
        if given is None:
            return {}
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise WrongKey(str(key), f"unknown key. {suggestion(str(key), cls.model_fields)}")
        return given

    def given(self) -> Given:
        """The settings as they were written, without defaults."""
        return self.model_dump(mode="json", exclude_unset=True)


def check_name(name: str, known: Collection[str], what: str) -> str:
    """Accept a built-in name, or a `module:name` that exists."""
    if is_reference(name):
        try:
            reference_digest(name)
        except EvensliceError as error:
            raise ValueError(str(error)) from None
    elif name not in known:
        own = " Name one of your own as module:name, with a colon." if "." in name else ""
        raise ValueError(f'there is no {what} "{name}". {suggestion(name, known)}{own}')
    return name
