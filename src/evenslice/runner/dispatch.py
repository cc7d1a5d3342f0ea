"""Runs one job: calls its step, writes its output's checksums, and logs all that it prints."""

import os
import sys
import traceback
from contextlib import ExitStack
from importlib import import_module

from evenslice.config import code
from evenslice.errors import EvensliceError, describe_os_error, is_out_of_memory
from evenslice.plan import stored
from evenslice.runner.gpus import claim_gpu
from evenslice.steps.client import FAILED, NO_PLAN, TORCH
from evenslice.steps.job import Job

# A job's exit status when its log ends in a message for the user.
EXPLAINED = 2
# A study has thousands of these. Each sets all the state that its bits depend on, such as torch's
# seed and threads, so it does not matter what its process has done before.
_REPEATED_STEPS = {"training.train_slice", "training.score_model", "evaluation.evaluate_ensemble"}


def may_share_process(step: str, plan_key: str) -> bool:
    """Whether such jobs may run one after another in one process.

    The user's own code may keep state from call to call, and a GPU is claimed for a whole process.
    """
    if step not in _REPEATED_STEPS:
        return False
    context = stored.raw_context(plan_key)
    return not context["code"] and context["device"] == "cpu"


def perform(step: str, libraries: str, job: Job[object]) -> None:
    """Call the function of `evenslice.steps` that `step` names, as in `training.train_slice`."""
    module, _, function = step.partition(".")
    with ExitStack() as stack:
        if job.plan_key != NO_PLAN:
            context = stored.raw_context(job.plan_key)
            stack.enter_context(code.pinned(context["code"]))
            if libraries == TORCH and context["device"] == "cuda":
                compute = job.plan_inputs.context.settings.compute
                stack.enter_context(claim_gpu(compute.jobs_per_gpu))
        getattr(import_module(f"evenslice.steps.{module}"), function)(job)
    if job.checksum_writer:
        job.checksum_writer()


def run_job(step: str, libraries: str, plan_key: str, output: str, log: str) -> int:
    """Return the exit status. After a failure, the log ends with its cause."""
    terminal = os.dup(2)
    try:
        with open(log, "w") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        perform(step, libraries, Job(output, plan_key))
        sys.stdout.flush()
        os.dup2(terminal, 2)  # for the process's next job, if it has one
        os.close(terminal)
        return 0
    except EvensliceError as error:
        message = str(error)
    except OSError as error:
        message = describe_os_error(error)
    except Exception as error:
        message = _advice(error) or traceback.format_exc()
    try:
        os.write(2, f"{FAILED}\n{message}\n".encode())
    except OSError:  # a full disk has no room for the log either
        os.write(terminal, f"{message}\n".encode())
    return EXPLAINED


def _advice(error: Exception) -> str | None:
    operation, is_refused, _ = str(error).partition(" does not have a deterministic implementation")
    if is_refused:
        return (
            f"The model needs {operation}, whose result varies from run to run on a GPU, so "
            "forgetting would not be exact. Choose another model, or set compute.device to cpu."
        )
    if not is_out_of_memory(error):
        return None
    if any(library in str(error) for library in ("CUDA", "CUBLAS", "CUDNN")):
        return (
            "The GPU ran out of memory. Lower compute.jobs_per_gpu, which changes no result, or "
            "else training.batch_size or the dataset's image_size."
        )
    return "The job ran out of memory. Try fewer --cores, more shards or a smaller image_size."
