"""Measures all of a study's ensembles, and gathers the tables that go beside its summary."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from evenslice.config.build_targets import StudyName
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.reading import read_source
from evenslice.datasets.records.selection import load_records, seen_values
from evenslice.datasets.records.storage import Stored
from evenslice.errors import EvensliceError
from evenslice.evaluation.clusters import Clusters
from evenslice.evaluation.curves import curves_of
from evenslice.evaluation.judging import Judging
from evenslice.evaluation.measurement import Audit, Ensemble, Measurement
from evenslice.evaluation.series import series_of
from evenslice.evaluation.summary import Evaluated, Summary, summarise
from evenslice.plan.assignments import draw_samples, load_assignments
from evenslice.plan.plan_inputs import PlanInputs
from evenslice.plan.specs import AuditEntry, EnsembleEntry
from evenslice.plan.tasks import ensembles_in
from evenslice.plan.training_facts import TrainingFacts, with_true_work
from evenslice.sharding.assignment import Assignment
from evenslice.store import files, tables

# A large table comes as one part for each ensemble, so that it is never in memory whole.
Parts = Iterable[pd.DataFrame]


class StudyTables:
    def __init__(self, plan_inputs: PlanInputs, name: str) -> None:
        self.plan_inputs, self.name, self.settings = plan_inputs, name, plan_inputs.context.settings
        self.study = self.settings.studies[name]
        self.records = load_records(plan_inputs.records[self.study.dataset]).with_names()
        self.entries = with_true_work(ensembles_in(plan_inputs.key, name))

    def measure(self) -> tuple[Summary, dict[str, Parts]]:
        study, samples = (
            self.study,
            draw_samples(self.plan_inputs, StudyName(self.name), self.records),
        )
        dataset, requests = (
            self.settings.datasets[study.dataset],
            self.settings.report.requests_at_once,
        )
        measurement = Measurement(self.records, dataset, study, requests)
        judging = Judging(measurement)
        original = ensembles_in(self.plan_inputs.key, study.rehearses or self.name)
        evaluated = []
        for (entry, assignment), earlier in zip(self._assigned(), original, strict=True):
            predicted = tables.read_table(entry["predictions"]).drop(columns=["id", "label"])
            checkpoints = _timed_checkpoints(entry)
            sample = samples[entry["repeat"]]
            ensemble = Ensemble(entry["arm"], sample, assignment.places, checkpoints, predicted)
            if "audit" in entry:
                before = {one["path"] for one in earlier["checkpoints"]}
                _add_audit(ensemble, entry["audit"], before, resumes=study.keep == "all")
            measurement.add(ensemble)
            judging.add(ensemble)
            outcome = tables.read_description(entry["predictions"])
            evaluated.append(
                Evaluated(entry, assignment.facts, outcome["chosen"], outcome["diverged"])
            )

        # First, because the measurement keeps each round's guesses.
        series = [
            series_of(e, samples[e["repeat"]], measurement) for e in self.entries if study.rounds
        ]
        small = measurement.tables() | judging.tables() | self._cluster_tables(evaluated)
        small["subjects"] = self.records.index[["id", "subject", "split"]].query("split != 'test'")
        if selection := [row for entry in self.entries for row in _selection_rows(entry)]:
            small["selection"] = pd.DataFrame(selection)
        found: dict[str, Parts] = {name: [frame] for name, frame in small.items()}
        found |= {
            "assignments": self._assignments(),
            "predictions": map(_predictions, self.entries),
        }
        if curves := [c for one in evaluated for c in curves_of(one.entry, one.chosen["mean"])]:
            found["curves"] = [pd.concat(curves)]
        if series:
            found["series"] = series
        summary = summarise(self.settings, self.name, measurement, samples, evaluated)
        summary["tables"], summary["seen_values"] = list(found), seen_values(self.records)
        return summary, found

    def _assigned(self) -> Iterator[tuple[EnsembleEntry, Assignment]]:
        """Each ensemble with its assignment. The stored list goes on with those of any rounds."""
        assignments = load_assignments(self.plan_inputs.assignments[StudyName(self.name)])
        return zip(self.entries, assignments, strict=False)

    def _assignments(self) -> Iterator[pd.DataFrame]:
        for entry, assignment in self._assigned():
            ids = self.records.index["id"].array.take(assignment.places["row"].to_numpy())
            yield _keyed(entry, assignment.places[["shard", "slice"]].assign(id=ids), ["id"])

    def _cluster_tables(self, evaluated: list[Evaluated]) -> dict[str, pd.DataFrame]:
        """What TAB's small cluster caught in each ensemble, and a closer look at the first."""
        shows_examples = self.study.show_examples
        if shows_examples is None:
            shows_examples = bool(self.settings.datasets[self.study.dataset].builtin)
        training = self.records.index[self.records.index["split"] == "train"]
        catches = []
        found: dict[str, pd.DataFrame] = {}
        for one in (one for one in evaluated if "tab" in one.entry["methods"] and not one.diverged):
            histories = [
                tables.read_table(str(checkpoint["history"]))
                for checkpoint in one.entry["checkpoints"]
                if checkpoint["votes"] and checkpoint["candidate"] == one.chosen["mean"]
            ]
            clusters = Clusters.of(histories, self.records.classes)
            where = {"arm": one.entry["arm"], "repeat": one.entry["repeat"]}
            catches.append(where | clusters.catch(training))
            if not found:
                found["histories"] = clusters.curves().assign(arm=one.entry["arm"])
                ids = clusters.example_ids()
                if shows_examples and len(ids) and self._can_show_examples():
                    found["examples"] = self._examples(ids)
        return found | ({"clusters": pd.DataFrame(catches)} if catches else {})

    def _can_show_examples(self) -> bool:
        """Whether examples can be shown.

        A table's cells are read from its source, so that must still be the accepted export.
        """
        name = self.study.dataset
        description = Stored.open(self.plan_inputs.records[name]).description
        with suppress(EvensliceError, OSError):
            dataset = self.plan_inputs.context.datasets[name]
            return (
                description["layout"]["kind"] != "table"
                or fingerprint(dataset) == description["fingerprint"]
            )
        return False

    def _examples(self, ids: pd.Series) -> pd.DataFrame:
        """These records' images, or their feature cells. It never gives an id or a free text."""
        records = self.records
        if records.description["layout"]["kind"] == "table":
            name, context = self.study.dataset, self.plan_inputs.context
            source = read_source(
                context.datasets[name], self.settings.seed, {}, context.schemas.get(name)
            )
            assert source.cells is not None
            drawn = source.rows["id"].isin(ids)
            shown = [name for name, kind in records.description["types"].items() if kind != "text"]
            cells = source.cells.loc[drawn, shown].add_prefix("cell:")
            return cells.assign(label=source.rows["label"][drawn]).sort_values("label")
        rows = np.flatnonzero(records.index["id"].isin(ids))
        pixels = [image.tobytes() for image in records.inputs(rows)]
        return records.index.iloc[rows][["label"]].assign(pixels=pixels).sort_values("label")


def _timed_checkpoints(entry: EnsembleEntry) -> pd.DataFrame:
    """The ensemble's checkpoints, with the measured seconds to train each again."""
    seconds: dict[str, float] = {}
    for voter in (one for one in entry["checkpoints"] if one["votes"]):
        seconds |= TrainingFacts.of(voter["path"]).retraining_seconds
    checkpoints = pd.DataFrame(entry["checkpoints"]).drop_duplicates("path")
    return checkpoints.assign(seconds=checkpoints["path"].map(seconds))


def _add_audit(ensemble: Ensemble, audit: AuditEntry, before: set[str], resumes: bool) -> None:
    ensemble.audit = Audit(tables.read_table(audit["path"]), tables.read_table(audit["retrained"]))
    if audit["unlearned"]:
        changed = {one["path"] for one in audit["unlearned"]} - before
        ensemble.retrained = sum(TrainingFacts.of(path).samples or 0 for path in changed)
    else:
        ensemble.retrained = _retrained(ensemble.checkpoints, before, resumes)


def _retrained(checkpoints: pd.DataFrame, before: set[str], resumes: bool) -> int:
    """The samples of the checkpoints that a rehearsal's requests made new."""
    new = ~checkpoints["path"].isin(before)
    again = new if resumes else new.groupby(checkpoints["shard"]).transform("any")
    return int(checkpoints["samples"][again].sum())


def _keyed(entry: EnsembleEntry, frame: pd.DataFrame, first: list[str]) -> pd.DataFrame:
    """The frame with the columns arm, repeat and `first` in front."""
    rest = [column for column in frame if column not in first]
    return frame.assign(arm=entry["arm"], repeat=entry["repeat"])[["arm", "repeat", *first, *rest]]


def _predictions(entry: EnsembleEntry) -> pd.DataFrame:
    return _keyed(entry, tables.read_table(entry["predictions"]), ["selected_by", "split", "id"])


def _selection_rows(entry: EnsembleEntry) -> Iterator[dict[str, object]]:
    selection = files.read_json(entry["selection"]) if entry["selection"] else {"scores": {}}
    for by, scores in selection["scores"].items():
        where = {"arm": entry["arm"], "repeat": entry["repeat"], "selected_by": by}
        for candidate, score in enumerate(scores):
            chosen = candidate == selection["chosen"][by] and score is not None
            score = np.nan if score is None else score
            yield where | {"candidate": candidate, "score": score, "chosen": chosen}
