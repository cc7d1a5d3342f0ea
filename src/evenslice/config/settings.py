"""The whole config."""

from collections.abc import Collection
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from evenslice.config import sweeps
from evenslice.config.base import MOST_JOBS, MOST_REQUESTS, FolderName, Section, Text, WrongKey
from evenslice.config.build_targets import BuildTarget, ServedName, StudyName
from evenslice.config.dataset import Dataset
from evenslice.config.serve import Served
from evenslice.config.study import Study
from evenslice.errors import suggestion


class Slurm(Section):
    partition: Text | None = None
    """The partition that has the GPUs. Without it, those jobs go where the others do."""
    gres: Text | None = Field(None, pattern=r"^gpu(:[\w.]+)?(:1)?$")
    """One card as `--gres` names it, such as `gpu:a100:1`. Without it, a job gives `--gpus=1`."""


class Compute(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes the visible GPUs that torch can use, if there are any."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 for convolutional models where the hardware has it."""
    threads: int = Field(1, ge=1, le=256)
    """Threads in a training job. It changes a network's bits, so it never follows the cores."""
    jobs_per_gpu: int = Field(4, ge=1, le=64)
    """How many jobs share a GPU, on a workstation or within one SLURM job."""
    slurm: Slurm = Slurm()
    """What the jobs that need a GPU, and no others, ask of [SLURM](cluster.md#slurm)."""
    cuda_graphs: bool = False
    """Replay the model's forward and backward passes as CUDA graphs."""


class Report(Section):
    requests_at_once: int = Field(1, ge=1, le=MOST_REQUESTS)
    """How many deletion requests you handle in one batch."""
    negligible_seconds: float = Field(120, ge=0)
    """Give up no accuracy to make the `forget` of such a batch quicker by this much or less."""
    cost_budget: float | None = Field(None, gt=0)
    """Advise no arm that retrains over this share of a monolith, if the time that adds matters."""


class Settings(Section):
    seed: int = 0
    """Decides the splits, the placements and every random stream."""
    datasets: dict[FolderName, Dataset] = Field(min_length=1)
    """The datasets, by name."""
    studies: dict[FolderName, Study] = Field(min_length=1)
    """The studies, by name."""
    serve: dict[FolderName, Served] = {}
    """The models to put into service, each in `served/<name>/`."""
    compute: Compute = Compute()
    """Where and how training runs."""
    report: Report = Report()
    """What the report's advice assumes."""
    custom: Any = Field(None, exclude=True)
    """Anything, for [your own rules](pipeline.md#your-own-rules). evenslice does not read it."""

    @field_validator("studies", mode="before")
    @classmethod
    def _expand_sweeps(cls, studies: Any) -> Any:
        return sweeps.expand(studies)

    @model_validator(mode="after")
    def _check_studies(self) -> Self:
        jobs = 0
        for name, study in self.studies.items():
            if study.dataset not in self.datasets:
                hint = suggestion(study.dataset, self.datasets)
                raise WrongKey(f"studies.{name}.dataset", f'no dataset "{study.dataset}". {hint}')
            if study.trains_on_test:
                raise WrongKey(f"studies.{name}.trains_on_test", "use train_on_test under serve.")
            for arm_name, arm in study.arms.items():
                try:
                    study.check_arm(arm, self.datasets[study.dataset])
                except WrongKey as error:
                    key = f"studies.{name}.arms.{arm_name}.{error.key}"
                    raise WrongKey(key, str(error)) from None
                candidates = len(list(sweeps.combinations(arm.grid)))
                jobs += study.repeats * arm.shards * arm.slices * candidates
        if jobs > MOST_JOBS:
            raise WrongKey(
                "studies",
                f"these need {jobs:,} training jobs, and the limit is {MOST_JOBS:,}. "
                "Lower repeats, shards or slices, or split the config.",
            )
        return self

    @model_validator(mode="after")
    def _add_rehearsed_studies(self) -> Self:
        for name, study in list(self.studies.items()):
            if study.rehearsal and not study.rehearses:
                rehearsed = Study.model_validate(study.given() | {"rehearses": name})
                if self.studies.setdefault(f"{name}-rehearsed", rehearsed).rehearses != name:
                    raise WrongKey(
                        f"studies.{name}-rehearsed", f"{name}'s rehearsal needs this name."
                    )
        return self

    @model_validator(mode="after")
    def _check_served(self) -> Self:
        for name, served in self.serve.items():
            try:
                served.check(self.studies)
            except WrongKey as error:
                raise WrongKey(f"serve.{name}.{error.key}", str(error)) from None
        return self

    @property
    def served_targets(self) -> list[BuildTarget]:
        return list(map(ServedName, self.serve))

    @property
    def build_targets(self) -> list[BuildTarget]:
        return [*map(StudyName, self.studies), *self.served_targets]

    def study_of(self, build_target: BuildTarget) -> Study:
        """Return what is trained for it. For a served model that is one arm, in one repeat."""
        if isinstance(build_target, StudyName):
            return self.studies[build_target.name]
        served = self.serve[build_target.name]
        return served.as_study(self.studies[served.study])

    def serves_any_of(self, datasets: Collection[str]) -> bool:
        return any(self.study_of(one).dataset in datasets for one in self.served_targets)

    def columns_read_by_studies(self, dataset: str) -> dict[str, list[str | None]]:
        """List the likelihood and date columns that placements need.

        `None` among the dates stands for the table's only date column.
        """
        studies = [study for study in self.studies.values() if study.dataset == dataset]
        arms = [arm for study in studies for arm in study.arms.values()]
        likelihoods = [study.likelihood for study in studies] + [arm.likelihood for arm in arms]
        return {
            "likelihood": sorted(
                {one.column for one in likelihoods if one and one.column}, key=str
            ),
            "date": sorted({arm.date for arm in arms if arm.placement == "by-date"}, key=str),
        }
