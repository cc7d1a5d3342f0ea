"""Runs one job: `python -m evenslice.runner STEP LIBRARIES PLAN OUTPUT LOG`."""

import signal
import sys

from evenslice.runner.dispatch import run_job

signal.signal(signal.SIGINT, signal.SIG_DFL)
sys.exit(run_job(*sys.argv[1:]))
