"""Performs the call of an `evenslice.Project`, which is on standard input."""

import json
import sys

from evenslice.commands.calls import Call, perform, take_process

take_process()
perform(Call(**json.load(sys.stdin)), as_json=True)
