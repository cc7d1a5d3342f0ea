"""What a reading stores so that `narrowing` can drop records from it without reading the source."""

from dataclasses import asdict, dataclass
from typing import Any

import PIL

from evenslice.store import numerics

UNLABELLED = "Records left out because they have no label"
SHARED = "Subjects in more than one split, which flatters the results"
# The evidence lies in the file's footer, which every job parses.
MOST_HASHES = 200_000


def current_versions(kind: str) -> list[Any]:
    return [numerics.RECORDS, *([numerics.PIXELS, PIL.__version__] if kind == "image" else [])]


@dataclass
class Evidence:
    versions: list[Any]
    # See `Inputs.witnesses`.
    witnesses: dict[str, list[int]]
    # The notes that remain true while the witnesses remain among the training rows.
    notes: list[str]
    # For each note that ends in a count: the subject hash of each row or cell that it counts.
    counted: dict[str, list[int]]
    shares_subjects: bool

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
