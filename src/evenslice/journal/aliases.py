"""The journal names an export by a random alias.

Its fingerprint would let anyone with the cleaned source test guesses at an erased row. So that is
kept here, and only while it is of use.
"""

import secrets
from collections.abc import Collection
from contextlib import suppress

from evenslice.store import files, paths

FILE = f"{paths.RECEIPTS}/exports.json"


class Aliases:
    def __init__(self) -> None:
        self.fingerprints: dict[str, str] = {}
        self._is_changed = False

    def read(self) -> None:
        if not self._is_changed:
            with suppress(files.DamagedFile), files.reading(FILE):
                self.fingerprints = files.read_json(FILE)["fingerprints"]

    def of(self, fingerprint: str) -> str:
        for alias, known in self.fingerprints.items():
            if known == fingerprint:
                return alias
        self.fingerprints[alias := secrets.token_hex(8)], self._is_changed = fingerprint, True
        return alias

    def keep(self, wanted: Collection[str | None]) -> None:
        kept = {alias: one for alias, one in self.fingerprints.items() if one in wanted}
        self._is_changed |= kept != self.fingerprints
        self.fingerprints = kept

    def write(self) -> None:
        if self._is_changed:
            files.write_json(FILE, {"fingerprints": self.fingerprints})
            self._is_changed = False
