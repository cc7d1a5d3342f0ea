"""New records to predict, read a batch at a time and encoded as the training records were."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evenslice.config.dataset import Dataset
from evenslice.datasets.source import Encoding
from evenslice.datasets.tables.seen import Seen
from evenslice.datasets.tables.unlabelled import Batch, table_batches


def read_unlabelled(
    source: Path | Any,
    settings: Dataset,
    description: Encoding,
    seen: Seen | None = None,
    skip_bad: bool = False,
    needs_ids: bool = False,
) -> Iterator[Batch]:
    """Read and encode a path, a place in a bucket, a data frame, or the query of a `Dataset`.

    It warns of values unlike those `seen` in training. A bad record is an error, unless `skip_bad`
    is set. A table without the id column has its rows numbered, unless `needs_ids` is set.
    """
    if description["layout"]["kind"] == "table":
        return table_batches(source, settings, description, seen or {}, skip_bad, needs_ids)
    # Imported late, because a model of a table is served without Pillow.
    from evenslice.datasets.images.unlabelled import image_batches

    return image_batches(source, settings, description, skip_bad)
