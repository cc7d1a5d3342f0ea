"""Whether a new export's model is clearly worse than the one in service, or than earlier ones.

Both models answer the validation records of both exports. Every comparison is a `Gap`, and one rule
says which are clear. They are of two kinds:

- Each model on its own export's records. This needs no old record, so it reaches back over many
  nights, and sees a slow decay.
- Both models on the last accepted export's records. This sees what is wrong but consistent, such as
  inverted labels. It takes those records to be right, so it does not count against a repair.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from evenslice.evaluation.gaps import ALL, AUC, Answers, Gap, paired_gaps
from evenslice.evaluation.quality import aucs_of
from evenslice.evaluation.served import Night

# The chance that luck alone makes one of a family of gaps clear.
CHANCE = 0.002
# The smallest losses that matter between AUCs on different records.
OWN_AUC_LOSS, OWN_GROUP_AUC_LOSS = 0.025, 0.05
# Earlier nights count by the means of this many in a row, which evens out their blur and luck.
NIGHTS_IN_A_MEAN = 5
# A loss that so few records could cause, as by a corrected label, shows nothing.
ODD_RECORDS = 2


@dataclass
class Evidence:
    # The model in service and the new one, on the last accepted export and on the new one.
    served_on_last: Answers
    new_on_last: Answers
    served_on_new: Answers
    new_on_new: Answers
    # The new model's version, and how many records its export has.
    version: str
    rows: int
    # The oldest first. The last is that of the model in service.
    nights: Sequence[Night]


@dataclass
class Finding:
    # The clearest loss, if the new model is clearly worse.
    worse: Gap | None = None
    # Whether the export puts the last accepted one right, whose labels are then no measure of it.
    is_a_repair: bool = False


def compare(evidence: Evidence) -> Finding:
    nights = evidence.nights
    waived = [at for at, night in enumerate(nights) if night.get("waived")]
    # The same rows give the same version.
    restored = [
        at
        for at, night in enumerate(nights)
        if night.get("version") == evidence.version and at not in waived
    ]
    if restored and waived and restored[-1] < waived[-1]:  # it takes back a waiver
        return Finding(is_a_repair=True)

    paired = list(paired_gaps(evidence.served_on_last, evidence.new_on_last))
    own = _OwnAucs(evidence, paired)
    # Whoever allowed a worse model has set a new level.
    if losses := own.losses(nights[max(waived, default=0) : -1]):
        return Finding(losses[0])
    losses = _clear(paired)
    if restored or _is_a_repair(evidence, own, losses):
        return Finding(is_a_repair=True)
    return Finding(losses[0] if losses else None)


def _is_a_repair(evidence: Evidence, own: "_OwnAucs", paired_losses: list[Gap]) -> bool:
    if ALL not in own.keys:
        return False
    gain = own.against_served(ALL).reversed()
    if not paired_losses:
        return gain.loss >= gain.smallest_loss
    if _clear([gain]):
        worse_aucs = [gap for gap in paired_losses if gap.measure == AUC]
        # A feature that leaks the label gives a model that is better than any before it, and is
        # lost without that feature.
        gains = [gap.reversed() for gap in own.against_earlier(ALL, evidence.nights[:-1])]
        if worse_aucs and len(_clear(gains)) == len(gains):
            return False
        if not any(map(_is_inverted, worse_aucs)):
            return True
    return (
        gain.loss > -gain.smallest_loss
        and _both_do_well_on_new(evidence, paired_losses)
        and not _is_only_another_notation(evidence)
    )


def _is_only_another_notation(evidence: Evidence) -> bool:
    """Whether the new export only writes its values differently, as in other units.

    That changes the answers of the model in service, while the new model answers each record much
    as the one in service did before.
    """
    classes = evidence.served_on_last.probabilities.columns
    before, served, new = (
        one.probabilities.reindex(columns=classes, fill_value=0.0).set_axis(one.rows["id_hash"])
        for one in (evidence.served_on_last, evidence.served_on_new, evidence.new_on_new)
    )
    # Records that only one export has are left out of the sums.
    return bool(((new - before) ** 2).sum().sum() < ((served - before) ** 2).sum().sum())


def _is_inverted(gap: Gap) -> bool:
    return gap.measure == AUC and replace(gap, before=0.5).is_clear(_standard_errors(1))


def _both_do_well_on_new(evidence: Evidence, paired_losses: list[Gap]) -> bool:
    """Whether both models do well on the new export, so that the last one's records were at fault.

    A model of damaged records does about as well on sound ones, but not the other way round.
    """
    on_new = {
        (gap.measure, gap.among): min(gap.before, gap.after)
        for gap in paired_gaps(evidence.served_on_new, evidence.new_on_new)
    }
    # A group's figures on other records are too rough to count, unless nothing else does.
    telling = [gap for gap in paired_losses if gap.among == ALL or _is_inverted(gap)]
    return all(
        gap.before - on_new.get((gap.measure, gap.among), -np.inf) < gap.loss / 3
        for gap in telling or paired_losses
    )


def _clear(gaps: Collection[Gap]) -> list[Gap]:
    """The gaps that are too large for chance. The one that best shows the cause comes first.

    The more gaps there are, the more luck is allowed for. Those of all records are counted apart,
    so that many groups do not blunt them.
    """
    found = []
    overall = [gap for gap in gaps if gap.among == ALL]
    for family in overall, [gap for gap in gaps if gap.among != ALL]:
        found += [gap for gap in family if gap.is_clear(_standard_errors(len(family)))]
    return sorted(found, key=lambda gap: (gap.measure != AUC, -gap.loss / gap.smallest_loss))


def _standard_errors(comparisons: int) -> float:
    return -NormalDist().inv_cdf(CHANCE / comparisons)


class _OwnAucs:
    """The new model's AUCs on its own records, against those of earlier models on theirs."""

    def __init__(self, evidence: Evidence, paired: list[Gap]) -> None:
        self.served, self.new = aucs_of(evidence.served_on_last), aucs_of(evidence.new_on_new)
        self.keys, self.rows = [key for key in self.new if key in self.served], evidence.rows
        # How far two models' AUCs differ by chance on the same records.
        self.noise = {gap.among: gap.error for gap in paired if gap.measure == AUC}
        # AUCs on nearly the same records differ less by chance.
        last, new = (one.rows["id_hash"] for one in (evidence.served_on_last, evidence.new_on_new))
        self.overlap = min(last.isin(new).sum() / np.sqrt(max(len(last) * len(new), 1)), 1.0)

    def losses(self, nights: Sequence[Night]) -> list[Gap]:
        gaps = [self.against_served(key) for key in self.keys]
        gaps += [gap for key in self.keys for gap in self.against_earlier(key, nights)]
        return [gap for gap in _clear(gaps) if not self._was_lost_already(gap)]

    def _was_lost_already(self, gap: Gap) -> bool:
        """Whether the model in service has about the same loss.

        It then came from a deletion or a change of settings, which the gate does not judge.
        """
        of_served = replace(gap, after=self.served[gap.among]["value"])
        return bool(_clear([of_served])) and gap.loss - of_served.loss < gap.smallest_loss / 2

    def against_served(self, key: str) -> Gap:
        return self._gap(key, self.served[key]["value"], self.overlap, 0.0, None)

    def against_earlier(self, key: str, nights: Sequence[Night]) -> Iterator[Gap]:
        """A gap for each run of earlier nights. `nights` lacks that of the model in service."""
        known = [(len(nights) + 1 - at, one) for at, one in enumerate(nights) if _auc(one, key)]
        runs = [known[at : at + NIGHTS_IN_A_MEAN] for at in range(0, len(known), NIGHTS_IN_A_MEAN)]
        # A mean would hide a decay that began just after the first night, or after a step up.
        aucs = [_auc(night, key) for _, night in known]
        steps = np.flatnonzero(np.diff(aucs, prepend=0) >= OWN_AUC_LOSS)
        runs += [[known[at]] for at in steps if [known[at]] not in runs]
        for run in runs:
            age, first = run[0]
            # No record of those nights is known. They are taken to have turned over as they did
            # tonight, or as the number of rows shows.
            rows = first["rows"], self.rows
            overlap = min(self.overlap**age, np.sqrt(min(rows) / max(rows)))
            mean = float(np.mean([_auc(night, key) for _, night in run]))
            # The blur has long tails, which one night alone does not even out.
            blur = self.served[key]["one_record"] * max(np.sqrt(2 / len(run)), 2 / len(run))
            yield self._gap(key, mean, overlap, blur, first["date"])

    def _gap(self, key: str, auc: float, overlap: float, blur: float, since: str | None) -> Gap:
        served, new = self.served[key], self.new[key]
        # A group is too small for the overlap of all records to say much about its own.
        apart = 1 - overlap if key == ALL else 1
        sampling = np.hypot(served["error"], new["error"]) * np.sqrt(apart)
        error = float(np.linalg.norm([sampling, self.noise.get(key, 0), blur]))
        smallest = OWN_AUC_LOSS if key == ALL else OWN_GROUP_AUC_LOSS
        smallest = max(smallest, ODD_RECORDS * served["one_record"])
        return Gap(AUC, auc, new["value"], error, smallest, key, is_paired=False, since=since)


def _auc(night: Night, key: str) -> float:
    """The night's AUC on all records or in one group, or 0 if it has none."""
    return (night.get("auc") if key == ALL else night.get("group_aucs", {}).get(key)) or 0.0
