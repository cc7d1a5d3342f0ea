"""The journal names an export by a random alias, and not by its fingerprint.

With an old fingerprint and the cleaned source, anyone could test guesses at an erased row. So the
fingerprints are kept in a file of their own, from which each is removed once it is not needed.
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
