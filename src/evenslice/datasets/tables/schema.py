"""The schema: each column's role, type and notation, fixed at a table's first reading.

It holds no cell. The config overrides it, and only the user changes it.
"""

import io
import os
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from evenslice.config.base import Section, Text
from evenslice.config.dataset import ColumnType, Dataset, DateFormat, Unit
from evenslice.datasets.formats.names import Names
from evenslice.errors import EvensliceError
from evenslice.store import files

FOLDER = "schemas"
FORMAT_VERSION = 2
ROLES = ("label", "id", "subject", "split")
BY_CONFIG = "the config says so"
_HEADING = """\
# How evenslice reads this table. Keep it with the config, which overrides it.
# Edit it to change a column's role or type, or delete it to have all of them inferred again.
"""


class ColumnSchema(Section):
    role: Literal["feature", "ignored", "label", "id", "subject", "split"]
    # None for a column that had no value to judge by.
    type: ColumnType | None = None
    # Why it is ignored.
    because: str | None = None
    unit: Unit | None = None
    date_format: DateFormat | None = None
    # For codes with leading zeros: a shorter one has lost them.
    code_length: int | None = Field(None, ge=1)
    # For an id or a subject: 32 hexadecimal digits are a UUID, and are stored with its hyphens.
    id_kind: Literal["uuid"] | None = Field(None, exclude_if=lambda kind: kind is None)


class Schema(Section):
    format_version: int = FORMAT_VERSION
    source: str
    missing: list[Text]
    decimal: Literal[".", ","] = "."
    thousands: Literal[",", ".", " ", "'"] | None = None
    # In a table without ids: the columns whose values name a record.
    ids_from: list[Text] | None = None
    columns: dict[Text, ColumnSchema]

    def __eq__(self, other: object) -> bool:
        """pydantic would also compare which of the fields were given."""
        return isinstance(other, Schema) and self.model_dump() == other.model_dump()

    @property
    def types(self) -> dict[str, str]:
        """The type of each feature."""
        return {n: c.type for n, c in self.columns.items() if c.role == "feature" and c.type}

    def moved_to(self, dataset: Dataset) -> "Schema":
        """The same schema, for a copy of the source."""
        return self.model_copy(update={"source": dataset.source})

    def differences(self, other: "Schema") -> list[str]:
        """Describe the columns to which the other schema gives another role or type."""
        ours, theirs = Names(self.columns), Names(other.columns)
        sentences = []
        for name in [*self.columns, *(name for name in other.columns if not ours.find(name))]:
            here = _described(self.columns.get(name))
            there = _described(other.columns.get(theirs.spelling(name)))
            if here != there:
                sentences.append(f'"{name}" is {here}, and would be {there}.')
        return sentences

    def overridden(self, dataset: Dataset) -> "Schema":
        """Apply all that the config says of features, types and notation."""
        spelling, given = Names(self.columns).spelling, dataset.model_fields_set
        units = {spelling(name): unit for name, unit in dataset.units.items()}
        types = dict.fromkeys(units, "number") | {spelling(n): t for n, t in dataset.types.items()}
        ignore = set(map(spelling, dataset.ignore))
        listed = (
            None if dataset.features is None else dict.fromkeys(map(spelling, dataset.features))
        )
        added = (
            name for name in listed or types if name not in self.columns and name not in ignore
        )
        columns = self.columns | {name: ColumnSchema(role="feature") for name in added}
        for name, column in columns.items():
            if column.role in ROLES:
                continue
            kind, update = types.get(name, column.type), dict[str, str | None]()
            if name in ignore or (listed is not None and name not in listed):
                update = {"role": "ignored", "because": column.because or BY_CONFIG}
            elif listed is not None or name in types or column.because == BY_CONFIG:
                is_usable = kind or column.because in {None, BY_CONFIG}
                update = {"role": "feature", "because": None} if is_usable else {}
            if kind == "date" and dataset.date_format:
                update["date_format"] = dataset.date_format
            update |= {"type": kind, "unit": units.get(name, column.unit)}
            columns[name] = column.model_copy(update=update)
        keys = given & {"missing"}
        if given & {"decimal", "thousands"}:
            keys |= {"decimal", "thousands"}
        return self.model_copy(update={"columns": columns} | {k: getattr(dataset, k) for k in keys})


def _described(column: ColumnSchema | None) -> str:
    if column is None or column.role == "ignored":
        return "left out"
    return f"a {column.type}" if column.role == "feature" else f"the {column.role}"


def schema_path(name: str) -> Path:
    return Path(FOLDER, f"{name}.yaml")


def stored_schema(name: str, dataset: Dataset) -> Schema | None:
    """Load a table's schema with the config's overrides. None if there is none yet."""
    path = schema_path(name)
    if not dataset.is_own_table or not path.exists():
        return None
    schema = _load(path, path.read_bytes())
    _check_owner(path, schema, dataset)
    schema = schema.moved_to(dataset).overridden(dataset)
    for column, entry in schema.columns.items():
        if entry.role == "feature" and not entry.type:
            raise EvensliceError(
                f'{path} gives the feature "{column}" no type. Check its name, and set types: '
                f"{{{column}: number}}, category, date or text. "
                f"Or delete {path} to infer every type."
            )
    return schema


def save_schema(name: str, schema: Schema) -> None:
    from ruamel.yaml import YAML  # imported late: a served model is loaded without it

    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.width, yaml.representer.sort_base_mapping_type_on_output = 200, False
    yaml.dump(schema.model_dump(mode="json", exclude_none=True), text)
    files.write_bytes(schema_path(name), (_HEADING + text.getvalue()).encode())


@lru_cache(maxsize=16)
def _load(path: Path, content: bytes) -> Schema:
    from ruamel.yaml import YAML, YAMLError

    remedy = "Correct it, or delete the file to have it inferred again."
    try:
        schema = YAML(typ="safe").load(content)
        if isinstance(schema, dict) and schema.get("format_version", 0) > FORMAT_VERSION:
            raise EvensliceError(f"{path} was written by a newer evenslice. Upgrade to open it.")
        return Schema.model_validate(schema)
    except ValidationError as errors:
        error = errors.errors()[0]
        cause = error.get("ctx", {}).get("error")
        keys = ".".join(map(str, [*error["loc"], *filter(None, [getattr(cause, "key", "")])]))
        what = str(cause or error["msg"]).rstrip(".")
        raise EvensliceError(f"{path}: {keys or 'all of it'}: {what}. {remedy}") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise EvensliceError(f"{where}: not a valid schema. {remedy}") from None


def _check_owner(path: Path, schema: Schema, dataset: Dataset) -> None:
    """Refuse the schema of another table, or one whose roles differ from the config's."""
    remedy = "If it is another table, give the dataset another name."
    is_edited_query = dataset.query and schema.source.startswith(f"{dataset.database} (")
    if not is_edited_query and os.path.realpath(schema.source) != os.path.realpath(dataset.source):
        raise EvensliceError(
            f"{path} is the schema of {schema.source}, and the config names {dataset.source}. "
            f"If the table has moved, change source in {path}. {remedy}"
        )
    spelling = Names(schema.columns).spelling
    named = {role: spelling(name) for role in ROLES if (name := getattr(dataset, role))}
    for role in ROLES:
        holder = next((n for n, column in schema.columns.items() if column.role == role), None)
        # A column with two roles is written under the first.
        is_second = holder is None and named.get(role) in map(named.get, ROLES[: ROLES.index(role)])
        if holder != named.get(role) and not is_second:
            old, new = (f'"{name}"' if name else "none" for name in (holder, named.get(role)))
            raise EvensliceError(
                f"{path} has {old} as the {role}, and the config has {new}. To change the {role}, "
                f"delete {path}; the next run writes it again. {remedy}"
            )
