"""The rules' input functions: which files each job needs."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from evenslice.errors import EvensliceError, explained, suggestion
from evenslice.exports.orders import Order
from evenslice.journal.history import History
from evenslice.plan.blueprint import Blueprint
from evenslice.runner import admission, internals
from evenslice.runner.invocation import NO_TOUCH, Invocation
from evenslice.serving.bundle import MODEL_FILE
from evenslice.steps import triggers
from evenslice.store import outputs, paths

# By kind of artifact: the rule that makes it.
RULES = {
    "features": "extract_features",
    "checkpoints": "train_slice",
    "scores": "score_model",
    "selections": "select_candidate",
    "predictions": "evaluate_ensemble",
    "audits": "audit_ensemble",
    "summaries": "compute_metrics",
    "bundles": "build_served",
}


class Inputs:
    def __init__(self, invocation: Invocation) -> None:
        self.invocation, self.workflow = invocation, invocation.workflow
        self._checked: set[str] = set()

    def exports(self, wildcards: Any) -> list[str]:
        run = f"{paths.RUN}/{self.invocation.run}"
        return [
            (paths.verdict if self._order(name).rivals else paths.export)(name, run)
            for name in self.invocation.survey.datasets
        ]

    def schema(self, wildcards: Any) -> list[str]:
        """Parts are read under one schema, so the first reading infers it beforehand."""
        is_known = wildcards.dataset in self.invocation.survey.schemas
        run = f"{paths.RUN}/{wildcards.run}"
        return [] if is_known else [paths.inferred_schema(wildcards.dataset, run)]

    def parts(self, wildcards: Any) -> list[str]:
        jobs, run = self._order(wildcards.dataset).jobs, f"{paths.RUN}/{wildcards.run}"
        return [paths.parts_read(wildcards.dataset, number, run) for number in range(len(jobs))]

    def _order(self, dataset: str) -> Order:
        return self.invocation.orders.get(dataset) or Order()

    def plan(self, wildcards: Any) -> str:
        self.invocation.planned()
        return paths.PLANNED

    def of(self, kind: str) -> Callable[[Any], list[Any]]:
        """For the rule that makes this kind of artifact."""
        return lambda given: self._needs(paths.artifact(kind, given.dataset, given.key))

    def _needs(self, output: str) -> list[Any]:
        invocation = self.invocation
        if output not in invocation.planned().tasks:
            self._refuse(f"{output} is not in the plan for this config and these records.")
        needs = invocation.plan.tasks[output].needs
        if not invocation.is_main:
            return ancient(needs)
        needs = needs or [paths.PLANNED]  # which joins the graph up
        if not invocation.only_describes and output not in self._forced and os.path.exists(output):
            # Behind a job that is to run, Snakemake looks at no file's time, nor at a trigger's.
            present = list(filter(os.path.exists, needs)) or [paths.PLANNED]
            # It holds though the same rows now come from another file.
            return [internals.for_order_only(one) for one in self._artifacts(present)]
        return self._artifacts(needs)

    def _artifacts(self, names: Iterable[str]) -> list[Any]:
        """A file that is named by its key cannot be out of date, unless the user says so."""
        return [name if name in self._forced else ancient(name) for name in names]

    @cached_property
    def _named_to_force(self) -> set[str]:
        """Rules and files."""
        asked = self.workflow.dag_settings
        named = {*asked.forcerun, *(asked.targets if asked.forcetargets else ())}
        return named | set(map(os.path.relpath, named))

    @cached_property
    def _forced(self) -> set[str]:
        """The artifacts that the command line forces, and all that is made from them."""
        asked, named, tasks = (
            self.workflow.dag_settings,
            self._named_to_force,
            self.invocation.plan.tasks,
        )
        if not self.invocation.is_main or not (named or asked.forceall):
            return set()
        users, waiting, forced = defaultdict(list), [], set()
        for output, task in tasks.items():
            rule = "unlearn_model" if paths.UNLEARNED in output else RULES[paths.kind_of(output)]
            if asked.forceall or named & {output, *self.invocation.named(rule)}:
                waiting.append(output)
            for need in task.needs:
                users[need].append(output)
        while waiting:
            if (output := waiting.pop()) not in forced:
                forced.add(output)
                waiting += users[output]
        return forced

    def checkpoints(self, wildcards: Any) -> list[Any]:
        """Every one is asked for, so that a missing one is rebuilt even if its successor exists."""
        return self._artifacts(self.invocation.planned().kept_checkpoints())

    def of_results(self, wildcards: Any) -> list[Any]:
        self._check_free(paths.results_seal(wildcards.study), paths.result_files(wildcards.study))
        plan = self.invocation.planned()
        summary = self._planned_as(wildcards.study, plan.summaries(), "study")
        needs = self._artifacts([summary, *plan.tasks[summary].needs])
        return [self._trigger(f"results/{wildcards.study}"), *needs]

    def results(self, wildcards: Any) -> list[str]:
        for study in self.invocation.settings.studies if self.invocation.settings else ():
            self._check_free(paths.results_seal(study), paths.result_files(study))
        return [paths.published(f"results/{one}") for one in self.invocation.planned().summaries()]

    def of_figures(self, wildcards: Any) -> list[str]:
        if not (results := self.results(wildcards)):
            self._refuse("There are no results to report on.")
        return [*results, self._trigger("figures")]

    def figures(self, wildcards: Any) -> list[str]:
        """Each step asks for all earlier outputs, or a missing one could go unnoticed."""
        results = self.results(wildcards)
        return [*results, paths.PICTURES] if results else []

    def of_page(self, wildcards: Any) -> list[str]:
        self._check_free(paths.REPORT_SEAL, [paths.PAGE])
        results = self.of_figures(wildcards)[:-1]
        return [*results, paths.PICTURES, *self.served(wildcards), self._trigger("report")]

    def report(self, wildcards: Any) -> list[str]:
        self._check_free(paths.REPORT_SEAL, [paths.PAGE])
        figures = self.figures(wildcards)
        return [*figures, *self.served(wildcards), *[paths.SUMMARY] * bool(figures)]

    def of_served(self, wildcards: Any) -> list[Any]:
        built = self._planned_as(
            wildcards.name, self.invocation.planned().bundles(), "served model"
        )
        return [self._trigger(f"served/{wildcards.name}"), *self._artifacts([built])]

    def served(self, wildcards: Any) -> list[str]:
        return [paths.published(f"served/{name}") for name in self.invocation.planned().bundles()]

    def file(self, pattern: str) -> Callable[[Any], list[Any]]:
        """For the rule that makes a target of the published files with this pattern."""
        return lambda wildcards: self._await(pattern.format(**wildcards))

    def _await(self, file: str) -> list[Any]:
        """Snakemake asks again once the checkpoint has run."""
        awaited, asked = paths.awaited(_set_of(file)), self.workflow.dag_settings
        if internals.has_run(self.workflow, awaited):
            if not os.path.exists(file):
                beside = sorted(path.name for path in Path(file).parent.glob("[!.]*.*"))
                self._refuse(f"This config makes no {file}. {suggestion(Path(file).name, beside)}")
            if not (asked.forcerun or asked.forcetargets):
                internals.judge_again_after(self.workflow, awaited)
        elif file in self._named_to_force:
            internals.insist_on(self.workflow, paths.published(_set_of(file)))
        elif not os.path.exists(file):
            internals.insist_on(self.workflow, awaited)
        return [internals.for_order_only(awaited)]

    def refuse_folder(self, wildcards: Any) -> None:
        folder = wildcards.folder.rstrip("/")
        example = f", such as {folder}/{MODEL_FILE}" * folder.startswith(paths.SERVED)
        self._refuse(f"Snakemake cannot keep the folder {folder} current. Name its files{example}.")

    def _trigger(self, files: str) -> str:
        if self.workflow.touch:
            blueprint = Blueprint.read(self.invocation.plan_key)
            if files in triggers.due(History(), blueprint, self.invocation.plan):
                self._refuse(NO_TOUCH)
        return paths.trigger(files)

    def _planned_as(self, name: str, planned: dict[str, str], what: str) -> str:
        if name not in planned:
            self._refuse(f'The config has no {what} "{name}".')
        return planned[name]

    def _refuse(self, message: str) -> None:
        """Not by an exception, after which Snakemake would make do with an old file."""
        with explained():
            if not self.invocation.has_failed:  # else the cause has been shown
                raise EvensliceError(message)
        sys.exit(1)

    def _check_free(self, seal: str, names: list[str]) -> None:
        """The job itself would find out only after all the training."""
        if self.invocation.is_main and seal not in self._checked and self.invocation.run:
            self._checked.add(seal)
            with explained():
                try:
                    outputs.check_free(seal, names)
                except EvensliceError:
                    if self.invocation.executes:
                        admission.erase_without_a_run({})
                    raise


def _set_of(file: str) -> str:
    """The set that a file is published with. A served model's figures are drawn with the page."""
    if not file.startswith(paths.REPORTS):
        return "/".join(Path(file).parts[:2])
    is_figure = file.startswith(paths.FIGURES) and not Path(file).name.startswith("served-")
    return "figures" if is_figure else "report"
