"""Pins a model from Hugging Face to one revision, and keeps its files in the working folder.

Another revision would change every model that is built on it, and a deletion must not have to wait
for a network. So the hub and its cache are asked only for the first use, and for a lost copy.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from evenslice.errors import EvensliceError
from evenslice.store import files, paths
from evenslice.store.keys import file_digest

PINS = "schemas/pretrained"
COPIES = f"{paths.ARTIFACTS}/_pretrained"
_FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")]


class Pin(BaseModel):
    repository: str
    revision: str = Field(pattern="^[0-9a-f]{40}$")
    sha256: dict[_FileName, str] = Field(min_length=1)

    def copy_of(self, file: str) -> Path:
        return Path(COPIES, self.revision, file)


class NotFetched(Exception):
    """A download failed. The message is the name of the hub's error."""


def pinned_files(name: str) -> dict[str, Path] | None:
    """Return the working folder's copies by file name, or None if the model is not pinned yet."""
    if not _pin_path(name).exists():
        return None
    pin = _read_pin(name)
    for file, sha256 in pin.sha256.items():
        if not pin.copy_of(file).is_file() or file_digest(pin.copy_of(file)) != sha256:
            files.copy(_original(name, pin, file), pin.copy_of(file))
    return {file: pin.copy_of(file) for file in pin.sha256}


def pin_files(name: str, repository: str, fetched: Mapping[str, Path]) -> dict[str, Path]:
    """Pin the revision of the `fetched` files in the hub's cache, and return copies of them."""
    (revision,) = {revision_of(file, path) for file, path in fetched.items()}
    digests = {file: file_digest(path) for file, path in fetched.items()}
    pin = Pin(repository=repository, revision=revision, sha256=digests)
    for file, path in fetched.items():
        files.copy(path, pin.copy_of(file))
    files.write_json(_pin_path(name), pin.model_dump())
    return {file: pin.copy_of(file) for file in fetched}


def share_with(other_folder: str) -> None:
    """Give a scratch working folder this one's pins and copies."""
    for folder in map(Path, (PINS, COPIES)):
        if folder.is_dir():
            link = Path(other_folder, folder)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(folder.absolute())


def fetch(repository: str, file: str, revision: str | None) -> Path | None:
    """Get a file from the hub's cache, or else the hub. None if the repository has no such file."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
    from huggingface_hub.utils import logging

    # The cache also remembers that a file does not exist.
    if (cached := try_to_load_from_cache(repository, file, revision=revision)) is not None:
        return Path(cached) if isinstance(cached, str) else None
    logging.set_verbosity_error()
    try:
        return Path(hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # the hub's errors share no base class with its HTTP client's
        if isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError):
            return None
        raise NotFetched(type(error).__name__) from None


def revision_of(file: str, cached: Path) -> str:
    """Read the revision from a cached file's path: the cache has a folder for each commit."""
    return cached.parents[file.count("/")].name


def _pin_path(name: str) -> Path:
    return Path(PINS, f"{name.replace('/', '--')}.json")


def _read_pin(name: str) -> Pin:
    try:
        with files.reading(_pin_path(name)):
            return Pin.model_validate(files.read_json(_pin_path(name)))
    except files.DamagedFile:
        raise EvensliceError(
            f"{_pin_path(name)} is damaged. Restore it, or delete it to pin {name} again."
        ) from None


def _original(name: str, pin: Pin, file: str) -> Path:
    try:
        found = fetch(pin.repository, file, pin.revision)
        if found and file_digest(found) == pin.sha256[file]:
            return found
        cause = "it has another checksum" if found else "it has no such file"
    except NotFetched as error:
        cause = str(error)
    raise EvensliceError(
        f"{pin.copy_of(file)} is missing or damaged, and that revision of {name} could not be "
        f"fetched from Hugging Face ({cause}). Restore the file, or delete "
        f"{_pin_path(name)} to train with another revision."
    )
