"""From YAML files to `Settings`, or to one error that names the key."""

import reprlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from evenslice.config.base import FolderName, Given, WrongKey
from evenslice.config.dataset import Dataset
from evenslice.config.settings import Settings
from evenslice.errors import EvensliceError

DEFAULT = "config.yaml"
# Where Snakemake's workflow catalogue has it.
IN_CATALOGUE = "config/config.yaml"
MOST_BYTES = 1_000_000
MOST_DEPTH = 30


@dataclass(eq=False)
class _Node:
    """The size and the depth of a YAML value, with its aliases written out."""

    size: int = 1
    depth: int = 1


@dataclass
class Layer:
    """One of the places that a config is merged from, such as a file."""

    name: str
    given: Given
    file: str | Path | None = None


def default_file() -> str:
    return IN_CATALOGUE if Path(IN_CATALOGUE).exists() and not Path(DEFAULT).exists() else DEFAULT


def load_settings(files: Sequence[str | Path] = ()) -> Settings:
    """Read and validate the config. Later files override earlier ones, key by key."""
    layers = read_layers(files)
    return validate(reduce(merge, (layer.given for layer in layers)), layers)


def read_layers(files: Sequence[str | Path]) -> list[Layer]:
    return [Layer(Path(file).name, _read(Path(file)), file) for file in files or [default_file()]]


def read_config(files: Sequence[str | Path]) -> Given:
    return reduce(merge, (_read(Path(file)) for file in files or [default_file()]))


def valid_datasets(files: Sequence[str | Path]) -> dict[str, Dataset]:
    """The config's datasets that are valid, whatever is wrong with the rest of it."""
    with suppress(EvensliceError):
        return datasets_in(read_config(files))
    return {}


def datasets_in(config: Given) -> dict[str, Dataset]:
    given, found = config.get("datasets"), {}
    for name, settings in given.items() if isinstance(given, dict) else ():
        with suppress(ValidationError):
            found[TypeAdapter(FolderName).validate_python(name)] = Dataset.model_validate(settings)
    return found


def validate(given: Any, layers: Sequence[Layer] = ()) -> Settings:
    """Validate a merged config. An error names the key, and the layer that gave its value."""
    try:
        return Settings.model_validate(given)
    except ValidationError as errors:
        error = errors.errors()[0]
        keys = [str(part) for part in error["loc"] if part not in {"[key]", "str"}]
        cause = error.get("ctx", {}).get("error")
        if isinstance(cause, WrongKey):
            keys.append(cause.key)
        if error["type"] == "missing":
            message = "is required."
        elif error["type"] in {"model_type", "dict_type"}:
            message = f"should be keys with values, not {reprlib.repr(error['input'])}."
        else:
            message = (
                str(cause) if cause else f"{error['msg']}; it is {reprlib.repr(error['input'])}."
            )
        where = ".".join(keys)
        raise EvensliceError(f"{_origin(given, layers, where)}: {where}: {message}") from None


def _origin(given: Any, layers: Sequence[Layer], where: str) -> str:
    """Name the last layer that has the value at the path `where`, or as much of it as is given."""
    holding = [(layer.name, layer.given) for layer in layers if layer.given]
    while isinstance(given, dict):
        keys = [key for key in given if f"{where}.".startswith(f"{key}.")]
        if not keys:
            break
        key = max(keys, key=lambda key: len(str(key)))  # a name may hold a dot
        given, where = given[key], where[len(str(key)) + 1 :]
        holding = [(n, one[key]) for n, one in holding if isinstance(one, dict) and key in one]
    if isinstance(given, dict):  # a section, to which several may have added
        names = list(dict.fromkeys(name for name, _ in holding))
    else:
        names = [name for name, value in holding if repr(value) == repr(given)][-1:]
    return " with ".join(names) or ("config" if layers else DEFAULT)


def validate_dataset(given: Given) -> Dataset:
    """Validate settings from the command line, with errors that name no config file."""
    config = {"datasets": {"new": given}, "studies": {"new": {"dataset": "new", "arms": {"a": {}}}}}
    try:
        return validate(config).datasets["new"]
    except EvensliceError as error:
        raise EvensliceError(str(error).partition("datasets.new")[2].lstrip(".: ")) from None


def _read(file: Path) -> Given:
    from ruamel.yaml import YAML  # imported late: a served model is loaded without it
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    try:
        with file.open("rb") as opened:
            text = opened.read(MOST_BYTES + 1)
        _check_size(file, text)
        content = YAML(typ="safe").load(text)
    except FileNotFoundError:
        raise EvensliceError(f"There is no {file} here. Write one with `evenslice init`.") from None
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        raise EvensliceError(f"{file}, line {line}: not valid YAML: {error.problem}.") from None
    except YAMLError:
        raise EvensliceError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, TypeError) as error:  # such as the date 2025-13-01
        raise EvensliceError(f"{file}: not valid YAML: {error}. Put the value in quotes.") from None
    if not isinstance(content, dict):
        raise EvensliceError(f"{file} should hold the keys datasets and studies.")
    return content


def _check_size(file: Path, text: bytes) -> None:
    """Measure the config as it will be once each alias is replaced, without building it."""
    from ruamel.yaml import YAML
    from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, NodeEvent

    if len(text) > MOST_BYTES:
        raise EvensliceError(
            f"{file} is too large. The limit for a config is {MOST_BYTES:,} bytes."
        )
    anchored: dict[str, _Node] = {}
    parents = [_Node()]
    for event in YAML(typ="safe").parse(text):
        if isinstance(event, CollectionEndEvent):
            node = parents.pop()
        elif isinstance(event, AliasEvent):
            node = anchored.get(event.anchor, _Node())
        elif isinstance(event, NodeEvent):
            node = anchored[event.anchor] = _Node(size=1 + len(getattr(event, "value", "")))
        else:
            continue
        where = f"{file}, line {event.start_mark.line + 1}"
        if len(parents) + node.depth > MOST_DEPTH + 1 or node in parents:
            raise EvensliceError(
                f"{where}: the limit for nesting is {MOST_DEPTH} levels. Use fewer."
            )
        if isinstance(event, CollectionStartEvent):
            parents.append(node)
            continue
        parents[-1].size += node.size
        parents[-1].depth = max(parents[-1].depth, node.depth + 1)
        if parents[-1].size > MOST_BYTES:
            raise EvensliceError(
                f"{where}: with its aliases written out, the config passes the limit of "
                f"{MOST_BYTES:,} characters. Use fewer aliases."
            )


def merge(base: Any, update: Any) -> Any:
    if isinstance(base, dict) and isinstance(update, dict):
        return base | {key: merge(base.get(key), value) for key, value in update.items()}
    return update
