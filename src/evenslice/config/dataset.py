"""The settings of a dataset."""

import codecs
import os
import re
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from evenslice.config.base import MOST_IMAGE_SIZE, Section, Text, WrongKey
from evenslice.config.builtins import BUILTINS, Builtin
from evenslice.errors import EvensliceError, suggestion
from evenslice.store.keys import key_of
from evenslice.store.locations import is_url, locate


def _usable_format(form: str) -> str:
    try:
        datetime.strptime(datetime(2025, 12, 31, tzinfo=UTC).strftime(form), form)
    except (ValueError, re.error):
        raise ValueError(f'"{form}" is not a format of dates. Write it like %d/%m/%Y.') from None
    return form


ColumnType = Literal["number", "category", "date", "text"]
DateFormat = Annotated[str, AfterValidator(_usable_format)]
Unit = Annotated[Text, Field(pattern=r"^[^\d\\]+$")]
MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?", r"\N", r"\\N"]
PACKED_SUFFIXES = {".gz", ".bz2", ".xz", ".zip"}
TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".parquet", *PACKED_SUFFIXES}
TABLE_SUFFIXES |= {".parq", ".pq", ".jsonl", ".ndjson"}
HEIC_SUFFIXES = {".heic", ".heif", ".hif"}
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
IMAGE_SUFFIXES |= {".avif", ".pgm", ".ppm", *HEIC_SUFFIXES}

# Which keys apply to which kind of source.
_FILE_KEYS = {"label", "id", "subject", "groups", "ignore", "split", "sheet", "header"}
_FILE_KEYS |= {"delimiter", "encoding", "decimal", "thousands", "missing", "date_format"}
_FILE_KEYS |= {"quotes", "bins", "units", "smallest_class"}
_TEXT_KEYS = {"sheet", "header", "delimiter", "quotes", "encoding"}
_ONLY_FOR = {
    "table": _FILE_KEYS | {"features", "types", "text_bytes", "test_file", "version"},
    "query": _FILE_KEYS - _TEXT_KEYS | {"features", "types", "text_bytes", "database"},
    "images": _FILE_KEYS | {"path_column", "image_folder", "test_file", "image_size", "channels"},
    "name": {"image_size", "checksums", "mirror", "digits", "bias"},
}


def _known_url(name: str) -> str:
    try:
        return str(locate(name)) if is_url(name) else name
    except EvensliceError as error:
        raise ValueError(str(error)) from None


def _known_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)  # refuses a codec that is not for text, such as hex
        return codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f'there is no encoding "{encoding}". Try utf-8 or cp1252.') from None


def _check_database(query: str | None, database: str | None) -> None:
    # The message does not quote it, because a URL may hold a password.
    if query and not re.fullmatch(r"[A-Za-z_]\w*", database or ""):
        raise WrongKey("database", "name the environment variable that holds the URL.")


PathOrUrl = Annotated[str, AfterValidator(_known_url)]
Encoding = Annotated[str, AfterValidator(_known_encoding)]


class RequestSource(Section):
    table: PathOrUrl | None = None
    """A file, a folder of parts or a Delta table. Give exactly one of `table` and `query`."""
    query: str | None = None
    """A `select` on PostgreSQL or SQLite."""
    database: str | None = None
    """For a query: the name of the environment variable that holds the database's URL."""
    sheet: Text | None = None
    """The Excel sheet. Needed when more than one has the column of ids."""
    encoding: Encoding = "utf-8"
    """The table's text encoding."""
    date_format: DateFormat | None = None
    """A `strptime` format for `received`, such as `%d/%m/%Y`, if it can be read in two ways."""
    timeout: int = Field(60, ge=1, le=86_400)
    """The seconds after which a run gives this source up, with an error."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise ValueError("give exactly one of table and query.")
        inapplicable = {"database"} if self.table else {"sheet", "encoding"}
        for key in sorted(inapplicable & self.model_fields_set):
            raise WrongKey(key, f"does not apply to a {'table' if self.table else 'query'}.")
        _check_database(self.query, self.database)
        return self


class Dataset(Section):
    name: str | None = None
    """A built-in dataset. Give exactly one of `name`, `table`, `query` and `images`."""
    table: PathOrUrl | None = None
    """A file, a folder of parts or a Delta table: a path, or a URL such as `s3://lake/visits`."""
    version: int | None = Field(None, ge=0)
    """The version of a Delta table to read. The default is the latest."""
    query: str | None = None
    """A `select` on PostgreSQL or SQLite."""
    database: str | None = None
    """For a query: the name of the environment variable that holds the database's URL."""
    images: PathOrUrl | None = None
    """A folder with a folder per class, or a table of image paths."""
    label: Text | None = None
    """The column that holds the class."""
    id: Text | None = None
    """The column that names each record. `forget` needs it; an image's default is its path."""
    subject: Text | None = None
    """The column that names a record's owner, whose records stay and go together. For images that
    lie in `<class>/<subject>/`, give `folder`."""
    people: Text | None = None
    """Datasets with the same value name the same people by the same ids. The default: its name."""
    distinct_ids: bool = False
    """`true` if ids that differ only in letter case or leading zeros name different people."""
    groups: list[Text] = []
    """Columns to report on. They can be features too."""
    bins: dict[Text, list[float]] = {}
    """For a group column of numbers: where to cut it, as in `{age: [40, 65]}`."""
    features: list[Text] | None = Field(None, min_length=1)
    """The only columns that the model sees. The default is the schema's features."""
    ignore: list[Text] = []
    """Columns that the model must not see, even if they are under `features`."""
    types: dict[Text, ColumnType] = {}
    """The type of a column, where it should not be inferred."""
    text_bytes: int = Field(1_024, ge=8, le=65_536)
    """The length at which a column of type `text` is cut, in bytes of UTF-8."""
    units: dict[Text, Unit] = {}
    """The sign to drop from a column's numbers, as in `{rate: "%", fee: "$"}`."""
    split: Text | None = None
    """A column that says `train`, `validation` or `test`."""
    test_file: PathOrUrl | None = None
    """A second table or folder that holds the test records. For a `table`, it may be a URL."""
    test: float = Field(0.2, gt=0, lt=1)
    """The share of subjects held out for testing, where the data names none."""
    validation: float = Field(0.1, ge=0, lt=1)
    """The share of the rest held out for validation, where the data names none."""
    deletions: str | None = None
    """The deletion list, one id a line. The default is `deletions/<dataset>.txt`."""
    requests: RequestSource | None = None
    """A table or a query of [deletion requests](forgetting.md#requests-from-a-table), which every
    run reads."""
    max_vanished: float = Field(0.2, ge=0, le=1)
    """The largest share of records that may leave the source in one run without being listed."""
    smallest_class: int = Field(5, ge=1)
    """In a table, a label that fewer subjects have is no class. Groups that rare are pooled."""
    favourable: Text | None = None
    """The favourable class, for the fairness metrics. The default is the rarer one."""
    privileged: dict[Text, Text] = {}
    """The privileged value of each group column. The default is its most common value."""
    sheet: Text | None = None
    """The Excel sheet. Needed when more than one holds the label."""
    header: bool = True
    """`false` if no row holds the names. The columns are then `column_1`, `column_2`, ..."""
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    """The character between fields. The default is to detect it."""
    quotes: bool = True
    """`false` if the file quotes no field, so that a `"` is a character like any other."""
    encoding: Encoding = "utf-8"
    """The text encoding, such as `cp1252` or `utf-16`."""
    decimal: Literal[".", ","] = "."
    """The decimal mark. Unless this or `thousands` is set, the schema gives both."""
    thousands: Literal[",", ".", " ", "'"] | None = None
    """The mark between thousands."""
    date_format: DateFormat | None = None
    """A `strptime` format, such as `%d/%m/%Y`, for dates that are not year-month-day."""
    missing: list[Text] = MISSING
    """What a missing value looks like, besides an empty cell."""
    path_column: Text = "path"
    """In a table of images: the column of paths, which are relative to the table."""
    image_folder: str | None = None
    """In a table of images: the folder that the paths start from, relative to the table."""
    image_size: int = Field(64, ge=8, le=MOST_IMAGE_SIZE)
    """The side of the square that images are scaled and centre-cropped to."""
    channels: Literal[1, 3] = 3
    """1 for grey images, 3 for colour."""
    checksums: bool = True
    """`false` accepts a built-in's files although they differ from the published ones."""
    mirror: str | None = None
    """A URL of a folder to download a built-in's files from."""
    digits: Literal["mnist", "mnist-5k"] = "mnist"
    """The digits that `even-odd` and `cmnist` colour."""
    bias: float | None = Field(None, ge=0, le=1)
    """How often a digit has its class's colour: 0.99 in `even-odd`, 0.98 in `cmnist`."""

    @model_validator(mode="before")
    @classmethod
    def _add_builtin_defaults(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(name := given.get("name"), str):
            if name not in BUILTINS:
                raise WrongKey("name", f'"{name}" is not built in. {suggestion(name, BUILTINS)}')
            return BUILTINS[name].dataset | given
        return given

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        sources = [key for key in _ONLY_FOR if getattr(self, key)]
        if len(sources) != 1:
            raise ValueError("give exactly one of name, table, query and images.")
        inapplicable = set().union(*_ONLY_FOR.values()) - _ONLY_FOR[sources[0]]
        if self.images and not self.has_columns:
            inapplicable |= (_FILE_KEYS - {"subject"}) | {"path_column", "image_folder"}
        if self.builtin and not self.builtin.reader.startswith("coloured"):
            inapplicable |= {"digits", "bias"}
        if self.builtin and "image_size" not in self.builtin.dataset:
            inapplicable.add("image_size")
        for key in sorted(inapplicable & self.model_fields_set):
            raise WrongKey(key, f"does not apply to {self.source}. Remove it.")
        for key in ("images", "test_file"):
            if self.images and is_url(getattr(self, key) or ""):
                raise WrongKey(key, "images are read only from a disk. Copy or mount the bucket.")
        return self

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        _check_database(self.query, self.database)
        if self.has_columns and not self.label:
            raise WrongKey("label", "is required: name the column that holds the class.")
        others = filter(None, [self.id, self.subject, self.split, *self.groups])
        if self.label and self.label.casefold() in map(str.casefold, others):
            raise WrongKey("label", f'"{self.label}" cannot have a second role.')
        if self.requests and self.is_own_source(self.requests):
            raise WrongKey("requests", "is the dataset's own source, so it would erase everybody.")
        if self.split and self.test_file:
            raise WrongKey("test_file", "give either split or test_file, not both.")
        if self.decimal == self.thousands:
            raise WrongKey("thousands", "must differ from the decimal mark.")
        for column in sorted(self.privileged.keys() - set(self.group_columns)):
            hint = suggestion(column, self.group_columns)
            raise WrongKey("privileged", f'"{column}" is not a group column. {hint}')
        for column, cuts in self.bins.items():
            if column not in self.groups:
                raise WrongKey("bins", f'"{column}" is not a group column. Add it to groups.')
            if not cuts or cuts != sorted(set(cuts)):
                raise WrongKey("bins", f'give "{column}" rising cut points, as in [40, 65].')
        for role in ("label", "id", "subject", "split"):
            if (column := getattr(self, role)) in (self.features or ()):
                raise WrongKey("features", f'"{column}" is the {role}. Remove it here.')
        return self

    @property
    def builtin(self) -> Builtin | None:
        return BUILTINS[self.name] if self.name else None

    @property
    def source(self) -> str:
        """What messages call the source."""
        if self.query:  # the query itself is not shown, because it may hold ids
            return f"{self.database} (query {key_of(self.query.split())[:6]})"
        return str(self.name or self.table or self.images)

    def is_own_source(self, requests: RequestSource) -> bool:
        if requests.table:
            own = filter(None, [self.table, self.images, self.test_file])
            return os.path.realpath(requests.table) in map(os.path.realpath, own)
        return (requests.query, requests.database) == (self.query, self.database)

    def list_for(self, name: str) -> str:
        """Return the path of the deletion list. `name` is this dataset's name in the config."""
        return self.deletions or f"deletions/{name}.txt"

    @property
    def is_own_table(self) -> bool:
        return bool(self.table or self.query)

    @property
    def is_table(self) -> bool:
        return self.builtin.is_table if self.builtin else self.is_own_table

    @property
    def has_columns(self) -> bool:
        """Whether the user's source is a table, of values or of image paths."""
        return self.is_own_table or PurePath(self.images or "").suffix.lower() in TABLE_SUFFIXES

    @property
    def has_text(self) -> bool:
        return self.builtin.has_text if self.builtin else "text" in self.types.values()

    @property
    def has_ids(self) -> bool:
        return bool(self.id or self.subject or not self.is_own_table)

    @property
    def group_columns(self) -> list[str]:
        return list(self.builtin.groups if self.builtin else dict.fromkeys(self.groups))
