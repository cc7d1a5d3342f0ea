"""One study's published results, as the figures and tables ask for them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.config.serve import Served
from evenslice.config.settings import Report
from evenslice.evaluation.cells import MANY_CLASSES
from evenslice.evaluation.intervals import Estimate
from evenslice.evaluation.outcomes import AS_TRAINED, Outcomes, ScoredRecords, outcomes_in
from evenslice.evaluation.publishing import read_summary
from evenslice.evaluation.served import ServedReport
from evenslice.evaluation.summary import ArmSummary, Summary
from evenslice.reporting.numbers import Number
from evenslice.sharding.synthesis import rarity
from evenslice.store import paths, tables


@dataclass(eq=False)
class Results:
    """Reads each of the study's tables once, when it is first needed."""

    name: str
    report: Report = field(default_factory=Report)
    folder: Path = Path()
    # Every study of the run, this one included.
    run: dict[str, "Results"] = field(default_factory=dict)
    served: list[ServedReport] = field(default_factory=list)
    # The arms that the config serves. The advice keeps one of them while it ties.
    served_arms: list[str] = field(default_factory=list)
    # For results that are about to be published: the artifact that holds their summary.
    source: str | None = None
    # While figures are drawn for export: the letters that no installed font has.
    undrawable: frozenset[str] = frozenset()
    _tables: dict[str, pd.DataFrame] = field(default_factory=dict, repr=False)
    _values: dict[tuple[str, ...], pd.DataFrame] = field(default_factory=dict, repr=False)
    _outcomes: dict[str, dict[str, Outcomes]] = field(default_factory=dict, repr=False)

    @cached_property
    def summary(self) -> Summary:
        return read_summary(self.folder / (self.source or paths.study_summary(self.name)))

    @property
    def arms(self) -> dict[str, ArmSummary]:
        return dict(self.summary["arms"])

    def arms_of(self, *kinds: str) -> list[str]:
        return [name for name, arm in self.arms.items() if arm["kind"] in kinds]

    @property
    def diverged(self) -> list[str]:
        """The arms that diverged in any repeat."""
        return [name for name, arm in self.arms.items() if arm["diverged"]]

    def is_exact(self, arm: str) -> bool:
        return bool(self.summary["arms"][arm]["settings"].get("unlearning", "exact") == "exact")

    @property
    def servable_arms(self) -> list[str]:
        return [arm for arm in self.arms if self.is_exact(arm) and arm not in self.diverged]

    def has(self, table: str) -> bool:
        return table in self.summary["tables"]

    def table(self, table: str) -> pd.DataFrame:
        if table not in self._tables:
            path = paths.result(self.name, table)
            if self.source:
                path = paths.table_of(self.source, table)
            self._tables[table] = tables.read_table(self.folder / path)
        return self._tables[table].copy(deep=False)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return self.table("metrics")

    @cached_property
    def _positions(self) -> dict[tuple[str, ...], np.ndarray]:
        """The rows of `metrics` that each metric, scope, key, split and `selected_by` has."""
        return dict(
            self.metrics.groupby(["metric", "scope", "key", "split", "selected_by"]).indices
        )

    def values(
        self,
        metric: str,
        scope: str = "overall",
        key: str = "all",
        split: str = "test",
        selected_by: str = "mean",
        column: str = "value",
    ) -> pd.DataFrame:
        """A row for each repeat and a column for each arm; NaN where it was not measured."""
        if (where := (metric, scope, key, split, selected_by, column)) not in self._values:
            arms = pd.Index([*self.arms], name="arm")
            found = self.metrics.iloc[self._positions.get(where[:-1], [])]
            grid = np.full((self.summary["repeats"], len(arms)), np.nan)
            grid[found["repeat"], arms.get_indexer(found["arm"])] = found[column]
            # The repeats in which an arm did not diverge would flatter it.
            grid[:, arms.isin(self.diverged) & np.isnan(grid).any(0)] = np.nan
            self._values[where] = pd.DataFrame(grid, columns=arms).rename_axis("repeat")
        return self._values[where].copy(deep=False)

    @cached_property
    def test_records(self) -> ScoredRecords:
        classes, sizes = self.summary["records"]["classes"], self.summary["sizes"]
        return ScoredRecords(self.table("test-records"), classes, sizes)

    def outcomes(self, version: str = AS_TRAINED) -> dict[str, Outcomes]:
        """By arm: which test records it gets right. Every interval is taken from these."""
        if version not in self._outcomes:
            guesses, test = self.table("guesses"), self.test_records
            self._outcomes[version] = {
                arm: outcomes_in(guesses, test, arm, version) for arm in self.arms
            }
        return self._outcomes[version]

    def errors(self, scope: str, key: str) -> dict[str, Number]:
        return {arm: Number.of(one.error(scope, key)) for arm, one in self.outcomes().items()}

    def cell_errors(self, label: str, group: str) -> dict[str, Number]:
        outcomes = self.outcomes().items()
        return {arm: Number.of(one.cell_error(label, group)) for arm, one in outcomes}

    def balanced_errors(self) -> dict[str, Number]:
        return {arm: Number.of(one.balanced_error()) for arm, one in self.outcomes().items()}

    def fairness(self, difference: str, column: str) -> dict[str, Estimate]:
        sides = column, self.summary["privileged"][column], str(self.summary["favourable"])
        return {arm: one.fairness(difference, *sides) for arm, one in self.outcomes().items()}

    @property
    def has_many_classes(self) -> bool:
        return len(self.summary["records"]["classes"]) >= MANY_CLASSES

    @property
    def worst(self) -> str:
        """What the arms are judged by, in words, such as "worst class"."""
        one, many = ("group", "groups") if self.summary["groups"] else ("class", "classes")
        return f"worst tenth of {many}" if self.has_many_classes else f"worst {one}"

    @property
    def judged_splits(self) -> list[str]:
        """The splits that have enough records to compare the arms on, validation first."""
        found = {*self.table("contrasts")["split"]} if self.has("contrasts") else set()
        return [split for split in ("validation", "test") if split in found]

    def worst_errors(self, split: str = "test", selected_by: str = "mean") -> pd.DataFrame:
        """By repeat and arm: the error in the worst cell that is large enough to judge.

        If no cell is that large, it is the error in the worst of all cells.
        """
        where = "overall", "all", split, selected_by
        judged = self.values("worst_judged_error", *where)
        return judged.fillna(1 - self.values("worst_group_accuracy", *where))

    def catches(self, split: str = "test") -> tuple[pd.Series, pd.Series]:
        """By arm: the records of the rare classes that it gets right, and its false alarms."""
        recall, precision = (self.values(f"rare_{m}", split=split) for m in ("recall", "precision"))
        caught = recall * self.values("rare_recall", split=split, column="n")
        alarms = (1 - precision) * self.values("rare_precision", split=split, column="n")
        caught, alarms = (one.fillna(0).mean() for one in (caught, alarms))
        is_diverged = caught.index.isin(self.diverged)
        return caught.mask(is_diverged), alarms.mask(is_diverged)

    @property
    def rare_records(self) -> float:
        """How many test records the rare classes have, as a mean over the repeats."""
        return float(self.values("rare_recall", column="n").fillna(0).mean().max())

    def can_validate(self, arm: str) -> bool:
        """Whether the validation records can judge where this arm does worst on test records."""
        return bool(self.worst_cells(arm, self.judged_splits[-1])["validated"].mean() >= 0.5)

    def worst_cells(self, arm: str, split: str) -> pd.DataFrame:
        cells = self.table("worst")
        return cells[(cells["arm"] == arm) & (cells["split"] == split)]

    def small_cells(self, split: str) -> pd.DataFrame:
        if not self.has("small-cells"):
            return pd.DataFrame(columns=["label", "group", "records", "is_pooled"])
        cells = self.table("small-cells")
        return cells[cells["split"] == split]

    @cached_property
    def name_numbers(self) -> dict[str, int]:
        """A number for each class, group and arm, which a figure shows if it shortens the name."""
        groups = [key for _, scope, key, *_ in self._positions if scope == "group"]
        names = [*self.summary["records"]["classes"], *self.keys("class"), *groups, *self.arms]
        return {name: number for number, name in enumerate(dict.fromkeys(names), 1)}

    def keys(self, scope: str) -> list[str]:
        """The classes, size groups or groups that have test records.

        Size groups and classes come from the most common to the rarest.
        """
        found = [
            key
            for metric, own_scope, key, split, selected_by in self._positions
            if (metric, own_scope, split, selected_by) == ("error", scope, "test", "mean")
        ]
        if scope == "size":
            return sorted(found, key=rarity)
        if scope == "class" and not self.is_synthetic:
            counts = self.summary["training_records"]
            return sorted(found, key=lambda label: -counts.get(label, 0))
        return found

    @property
    def is_synthetic(self) -> bool:
        """Whether the study cuts classes down with `imbalance`."""
        return bool(self.summary["sizes"][0])

    @property
    def scope(self) -> str:
        """The scope in which this study's imbalance shows: its size groups, or else its classes."""
        return "size" if self.is_synthetic else "class"

    def leading_keys(self, most: int) -> list[str]:
        """The most common class or size group, and the rarest ones."""
        keys = self.keys(self.scope)
        return keys if len(keys) <= most else [keys[0], *keys[1 - most :]]

    @property
    def requests(self) -> int:
        return self.report.requests_at_once

    def batch_costs(self, requests: int, column: str = "cost") -> pd.Series:
        batches = self.table("batches")
        return batches[batches["requests"] == requests].set_index("arm")[column]

    @cached_property
    def work(self) -> pd.Series:
        """By arm: the deletion cost of `requests` at once, as a share of training a monolith."""
        return self.batch_costs(self.requests)

    @cached_property
    def seconds(self) -> pd.Series:
        """By arm: the measured seconds of the training that `requests` at once make necessary."""
        return self.batch_costs(self.requests, "training")

    def costs(self, scope: str = "overall", key: str = "all") -> pd.DataFrame:
        """The deletion cost by repeat and arm, if all the requests come from this scope."""
        return self.values("deletion_cost" if self.requests == 1 else "batch_cost", scope, key)

    def costs_by_round(self) -> pd.DataFrame:
        """The rehearsal cost so far: a row for each round and repeat, and a column for each arm."""
        where = "metric == 'rehearsal_cost' and split == 'test' and selected_by == 'mean'"
        costs = self.table("series").query(where)
        return costs.pivot(index=["round", "repeat"], columns="arm", values="value")

    @property
    def cost_name(self) -> str:
        return "deletion cost" if self.requests == 1 else f"cost of {self.requests:,} deletions"

    @property
    def time_name(self) -> str:
        return "retraining time" + (f" for {self.requests:,}" if self.requests > 1 else "")

    def monolith_like(self, arm: str) -> str | None:
        """The monolith with this arm's methods that trains most like it, if there is one."""
        own = self.arms[arm]
        alike = [
            name
            for name in self.arms_of("monolith")
            if self.arms[name]["methods"] == own["methods"] and name not in self.diverged
        ]

        def distance(name: str) -> tuple[int, int, int]:
            other = self.arms[name]
            differences = [
                own["model"] != other["model"],
                own["training"] != other["training"],
                own["reads_groups"] != other["reads_groups"],
            ]
            return differences.count(True), *self.plainest_first(name)

        return min(alike, key=distance, default=None)

    def plainest_first(self, arm: str) -> tuple[int, int]:
        """A key to sort arms by: the fewest special settings, and then the fewest slices."""
        described = self.arms[arm]
        return len({"placement", "union"} & described["settings"].keys()), described["slices"]

    @property
    def sweep(self) -> list["Results"]:
        """The studies that came from the same `sweep` as this one, which is among them."""
        origin = self.summary["settings"].get("swept_from")
        return [
            study
            for study in self.run.values()
            if origin
            and study.is_rehearsed == self.is_rehearsed
            and study.summary["settings"].get("swept_from", {}).get("name") == origin["name"]
        ]

    @property
    def is_rehearsed(self) -> bool:
        """Whether these are another study's results after its rehearsal."""
        return "rehearses" in self.summary["settings"]

    @property
    def is_audit(self) -> bool:
        """Whether it compares ways to unlearn, so that its arms differ only after a deletion."""
        return bool(self.rehearsed) and not all(map(self.is_exact, self.arms))

    @property
    def shows_advice(self) -> bool:
        """Whether the page has advice. An audit's has none unless several arms are exact."""
        exact = [arm for arm in self.arms if self.is_exact(arm)]
        return not self.is_audit or len(exact) > 1

    @property
    def rehearsal_cost_name(self) -> str:
        has_rounds = (self.summary["settings"]["rehearsal"].get("rounds") or 1) > 1
        return "rehearsal cost, in one batch" if has_rounds else "rehearsal cost"

    @property
    def rehearsed_requests(self) -> int:
        """How many subjects the rehearsal deleted, as a mean over the repeats."""
        assert self.rehearsed
        return round(self.rehearsed.values("rehearsal_cost", column="n").mean().max())

    @property
    def is_by_record(self) -> bool:
        """Whether the rehearsal has scores of the test by record."""
        after = self.rehearsed
        return bool(after and after.has("traces") and "score" in after.table("traces"))

    @property
    def rehearsed(self) -> "Results | None":
        """This study's results after its rehearsal, if it has one."""
        twin = self.run.get(f"{self.name}-rehearsed")
        return twin if twin and twin.is_rehearsed else None


def arms_served(study: str, serve: Iterable[Served]) -> list[str]:
    """The arms of this study that the config's section `serve` names."""
    return sorted({one.arm for one in serve if one.study == study})


def load_studies(
    names: Iterable[str],
    report: Report,
    folder: Path = Path(),
    served: Sequence[ServedReport] = (),
    serve: Collection[Served] = (),
) -> list[Results]:
    """The studies of the page, those with a served model first.

    A rehearsed study is not among them, because it is shown within the one that it rehearses.
    """
    run: dict[str, Results] = {}
    for name in names:
        own = [one for one in served if one["study"] == name]
        run[name] = Results(name, report, folder, run, own, arms_served(name, serve))
    shown = (study for study in run.values() if not study.is_rehearsed)
    return sorted(shown, key=lambda study: not study.served)
