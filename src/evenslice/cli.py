"""The `evenslice` program: its arguments, and the command that each leads to."""

import argparse
import os
import sys
from dataclasses import fields, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypedDict, cast

from evenslice.commands.answers import answering
from evenslice.commands.calls import Call, perform, snakemake_options, take_process
from evenslice.errors import EvensliceError, explained
from evenslice.project import Project, path_from
from evenslice.store.paths import is_project

# The commands that are methods of `Project`. Their arguments have the same names there.
_ANSWERING = {"run", "forget", "status", "verify", "confirm"}
if TYPE_CHECKING:
    from evenslice.datasets.proposing.proposal import DatasetOptions

PHASES = ["records", "plan", "train", "evaluate", "figures", "report"]
# What the commands that train pass on to Snakemake. Only `run` passes on anything at all: beside
# `forget`, the value of an unknown option could be taken for an id.
_SNAKEMAKE_OPTIONS = {
    "--cores": "how many cores to use (default: all)",
    "--workflow-profile": "a Snakemake profile, such as profiles/slurm",
}
# The options of `init` that are settings of the dataset.
_DATABASE = "for a query: the environment variable that holds the database's URL"
_DATASET_OPTIONS: dict[str, "_Option"] = {
    "--label": {"help": "the column that holds the class"},
    "--id": {"help": "the column that names each record"},
    "--subject": {"help": "the column that names each record's owner"},
    "--group": {"dest": "groups", "action": "append", "help": "a column to report on; repeatable"},
    "--ignore": {"action": "append", "help": "a column that the model must not see; repeatable"},
    "--split": {"help": "a column that says train, validation or test"},
    "--test-file": {"help": "a second table or folder, of test records"},
    "--version": {"type": int, "help": "the version of a Delta table (default: the latest)"},
    "--sheet": {"help": "the Excel sheet"},
    "--no-header": {"dest": "header", "action": "store_false", "help": "columns are column_1, ..."},
    "--delimiter": {"help": "the character between fields"},
    "--no-quotes": {"dest": "quotes", "action": "store_false", "help": 'a " is only a character'},
    "--encoding": {"help": "such as cp1252 or utf-16"},
    "--decimal": {"help": "the decimal mark"},
    "--thousands": {"help": "the mark between thousands"},
    "--date-format": {"help": "such as %%d/%%m/%%Y"},
    "--missing": {"action": "append", "help": "a further way to write no value; repeatable"},
    "--category": {"action": "append", "help": "a column to read as categories; repeatable"},
    "--bins": {
        "action": "append",
        "metavar": "COLUMN=CUT,CUT",
        "help": "report on a column of numbers in ranges, as in age=40,65; repeatable",
    },
    "--path-column": {"help": "the column that names each record's image"},
    "--image-folder": {"help": "the folder of those images, relative to the table"},
    "--image-size": {"type": int, "help": "the side that images are scaled to (default: 128)"},
}


class _Option(TypedDict, total=False):
    """Arguments of argparse's `add_argument`."""

    help: str
    dest: str
    action: str
    metavar: str
    type: type[int]


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "evenslice", description="Exact machine unlearning, without making rare classes pay for it."
    )
    parser.add_argument("--version", action="version", version=version("evenslice"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> Any:
        epilog = "Other options go to Snakemake." if name == "run" else None
        sub = commands.add_parser(
            name, help=purpose, description=purpose, epilog=epilog, allow_abbrev=False
        )
        sub.add_argument(
            "--configfile", action="append", metavar="FILE", help="default: config.yaml"
        )
        sub.add_argument(
            "--directory", metavar="DIR", help="the working folder (default: this one)"
        )
        if name in {"forget", "verify", "redo"}:
            for option, text in _SNAKEMAKE_OPTIONS.items():
                sub.add_argument(option, help=text)
        if name in {"run", "forget"}:
            text = "use an export although more records have vanished than max_vanished allows"
            sub.add_argument("--allow-vanished", action="store_true", help=text)
            text = "use an export despite a worse model, a blank feature or many changed labels"
            sub.add_argument("--allow-worse", action="store_true", help=text)
        if name in _ANSWERING:
            sub.add_argument("--json", action="store_true", help="print one JSON object instead")
        return sub.add_argument

    add = command("init", "write a config for a table, a folder of images or a preset")
    presets = "quick, even, approximate, open-questions, paper, paper-cpu, mnist-resnet, tab"
    add("--preset", help=f"{presets} or tab-cpu")
    add("source", nargs="?", help="a table's path or URL, a query, or a folder of images")
    add("--database", default=argparse.SUPPRESS, metavar="VARIABLE", help=_DATABASE)
    add("--model", help="trees, tally, mlp, cnn, resnet18[-cifar], timm/NAME or module:function")
    for option, details in _DATASET_OPTIONS.items():
        add(option, default=argparse.SUPPRESS, **details)

    command(
        "run", "run the pipeline, or up to a target: plan, train, evaluate, figures, report, serve"
    )

    add = command(
        "predict", "score a new table, or a folder of images, with a served model or an arm"
    )
    add("study", metavar="name", help="a served name or folder; with --arm, a study")
    add("source", metavar="file")
    add("--database", metavar="VARIABLE", help=_DATABASE)
    add("--arm")
    add("--repeat", type=int, default=0)
    add("--output", help="the path or URL of a .csv or .parquet file (default: print CSV)")
    add("--id", dest="id_column", metavar="COLUMN", help="default: that of the training file")
    add("--skip-bad", action="store_true", help="score the good records, and list the bad ones")
    add("--sheet", help="the Excel sheet")
    add("--encoding", help="default: that of the training file")
    add("--trust-code", action="store_true", help="run the code that a served model carries")

    add = command("forget", "erase records, and retrain what they touched")
    add("dataset")
    add("ids", nargs="*", metavar="id", help="a record's id, or a subject's where subject is set")
    add("--from", dest="from_file", metavar="FILE", help="a list or a table of ids")
    add("-n", "--dry-run", "--dryrun", action="store_true", help="print the cost; change nothing")
    add("--allow-unknown", action="store_true", help="bar an id that the source does not hold")
    add("--later", action="store_true", help="only accept the request; the next run carries it out")
    add("--reference", metavar="TICKET", help="a text to carry into the receipt")

    add = command("status", "show what is open for a dataset, or what has become of one id")
    add("dataset")
    add("id", nargs="?")

    add = command("confirm", "state, for one person, that their records are erased")
    add("dataset")
    add("id")

    purpose = "check confirmations, or a receipts/ folder, against a public key; writes nothing"
    add = commands.add_parser("check", help=purpose, description=purpose).add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="a confirmation, or a receipts/ folder")
    add("--key", required=True, type=Path, metavar="FILE", help="the public key, as PEM")

    add = command("verify", "train again with no cache, compare the bytes, look for leftovers")
    add("name", help="a study, or a served name")
    add("--arm")

    command("redo", "force one phase of the pipeline to run again")("phase", choices=PHASES)
    command("clean", "free what no config needs; repeat --configfile for each one that you use")
    command("accept-list", "let a deletion list stand, although it may let people back in")(
        "dataset"
    )
    command("accept-journal", "go on from a journal whose faults cannot be mended")
    return parser


class _ThisProcess(Project):
    """The program's process is the command's own, so it prints, and exits with its status."""

    as_json = False

    def _perform(self, call: Call) -> NoReturn:
        perform(call, self.as_json)


def main() -> None:
    take_process()
    parser = create_parser()
    given, options = parser.parse_known_args()
    if given.command == "forget" and not any(option.startswith("-") for option in options):
        given.ids, options = [*given.ids, *options], []  # ids that follow an option
    if options and given.command != "run":
        parser.error(f"unrecognized arguments: {' '.join(options)}")
    if given.command == "check":  # it belongs to no working folder
        from evenslice.journal.check import check

        sys.exit(check(given.paths, given.key))
    if len(given.configfile or []) > 1 and given.command not in {"run", "clean"}:
        parser.error("give one --configfile; only run merges several")
    with explained():
        try:
            _enter_project(given)
        except (EvensliceError, OSError):
            with answering(getattr(given, "json", False)):
                raise
        if given.command not in _ANSWERING:
            sys.exit(_dispatch(given))
        arguments = {k: v for k, v in vars(given).items() if k not in {"command", "directory"}}
        where = {key: arguments.pop(key, None) for key in ("cores", "workflow_profile")}
        project = _ThisProcess(".", arguments.pop("configfile"), **where)
        project.as_json = arguments.pop("json")
        getattr(project, given.command)(*options, **arguments)


def _enter_project(given: argparse.Namespace) -> None:
    """Paths on the command line are the caller's. Those in a config are the working folder's."""
    if given.directory:
        if not Path(given.directory).is_dir():
            raise EvensliceError(
                f"--directory: {given.directory} is not a folder. Name the one that has the config."
            )
        from_there = partial(path_from, given.directory)
        keys = ["test_file", "from_file", "output"]
        if not getattr(given, "database", None):  # else the source is a query
            keys.append("source")
        for key in keys:
            if path := getattr(given, key, None):
                setattr(given, key, from_there(path))
        if given.command == "predict" and os.sep in given.study:  # a served folder
            given.study = os.path.abspath(given.study)
        given.configfile = list(map(from_there, given.configfile or []))
        os.chdir(given.directory)
    if not given.configfile:
        from evenslice.config.loading import default_file

        given.configfile = [default_file()]
    home = Path(given.configfile[0]).resolve().parent
    if given.directory or given.command == "init" or home == Path.cwd():
        return
    is_foreign = not home.is_relative_to(Path.cwd())
    builds = given.command == "run" or is_project()
    if is_project(home) or (is_foreign and not builds):
        raise EvensliceError(
            f"{given.configfile[0]} lies in another folder, and it is not clear which project you "
            f"mean. Give --directory {home} for the one there, or --directory . for one here."
        )


def _dispatch(given: argparse.Namespace) -> int:
    """Each command is imported when it is called, so that none waits for another's libraries."""
    config = given.configfile[0]
    match given.command:
        case "init":
            from evenslice.commands.init import init

            return init(config, given.source, given.preset, given.model, _dataset_settings(given))
        case "predict":
            return _predict(given, config)
        case "accept-journal":
            from evenslice.commands.accept_journal import accept_journal

            return accept_journal(config)
        case "redo":
            from evenslice.commands.redo import redo

            return redo(config, given.phase, snakemake_options(given.cores, given.workflow_profile))
        case "clean":
            from evenslice.commands.clean import clean

            return clean(given.configfile)
        case _:
            from evenslice.commands.accept_list import accept_list

            return accept_list(config, given.dataset)


def _dataset_settings(given: argparse.Namespace) -> "DatasetOptions":
    from evenslice.config.dataset import MISSING

    own = {"command", "configfile", "directory", "source", "preset", "model"}
    settings = {key: value for key, value in vars(given).items() if key not in own}
    if "category" in settings:
        settings["types"] = dict.fromkeys(settings.pop("category"), "category")
    if "missing" in settings:
        settings["missing"] = [*MISSING, *settings["missing"]]
    if "bins" in settings:
        pairs = (option.partition("=") for option in settings["bins"])
        settings["bins"] = {column: cuts.split(",") if cuts else [] for column, _, cuts in pairs}
        settings["groups"] = list(dict.fromkeys([*settings.get("groups", []), *settings["bins"]]))
    return cast("DatasetOptions", settings)


def _predict(given: argparse.Namespace, config: str) -> int:
    from evenslice.commands.predict import Options, predict_to_file, preload_libraries

    chosen = {field.name: getattr(given, field.name) for field in fields(Options)}
    options = replace(Options(**chosen), configfile=config)
    preload_libraries(given.study)
    predict_to_file(given.study, given.source, given.output, options)
    return 0
