"""The settings of a model in service."""

from typing import Self

from pydantic import Field, model_validator

from evenslice.config.base import Section, Text, WrongKey
from evenslice.config.study import Study
from evenslice.errors import suggestion


class Target(Section):
    recall: float | None = Field(None, gt=0, le=1)
    """Catch at least this share of the rarer class, with as few false alarms as that allows."""
    precision: float | None = Field(None, gt=0, le=1)
    """Or be right about this share of the flagged records, and flag as many as that allows."""

    @model_validator(mode="after")
    def _one_of_two(self) -> Self:
        if (self.recall is None) == (self.precision is None):
            raise ValueError("give exactly one of recall and precision.")
        return self


class Floor(Section):
    auc: float | None = Field(None, gt=0, le=1)
    """The least AUC. With more than two classes, the mean of each class's against the rest."""
    recall: float | None = Field(None, gt=0, le=1)
    """The least recall of the rarer of two classes, or else the least mean over the classes."""
    precision: float | None = Field(None, gt=0, le=1)
    """The least precision, likewise."""


class Served(Section):
    study: Text
    """One of `studies`."""
    arm: Text
    """One of its arms. The model is that of the first repeat."""
    target: Target | None = None
    """Sets a binary task's threshold. Without it, the model decides as its arm did in the study."""
    floor: Floor | None = None
    """A model that is below it on the validation records is not served, except for a deletion."""
    train_on_test: bool = False
    """Train on the test records too. The model's errors are then those on validation records."""

    def check(self, studies: dict[str, Study]) -> None:
        real = {name: study for name, study in studies.items() if not study.rehearses}
        if self.study not in real:
            raise WrongKey("study", f'no study "{self.study}". {suggestion(self.study, real)}')
        if self.arm not in (arms := real[self.study].arms):
            raise WrongKey(
                "arm", f'{self.study} has no arm "{self.arm}". {suggestion(self.arm, arms)}'
            )
        if arms[self.arm].is_approximate:
            raise WrongKey(
                "arm",
                f"{self.arm} unlearns approximately, which is only for rehearsals. "
                "Serve an arm without unlearning.",
            )

    def as_study(self, study: Study) -> Study:
        """Return the study with only this arm and one repeat. Its checkpoints keep their keys."""
        alone = {"arms": {self.arm: study.arms[self.arm]}, "repeats": 1, "rehearsal": None}
        return study.model_copy(update=alone | {"trains_on_test": self.train_on_test})
