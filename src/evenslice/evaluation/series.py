"""A rehearsal in rounds: the errors, the records left and the work so far, after each round."""

from collections.abc import Iterator
from itertools import pairwise

import pandas as pd

from evenslice.evaluation.ensemble import has_diverged
from evenslice.evaluation.measurement import Measurement
from evenslice.evaluation.metrics import Metric, error_metrics, without_values
from evenslice.evaluation.outcomes import after_round
from evenslice.evaluation.scopes import scopes
from evenslice.plan.specs import EnsembleEntry
from evenslice.sharding.synthesis import Sample, after_requests
from evenslice.store import tables


def series_of(entry: EnsembleEntry, sample: Sample, measurement: Measurement) -> pd.DataFrame:
    """One ensemble's rows of the table `series`. Round 0 is before any request."""
    study, states = measurement.study, [entry, *entry["rounds"]]
    assert study.rehearsal
    monolith, work, rows = measurement.monolith_samples(entry["arm"], sample), 0.0, []
    spent = [0, *(_samples(*pair, resumes=study.keep == "all") for pair in pairwise(states))]
    for number, (state, samples) in enumerate(zip(states, spent, strict=True)):
        asked, work = study.rehearsal.after_round(number), work + samples / monolith
        left = after_requests(sample, study, asked)
        facts = [*_records(sample, left), Metric("overall", "all", "rehearsal_cost", work, asked)]
        predictions = tables.read_table(state["predictions"], ["selected_by", "split", "predicted"])
        for (selected_by, split), part in predictions.groupby(["selected_by", "split"]):
            held_out = measurement.held_out[split].assign(predicted=part["predicted"].array)
            where = {"arm": entry["arm"], "repeat": entry["repeat"], "round": number}
            where |= {"selected_by": selected_by, "split": split}
            errors = list(error_metrics(held_out, left, measurement.positive))
            if has_diverged(predicted := held_out["predicted"]):
                errors = without_values(errors)
            elif (selected_by, split) == ("mean", "test"):
                version = after_round(number)
                measurement.keep_guesses(entry["arm"], entry["repeat"], version, predicted)
            rows += [where | metric._asdict() for metric in [*errors, *facts]]
    return pd.DataFrame(rows)


def _records(sample: Sample, left: Sample) -> Iterator[Metric]:
    stays = sample.rows.index.isin(left.rows.index)
    for scope, key, members in scopes(sample.rows, sample.sizes):
        yield Metric(scope, key, "training_records", float(stays[members].sum()), len(members))


def _samples(before: EnsembleEntry, after: EnsembleEntry, resumes: bool) -> int:
    """The samples that one round of requests trains on again."""
    old = {one["path"] for one in before["checkpoints"]}
    new = {one["path"]: one for one in after["checkpoints"] if one["path"] not in old}
    if not resumes:
        touched = {one["shard"] for one in new.values()}
        new = {one["path"]: one for one in after["checkpoints"] if one["shard"] in touched}
    rows = {one["shard"]: one["rows"] for one in before["checkpoints"]}
    # A learner that subtracts processes only the rows that came or went, beside its fixed work.
    samples = 0
    for one in new.values():
        if one["update"]:
            samples += one["update"][0] + abs(rows.get(one["shard"], 0) - one["rows"])
        else:
            samples += one["samples"]
    return samples
