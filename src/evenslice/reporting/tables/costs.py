"""Tables on what deletions cost."""

from collections.abc import Iterator

from evenslice.config.study import ALL
from evenslice.evaluation.fairness import DIFFERENCES
from evenslice.evaluation.intervals import Estimate
from evenslice.evaluation.outcomes import after_round
from evenslice.reporting.numbers import Number, Unit
from evenslice.reporting.results import Results
from evenslice.reporting.tables.table import WITH_INTERVALS, Cell, Table, without_intervals
from evenslice.reporting.wording import count

BATCHES = (1, 5, 20, 100, 1_000)


def by_request(study: Results) -> Iterator[Table]:
    scopes = [("overall", "all")]
    scopes += [(scope, key) for scope in (study.scope, "group") for key in study.keys(scope)]
    rows = [
        ["anyone" if scope == "overall" else key]
        + [Number(cost) for cost in study.costs(scope, key).mean()]
        for scope, key in scopes
    ]
    asked = count(study.requests, "request")
    note = f"Samples trained on again for {asked}, as a share of training a plain monolith."
    title = f"The {study.cost_name}, by who asks"
    yield Table("request-costs", title, note, ["from", *study.arms], rows)


def extremes(study: Results) -> Iterator[Table]:
    names = {"best": "best_deletion_cost", "expected": "deletion_cost"}
    names["worst"] = "worst_deletion_cost"
    columns = [
        (title, without_intervals(study.values(metric).mean())) for title, metric in names.items()
    ]
    note = (
        "For the cheapest training subject, on average, and for the costliest, as a share of "
        "training a plain monolith. Means over the repeats."
    )
    yield Table.by_arm("cost-range", "The best and worst deletion cost", note, columns)


def batches(study: Results) -> Iterator[Table]:
    sizes = sorted({*BATCHES, study.requests})
    times = [
        (f"{n:,}", without_intervals(study.batch_costs(n, "training"), "seconds")) for n in sizes
    ]
    note = "The measured seconds of the training that a batch repeats, by requests at once."
    yield Table.by_arm("batch-times", "The retraining time of many deletions", note, times)
    costs = [(f"{n:,}", without_intervals(study.batch_costs(n))) for n in sizes]
    note = "Samples trained on again, as a share of training a plain monolith, by requests at once."
    yield Table.by_arm("batch-costs", "The cost of many deletions", note, costs)


def sharing(study: Results) -> Iterator[Table]:
    rows: list[list[Cell]] = []
    for name, arm in study.arms.items():
        for cell in sorted(arm["shared"], key=lambda cell: cell["records"]):
            place = " within ".join(filter(None, [cell["label"], cell["group"]]))
            copies = [
                Number(cell["shards"], unit="multiple"),
                Number(cell["wanted"], unit="multiple"),
            ]
            rows.append([name, place, cell["records"], *copies])
    if rows:
        header = ["arm", "rare class", "training records", "copies", "copies without a budget"]
        note = "The shards that a record goes to on average, in the first repeat."
        yield Table("sharing", "What even shares", note, header, rows)


def rounds(study: Results) -> Iterator[Table]:
    if not study.has("series"):
        return
    requests, rarest = (
        study.summary["settings"]["rehearsal"]["requests"],
        study.keys(study.scope)[-1],
    )
    rows = []
    for arm in study.arms:
        for number, costs in study.costs_by_round()[arm].groupby("round"):
            outcomes = study.outcomes(after_round(number))[arm]
            errors = outcomes.balanced_error(), outcomes.error(study.scope, rarest)
            rows.append(
                [arm, number, number * requests, Number.over(costs), *map(Number.of, errors)]
            )
    header = ["arm", "round", "requests so far", "rehearsal cost, in rounds"]
    header += ["balanced error", f"error: {rarest}"]
    note = (
        "Round 0 is before any request. The cost is that of all rounds so far, as a share of "
        f"training a monolith. {WITH_INTERVALS}"
    )
    yield Table("rounds", "Round by round", note, header, rows)


def _measures(study: Results, state: Results, arm: str) -> Iterator[tuple[str, Estimate, Unit]]:
    """The figures that the rehearsal's table compares. `state` is the study before or after it."""
    outcomes = state.outcomes()[arm]
    for scope, keys in [(study.scope, study.leading_keys(6)), ("group", study.keys("group"))]:
        yield from ((f"error: {key}", outcomes.error(scope, key), "percent") for key in keys)
    yield "balanced error", outcomes.balanced_error(), "percent"
    if not study.is_audit:
        yield study.cost_name, Estimate(state.costs()[arm].to_numpy()), "percent"
    for column, value in study.summary["privileged"].items():
        for name in DIFFERENCES:
            difference = outcomes.fairness(name, column, value, str(study.summary["favourable"]))
            yield f"{name.replace('_', ' ')}: {column}", difference, "plain"


def rehearsal(study: Results) -> Iterator[Table]:
    if not (after := study.rehearsed):
        return
    rows: list[list[Cell]] = []
    for arm, spent in without_intervals(after.values("rehearsal_cost").mean()).items():
        rows.append([arm, study.rehearsal_cost_name, "", spent, ""])
        states = (_measures(study, state, arm) for state in (study, after))
        for (title, old, unit), (_, new, _) in zip(*states, strict=True):
            change = Number.of(new - old, "points" if unit == "percent" else unit)
            rows.append([arm, title, *(Number(one.value, unit=unit) for one in (old, new)), change])
    asked = study.summary["settings"]["rehearsal"]
    source = f"drawn by {asked.get('by', 'random')} from {asked.get('among') or 'all subjects'}"
    if isinstance(asked["requests"], str):
        is_all = asked["requests"] == ALL
        source = f"all of {asked['among']}" if is_all else f"listed in {asked['requests']}"
    note = (
        f"Simulated requests: {study.rehearsed_requests:,}, {source}. The deletion list is "
        f"untouched. {WITH_INTERVALS}"
    )
    yield Table(
        "rehearsal", "Rehearsal", note, ["arm", "measure", "before", "after", "change"], rows
    )
