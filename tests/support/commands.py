"""Runs the real `evenslice` or `snakemake` program in a fork of a process that has the libraries.

Importing them would take most of a test's time.
"""

import logging
import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

LIBRARIES = [
    "snakemake.cli",
    "snakemake.workflow",
    "lightgbm",
    "matplotlib.figure",
    "aif360.sklearn.metrics",
]
LIBRARIES += ["torch._dynamo", "evenslice.learners.neural.fitting", "scipy.linalg", __name__]
LIBRARIES += [f"evenslice.commands.{name}" for name in ("forget", "verify", "predict", "init")]
LIBRARIES += [
    f"evenslice.steps.{name}"
    for name in ("exports", "training", "evaluation", "serving", "reporting")
]
LIBRARIES += [
    "evenslice.runner.pipeline",
    "evenslice.reporting.figures",
    "evenslice.reporting.page",
]
LIBRARIES += ["evenslice.cli", "smart_open", "yte", "snakemake.report", "pyarrow.pandas_compat"]
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(LIBRARIES)


def _become(module, arguments, folder, environment, outputs, before):
    os.chdir(folder)
    os.setsid()
    os.umask(0o022)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.argv = [module, *arguments]
    logging.root.handlers.clear()  # aif360 adds one when it is imported
    exec(before, {})
    try:
        runpy.run_module(module, run_name="__main__")
    finally:
        import atexit

        atexit._run_exitfuncs()  # which multiprocessing skips


def run(module, arguments, folder, before="", apart=False):
    """The exit status, standard output and standard error. Unless `apart`, both have it all.

    `before` is code to run first, which the jobs inherit.
    """
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as errors:
        outputs = [out.name, errors.name if apart else out.name]
        given = module, [*map(str, arguments)], str(folder), dict(os.environ), outputs, before
        (process := _context.Process(target=_become, args=given)).start()
        process.join()
        return process.exitcode, *(Path(name).read_text() for name in outputs)
