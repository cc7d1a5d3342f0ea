"""Banking77: customers' questions to a bank, by what they ask for."""

import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.builtin.census import frame_source
from evenslice.datasets.builtin.downloads import checked_files
from evenslice.datasets.source import Source


def read_banking77(settings: Dataset, seed: int) -> Source:
    parts = []
    for split, path in zip(["train", "test"], checked_files(settings), strict=True):
        part = pd.read_csv(path, dtype="str", keep_default_na=False)[["text", "category"]]
        ids = [f"{split}-{index:05d}" for index in range(len(part))]
        parts.append(part.assign(id=ids, split=split))
    cells = pd.concat(parts, ignore_index=True)
    roles = Dataset(table="banking77", label="category", id="id", types={"text": "text"})
    source = frame_source(cells.drop(columns="split"), roles)
    source.rows["split"] = cells["split"]
    return source
