"""Parses the Snakemake options of an `evenslice` command, and calls Snakemake with them."""

import io
import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from importlib import import_module
from pathlib import Path

from evenslice.config.base import Given
from evenslice.errors import EvensliceError, failures
from evenslice.night.options import Selection
from evenslice.runner import PIPELINE, selection
from evenslice.runner.scheduling import ForkingScheduler
from evenslice.steps.work import Work
from evenslice.store import paths

_SNAKEFILE = PIPELINE / "Snakefile"
# Options with which Snakemake does something other than run the jobs or list them.
_OTHER_USES = """
    touch lint list_rules list_target_rules print_compilation dag rulegraph filegraph d3dag
    summary detailed_summary report reporter containerize generate_unit_tests archive unlock
    cleanup_metadata cleanup_shadow conda_cleanup_envs conda_create_envs_only list_conda_envs
    container_cleanup_images list_changes list_input_changes list_params_changes list_untracked
    delete_all_output delete_temp_output directory
""".split()  # noqa: SIM905


class CommandLine(ForkingScheduler):
    def __init__(self, options: Sequence[str]) -> None:
        """If Snakemake refuses the options, it says why and exits."""
        _find_a_cache()
        from snakemake.cli import parse_args, parse_config
        from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

        sys.argv[1:] = options  # Snakemake logs the command line, which may hold forgotten ids
        stderr_text = io.StringIO()
        try:
            with redirect_stderr(stderr_text), _refusals_explained():
                arguments = ["--snakefile", str(_SNAKEFILE), *map(_resolved, options)]
                self.parser, self.given = parse_args(arguments)
        finally:
            # Snakemake names its profile on standard error, which should hold only what went wrong.
            lines = stderr_text.getvalue().splitlines(keepends=True)
            sys.stderr.writelines(line for line in lines if not line.startswith("Using "))
            failures.extend(line.strip() for line in lines if ": error: " in line)
        given = self.given
        with _refusals_explained():
            executor = ExecutorPluginRegistry().get_plugin(given.executor or "local")
            # The settings that were given with --config.
            self.overrides: Given = dict(parse_config(given.config))
        self.is_local = executor.common_settings.local_exec
        if self.is_local:
            self.slots = given.cores or given.jobs or 1
        else:
            self.slots = given.jobs or 1
        self.has_our_logger = "evenslice" in given.logger and not given.verbose

    @property
    def only_runs_jobs(self) -> bool:
        return self._is_about_our_jobs and not self.given.dryrun

    @property
    def only_lists_jobs(self) -> bool:
        """Whether it is a dry run that asks for none of Snakemake's own messages."""
        given = self.given
        wants_messages = given.printshellcmds or given.quiet is not None or not self.has_our_logger
        return self._is_about_our_jobs and given.dryrun and not wants_messages

    @property
    def _is_about_our_jobs(self) -> bool:
        is_our_snakefile = Path(self.given.snakefile) == _SNAKEFILE
        return is_our_snakefile and not any(getattr(self.given, use) for use in _OTHER_USES)

    @property
    def targets(self) -> list[str]:
        return [os.path.relpath(target) for target in self.given.targets] or ["all"]

    @property
    def selection(self) -> Selection:
        given = self.given
        forced = [*given.forcerun, *self.targets] if given.force else given.forcerun
        return selection.among_ours(given.forceall, forced, given.until, given.omit_from)

    def hand_over(self, configfiles: Sequence[str]) -> int:
        """Run Snakemake as it was asked. If it is to run jobs, the Snakefile starts the night."""
        from snakemake.cli import args_to_api

        self.given.configfile = [*map(Path, configfiles), *self.given.configfile]
        try:
            with _refusals_explained():
                return 0 if args_to_api(self.given, self.parser) else 1
        except SystemExit as end:
            return 1 if end.code else 0

    def run(self, work: Work, keep_going: bool) -> None:
        from evenslice.runner import internals

        # What is imported here need not be imported again in the fork of each call.
        internals.import_smart_open_without_clouds()
        import_module("evenslice.runner.pipeline")
        super().run(work, keep_going)

    def call_snakemake(self, targets: list[str], keep_going: bool) -> None:
        from snakemake.cli import args_to_api

        given = Namespace(**vars(self.given))
        # The night has already applied these options, and jobs read their settings from a plan.
        given.targets, given.batch, given.configfile, given.config = targets, None, [], None
        given.force = given.forceall = False
        given.forcerun = given.until = given.omit_from = set()
        given.keep_going = given.keep_going or keep_going
        given.nolock, given.ignore_incomplete, given.no_hooks = True, True, False
        given.max_jobs_per_timespan = selection.rate_limit(
            given.max_jobs_per_timespan, self.is_local
        )
        given.scheduler_subsample = selection.jobs_to_choose_from(
            given.scheduler_subsample, self.slots
        )
        args_to_api(given, self.parser)


@contextmanager
def _refusals_explained() -> Iterator[None]:
    """Turn any error into one line. Snakemake raises many kinds for a wrong option or profile."""
    try:
        yield
    except Exception as error:
        raise EvensliceError(f"Snakemake refuses the options: {error}") from None


def _resolved(option: str) -> str:
    """`profiles/slurm` means the packaged profile where the folder has none of its own."""
    flag, equals, value = option.rpartition("=")
    packaged = value == "profiles/slurm" and not Path(value).exists()
    return f"{flag}{equals}{PIPELINE / value}" if packaged else option


def _find_a_cache() -> None:
    """Fall back to a local cache folder if the usual one is unwritable, as in some containers.

    Without one, Snakemake and matplotlib fail or warn.
    """
    cache = Path(os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    try:
        (cache / "snakemake").mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache / "snakemake").close()
    except OSError:
        os.environ.setdefault("HF_HOME", str(cache / "huggingface"))  # it can still be read
        os.environ["XDG_CACHE_HOME"] = os.path.abspath(f"{paths.RUN}/cache")
        os.environ.setdefault("MPLCONFIGDIR", os.environ["XDG_CACHE_HOME"])
