"""Claims a place on a GPU. The claim is a file lock, so it ends with the job however that ends."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

from filelock import FileLock, Timeout

from evenslice.errors import EvensliceError
from evenslice.learners.cards import gpus_for_jobs
from evenslice.steps.client import SOCKETS


@contextmanager
def claim_gpu(jobs_per_gpu: int) -> Iterator[str]:
    """Wait for a free place, filling the devices evenly, and make that device the only one seen."""
    devices = gpus_for_jobs()
    if not devices:
        raise EvensliceError(
            "compute.device is cuda, but this machine shows no GPU. Set it to cpu."
        )
    folder = Path(tempfile.gettempdir(), f"evenslice-gpus-{os.getuid()}-local")
    # Each SLURM job calls its own first device 0, so its claims lie with its fork servers.
    if os.getenv("SLURM_JOB_ID") and os.getenv(SOCKETS):
        folder = Path(os.environ[SOCKETS], "gpus")
    folder.mkdir(exist_ok=True)
    while True:
        for place, device in product(range(jobs_per_gpu), devices):
            try:
                claim = FileLock(folder / f"{device.replace('/', '-')}.{place}").acquire(timeout=0)
            except Timeout:
                continue
            with claim:
                os.environ["CUDA_VISIBLE_DEVICES"] = device
                yield device
                return
        time.sleep(0.05)
