"""A model in service, in words."""

from collections.abc import Iterator

import numpy as np

from evenslice.evaluation.served import Catches, ServedReport
from evenslice.reporting.numbers import percent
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


def in_service(served: ServedReport) -> Verdict:
    headline = f"{quoted(served['name'])} is in service: {arm_name(served['arm'])}, "
    headline += f"in version {served['version']}."
    return Verdict(headline, [*_sentences(served)], served["notes"])


def _sentences(served: ServedReport) -> Iterator[str]:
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
    if len(nights := served.get("nights", [])) > 1:
        ends = (f"{one['balanced_error']:.0%} on {one['date']}" for one in (nights[0], nights[-1]))
        yield f"Its balanced error was about {', and '.join(ends)}."
