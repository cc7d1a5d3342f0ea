"""What holds a new export back: it looks cut or broken, or gives a clearly worse model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.tables.encoding import encoders_of
from evenslice.datasets.tables.notation import folded
from evenslice.errors import EvensliceError, listing
from evenslice.evaluation.gaps import accuracy_gap, auc_gap
from evenslice.forgetting.survivors import Reading
from evenslice.plan.chains import held_out_sample
from evenslice.serving.model import ServedModel
from evenslice.store.hashing import many_among

MOST_COMPARED = 20_000
# With fewer records than this, a large share proves nothing.
FEWEST = 20
# Two models are compared on at most this many records of a class.
MOST_SCORED = 5_000
_SPLIT_BY = ("id", "subject", "split", "test", "test_file", "validation")
_WAY_OUT = "Export it again, or give --allow-worse if that is right."


def check_vanished(
    name: str, dataset: Dataset, last: Reading, stays: np.ndarray, new: Reading
) -> None:
    way = "Export it again, or give --allow-vanished if they are meant to be forgotten."
    allows = f"datasets.{name}.max_vanished allows {dataset.max_vanished:.0%}"
    # Without the same id column, a row has a new id, so only the count can be compared.
    gone, ids = (earlier := int(stays.sum())) - len(new.index), np.empty(0, np.uint64)
    if dataset.id and last.stored.description["settings"].get("id") == dataset.id:
        before = last.values("id_hash", stays & last.outside_the_parts_of(new))
        now = new.values("id_hash", new.outside_the_parts_of(last))
        gone = len(ids := before[~many_among(before, now)])
    if gone > dataset.max_vanished * earlier:
        raise EvensliceError(
            f"{gone:,} of {earlier:,} records have vanished from {dataset.source}, and "
            f"{allows}. {way}"
        )
    # All of a rare class could go within that share.
    for label, count in (
        last.labels_of(pd.Series(ids)).value_counts().items() if gone >= FEWEST else ()
    ):
        if count >= FEWEST and count > dataset.max_vanished * (size := last.label_sizes[label]):
            raise EvensliceError(
                f'{count:,} of the {size:,} records that were "{label}" have vanished from '
                f"{dataset.source}, or lost their label, and {allows}. {way}"
            )


def check_cells(dataset: Dataset, last: Reading, stays: np.ndarray, new: Reading) -> None:
    """The two must be encoded alike."""
    old = _spread_over_classes(last, stays)
    was = last.stored.rows(old, ["id_hash", "label"]).astype({"label": "str"})
    is_read = last.outside_the_parts_of(new)[old]
    now = was["label"].mask(is_read, was["id_hash"].map(new.labels_of(was["id_hash"][is_read])))
    was, now = was["label"][now.notna()], now.dropna()
    for label, changed in (was.map(folded) != now.map(folded)).groupby(was):
        if changed.sum() >= FEWEST and changed.mean() > 1 / 3:
            raise EvensliceError(
                f'{dataset.source}: {changed.mean():.0%} of the records that were "{label}" now '
                f"have another label. {_WAY_OUT}"
            )
    if names := list(_gone_blank(last, old, new)):
        raise EvensliceError(
            f"{dataset.source}: over half of the cells of {listing(names)} have gone blank. "
            + _WAY_OUT
        )


def _spread_over_classes(reading: Reading, stays: np.ndarray | None = None) -> np.ndarray:
    """Positions with contents, as many of each label, so that a sample compares with a whole."""
    labels = reading.stored.frame(["label"])["label"]
    labels = labels if stays is None else labels[stays[: len(labels)]]
    most = max(MOST_COMPARED // max(len(labels.cat.categories), 1), FEWEST)
    chosen = [
        at[np.linspace(0, len(at) - 1, min(most, len(at))).astype(int)]
        for at in map(np.asarray, labels.groupby(labels).groups.values())
    ]
    return np.sort(np.concatenate([np.empty(0, int), *chosen]))


def _gone_blank(last: Reading, old: np.ndarray, new: Reading) -> Iterator[str]:
    if (encoding := new.stored.description["encoding"])["layout"]["kind"] == "table" and len(old):
        encoders = encoders_of(encoding)
        missing = np.array([one.missing_value for one in encoders])
        before, after = (
            (~np.isnan(cells) & (cells != missing)).mean(0)
            for rows in (last.stored.inputs(old), new.stored.inputs(_spread_over_classes(new)))
            for cells in [rows[:, : len(encoders)]]  # the texts' bytes follow
        )
        is_blank = ((before - after) * len(old) >= FEWEST) & (after < before / 2)
        yield from (encoders[at].name for at in np.flatnonzero(is_blank))


def are_comparable(last: Reading, new: Reading) -> bool:
    """Whether a record has the same input, and is in the same split, in both."""

    def marks(reading: Reading) -> object:
        said = reading.stored.description
        settings = Dataset.model_construct(**said["settings"])
        return said.get("encoding"), said.get("seed"), [getattr(settings, k) for k in _SPLIT_BY]

    return marks(last) == marks(new)


def adds_rows(last: Reading, stays: np.ndarray, new: Reading) -> bool:
    """An export that only lacks rows is a deletion, which no model's accuracy may hold up."""
    before = last.values("origin", stays & last.outside_the_parts_of(new))
    now = new.values("origin", new.outside_the_parts_of(last))
    return len(now) > len(before) or not (
        np.array_equal(now, before) or many_among(now, before).all()
    )


def check_model(
    name: str, served: ServedModel, new: ServedModel, last: Reading, stays: np.ndarray
) -> None:
    """On the last accepted export's validation records, as the new one's labels may be wrong."""
    records = last.records(stays)
    seed = last.stored.description["seed"]
    positions = held_out_sample(records.index, "validation", MOST_SCORED, seed)
    inputs, labels = records.inputs(positions), records.index["label"].iloc[positions]
    truth = labels.map(folded).to_numpy()
    (said, risks), (says, new_risks) = (_answers(model, inputs) for model in (served, new))
    for gap in (auc_gap(truth, risks, new_risks), accuracy_gap(truth, said, says)):
        if gap and gap.is_clear:
            raise EvensliceError(
                f"The new export gives a clearly worse model than served/{name}: {gap.measure} of "
                f"{gap.after:.3f} against {gap.before:.3f}, on {len(truth):,} validation records "
                f"of the last accepted export (standard error {gap.error:.3f}). {_WAY_OUT}"
            )


def _answers(model: ServedModel, inputs: np.ndarray) -> tuple[np.ndarray, pd.DataFrame]:
    classes = np.array(list(map(folded, model.classes_)), object)
    predicted, probabilities = model._outcomes(inputs)
    return classes[predicted], pd.DataFrame(probabilities, columns=classes)
