"""Finds photos that are stored under several subjects. Forgetting one subject leaves the copy."""

import numpy as np
import pandas as pd

from evenslice.errors import listing

MOST_NAMED = 5


def copies_remarks(rows: pd.DataFrame, content: np.ndarray) -> list[str]:
    """Warn of copies, given each row's hash. The warning names records, so it is never stored."""
    photos = rows[["id", "subject"]].assign(content=content).drop_duplicates(["subject", "content"])
    shared = photos[photos.duplicated("content", keep=False)]
    if shared.empty:
        return []
    copies = shared.groupby("content", sort=False)["id"].agg(list)
    examples = "; ".join(listing(ids, 3) for ids in copies.iloc[:MOST_NAMED])
    return [
        f"Photos that lie under more than one subject, byte for byte: {len(copies):,} "
        f"({examples}). Forgetting one subject leaves the other's copy, and a copy among the test "
        "records flatters the results. Keep one of each."
    ]
