"""What holds a new export back: it looks cut or broken, or gives a clearly worse model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.tables.encoding import encoders_of
from evenslice.datasets.tables.notation import folded
from evenslice.errors import listing
from evenslice.evaluation.gaps import accuracy_gap, auc_gap
from evenslice.exports.change import Change
from evenslice.exports.verdicts import FailedCheck
from evenslice.forgetting.reading import Reading
from evenslice.forgetting.survivors import Survivors
from evenslice.journal.events import Waiver
from evenslice.journal.history import History
from evenslice.plan.chains import held_out_sample
from evenslice.serving.model import ServedModel

MOST_COMPARED = 20_000
# With fewer records than this, a large share proves nothing.
FEWEST = 20
# Two models are compared on at most this many records of a class.
MOST_SCORED = 5_000
_SPLIT_BY = ("id", "subject", "split", "test", "test_file", "validation")
_WAY_OUT = "Export it again, or give --allow-worse if that is right."


def check_vanished(name: str, dataset: Dataset, change: Change) -> None:
    way = "Export it again, or give --allow-vanished if they are meant to be forgotten."
    allows = f"datasets.{name}.max_vanished allows {dataset.max_vanished:.0%}"
    # Without the same id column, a row has a new id, so only the count can be compared.
    last, earlier = change.last, int(change.before.stays.sum())
    gone, ids = earlier - len(change.new.index), pd.Series(dtype=np.uint64)
    if dataset.id and change.keeps("id"):
        gone = len(ids := last.index.rows(change.lost("id_hash"), ["id_hash"])["id_hash"])
    if gone > dataset.max_vanished * earlier:
        raise FailedCheck(
            f"{gone:,} of {earlier:,} records have vanished from {dataset.source}, and "
            f"{allows}. {way}",
            "vanished",
        )
    # All of a rare class could go within that share.
    for label, count in last.labels_of(ids).value_counts().items() if gone >= FEWEST else ():
        if count >= FEWEST and count > dataset.max_vanished * (size := last.label_sizes[label]):
            raise FailedCheck(
                f'{count:,} of the {size:,} records that were "{label}" have vanished from '
                f"{dataset.source}, or lost their label, and {allows}. {way}",
                "vanished",
            )


def check_not_held(history: History, name: str, export: str | None, waiver: Waiver) -> None:
    """For a check that cannot be made, as after a change of settings: its last verdict stands."""
    last = history.last_export.get(name)
    if last and (last.export, last.outcome, last.needs_waiver) == (export, "held", waiver):
        raise FailedCheck(
            f"This export of {history.datasets[name].source} was held back, and there is nothing "
            f"left to check it against. Export it again, or give --allow-{waiver} if it is right.",
            waiver,
        )


def check_cells(dataset: Dataset, change: Change) -> None:
    """The two must be encoded alike."""
    last, new = change.last, change.new
    old = _spread_over_classes(last, change.before.stays)
    was = last.stored.rows(old, ["id_hash", "label"]).astype({"label": "str"})
    is_read = change.old_rows[old]
    now = was["label"].mask(is_read, was["id_hash"].map(new.labels_of(was["id_hash"][is_read])))
    was, now = was["label"][now.notna()], now.dropna()
    for label, changed in (was.map(folded) != now.map(folded)).groupby(was):
        if changed.sum() >= FEWEST and changed.mean() > 1 / 3:
            raise FailedCheck(
                f'{dataset.source}: {changed.mean():.0%} of the records that were "{label}" now '
                f"have another label. {_WAY_OUT}",
                "worse",
            )
    if names := list(_gone_blank(last, old, new)):
        raise FailedCheck(
            f"{dataset.source}: over half of the cells of {listing(names)} have gone blank. "
            + _WAY_OUT,
            "worse",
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
        before, after = (
            np.array([1 - one.is_missing(rows[:, at]).mean() for at, one in enumerate(encoders)])
            for rows in (last.stored.inputs(old), new.stored.inputs(_spread_over_classes(new)))
        )
        is_blank = ((before - after) * len(old) >= FEWEST) & (after < before / 2)
        yield from (encoders[at].name for at in np.flatnonzero(is_blank))


def are_comparable(change: Change) -> bool:
    """Whether a record has the same input, and is in the same split, in both."""

    def marks(reading: Reading) -> object:
        settings = Dataset.model_construct(**reading.said.settings)
        encoding = reading.stored.description.get("encoding")
        return encoding, reading.said.seed, [getattr(settings, key) for key in _SPLIT_BY]

    return marks(change.last) == marks(change.new)


def check_model(name: str, served: ServedModel, new: ServedModel, last: Survivors) -> None:
    """On the last accepted export's validation records, as the new one's labels may be wrong."""
    records, seed = last.records(), last.reading.said.seed
    positions = held_out_sample(records.index, "validation", MOST_SCORED, seed)
    inputs, labels = records.inputs(positions), records.index["label"].iloc[positions]
    truth = labels.map(folded).to_numpy()
    (said, risks), (says, new_risks) = (_answers(model, inputs) for model in (served, new))
    for gap in (auc_gap(truth, risks, new_risks), accuracy_gap(truth, said, says)):
        if gap and gap.is_clear:
            raise FailedCheck(
                f"The new export gives a clearly worse model than served/{name}: {gap.measure} of "
                f"{gap.after:.3f} against {gap.before:.3f}, on {len(truth):,} validation records "
                f"of the last accepted export (standard error {gap.error:.3f}). {_WAY_OUT}",
                "worse",
            )


def _answers(model: ServedModel, inputs: np.ndarray) -> tuple[np.ndarray, pd.DataFrame]:
    classes = np.array(list(map(folded, model.classes_)), object)
    predicted, probabilities = model._outcomes(inputs)
    return classes[predicted], pd.DataFrame(probabilities, columns=classes)
