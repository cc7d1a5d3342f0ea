"""A model in service, in words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evenslice.datasets.records.sampling import HELD_OUT
from evenslice.evaluation.intervals import counted_rate
from evenslice.evaluation.served import Catches, ServedReport
from evenslice.reporting.numbers import Number, percent
from evenslice.reporting.results import Results
from evenslice.reporting.verdict import Verdict
from evenslice.reporting.wording import arm_name, count, name_of, quoted


def catches_by_class(served: ServedReport) -> dict[str, Catches]:
    counts = np.array(served["confusion"])
    return {
        label: Catches(
            records=int(counts[at].sum()),
            caught=int(counts[at, at]),
            others=int(counts.sum() - counts[at].sum()),
            false_alarms=int(counts[:, at].sum() - counts[at, at]),
        )
        for at, label in enumerate(served["classes"])
    }


def all_catches(served: ServedReport) -> Catches:
    if served["positive"] is not None:
        return catches_by_class(served)[served["positive"]]
    counts = np.array(served["confusion"])
    return Catches(records=int(counts.sum()), caught=int(counts.trace()), others=0, false_alarms=0)


class Rates(NamedTuple):
    recall: Number
    false_alarm_rate: Number
    precision: Number


def rates_of(study: Results, served: ServedReport, found: Catches) -> Rates:
    """The rates, with intervals.

    Only counts are stored of a served model, so the intervals assume the worst: that a subject's
    records are all right or all wrong.
    """
    sizes = study.test_records.rows["subject"].value_counts().to_numpy()
    records_a_subject = sizes @ sizes / sizes.sum() if len(sizes) else 1.0
    # The counts of a very large class are scaled up from a sample.
    scales = np.maximum(np.sum(served["confusion"], 1) / HELD_OUT, 1)
    positive = served["positive"]
    of_sought = scales.max() if positive is None else scales[served["classes"].index(positive)]

    def share(part: int, whole: int, scale: float) -> Number:
        if not whole:
            return Number(np.nan)
        return Number.of(counted_rate(part / whole, whole / scale / records_a_subject))

    caught, alarms = found["caught"], found["false_alarms"]
    return Rates(
        share(caught, found["records"], of_sought),
        share(alarms, found["others"], scales.max()),
        share(caught, caught + alarms, scales.max()),
    )


def _worst_off(study: Results, served: ServedReport) -> Iterator[str]:
    """A sentence on the group with the least recall."""
    groups = {key: one for key, one in served.get("groups", {}).items() if one["records"]}
    recalls = {key: rates_of(study, served, found).recall for key, found in groups.items()}
    overall = rates_of(study, served, all_catches(served)).recall.value
    below = sorted(
        (key for key in groups if recalls[key].value < overall), key=lambda key: recalls[key].value
    )
    # A tiny group, which is often last by chance, must not hide one that is clearly worse off.
    clear = [key for key in below if recalls[key].high < overall and not recalls[key].is_too_small]
    for key in dict.fromkeys(below[:1] + clear[:1]):
        own = recalls[key]
        opening = "The group with the least recall is" if key == below[0] else "Also worse off is"
        if own.is_too_small:
            doubt = " That is too few subjects to be sure."
        else:
            doubt = "" if key in clear else " The gap may be noise."
        yield (
            f"{opening} {quoted(key)}: {groups[key]['caught']:,} of {groups[key]['records']:,}, or "
            f"{percent(own.value)} {own.interval}, against {percent(overall)} in all.{doubt}"
        )


def in_service(study: Results, served: ServedReport) -> Verdict:
    headline = f"{quoted(served['name'])} is in service: {arm_name(served['arm'])}, "
    headline += f"in version {served['version']}."
    return Verdict(headline, [*_sentences(study, served)], served["notes"])


def _sentences(study: Results, served: ServedReport) -> Iterator[str]:
    found, positive = all_catches(served), served["positive"]
    share = f"{found['caught']:,} of {count(found['records'], served['split'] + ' record')}"
    if positive is None or served["threshold"] is None:
        yield f"It gets {share} right."
    else:
        aims = [f", aiming at a {key} of {percent(aim)}" for key, aim in served["target"].items()]
        yield (
            f"It catches {share} of {name_of('class', positive)}, with "
            f"{count(found['false_alarms'], 'false alarm')}. It raises an alarm from a probability "
            f"of {percent(served['threshold'])}{''.join(aims)}."
        )
    yield from _worst_off(study, served)
    if len(nights := [one for one in served.get("nights", []) if one.get("auc")]) > 1:
        first, last = nights[0], nights[-1]
        yield (
            f"On validation records its AUC is {last['auc']:.2f}. That of the earliest model on "
            f"record, from {first['date']}, was about {first['auc']:.2f}."
        )
