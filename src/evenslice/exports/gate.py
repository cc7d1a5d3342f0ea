"""What holds a new export back: it looks cut or broken, or gives a clearly worse model."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.records.sampling import HELD_OUT
from evenslice.datasets.records.selection import Records
from evenslice.datasets.tables.encoding import encoders_of
from evenslice.datasets.tables.notation import folded
from evenslice.errors import listing
from evenslice.evaluation.gaps import ALL, Answers, Gap
from evenslice.evaluation.quality import rows_in
from evenslice.evaluation.regression import Evidence, Finding, compare
from evenslice.evaluation.served import Night
from evenslice.exports.change import Change
from evenslice.exports.verdicts import FailedCheck
from evenslice.forgetting.snapshot import Snapshot
from evenslice.journal.events import Waiver
from evenslice.journal.history import History
from evenslice.plan.chains import held_out_sample
from evenslice.serving.model import ServedModel

MOST_COMPARED = 20_000
# With fewer records than this, a large share proves nothing.
FEWEST = 20
# The share of a rarer class that may go over to other labels in one export, net of those that join
# it, and the standard errors by which a larger loss must be beyond chance.
MOST_NET_LOSS, STANDARD_ERRORS = 0.05, 3
_SPLIT_BY = ("id", "subject", "split", "test", "test_file", "validation")
_WAY_OUT = "Export it again, or give --allow-worse if that is right."


def check_vanished(name: str, dataset: Dataset, change: Change) -> None:
    way = (
        "An export must hold all rows, and not only the new ones. Export it again, or give "
        "--allow-vanished if the missing rows are meant to be forgotten."
    )
    allows = f"datasets.{name}.max_vanished allows {dataset.max_vanished:.0%}"
    # Without the same id column, a row has a new id, so only the count can be compared.
    last, earlier = change.last, len(change.before.index)
    gone, ids = earlier - len(change.new.index), np.empty(0, np.uint64)
    if dataset.id and change.keeps("id"):
        gone = len(ids := change.lost("id_hash")["id_hash"].to_numpy())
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
    """Raises if this export failed a check that cannot be made again, as after new settings."""
    last = history.last_export.get(name)
    if last and (last.export, last.outcome, last.needs_waiver) == (export, "held", waiver):
        raise FailedCheck(
            f"This export of {history.datasets[name].source} was held back, and there is nothing "
            f"left to check it against. Export it again, or give --allow-{waiver} if it is right.",
            waiver,
        )


def check_cells(dataset: Dataset, change: Change) -> str | None:
    """Raises if a feature has gone blank, and returns why the labels are in doubt, if they are.

    Many changed labels are either a fault or the repair of one, and only a model can tell which.
    The two exports must be encoded alike.
    """
    last, new = change.last, change.new
    old = _spread_over_classes(last, change.before.stays)
    if names := list(_gone_blank(last, old, new)):
        raise FailedCheck(
            f"{dataset.source}: over half of the cells of {listing(names)} have gone blank. "
            + _WAY_OUT,
            "worse",
        )
    was = last.stored.rows(old, ["id_hash", "label"]).astype({"label": "str"})
    is_read = change.is_read_again(old)
    new_labels = new.labels_of(was["id_hash"].to_numpy()[is_read])
    now = was["label"].mask(is_read, was["id_hash"].map(new_labels))
    doubt = doubt_about_labels(was["label"][now.notna()], now.dropna(), last.label_sizes)
    return f"{dataset.source}: {doubt} {_WAY_OUT}" if doubt else None


def doubt_about_labels(was: pd.Series, now: pd.Series, class_sizes: pd.Series) -> str | None:
    """`was` and `now` are the labels of the same records, which may be a sample of each class."""
    plain = {label: folded(label) for label in {*was.unique(), *now.unique()}}
    was_class, now_class = was.map(plain), now.map(plain)
    is_changed = was_class != now_class
    for label, changed in is_changed.groupby(was):
        if changed.sum() >= FEWEST and changed.mean() > 1 / 3:
            return (
                f'{changed.mean():.0%} of the records that were "{label}" now have another label.'
            )
    if not is_changed.any():
        return None
    # A model's figures hardly show that a rare class is losing its labels, because few validation
    # records have them. The commonest class may shrink: that is how late outcomes arrive.
    weights = was.map(class_sizes / was.value_counts()).astype(float)
    sizes = weights.groupby(was_class).sum()
    for label, size in sizes.drop(sizes.idxmax()).items():
        left = weights[is_changed & (was_class == label)]
        joined = weights[is_changed & (now_class == label)]
        loss, error = left.sum() - joined.sum(), np.sqrt((left**2).sum() + (joined**2).sum())
        if loss >= MOST_NET_LOSS * size and loss > STANDARD_ERRORS * error:
            spelling = was[was_class == label].iloc[0]
            return (
                f'the class "{spelling}" has shrunk by {loss / size:.0%}, because its records now '
                "have another label."
            )
    return None


def _spread_over_classes(snapshot: Snapshot, stays: np.ndarray | None = None) -> np.ndarray:
    """The positions of up to equally many stored records of each label.

    That makes a snapshot which is a sample comparable with one that is not.
    """
    labels = snapshot.stored.frame(["label"])["label"]
    labels = labels if stays is None else labels[stays]
    most = max(MOST_COMPARED // max(len(labels.cat.categories), 1), FEWEST)
    chosen = [
        at[np.linspace(0, len(at) - 1, min(most, len(at))).astype(int)]
        for at in map(np.asarray, labels.groupby(labels).groups.values())
    ]
    return np.sort(np.concatenate([np.empty(0, int), *chosen]))


def _gone_blank(last: Snapshot, old: np.ndarray, new: Snapshot) -> Iterator[str]:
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

    def marks(snapshot: Snapshot) -> object:
        settings = Dataset.model_construct(**snapshot.provenance.settings)
        encoding = snapshot.stored.description.get("encoding")
        return encoding, snapshot.provenance.seed, [getattr(settings, key) for key in _SPLIT_BY]

    return marks(change.last) == marks(change.new)


def compare_models(
    served: ServedModel,
    new: ServedModel,
    last: Records,
    export: Records,
    nights: Sequence[Night],
    seed: int,
) -> Finding:
    """`last` are the survivors of the last accepted export, and `export` the new one's records."""
    scorers = _Scorer(served), _Scorer(new)
    served_on_last, new_on_last = _answers(scorers, last, seed)
    served_on_new, new_on_new = _answers(scorers, export, seed)
    answers = served_on_last, new_on_last, served_on_new, new_on_new
    return compare(Evidence(*answers, new.version, rows_in(export), nights))


def refusal_for(name: str, gap: Gap) -> str:
    among = "" if gap.among == ALL else f" for the group {listing([gap.among])}"
    figures = f"{gap.measure} of {gap.after:.3f} against {gap.before:.3f}{among}"
    where = "on the validation records of the last accepted export"
    if not gap.is_paired:
        where = "each on its own export's validation records"
    than = f"served/{name} had from {gap.since} on" if gap.since else f"served/{name}"
    return (
        f"The new export gives a clearly worse model than {than}: {figures}, {where} "
        f"(standard error {gap.error:.3f}). {_WAY_OUT}"
    )


class _Scorer:
    """Remembers a model's answers, since two exports share most of their records."""

    def __init__(self, model: ServedModel) -> None:
        self.model, self.classes = model, np.array(list(map(folded, model.classes_)), object)
        self.digests = np.empty(0, np.uint64)
        self.predicted, self.probabilities = np.empty(0, int), np.empty((0, len(self.classes)))

    def score(self, records: Records, positions: np.ndarray) -> tuple[np.ndarray, pd.DataFrame]:
        digests = records.index["digest"].to_numpy()[positions]
        if (is_new := ~np.isin(digests, self.digests)).any():
            inputs = records.inputs(positions[is_new])
            predicted, probabilities = self.model.predict_encoded(inputs)
            self.digests = np.concatenate([self.digests, digests[is_new]])
            self.predicted = np.concatenate([self.predicted, predicted])
            self.probabilities = np.concatenate([self.probabilities, probabilities])
        at = pd.Index(self.digests).get_indexer(digests)
        risks = pd.DataFrame(self.probabilities[at], columns=self.classes)
        return self.classes[self.predicted[at]], risks


def _answers(scorers: Sequence[_Scorer], records: Records, seed: int) -> list[Answers]:
    """Each model's answers on the validation records that calibrate a model of these records."""
    positions = held_out_sample(records.index, "validation", HELD_OUT, seed)
    rows = records.named(positions)
    sampled = rows["label"].value_counts()
    weights = rows["label"].map(records.class_sizes("validation") / sampled).to_numpy(float)
    rows["label"] = rows["label"].map({label: folded(label) for label in sampled.index})
    return [Answers(rows, weights, *scorer.score(records, positions)) for scorer in scorers]
