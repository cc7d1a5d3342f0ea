"""Performs a command that has an answer, in this process and in the working folder."""

import gc
import sys
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

from evenslice.commands.answers import answering
from evenslice.errors import EvensliceError, explained
from evenslice.runner.interrupts import stop_on_signals

if TYPE_CHECKING:
    from evenslice.journal.events import Waiver


@dataclass
class Call:
    # The name of a module here, whose `answer` takes the call, a `Reply` and the `arguments`.
    command: str
    arguments: dict[str, object]
    configfiles: list[str]
    # For Snakemake.
    options: list[str]
    # The checks of an export that are waived.
    waivers: list["Waiver"]

    @property
    def configfile(self) -> str:
        if len(self.configfiles) > 1:
            raise EvensliceError(f"Give {self.command} one config file. Only run merges several.")
        return self.configfiles[0]


def snakemake_options(cores: object, workflow_profile: object) -> list[str]:
    given = {"--cores": cores, "--workflow-profile": workflow_profile}
    return [text for key, value in given.items() if value is not None for text in (key, str(value))]


def take_process() -> None:
    stop_on_signals()
    gc.set_threshold(100_000)  # imports make many objects, and next to no garbage


def perform(call: Call, as_json: bool) -> NoReturn:
    """Each command is imported when it is called, so that none waits for another's libraries."""
    from evenslice.config.loading import default_file

    call.configfiles = call.configfiles or [default_file()]
    with explained(), answering(as_json) as reply:
        command = import_module(f"evenslice.commands.{call.command}")
        status = command.answer(call, reply, **call.arguments)
        gc.freeze()  # or Python would search all of the libraries' objects before it exits
        sys.exit(status)
