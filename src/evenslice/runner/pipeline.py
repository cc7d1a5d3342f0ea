"""What the Snakefile asks: what each job runs, what it is called, and what it takes."""

import math
import re
import shlex
import sys
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from evenslice.config.serve import SERVED_STUDY
from evenslice.errors import EvensliceError, explained
from evenslice.plan import stored
from evenslice.plan.stored import StoredPlan
from evenslice.plan.tasks import Task
from evenslice.runner import configuration, hooks, internals
from evenslice.runner.inputs import Inputs
from evenslice.runner.invocation import Invocation
from evenslice.runner.labels import Label, in_words, labels_in
from evenslice.steps import client
from evenslice.store import paths


class Pipeline:
    def __init__(self, invocation: Invocation) -> None:
        self.invocation, self.inputs = invocation, Inputs(invocation)
        settings = invocation.settings
        self.threads = settings.compute.threads if settings else 1
        self.gpus = {"gpu": 1} if invocation.device == "cuda" else {}
        # Those of another config too: asking for one must fail, and not give what is there.
        built = (seal.parent.name for seal in Path().glob(paths.results_seal("*")))
        self.studies = _any_of([*(settings.studies if settings else ()), *built])
        in_service = (facts.stem for facts in Path().glob(paths.served_facts("*")))
        self.served_names = _any_of([*(settings.serve if settings else ()), *in_service])
        results = [Path(path).name for path in paths.result_files("")]
        results += (f"{table}.parquet" for table in paths.OPTIONAL_TABLES)
        self.result_names = rf"{_any_of(results)}|details/[^/]+\.parquet"
        of_study = rf"({self.studies})/[^/]+\."
        self.report_names = rf"index\.html|figures/{of_study}(png|pdf)|tables/{of_study}(csv|tex)"
        of_studies = "|".join([paths.RESULTS, paths.FIGURES, paths.TABLES])
        self.folders = (
            f"(({of_studies})/({self.studies})(/details)?|{paths.SERVED}/({self.served_names}))/?"
        )

    @classmethod
    def of(cls, workflow: Any, config: dict[str, Any], rules: Any, checkpoints: Any) -> Self:
        """Every `use rule` statement parses the Snakefile again, and all are one run."""
        if (first := Invocation.current) and first.workflow is workflow:
            with explained():
                if config is not first.config:
                    configuration.fill_config(workflow, config)
                if config != first.config:
                    raise EvensliceError("A workflow can use evenslice with only one config.")
            return cls(first)
        pipeline = cls(invocation := Invocation(workflow, config, rules, checkpoints))
        invocation.on_admission = pipeline._attach
        if not invocation.is_main:
            hooks.start_cluster_job(invocation)
        return pipeline

    def _attach(self) -> None:
        hooks.register(self.invocation)
        if self.invocation.only_describes:
            internals.label_jobs(self.invocation.workflow, self._label_of)

    # Snakemake takes a parameter that is a function of `output` for no part of a job's recipe. So
    # neither another Python nor another name for an arm makes it run the job again.

    def step(self, name: str, libraries: str | None = client.TABLES) -> Callable[..., str]:
        """The command that runs a function of `evenslice.steps`, given its output and its log.

        With `libraries=None`, the job's learner decides which are loaded.
        """

        def command(wildcards: Any, output: Any) -> str:
            needed = libraries or self.invocation.planned().tasks[output[0]].heavy_import
            return shlex.join(
                [sys.executable, "-IS", client.__file__, name, needed or client.TABLES]
            )

        return command

    def label(self, wildcards: Any, output: Any) -> str:
        return in_words(self._label_of(output[0]))

    def _label_of(self, output: str) -> Label:
        return self._labels.get(output, {}) if self.invocation.is_planned else {}

    @cached_property
    def _labels(self) -> dict[str, Label]:
        return labels_in(self.invocation.plan_key, self.invocation.plan)

    def _task(self, kind: str, wildcards: Any) -> Task:
        output = paths.artifact(kind, wildcards.dataset, wildcards.key)
        return self.invocation.planned().tasks[output]

    def memory(self, kind: str) -> Callable[..., int]:
        """Each retry asks for twice as much."""
        return lambda wildcards, attempt: self._task(kind, wildcards).memory_mb << (attempt - 1)

    def minutes(self, kind: str) -> Callable[..., int]:
        """Four times the estimate, since a node may be slower, and half a minute to start."""
        return lambda wildcards, attempt: (
            attempt * math.ceil((30 + 4 * self._task(kind, wildcards).seconds) / 60)
        )

    def _last_served(self, dataset: str) -> list[Task]:
        """A new export's models take about what the last one's did."""
        keys = {key for name, key in stored.last_plans().items() if name.startswith(SERVED_STUDY)}
        plans = (one.plan for key, one in StoredPlan.all().items() if key in keys)
        tasks = (p.outstanding(p.bundles().values(), lambda _: False) for p in plans)
        return [t for one in tasks for path, t in one.items() if paths.dataset_of(path) == dataset]

    def trial_threads(self, wildcards: Any) -> int:
        order = self.invocation.orders.get(wildcards.dataset)
        return max(order.cores if order else 1, self.threads)

    def trial_memory(self, wildcards: Any, attempt: int) -> int:
        tasks = self._last_served(wildcards.dataset)
        return max([2_000, *(task.memory_mb for task in tasks)]) << (attempt - 1)

    def trial_minutes(self, wildcards: Any, attempt: int) -> int:
        tasks = self._last_served(wildcards.dataset)
        return attempt * math.ceil(10 + sum(20 + 4 * task.seconds for task in tasks) / 60)

    def bundle(self, kind: str) -> Callable[[Any], str]:
        return lambda wildcards: "short" if self._task(kind, wildcards).short else "long"


def _any_of(names: Iterable[str]) -> str:
    """A wildcard constraint, so that the user's rules can have the other names."""
    return "|".join(map(re.escape, sorted(set(names)))) or "(?!)"
