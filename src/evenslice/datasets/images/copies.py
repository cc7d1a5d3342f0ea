"""Finds photos that are stored under more than one subject, which forgetting one would leave."""

import numpy as np
import pandas as pd

from evenslice.errors import listing

MOST_NAMED = 5


def copies_remarks(rows: pd.DataFrame, content: np.ndarray) -> list[str]:
    """For the terminal only, since they name records. `content` has a hash for each row."""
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
