"""What holds a new export back: it looks cut, or broken, beside the last accepted one."""

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.source import Inputs
from evenslice.datasets.tables.encoding import encoders_of
from evenslice.datasets.tables.notation import folded
from evenslice.errors import EvensliceError, listing
from evenslice.forgetting.survivors import Reading
from evenslice.store.hashing import among, many_among

MOST_COMPARED = 20_000
# With fewer records than this, a large share proves nothing.
FEWEST = 20
_WAY_OUT = "Export it again, or give --allow-worse if that is right."


def check_vanished(
    name: str, dataset: Dataset, last: Reading, stays: np.ndarray, rows: pd.DataFrame
) -> None:
    earlier = last.stored["id_hash"][stays]
    # Without the same id column, a row has a new id, so only the count can be compared.
    gone = len(earlier) - len(rows)
    if dataset.id and last.stored.description["settings"].get("id") == dataset.id:
        gone = int((~many_among(earlier, rows["id_hash"].to_numpy())).sum())
    if gone > dataset.max_vanished * len(earlier):
        raise EvensliceError(
            f"{gone:,} of {len(earlier):,} records have vanished from {dataset.source}, and "
            f"datasets.{name}.max_vanished allows {dataset.max_vanished:.0%}. Export it again, or "
            "give --allow-vanished if they are meant to be forgotten."
        )


def check_cells(
    dataset: Dataset, last: Reading, stays: np.ndarray, rows: pd.DataFrame, inputs: Inputs
) -> None:
    """Compares records that both have, read with the same settings."""
    old = np.flatnonzero(stays)[:: 1 + int(stays.sum()) // MOST_COMPARED]
    hashes, new_hashes = last.stored["id_hash"][old], rows["id_hash"].to_numpy()
    new = np.flatnonzero(among(new_hashes, hashes))
    old = old[pd.Series(range(len(old)), hashes).loc[new_hashes[new]].to_numpy()]

    was = last.stored.frame(["label"])["label"].iloc[old].astype(str).reset_index(drop=True)
    now = rows["label"].iloc[new].astype(str).reset_index(drop=True)
    for label, changed in (was.map(folded) != now.map(folded)).groupby(was):
        if changed.sum() >= FEWEST and changed.mean() > 1 / 3:
            raise EvensliceError(
                f'{dataset.source}: {changed.mean():.0%} of the records that were "{label}" now '
                f"have another label. {_WAY_OUT}"
            )
    if inputs.layout["kind"] == "table":
        encoders = encoders_of(inputs.described())
        missing = np.array([one.missing_value for one in encoders])
        before, after = (
            (~np.isnan(cells) & (cells != missing)).sum(0)
            for cells in (last.stored.inputs(old), inputs.load(new))
        )
        is_blank = (before - after >= FEWEST) & (after < before / 2)
        if names := [encoders[at].name for at in np.flatnonzero(is_blank)]:
            raise EvensliceError(
                f"{dataset.source}: over half of the cells of {listing(names)} have gone blank. "
                + _WAY_OUT
            )
