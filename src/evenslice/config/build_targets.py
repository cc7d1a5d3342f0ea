"""The two kinds of thing that a config builds: studies and served models."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StudyName:
    name: str

    @property
    def setting(self) -> str:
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
        """Stored files list both kinds together. No study's name starts with an underscore."""
        return f"_{self.name}"


BuildTarget = StudyName | ServedName


def build_target_stored_as(text: str) -> BuildTarget:
    return ServedName(text[1:]) if text.startswith("_") else StudyName(text)
