"""`evenslice run`: Snakemake, on the workflow that the package carries."""

import io
import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from evenslice.commands.answers import Reply
from evenslice.commands.calls import Call
from evenslice.config.loading import load_settings, read_config, valid_datasets
from evenslice.config.serve import SERVED_STUDY
from evenslice.errors import EvensliceError, failures, show_failure
from evenslice.forgetting import closing, lookalikes
from evenslice.forgetting.lookalikes import Elsewhere
from evenslice.forgetting.status import ServedStatus, served_status
from evenslice.journal import receipts
from evenslice.journal.history import History
from evenslice.plan import stored
from evenslice.runner import PIPELINE, admission, notices
from evenslice.runner.server import forked_servers
from evenslice.store import paths

_SNAKEFILE = PIPELINE / "Snakefile"


class _Command(NamedTuple):
    """Snakemake's command line, as it has parsed it."""

    parser: ArgumentParser
    given: Namespace


class Run(BaseModel):
    finished: bool = False
    # Those that this run issued.
    receipts: list[str] = []
    open_requests: int | None = None
    served: list[ServedStatus] = []
    elsewhere: list[Elsewhere] = []


def answer(call: Call, reply: Reply, targets: list[str]) -> int:
    reply.answer, first_line = Run(), History.writer().chain.head[0]
    status = run(call.configfiles, [*targets, *call.options])
    if reply.is_wanted:
        done = (history := History.writer()).completed_after(first_line)
        served = {
            m.name: m for name in history.datasets for m in served_status(history, name, None)
        }
        reply.answer = Run(
            finished=not status,
            receipts=list(map(receipts.path_of, done)),
            open_requests=len(history.open_requests()),
            served=[served[name] for name in sorted(served)],
            elsewhere=list(notices.living_on(history, done)),
        )
        reply.error = "\n".join(failures or ["Snakemake failed."] * status) or None
    return status


def run(configfile: str | Sequence[str], options: Sequence[str] = ()) -> int:
    from evenslice.runner.invocation import Invocation

    _find_a_cache()
    configfiles = [configfile] if isinstance(configfile, str) else configfile
    Invocation.current = None
    if not (command := _parse(configfiles, options)):
        return 1
    try:
        # Snakemake would answer broken YAML with a traceback. Only it can apply --config.
        (read_config if command.given.config else load_settings)(configfiles)
    except EvensliceError as error:
        if command.given.dryrun or not paths.is_project():
            raise
        show_failure(error)
        admission.erase_without_a_run(valid_datasets(configfiles))
        status = 1
    else:
        admission.keep_private(valid_datasets(configfiles))  # the fork server inherits the umask
        # One model's failure must not hold up the others.
        # The journal is read before the fork server starts, so that no job has to.
        if History.writer().open_requests() or "serve" in command.given.targets:
            command.given.keep_going = True
        status = _snakemake(command)

    ran: Invocation | None = Invocation.current
    if command.given.dryrun or (ran and not (ran.is_admitted and ran.executes and ran.serves)):
        return status
    tried = ran.plan.bundles() if ran and ran.is_planned else {}
    status |= _serve_the_rest(History.writer(), tried, options)
    for lookalike in lookalikes.of_open_requests(History.writer()):
        show_failure(EvensliceError(lookalike.message))
        status = 1
    left = History.writer().open_requests() if status else []
    for name in sorted({one.asked.dataset for one in left}):
        print(f"A request is still open: see `evenslice status {name}`.", file=sys.stderr)
    return status


def _serve_the_rest(history: History, tried: Collection[str], options: Sequence[str]) -> int:
    """Rebuild any other served model that holds a forgotten record, with its last settings."""
    from evenslice.runner.invocation import Invocation

    names_of, last_plans, status = defaultdict(list), stored.last_plans(), 0
    for model in closing.outdated(history):
        if model.name not in tried:
            names_of[last_plans.get(SERVED_STUDY + model.name)].append(SERVED_STUDY + model.name)
    for key, names in names_of.items():
        folders = ", ".join(paths.served(name.removeprefix(SERVED_STUDY)) for name in names)
        try:
            if not key:
                raise EvensliceError("its settings are not known")
            Invocation.stored_survey = stored.last_survey(key, names)
        except EvensliceError as error:
            status = 1
            show_failure(
                EvensliceError(
                    f"{folders} may still hold a forgotten record, and cannot be rebuilt from "
                    f"here ({error}). Run the config that serves it, or remove that folder."
                )
            )
            continue
        print(f"Rebuilding {folders}, with the settings that last built it.", flush=True)
        command = _parse([], options)
        assert command
        # Of the options, only those on where and how jobs run apply to this model.
        vars(command.given).update(targets=["serve"], keep_going=True, snakefile=_SNAKEFILE)
        vars(command.given).update(forcerun=[], forceall=False, until=[], omit_from=[])
        status |= _snakemake(command)
        Invocation.stored_survey = None
    return status


def _parse(configfiles: Sequence[str], options: Sequence[str]) -> _Command | None:
    """None if Snakemake has refused the options."""
    from snakemake.cli import parse_args
    from snakemake.exceptions import print_exception

    def resolved(option: str) -> str:
        """`profiles/slurm` means the packaged profile where the folder has none of its own."""
        flag, equals, value = option.rpartition("=")
        packaged = value == "profiles/slurm" and not Path(value).exists()
        return f"{flag}{equals}{PIPELINE / value}" if packaged else option

    sys.argv[1:] = options  # Snakemake logs the command line, which may hold forgotten ids
    config = ["--configfile", *configfiles] if configfiles else []
    arguments = [*config, "--snakefile", str(_SNAKEFILE), *map(resolved, options)]
    try:
        return _Command(*_parse_quietly(parse_args, arguments))
    except SystemExit as end:
        if not end.code:
            raise
    except Exception as error:
        print_exception(error)
    return None


def _snakemake(command: _Command) -> int:
    """Snakemake runs in this process, so it shares any lock that the command holds."""
    from snakemake.cli import args_to_api
    from snakemake.exceptions import print_exception

    try:
        with forked_servers():
            return int(not args_to_api(command.given, command.parser))
    except SystemExit as end:
        return int(bool(end.code))
    except Exception as error:
        print_exception(error)
        return 1
    finally:
        sys.stdout.flush()


def _parse_quietly(parse: Callable[[list[str]], Any], arguments: list[str]) -> Any:
    """Snakemake names its profile on standard error, which should hold only what went wrong."""
    said = io.StringIO()
    try:
        with redirect_stderr(said):
            return parse(arguments)
    finally:
        lines = said.getvalue().splitlines(keepends=True)
        sys.stderr.writelines(line for line in lines if not line.startswith("Using "))
        failures.extend(line.strip() for line in lines if ": error: " in line)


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
