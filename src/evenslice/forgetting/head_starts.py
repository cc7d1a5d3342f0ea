"""Before an artifact is erased, saves what its successor can use of it.

That is a tally's sums without the departed records, or the survivors' cached features. Either gives
the same bytes as computing afresh, so a failure here costs only time.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy

from evenslice.datasets.records import storage
from evenslice.datasets.records.storage import Stored
from evenslice.errors import EvensliceError
from evenslice.learners import learner_named
from evenslice.learners.interface import HeadStart
from evenslice.learners.text.embeddings import Embeddings
from evenslice.plan import rows
from evenslice.plan.specs import TrainingSpec
from evenslice.plan.tasks import Plan, read_spec
from evenslice.store import checksums, files, paths
from evenslice.store.hashing import among, many_among, mix


def prepare(key: str, plan: Plan, earlier: dict[str, Plan], barred: np.ndarray) -> None:
    """`earlier` has the stored plans by key, and `barred` the hashes of forgotten subjects."""
    made = (
        (os.path.getmtime(path), str(task.family), old_key, path)
        for old_key, old in earlier.items()
        for output, task in old.tasks.items()
        if task.family and os.path.exists(path := _what_there_is_of(output))
    )
    newest = {(paths.dataset_of(p), family): (k, p) for _, family, k, p in sorted(made)}
    for path, task in plan.outstanding().items():
        source = newest.get((paths.dataset_of(path), str(task.family)))
        start = paths.beside("starts", path)
        if source and not checksums.is_intact(start) and checksums.is_intact(source[1]):
            with suppress(EvensliceError, OSError), files.reading(source[1]):
                if "encoder" in (spec := read_spec(key, path)):
                    start = _keep_embeddings(source[1], spec["records"], path)
                elif paths.kind_of(path) == "features":
                    start = _keep_features(source[1], spec["records"], path)
                else:
                    _subtract(source[1], read_spec(*source), spec, barred, start)
                checksums.write(start)


def _what_there_is_of(output: str) -> str:
    """An artifact may be erased before it was ever made. Its head start is then passed on."""
    return output if os.path.exists(output) else paths.beside("starts", output)


def _keep_embeddings(old: str, records: str, output: str) -> str:
    """With no new text, this is the output itself, and so a deletion never loads the encoder."""
    known, stored = Embeddings.stored_in(Stored.open(old)), Stored.open(records)
    path = output if known.knows(stored) else paths.beside("starts", output)
    known.write(path, stored)
    return path


def _keep_features(features: str, records: str, output: str) -> str:
    """With no new image, this is the output itself, and so a deletion never imports torch."""
    old, stored = Stored.open(features), Stored.open(records)
    if many_among(stored["content"], old["content"]).all():
        load = storage.reusing(old, stored["content"], stored.inputs)
        storage.write_inputs(output, stored.frame(["content"]), old.description, load)
        return output
    start = paths.beside("starts", output)
    old.copy_to(start, many_among(old["content"], stored["content"]), old.description)
    return start


def _subtract(
    model: str, old: TrainingSpec, new: TrainingSpec, barred: np.ndarray, start: str
) -> None:
    """The old rows must reproduce the old key, so that nothing is subtracted twice."""
    if not all(map(checksums.is_intact, {old["records"], old["inputs"], old["assignments"]})):
        raise files.DamagedFile(model)
    before, after = (
        rows.checked_index(s["records"], rows.training_positions(s), s["rows_digest"], s["grouped"])
        for s in (old, new)
    )
    if paths.kind_of(model) == "starts":
        earlier = _read_sums(model)
        checkpoint, before = earlier.checkpoint, before.iloc[_others(len(before), earlier.missing)]
    else:
        checkpoint = Path(model).read_bytes()
    had, has = _identities([before, after])
    leaves, missing = among(before["subject_hash"].to_numpy(), barred), np.empty(0, np.int64)
    if not np.array_equal(had[~leaves], has):
        leaves, missing = ~many_among(had, has), np.flatnonzero(~many_among(has, had))
    departed = rows.as_rows(before[leaves], old, old["recipe"]["classes"])
    sums = learner_named(old["learner"]).without(checkpoint, departed)
    arrays: dict[str, np.ndarray] = {"sums": np.frombuffer(sums, np.uint8), "missing": missing}
    files.write_bytes(start, safetensors.numpy.save(arrays))


def _identities(indexes: Iterable[pd.DataFrame]) -> list[np.ndarray]:
    return [mix(one["digest"].to_numpy()) ^ one["group"].to_numpy() for one in indexes]


def _others(count: int, positions: np.ndarray) -> np.ndarray:
    return np.delete(np.arange(count), positions)


def sums_for(checkpoint: str) -> HeadStart | None:
    start = paths.beside("starts", checkpoint)
    return _read_sums(start) if checksums.is_intact(start) else None


def _read_sums(start: str) -> HeadStart:
    arrays = safetensors.numpy.load_file(start)
    return HeadStart(arrays["sums"].tobytes(), arrays["missing"])


def features_for(features: str) -> Stored | None:
    start = paths.beside("starts", features)
    return Stored.open(start) if checksums.is_intact(start) else None
