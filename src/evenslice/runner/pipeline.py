"""What the Snakefile asks: which files each job needs, what it runs, and what it takes.

The Snakefile is read by the user's own call of Snakemake, by each call that a night makes for a
step's jobs, and by every job on a cluster.
"""

import math
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

from snakemake.io import ancient

from evenslice.errors import EvensliceError, explained
from evenslice.night.options import TARGETS, Config, Goals, goals_for_file
from evenslice.night.order import run_night
from evenslice.plan.labels import in_words
from evenslice.runner import allocation, configuration, internals, selection
from evenslice.runner.description import DryRun, WholeGraph
from evenslice.runner.scheduling import is_running_a_step
from evenslice.runner.user_call import Execution, NoJobs, options_of
from evenslice.serving.model_format import MODEL_FILE
from evenslice.steps import client
from evenslice.steps.work import JobOutline, Work
from evenslice.store import paths


class Call(Protocol):
    """The jobs and files of ours that one call of Snakemake sees. Each kind of call has its own."""

    # Each job, by the path of its output.
    jobs: dict[str, JobOutline]

    def inputs_of_target(self, goals: Goals) -> list[Any]: ...

    def inputs_of_file(self, file: str, goals: Goals) -> list[Any]: ...


class StepJobs:
    """A call that a night has made, or a job on a cluster. The files that it finds are current."""

    def __init__(self, workflow: Any, work: Work) -> None:
        self.jobs = work.jobs
        if workflow.is_main_process:
            allocation.prepare_step(workflow)
        else:
            allocation.prepare_remote_job(workflow, self.jobs.values())

    def inputs_of_target(self, goals: Goals) -> list[Any]:
        return []

    def inputs_of_file(self, file: str, goals: Goals) -> list[Any]:
        return []


class Pipeline:
    def __init__(self, workflow: Any, given: Any, rules: Any) -> None:
        self.workflow, self.given, self.rules = workflow, given, rules
        self.is_user_call = workflow.is_main_process and not is_running_a_step()
        self.config = configuration.config_of(workflow, given, validates=self.is_user_call)
        self._call: Call | None = None
        is_preview = workflow.output_settings.dryrun
        self.stamps = paths.PREVIEW if is_preview else paths.STAMPS
        self.answers = paths.PREVIEW if is_preview else paths.CURRENT
        has_work = not self.is_user_call and os.path.exists(paths.WORK)
        self.work = Work.read() if has_work else Work()
        # Within a SLURM job our rules are local and ungrouped, so that its shards run side by side.
        self.in_batch_job = allocation.is_batch_job(workflow)

        # The rules also claim the files of other configs' studies and served models. Asking for one
        # then fails, where Snakemake would otherwise take the file as it is.
        settings = self.config.settings
        built = (
            checksum_file.parent.name for checksum_file in Path().glob(paths.results_checksums("*"))
        )
        self.studies = _any_of([*(settings.studies if settings else ()), *built])
        in_service = (facts.stem for facts in Path().glob(paths.served_facts("*")))
        self.served_names = _any_of([*(settings.serve if settings else ()), *in_service])
        if self.is_user_call and not settings:  # whatever is asked for leads to the config's error
            self.studies = self.served_names = "[^/]+"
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
    def of(cls, workflow: Any, given: Any, rules: Any) -> Self:
        """Return the workflow's one `Pipeline`. Each `use rule` reads the Snakefile again."""
        if first := getattr(workflow, "evenslice_pipeline", None):
            if given is not first.given:
                configuration.config_of(workflow, given, validates=False)
            with explained():
                if given != first.given:
                    raise EvensliceError("A workflow can use evenslice with only one config.")
            return first
        workflow.evenslice_pipeline = pipeline = cls(workflow, given, rules)
        if pipeline.is_user_call and pipeline.config.error and not given:
            _erase_and_exit(workflow, pipeline.config)
        return pipeline

    def call(self) -> Call:
        """Decide on first use what kind of call this is. Parsing is too early to know."""
        if not self._call:
            with explained():
                self._call = (
                    self._user_call() if self.is_user_call else StepJobs(self.workflow, self.work)
                )
        return self._call

    def _user_call(self) -> Call:
        if self.rules.write_report.rule.output.stamp != paths.report_stamp(self.stamps):
            raise EvensliceError(
                "evenslice keeps its files in fixed folders, so its module takes no prefix or "
                "default storage. Choose the working folder with --directory."
            )
        ours = [*TARGETS, *selection.JOB_RULES]
        our_names = {getattr(self.rules, name).rule.name: name for name in ours}
        workflow, options = self.workflow, options_of(self.workflow, our_names)
        if workflow.executor_plugin is None:
            return WholeGraph(workflow, self.config, options, self.stamps, self.answers)
        if workflow.dryrun or workflow.touch:
            return DryRun(workflow, self.config, options)
        return Execution(workflow, self.config, options)

    def target(self, name: str) -> Callable[[Any], list[Any]]:
        def inputs(wildcards: Any) -> list[Any]:
            with explained():
                return self.call().inputs_of_target(TARGETS[name])

        return inputs

    def file(self, pattern: str) -> Callable[[Any], list[Any]]:
        """Return the input function of the rule for the published files with this pattern."""

        def inputs(wildcards: Any) -> list[Any]:
            file = pattern.format(**wildcards)
            with explained():
                return self.call().inputs_of_file(file, goals_for_file(file) or Goals())

        return inputs

    def refuse_folder(self, wildcards: Any) -> None:
        with explained():
            raise not_a_file(wildcards.folder)

    def jobs_making(self, pattern: str) -> "RuleJobs":
        return RuleJobs(self, pattern)


def not_a_file(folder: str) -> EvensliceError:
    folder = folder.rstrip("/")
    example = f", such as {folder}/{MODEL_FILE}" if folder.startswith(paths.SERVED) else ""
    return EvensliceError(
        f"Snakemake cannot keep the folder {folder} current. Name its files{example}."
    )


def _erase_and_exit(workflow: Any, config: Config) -> None:
    """Carry out open requests although the config cannot be read at all.

    This cannot wait for the graph, since the user's Snakefile may fail on the empty config first.
    """
    with explained():
        if config.error and workflow.output_settings.dryrun:
            raise config.error
        sys.exit(run_night(config, NoJobs.OPTIONS, NoJobs()).status)


@dataclass
class RuleJobs:
    """The jobs of one rule, by the pattern of their output."""

    pipeline: Pipeline
    output: str

    def _outline(self, wildcards: Any) -> JobOutline:
        output = self.output.format(**wildcards)
        with explained():
            if output not in (jobs := self.pipeline.call().jobs):
                raise EvensliceError(
                    f"{output} is only a step on the way. Ask for a file under results/, reports/ "
                    f"or served/, or for one of the targets {', '.join(TARGETS)}."
                )
        return jobs[output]

    def needs(self, wildcards: Any) -> list[Any]:
        needs = self._outline(wildcards).needs
        # A file that is named by its key cannot be out of date.
        return ancient(needs) if isinstance(self.pipeline.call(), WholeGraph) else needs

    # The next two take `output` without using it, because Snakemake then leaves them out of its
    # rerun triggers. So neither another Python nor another name for an arm counts as a change.

    def step(self, name: str) -> Callable[..., str]:
        """The command that runs a function of `evenslice.steps`, given its output and its log."""

        def command(wildcards: Any, output: Any) -> str:
            job = self._outline(wildcards)
            return shlex.join(
                [sys.executable, "-IS", client.__file__, name, job.libraries, job.plan]
            )

        return command

    def label(self, wildcards: Any, output: Any) -> str:
        return in_words(self._outline(wildcards).label)

    def threads(self, wildcards: Any) -> int:
        return self._outline(wildcards).threads

    @property
    def gpu_resources(self) -> dict[str, Callable[..., int | str | None]]:
        """Only a job that uses a GPU gets a value of ours for any of them."""
        if self.pipeline.in_batch_job:  # it has its card, and its jobs take turns on it
            return {}
        asked = [job.gpu for job in self.pipeline.work.jobs.values() if job.gpu]
        resources: dict[str, Callable[..., int | str | None]] = {"gpu": self._gpu_count}
        if any(one.partition for one in asked):
            resources["slurm_partition"] = self._from_slurm("slurm_partition", "partition")
        if any(one.gres for one in asked):
            resources["gres"] = self._from_slurm("gres", "gres")
        return resources

    def _gpu_count(self, wildcards: Any) -> int | str | None:
        gpu, executor = self._outline(wildcards).gpu, self.pipeline.workflow.executor_plugin
        if not gpu or gpu.gres:
            return None
        # Snakemake adds up the numbers of the jobs in one SLURM job, which are to share a card.
        return "1" if executor and executor.name == "slurm" else 1

    def _from_slurm(self, resource: str, setting: str) -> Callable[..., str | None]:
        def value(
            wildcards: Any, input: Any, attempt: int, threads: int, rulename: str
        ) -> str | None:
            job = {"input": input, "attempt": attempt, "threads": threads, "rulename": rulename}
            ours = getattr(self._outline(wildcards).gpu, setting, None)
            return ours or internals.default_resource(
                self.pipeline.workflow, resource, wildcards, **job
            )

        return value

    def memory(self, wildcards: Any, attempt: int) -> int:
        """Each retry asks for twice as much."""
        return self._outline(wildcards).memory_mb * 2 ** (attempt - 1)

    def minutes(self, wildcards: Any, attempt: int) -> int:
        """Ask for four times the estimate, since a node may be slower, and 30 s to start."""
        return attempt * math.ceil((30 + 4 * self._outline(wildcards).seconds) / 60)

    @property
    def group(self) -> Callable[[Any], str] | None:
        return None if self.pipeline.in_batch_job else self._group

    def _group(self, wildcards: Any) -> str:
        job = self._outline(wildcards)
        length = "short" if job.short else "long"
        return f"{length}_gpu" if job.gpu else length


def _any_of(names: Iterable[str]) -> str:
    """Return a pattern for just these names, so that the user's rules can have any other."""
    return "|".join(map(re.escape, sorted(set(names)))) or "(?!)"
