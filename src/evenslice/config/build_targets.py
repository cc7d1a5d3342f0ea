"""A build target is one of the two things that a config builds: a study or a served model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StudyName:
    name: str

    @property
    def setting(self) -> str:
        """Where it stands in the config, for messages."""
        return f"studies.{self.name}"

    @property
    def stored(self) -> str:
        return self.name


@dataclass(frozen=True)
class ServedName:
    name: str

    @property
    def setting(self) -> str:
        return f"serve.{self.name}"

    @property
    def stored(self) -> str:
        """Its name in files that list both kinds. No study's name starts with an underscore."""
        return f"_{self.name}"


BuildTarget = StudyName | ServedName


def build_target_stored_as(text: str) -> BuildTarget:
    return ServedName(text[1:]) if text.startswith("_") else StudyName(text)
