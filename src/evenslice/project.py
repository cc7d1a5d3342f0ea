"""`evenslice.Project`: the commands, from Python. The command line goes through it too."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenslice.commands.calls import Call, snakemake_options
from evenslice.errors import EvensliceError

if TYPE_CHECKING:
    from evenslice.journal.events import Waiver

StrPath = str | os.PathLike[str]
# What a command prints with --json.
Answer = dict[str, Any]
_log = logging.getLogger("evenslice")


class Project:
    """A working folder. `config` is a file in it, or several that `run` merges.

    A command changes its process's folder, umask and signal handlers, and forks. So each call gets
    a process of its own, and leaves the caller's as it was.
    """

    def __init__(
        self,
        folder: StrPath = ".",
        config: StrPath | Sequence[StrPath] = (),
        *,
        cores: int | str | None = None,
        workflow_profile: StrPath | None = None,
    ) -> None:
        self.folder = Path(folder).resolve()
        if not self.folder.is_dir():
            raise EvensliceError(f"{folder} is not a folder. Name the one that has the config.")
        files = [config] if isinstance(config, str | os.PathLike) else config
        self._configfiles = [os.fspath(file) for file in files]
        self._options = snakemake_options(cores, workflow_profile)

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"

    def run(
        self, *targets: StrPath, allow_vanished: bool = False, allow_worse: bool = False
    ) -> Answer:
        """Bring the targets up to date, or everything. Snakemake's options may follow them."""
        arguments = list(map(str, targets))
        return self._call("run", targets=arguments, waivers=_waivers(allow_vanished, allow_worse))

    def forget(
        self,
        dataset: str,
        ids: Iterable[str | int] | str | int = (),
        *,
        from_file: StrPath | None = None,
        later: bool = False,
        reference: str | None = None,
        dry_run: bool = False,
        allow_unknown: bool = False,
        allow_vanished: bool = False,
        allow_worse: bool = False,
    ) -> Answer:
        """Erase these ids' records, and retrain what they touched. See `finished` in the answer."""
        several = ids if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]
        return self._call(
            "forget",
            waivers=_waivers(allow_vanished, allow_worse),
            dataset=_text("dataset", dataset),
            ids=[_text("ids", entry) for entry in several],
            from_file=from_file and path_from(self.folder, from_file),
            later=bool(later),
            reference=None if reference is None else _text("reference", reference),
            dry_run=bool(dry_run),
            allow_unknown=bool(allow_unknown),
        )

    def status(self, dataset: str, id: str | int | None = None) -> Answer:
        """What is open for a dataset's people, or what has become of one id."""
        entry = None if id is None else _text("id", id)
        return self._call("status", name=_text("dataset", dataset), entry=entry)

    def verify(self, name: str, *, arm: str | None = None) -> Answer:
        """Train a study or a served model afresh, and compare. See `result` in the answer."""
        return self._call("verify", name=_text("name", name), arm=arm and _text("arm", arm))

    def confirm(self, dataset: str, id: str | int) -> Answer:
        """A statement, for one person, that their records are erased."""
        return self._call("confirm", name=_text("dataset", dataset), entry=_text("id", id))

    def _call(self, command: str, waivers: Sequence["Waiver"] = (), **arguments: object) -> Answer:
        return self._perform(Call(command, arguments, self._configfiles, self._options, [*waivers]))

    def _perform(self, call: Call) -> Answer:
        # The call goes through a pipe, since a command line is short, and others can read it.
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "evenslice.commands"],
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:
            try:
                output, errors = process.communicate(json.dumps(asdict(call)).encode())
            except BaseException:  # such as the caller's own time limit
                process.terminate()
                process.wait()
                raise
        stderr_text = errors.decode(errors="replace").strip()
        if not output:
            ending = f"`evenslice {call.command}` ended with status {process.returncode}."
            raise EvensliceError(f"{ending} {stderr_text}".strip())
        answer: Answer = json.loads(output)
        if process.returncode == 1 and answer["error"]:
            raise EvensliceError(answer["error"])
        if stderr_text:
            _log.warning("%s", stderr_text)
        return answer


def path_from(folder: StrPath, path: StrPath) -> str:
    """A path of the caller's, as seen from the working folder."""
    return str(path) if os.path.isabs(path) else os.path.relpath(path, os.path.realpath(folder))


def _waivers(vanished: bool, worse: bool) -> list["Waiver"]:
    given: dict[Waiver, bool] = {"vanished": vanished, "worse": worse}
    return [waiver for waiver, is_given in given.items() if is_given]


def _text(argument: str, value: object) -> str:
    """A float or `None` would turn into a text that names nobody, or somebody else."""
    if not isinstance(value, str | Integral) or isinstance(value, bool):
        raise EvensliceError(
            f"{argument}: {value!r} is a {type(value).__name__}. Give a text, as it is written in "
            "the config or the source."
        )
    return str(value)
