"""Deletion lists, and the ledger that notices when one loses an id or changes its meaning."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self
from unicodedata import normalize

from evenslice.config.dataset import Dataset
from evenslice.config.settings import Settings
from evenslice.errors import EvensliceError, listing
from evenslice.store import files, paths


def read_ids(path: str | Path) -> list[str]:
    """One id a line; a missing file is an empty list."""
    try:
        text = Path(path).read_text("utf-8-sig") if Path(path).exists() else ""
        if "\0" in text:
            raise UnicodeError
    except UnicodeError:
        raise EvensliceError(
            f"{path} is not UTF-8 text. Save it as UTF-8, one id a line."
        ) from None
    return tidy_ids(text.split("\n"))


def tidy_ids(ids: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, (normalize("NFC", text).strip() for text in ids))))


def add_ids(path: str, ids: list[str]) -> None:
    # Resolved, so that a list which is a link to a shared file stays one.
    lines = tidy_ids([*read_ids(path), *ids])
    files.write_bytes(Path(path).resolve(), "".join(f"{line}\n" for line in lines).encode())


def source_of(dataset: Dataset) -> str:
    return dataset.name or os.path.relpath(dataset.source)


def listed_column(dataset: Dataset) -> str:
    """What the ids on a dataset's list name."""
    if dataset.subject or dataset.id:
        return f'column "{dataset.subject or dataset.id}"'
    return "the records' own names" if dataset.has_ids else "no column"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass
class Ledger:
    """Every id that was accepted for a dataset, and the requests that have no receipt yet."""

    dataset: str
    source: str = ""
    column: str = ""
    ids: list[str] = field(default_factory=list)
    requests: list[dict[str, Any]] = field(default_factory=list)
    # What erasure found, kept here until the retraining is done too.
    erasure: dict[str, Any] = field(default_factory=dict)
    receipts: int = 0

    @staticmethod
    def path_of(dataset: str) -> Path:
        return Path(paths.RECEIPTS, dataset, ".ledger")

    @classmethod
    def load(cls, dataset: str) -> Self:
        if not cls.path_of(dataset).exists():
            return cls(dataset)
        stored = files.read_json(cls.path_of(dataset))
        del stored["format_version"]
        stored["dataset"] = dataset
        return cls(**stored)

    @classmethod
    def load_all(cls) -> list[Self]:
        return [cls.load(path.parent.name) for path in Path().glob(str(cls.path_of("*")))]

    def save(self) -> None:
        files.write_json(self.path_of(self.dataset), asdict(self))

    def open_request(self, cause: str, ids: list[str], **more: Any) -> None:
        self.receipts += 1
        self.requests.append(
            {"number": self.receipts, "cause": cause, "ids": ids, "requested": now(), **more}
        )

    def concerns(self, name: str, dataset: Dataset) -> bool:
        """A dataset that was renamed, or is declared twice, still has the same source."""
        return self.dataset == name or self.source == source_of(dataset)


def check_list(settings: Settings, name: str, adding: Sequence[str] = ()) -> list[str]:
    """A dataset's deletion list, unless using it could bring a record back."""
    dataset, path = settings.datasets[name], settings.deletion_list(name)
    listed = tidy_ids([*read_ids(path), *adding])
    for ledger in Ledger.load_all():
        if not ledger.ids or not ledger.concerns(name, dataset):
            continue
        if ledger.column != listed_column(dataset):
            raise EvensliceError(
                f"datasets.{name}: records were forgotten by {ledger.column}, but id and subject "
                f"now name {listed_column(dataset)}, which could bring them back. Restore the "
                f"setting, or rewrite {path} in the new ids. "
                f"If you mean it, run `evenslice accept-list {name}`."
            )
        if lost := sorted(set(ledger.ids) - set(listed)):
            remedy = (
                "Restore the list"
                if ledger.dataset == name
                else f'This source was read as the dataset "{ledger.dataset}": copy its list there'
            )
            raise EvensliceError(
                f"The deletion list {path} lacks {listing(lost)}, forgotten earlier, which would "
                f"bring those records back. {remedy}; {Ledger.path_of(ledger.dataset)} has every "
                f"id. To let the records back in, run `evenslice accept-list {name}`."
            )
    if listed:
        require_ids(name, dataset)
    return listed


def require_ids(name: str, dataset: Dataset) -> None:
    if not dataset.has_ids:
        raise EvensliceError(
            f"datasets.{name}: forgetting needs an id column, because an edited row would come "
            f"back. Add a column of unique ids to {dataset.source}, name it with id: <column>, "
            "and run again."
        )


def accept_requests(settings: Settings, name: str) -> bool:
    """Enter the list's new ids in the ledger. Returns whether there were any."""
    ledger, listed = Ledger.load(name), check_list(settings, name)
    known = set(ledger.ids)
    if new := [entry for entry in listed if entry not in known]:
        ledger.open_request("deletion list", new)
    if listed and (new or ledger.source != source_of(settings.datasets[name])):
        adopt(ledger, settings.datasets[name], listed)
    return bool(new)


def adopt(ledger: Ledger, dataset: Dataset, ids: list[str]) -> None:
    ledger.source, ledger.column, ledger.ids = source_of(dataset), listed_column(dataset), ids
    ledger.save()
