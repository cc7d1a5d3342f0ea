"""The jobs that one step of a night hands to Snakemake. The Snakefile knows nothing else."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from evenslice.config.settings import Slurm
from evenslice.exports.read_plans import ReadPlan
from evenslice.exports.trials import Comparison
from evenslice.plan.labels import Label
from evenslice.plan.tasks import JOB_SECONDS
from evenslice.steps.client import NO_PLAN, TABLES
from evenslice.store import files, paths


@dataclass
class JobOutline:
    rule: str
    # The outputs of the other jobs that it waits for.
    needs: list[str] = field(default_factory=list)
    # The key of the plan that has its spec.
    plan: str = NO_PLAN
    label: Label = field(default_factory=dict)
    # The fork server that has its libraries.
    libraries: str = TABLES
    threads: int = 1
    # Set if it uses a GPU.
    gpu: Slurm | None = None
    # Estimates. A cluster bundles the `short` ones.
    seconds: float = JOB_SECONDS
    memory_mb: int = 2_000
    short: bool = False


class Work(BaseModel):
    # Each job, by the path of its output.
    jobs: dict[str, JobOutline] = {}
    # The specs of the jobs that belong to no plan: by dataset, and by served name.
    reads: dict[str, ReadPlan] = {}
    comparisons: dict[str, Comparison] = {}

    @property
    def last_outputs(self) -> list[str]:
        """The outputs that no other job waits for."""
        needed = {need for job in self.jobs.values() for need in job.needs}
        return [output for output in self.jobs if output not in needed]

    def write(self) -> None:
        files.write_bytes(paths.WORK, self.model_dump_json().encode())

    @classmethod
    def read(cls) -> Self:
        with files.reading(paths.WORK):
            return cls.model_validate_json(Path(paths.WORK).read_bytes())
