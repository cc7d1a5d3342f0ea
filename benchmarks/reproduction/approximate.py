"""The findings of the preset `approximate`. Each function takes the studies by name."""

from functools import cache

import numpy as np
import pandas as pd
from claims import Claim, Grid, errors_in
from exposure import excess_confidence, exposure

from evenslice.evaluation.by_record import RecordTest, log_ratios
from evenslice.evaluation.membership import confidence
from evenslice.reporting.numbers import Number

DATASETS = {"digits": "MNIST", "adult": "Adult", "claims": "claims"}
METHODS = ["fine-tune", "gradient-ascent", "scrub", "salun", "ssd"]


@cache
class Audit:
    """A study's confidences in its deleted records, and in the test records that no model saw."""

    def __init__(self, study):
        self.study, self.after = study, study.rehearsed
        tested = self.after.table("predictions").query("split == 'test'")
        probabilities = tested.filter(like="probability_")
        labels = probabilities.columns.get_indexer("probability_" + tested["label"].astype(str))
        tested = tested.assign(confidence=confidence(probabilities.to_numpy(float), labels))
        columns = ["arm", "repeat", "id", "label", "confidence"]
        deleted = self.after.table("traces")[columns]
        rows = pd.concat([deleted, tested[columns]]).astype({"arm": str, "id": str, "label": str})
        labels = rows.groupby("id")["label"].first()
        self.labels, self.is_deleted = labels.to_numpy(), labels.index.isin(deleted["id"])
        self.confidences = {
            arm: own.pivot(index="repeat", columns="id", values="confidence").to_numpy()
            for arm, own in rows.groupby("arm")
        }

    @property
    def sides(self):
        """The rare classes, and the majority."""
        sizes, counts = self.study.summary["sizes"][0], self.study.summary["training_records"]
        if sizes:
            rare = [label for label in sizes if sizes[label] != "majority"]
        else:
            rare = [min(counts, key=counts.get)]
        return rare, [label for label in counts if label not in rare]

    def exposure(self, arm, classes):
        excess = excess_confidence(self.confidences[arm], self.confidences["exact"])
        return exposure(excess, self.labels, self.is_deleted, classes)

    def by_record(self, arm, classes, deleted=True):
        """The AUC of the audit by record, on the deleted records or on the unseen ones."""
        kind = self.is_deleted == deleted
        scores = log_ratios(self.confidences[arm][:, kind], self.confidences["exact"][:, kind])
        chosen = np.flatnonzero(np.isin(self.labels[kind], classes))
        return RecordTest(*np.array(scores)[..., chosen], np.arange(len(chosen))).auc()

    def added_error(self, arm, classes):
        errors = errors_in(self.after, "class", *classes)
        return errors[arm] - errors["exact"]

    def control_of(self, arm):
        """The arm that only fine-tunes at this one's learning rate."""

        def rate_of(name, method):
            unlearning = self.study.arms[name]["settings"].get("unlearning")
            return unlearning.get(method, {}).get("learning_rate")

        others = [name for name in self.study.arms if name.startswith("fine-tune")]
        return next(name for name in others if rate_of(name, "fine-tune") == rate_of(arm, arm))


def _audits(studies):
    return {title: Audit(studies[f"audit-{name}"]) for name, title in DATASETS.items()}


def exposures(studies):
    rows = []
    for title, audit in _audits(studies).items():
        for arm in ["exact", "none", *METHODS]:
            rare, common = (audit.exposure(arm, classes) for classes in audit.sides)
            claim = Claim("", rare - common, "above", unit="plain")
            sides = [Number.of(rare, "plain"), Number.of(common, "plain")]
            verdict = "the control" if arm == "exact" else claim.verdict
            rows.append([title, arm, *sides, claim.ours, verdict])
    return Grid(["data", "arm", "rare", "majority", "difference", "rare is more exposed"], rows)


def by_record(studies):
    rows = []
    for title, audit in _audits(studies).items():
        for arm in ["none", *METHODS]:
            rows.append([title, arm])
            for classes in audit.sides:
                rows[-1].append(Number.of(audit.by_record(arm, classes), "plain"))
                unseen = audit.by_record(arm, classes, deleted=False)
                rows[-1].append(Number(unseen.value, unit="plain"))
    header = ["rare, deleted", "rare, unseen", "majority, deleted", "majority, unseen"]
    return Grid(["data", "arm", *header], rows)


def equal_classes(studies):
    for name, title in DATASETS.items():
        sides, equal = Audit(studies[f"audit-{name}"]).sides, Audit(studies[f"audit-{name}-equal"])
        rare, common = (equal.exposure("none", classes) for classes in sides)
        words = f"{title}: the same classes are more exposed when they are not rare"
        yield Claim(words, rare - common, "above", unit="plain")


def rates(studies):
    """What the learning rate does alone: fine-tuning never reads the deleted records."""
    rows = []
    for title, audit in _audits(studies).items():
        arms = [arm for arm in audit.study.arms if arm.startswith("fine-tune")]
        settings = {arm: audit.study.arms[arm]["settings"]["unlearning"] for arm in arms}
        rate_of = {arm: settings[arm]["fine-tune"]["learning_rate"] for arm in arms}
        for arm in sorted(arms, key=rate_of.get):
            exposed = [Number.of(audit.exposure(arm, classes), "plain") for classes in audit.sides]
            added = Number.of(audit.added_error(arm, audit.sides[0]), "points")
            rows.append([title, f"{rate_of[arm]:g}", *exposed, added])
    header = ["data", "rate", "rare exposure", "majority exposure", "error added to rare classes"]
    return Grid(header, rows)


def beyond_the_rate(studies):
    for title, audit in _audits(studies).items():
        rare = audit.sides[0]
        for arm in ["gradient-ascent", "scrub", "salun"]:
            change = audit.exposure(arm, rare) - audit.exposure(audit.control_of(arm), rare)
            words = f"{title}: {arm} exposes rare records less than fine-tuning at its rate"
            yield Claim(words, change, "below", unit="plain")


def errors(studies):
    rows = []
    for title, audit in _audits(studies).items():
        costs = audit.after.values("rehearsal_cost").mean()
        for arm in ["none", *METHODS]:
            rare, common = (audit.added_error(arm, classes) for classes in audit.sides)
            verdict = "the control" if arm == "none" else Claim("", rare - common, "above").verdict
            added = [Number.of(rare, "points"), Number.of(common, "points")]
            rows.append([title, arm, Number(costs[arm]), *added, verdict])
    return Grid(["data", "arm", "cost", "rare", "majority", "rare classes lose more"], rows)
