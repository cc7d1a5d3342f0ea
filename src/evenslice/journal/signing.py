"""Ed25519 signatures, with a key that is kept outside the working folder."""

import os
from base64 import b64decode, b64encode
from pathlib import Path
from typing import Self

from evenslice.errors import EvensliceError

VARIABLE = "EVENSLICE_SIGNING_KEY"


class Key:
    def __init__(self, path: Path) -> None:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        if path.resolve().is_relative_to(Path.cwd()):
            raise EvensliceError(
                f"{VARIABLE}: {path} lies in the working folder, so whoever can change the journal "
                "could sign it. Move the key out."
            )
        try:
            key = load_pem_private_key(path.read_bytes(), password=None)
        except (OSError, ValueError, TypeError):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise EvensliceError(
                f"{VARIABLE}: {path} cannot be read as an Ed25519 key without a password. Make one "
                "with `openssl genpkey -algorithm ed25519`."
            )
        self._key = key

    @classmethod
    def configured(cls) -> Self | None:
        return cls(Path(path)) if (path := os.getenv(VARIABLE)) else None

    def sign(self, text: str) -> str:
        return b64encode(self._key.sign(text.encode())).decode()

    def has_signed(self, text: str, signature: str) -> bool:
        from cryptography.exceptions import InvalidSignature

        try:
            self._key.public_key().verify(b64decode(signature), text.encode())
        except (InvalidSignature, ValueError):
            return False
        return True
