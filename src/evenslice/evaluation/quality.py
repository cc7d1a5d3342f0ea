"""How good a served model is on its own validation records, and whether it reaches its floor."""

import numpy as np

from evenslice.config.serve import Floor
from evenslice.datasets.records.selection import Records
from evenslice.evaluation.gaps import ALL, FEWEST, Answers, auc_of
from evenslice.evaluation.served import Measured, Quality, ServedReport


def rows_in(records: Records) -> int:
    """How many records the dataset has, even if only a sample of them is stored."""
    return round(sum(records.class_sizes(split).sum() for split in ("train", "validation", "test")))


def aucs_of(answers: Answers) -> dict[str, Measured]:
    """The AUC on all records and on each group, wherever two classes have enough records."""
    labels, found = answers.labels, {}
    for key, members in answers.parts():
        if auc := auc_of(labels[members], answers.probabilities.iloc[members]):
            error = float(np.linalg.norm(auc.influence))
            found[key] = Measured(value=auc.value, error=error, one_record=auc.one_record)
    return found


def quality_of(answers: Answers, positive: str | None, rows: int) -> Quality:
    """Recall and precision are those of the `positive` class, or else the means of the classes'."""
    labels, aucs = answers.labels, aucs_of(answers)
    classes = sorted(set(labels)) if positive is None else [positive]
    is_right = answers.predicted == labels

    def share_right(among: np.ndarray) -> Measured:
        members = [among == label for label in classes]
        shares = np.array(
            [np.average(is_right[m], weights=answers.weights[m]) if m.any() else 0 for m in members]
        )
        sizes = np.maximum([m.sum() for m in members], 1)
        return Measured(
            value=float(shares.mean()),
            error=float(np.sqrt(np.sum(shares * (1 - shares) / sizes)) / len(classes)),
            one_record=float(1 / (len(classes) * sizes.min())),
        )

    return Quality(
        rows=rows,
        auc=aucs.pop(ALL, None),
        recall=share_right(labels),
        precision=share_right(answers.predicted),
        group_aucs=aucs,
    )


def below_floor(floor: Floor | None, report: ServedReport) -> str | None:
    """A message on how the model misses its floor, or None if it reaches it."""
    if not floor:
        return None
    quality = report["quality"]
    if floor.auc and not quality["auc"]:
        return (
            f"floor: an AUC needs {FEWEST} validation records of each of two classes. "
            "Raise the dataset's validation, or remove the floor."
        )
    missed = [
        f"its {name} is {found['value']:.4g}, and the floor is {least:g}"
        for name, least, found in [
            ("AUC", floor.auc, quality["auc"]),
            ("recall", floor.recall, quality["recall"]),
            ("precision", floor.precision, quality["precision"]),
        ]
        # A share that equals the floor may differ from it in its last bits.
        if least and found and found["value"] < least - 1e-12
    ]
    if not missed:
        return None
    return f"floor: on validation records {'; '.join(missed)}. Check the data, or lower the floor."
