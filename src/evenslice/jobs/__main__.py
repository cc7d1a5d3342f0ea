"""Runs one job: `python -m evenslice.jobs RUN RULE OUTPUT LOG`."""

import sys

from evenslice.jobs.dispatch import run_job

sys.exit(run_job(*sys.argv[1:]))
