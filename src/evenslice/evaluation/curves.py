"""Training curves: a shard's loss, step by step through its stages."""

import os
from collections.abc import Iterator

import numpy as np
import pandas as pd

from evenslice.plan.specs import EnsembleEntry
from evenslice.store import paths, tables

MOST_POINTS_A_STAGE = 32


def write_curve(checkpoint: str, previous: str | None, slice_: int, losses: np.ndarray) -> str:
    """Writes a checkpoint's curve, and returns its path.

    The curve includes the earlier stages, because `keep: final` removes their own files.
    """
    spans = np.array_split(losses, min(len(losses), MOST_POINTS_A_STAGE))
    steps, means = np.cumsum([len(span) for span in spans]), [span.mean() for span in spans]
    curve = pd.DataFrame({"slice": slice_, "step": steps, "loss": means})
    if (earlier := _curve_of(previous)) is not None:
        curve = pd.concat([earlier, curve.assign(step=steps + earlier["step"].iloc[-1])])
    tables.write_table(path := paths.beside("curves", checkpoint), curve)
    return path


def has_whole_curve(checkpoint: str | None) -> bool:
    """Whether a stage that resumes from this checkpoint can have a curve. Older ones have none."""
    return checkpoint is None or os.path.exists(paths.beside("curves", checkpoint))


def _curve_of(checkpoint: str | None) -> pd.DataFrame | None:
    is_there = checkpoint and has_whole_curve(checkpoint)
    return tables.read_table(paths.beside("curves", str(checkpoint))) if is_there else None


def curves_of(entry: EnsembleEntry, candidate: int) -> Iterator[pd.DataFrame]:
    """The curve of each of this candidate's shards that trains in steps."""
    for one in entry["checkpoints"]:
        if one["votes"] and one["candidate"] == candidate:
            curve = _curve_of(one["path"])
            if curve is not None:
                where = {"arm": entry["arm"], "repeat": entry["repeat"], "shard": one["shard"]}
                yield curve.assign(**where)[[*where, *curve]]
