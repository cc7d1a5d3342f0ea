"""What a user would write around any of the other scripts."""

import hashlib
import sys
from pathlib import Path


def has_changed():
    """Whether there is anything to train again."""
    digest, last = hashlib.sha256(), Path("script.sha256")
    for path in sorted([*Path().glob("records.csv"), *Path("records").rglob("*.*")]):
        digest.update(path.read_bytes())
    print(not last.exists() or last.read_text() != digest.hexdigest())
    last.write_text(digest.hexdigest())


def status():
    print(sys.argv[2] in Path("forgotten.txt").read_text().split())


if __name__ == "__main__":
    globals()[sys.argv[1]]()
