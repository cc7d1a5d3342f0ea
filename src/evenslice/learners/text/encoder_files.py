"""Finds a sentence encoder's files, in a local folder or on Hugging Face, and reads its settings.

Only these few files are ever read. None of them is a pickle or code.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from evenslice.datasets import pretrained
from evenslice.errors import EvensliceError, listing
from evenslice.store.keys import key_of

Pooling = Literal["mean", "cls"]
CONFIG, WEIGHTS, TOKENIZER = "config.json", "model.safetensors", "tokenizer.json"
REQUIRED = (CONFIG, WEIGHTS, TOKENIZER)
_MODULES, _POOLING = "modules.json", "1_Pooling/config.json"
_SENTENCES, _TOKENS = "sentence_bert_config.json", "tokenizer_config.json"
OPTIONAL = (_MODULES, _POOLING, _SENTENCES, _TOKENS)
LIBRARIES = ("tokenizers", "torch", "transformers")
MOST_TOKENS = 512
MOST_WIDTH = 4_096
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_KNOWN_MODULES = ("Transformer", "Pooling", "Normalize")
_POOLINGS: dict[str, Pooling] = {
    "mean": "mean",
    "mean_tokens": "mean",
    "cls": "cls",
    "cls_token": "cls",
}

# By name: each file's content.
Files = Mapping[str, bytes]


class FoundEncoder(TypedDict):
    # By name: each file's path.
    paths: dict[str, str]
    sha256: str
    width: int
    libraries: dict[str, str]


@dataclass(frozen=True)
class EncoderSettings:
    width: int
    most_tokens: int
    pooling: Pooling
    lower_case: bool


def find_encoder(name: str) -> FoundEncoder:
    """Use the folder of that name if there is one, and else the model on Hugging Face."""
    libraries = library_versions()
    paths = _in_folder(name) if Path(name).is_dir() else _on_hub(name)
    files = _checked_files(name, paths)
    width = settings_in(files, name).width
    return FoundEncoder(paths=paths, sha256=_digest(files), width=width, libraries=libraries)


def _checked_files(name: str, paths: Mapping[str, str | Path]) -> Files:
    if lacking := [file for file in REQUIRED if file not in paths]:
        raise EvensliceError(
            f"model.encoder: {name} lacks {listing(lacking)}. Load it with transformers, and give "
            "the folder into which save_pretrained has written its model and its tokenizer."
        )
    return {file: Path(path).read_bytes() for file, path in paths.items()}


def read_files(found: FoundEncoder) -> dict[str, bytes]:
    files = {file: Path(path).read_bytes() for file, path in found["paths"].items()}
    if _digest(files) != found["sha256"]:
        raise EvensliceError(
            f"The encoder in {Path(found['paths'][CONFIG]).parent} has changed. Restore it, or "
            "run `evenslice run` to train with it as it now is."
        )
    return files


def library_versions() -> dict[str, str]:
    try:
        return {library: version(library) for library in LIBRARIES}
    except PackageNotFoundError as error:
        raise EvensliceError(
            f"model.encoder needs {error.name}. Install evenslice with its extra `text`, as in "
            "`pip install '.[text]'`."
        ) from None


def settings_in(files: Files, name: str) -> EncoderSettings:
    """Read the settings as sentence-transformers stores them. By default, tokens are averaged."""
    try:
        config, pooling, sentences, tokens = (
            json.loads(files.get(file, b"{}")) for file in (CONFIG, _POOLING, _SENTENCES, _TOKENS)
        )
        modules = [one["type"].rpartition(".")[2] for one in json.loads(files.get(_MODULES, b"[]"))]
        flags = (key.removeprefix("pooling_mode_") for key in pooling if pooling[key] is True)
        modes = pooling.get("pooling_mode") or [f for f in flags if f != "include_prompt"] or "mean"
        mode = modes if isinstance(modes, str) else " and ".join(modes)
        width = int(config.get("hidden_size") or config["dim"])
        limits = [
            sentences.get("max_seq_length") or tokens.get("model_max_length"),
            config.get("max_position_embeddings"),
        ]
        most_tokens = int(min([MOST_TOKENS, *filter(None, limits)]))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise EvensliceError(
            f"model.encoder: the JSON files of {name} do not describe a sentence encoder. Try "
            "sentence-transformers/all-MiniLM-L6-v2."
        ) from None
    unknown = [f"a {kind} module" for kind in modules if kind not in _KNOWN_MODULES]
    if mode not in _POOLINGS:
        unknown.append(f"{mode} pooling")
    if width > MOST_WIDTH:
        unknown.append(f"{width:,} dimensions")
    if unknown:
        raise EvensliceError(
            f"model.encoder: {name} has {unknown[0]}. Choose a transformer of at most "
            f"{MOST_WIDTH:,} dimensions that takes the mean of its tokens, or the first one."
        )
    return EncoderSettings(
        width, most_tokens, _POOLINGS[mode], bool(sentences.get("do_lower_case"))
    )


def _digest(files: Files) -> str:
    return key_of({file: hashlib.sha256(content).hexdigest() for file, content in files.items()})


def _in_folder(folder: str) -> dict[str, str]:
    paths = {file: Path(folder, file) for file in (*REQUIRED, *OPTIONAL)}
    return {file: str(path) for file, path in paths.items() if path.is_file()}


def _on_hub(name: str) -> dict[str, str]:
    if not _REPOSITORY.fullmatch(name):
        raise EvensliceError(
            f"model.encoder: {name} is not a folder. A name on Hugging Face has its owner in "
            "front, as in sentence-transformers/all-MiniLM-L6-v2."
        )
    copies = pretrained.pinned_files(name) or _pin(name)
    return {file: str(path) for file, path in copies.items()}


def _pin(name: str) -> dict[str, Path]:
    fetched: dict[str, Path] = {}
    revision = None
    for file in (*REQUIRED, *OPTIONAL):
        try:
            path = pretrained.fetch(name, file, revision)
        except pretrained.NotFetched as error:
            raise EvensliceError(
                f"model.encoder: {name} is not a folder, and its {file} could not be fetched "
                f"from Hugging Face ({error}). Check the name. Without a network, give a folder."
            ) from None
        if path:
            fetched[file], revision = path, pretrained.revision_of(file, path)
    settings_in(_checked_files(name, fetched), name)  # an encoder that is refused gets no pin
    return pretrained.pin_files(name, name, fetched)
