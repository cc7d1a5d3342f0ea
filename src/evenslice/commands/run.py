"""`evenslice run`: Snakemake, on the workflow that the package carries."""

import io
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

from evenslice.config.loading import load_settings, valid_datasets
from evenslice.config.serve import SERVED_STUDY
from evenslice.errors import EvensliceError, show_failure
from evenslice.forgetting import closing
from evenslice.journal.history import History
from evenslice.plan import stored
from evenslice.runner import admission
from evenslice.runner.server import forked_server
from evenslice.store import paths

TARGETS = {"all", "plan", "train", "evaluate", "figures", "report", "serve"}
PACKAGE = Path(__file__).parent.parent
# A wheel carries the workflow inside the package; a checkout has it at its root.
PIPELINE = PACKAGE / "pipeline" if (PACKAGE / "pipeline").is_dir() else PACKAGE.parent.parent


def snakemake_arguments(configfile: str | None, options: Sequence[str]) -> list[str]:
    def resolved(option: str) -> str:
        """`profiles/slurm` means the packaged profile where the folder has none of its own."""
        flag, equals, value = option.rpartition("=")
        packaged = value == "profiles/slurm" and not Path(value).exists()
        return f"{flag}{equals}{PIPELINE / value}" if packaged else option

    snakefile = str(PIPELINE / "Snakefile")
    config = ["--configfile", configfile] if configfile else []
    return [*map(resolved, options), "--snakefile", snakefile, *config]


def run(configfile: str, options: Sequence[str] = ()) -> int:
    from evenslice.runner.pipeline import Pipeline

    _find_a_cache()
    is_dry, Pipeline.current = bool({"-n", "--dry-run", "--dryrun"} & set(options)), None
    try:
        settings = load_settings(
            [configfile]
        )  # Snakemake would answer broken YAML with a traceback
    except EvensliceError as error:
        if is_dry or not paths.is_project():
            raise
        show_failure(error)
        admission.erase_without_a_run(valid_datasets([configfile]))
        status = 1
    else:
        admission.keep_private(settings.datasets)  # the fork server inherits the umask
        # One model's failure must not hold up the others.
        is_urgent = "serve" in options or History().open_requests()
        status = _snakemake(configfile, [*options, *["--keep-going"] * bool(is_urgent)])

    pipeline: Pipeline | None = Pipeline.current
    if pipeline and not (pipeline.is_admitted and pipeline.executes and pipeline.serves):
        return status
    tried = pipeline.plan.bundles() if pipeline and pipeline.is_planned else {}
    targets = pipeline.targets if pipeline else TARGETS
    status |= _serve_the_rest(tried, [one for one in options if one not in targets])
    for name in sorted({one.asked.dataset for one in History().open_requests()}) if status else ():
        print(f"A request is still open: see `evenslice status {name}`.", file=sys.stderr)
    return status


def _serve_the_rest(tried: Collection[str], options: Sequence[str]) -> int:
    """Rebuild any other served model that holds a forgotten record, with its last settings."""
    from evenslice.runner.pipeline import Pipeline

    names_of, last_plans, status = defaultdict(list), stored.last_plans(), 0
    for model in closing.outdated(History()):
        if model.name not in tried:
            names_of[last_plans.get(SERVED_STUDY + model.name)].append(SERVED_STUDY + model.name)
    for key, names in names_of.items():
        folders = ", ".join(paths.served(name.removeprefix(SERVED_STUDY)) for name in names)
        try:
            if not key:
                raise EvensliceError("its settings are not known")
            Pipeline.stored_survey = stored.last_survey(key, names)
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
        status |= _snakemake(None, ["serve", *options, "--keep-going"])
        Pipeline.stored_survey = None
    return status


def _snakemake(configfile: str | None, options: Sequence[str]) -> int:
    """Snakemake runs in this process, so it shares any lock that the command holds."""
    from snakemake.cli import args_to_api, parse_args
    from snakemake.exceptions import print_exception

    sys.argv[1:] = options  # Snakemake logs the command line, which may hold forgotten ids
    try:
        parser, given = _parse_quietly(parse_args, snakemake_arguments(configfile, options))
        with forked_server():
            return int(not args_to_api(given, parser))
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
