"""Runs the real `evenslice` or `snakemake` program in a fork of a process that has the libraries.

Importing them would take most of a test's time. There are two such processes, because every fork
of one that has torch is slower, and a command forks many times.
"""

import atexit
import gc
import io
import logging
import multiprocessing
import os
import pkgutil
import runpy
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

LIBRARIES = ["evenslice.cli", "snakemake.cli", "snakemake.report", "yte", "lightgbm"]
PACKAGES = ["commands", "steps", "runner", "reporting", "learners.tally", "learners.trees"]
TORCH = ["evenslice.learners.neural.fitting", "evenslice.learners.neural.learner", "torch._dynamo"]


def run(module, arguments, folder, before="", apart=False, with_torch=True):
    """The exit status, standard output and standard error. Unless `apart`, both have it all.

    `before` is code to run first, which the jobs inherit. `with_torch` changes only the speed: a
    command that needs torch can always import it.
    """
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as errors:
        outputs = [out.name, errors.name if apart else out.name]
        command = [module, *map(str, arguments)]
        given = command, str(folder), dict(os.environ), sys.path, outputs, before
        status = _parent(with_torch).submit(_run_in_a_fork, *given).result()
        return status, *(Path(name).read_text() for name in outputs)


@cache
def _parent(with_torch):
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _preload, [with_torch])


def _preload(with_torch):
    gc.disable()
    from evenslice.runner.internals import import_smart_open_without_clouds

    import_smart_open_without_clouds()
    for name in LIBRARIES:
        import_module(name)
    sys.modules["torch"] = None  # so that the few modules that need it are passed over
    for package in PACKAGES:
        path = import_module(f"evenslice.{package}").__path__
        for module in pkgutil.walk_packages(path, f"evenslice.{package}."):
            if not module.name.endswith("__main__"):
                with suppress(ImportError):
                    import_module(module.name)
    del sys.modules["torch"]
    _use_each_library_once()
    if with_torch:
        for name in TORCH:
            import_module(name)
    gc.freeze()  # or a fork's first collection would copy every page that it shares with us
    gc.enable()


def _use_each_library_once():
    """These load their plug-ins, fonts and further modules only when they are first used."""
    from matplotlib.figure import Figure
    from snakemake.cli import get_argument_parser

    from evenslice.evaluation.fairness import aif360_metrics

    get_argument_parser()
    aif360_metrics()
    figure = Figure()
    figure.subplots()
    for suffix in ("png", "pdf", "svg"):
        figure.savefig(io.BytesIO(), format=suffix)


def _run_in_a_fork(*given):
    process = multiprocessing.get_context("fork").Process(target=_become, args=given)
    process.start()
    process.join()
    return process.exitcode


def _become(command, folder, environment, import_path, outputs, before):
    os.chdir(folder)
    os.setsid()
    os.umask(0o022)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.argv, sys.path[:] = command, import_path
    logging.root.handlers.clear()  # aif360 adds one when it is imported
    exec(before, {})
    try:
        runpy.run_module(command[0], run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # which multiprocessing skips
