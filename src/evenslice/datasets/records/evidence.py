"""What a reading stores so that `narrowing` can drop records from it without reading the source."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import PIL

from evenslice.datasets.source import Inputs, Source
from evenslice.store import numerics
from evenslice.store.hashing import hash_texts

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

    @classmethod
    def of(
        cls,
        source: Source,
        inputs: Inputs,
        alive: np.ndarray,
        counted: dict[str, np.ndarray],
        notes: list[str],
        shared: int,
    ) -> "Evidence | None":
        """None if a later deletion will have to read the source again."""
        subjects, former = source.rows["subject"], source.former_subjects
        if source.select or inputs.witnesses is None:
            return None
        if former is not None and (former != subjects)[alive].any():
            return None
        if sum(map(len, counted.values())) + sum(map(len, inputs.witnesses.values())) > MOST_HASHES:
            return None
        hashes = {
            what: np.sort(hash_texts(subjects.iloc[rows])).tolist()
            for what, rows in counted.items()
            if len(rows)
        }
        versions = current_versions(inputs.layout["kind"])
        return cls(versions, inputs.witnesses, notes, hashes, shared > 0)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
