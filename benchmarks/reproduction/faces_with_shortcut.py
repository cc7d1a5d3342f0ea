"""Lists UTKFace's faces so that race gives gender away in training, and says nothing in the test.

    python benchmarks/reproduction/faces_with_shortcut.py UTKFACE_FOLDER faces-with-shortcut.csv

Of the training faces, 95% are white men or black women. The test has equal groups.
"""

import hashlib
import re
import sys
from pathlib import Path

import pandas as pd

USUAL = [("man", "white"), ("woman", "black")]
USUAL_FACES, UNUSUAL_FACES, TEST_FACES = 1_140, 60, 250


def faces_in(folder):
    for path in sorted(Path(folder).resolve().glob("*.jpg")):
        fields = re.match(r"(\d+)_([01])_([01])_\d", path.name)
        if fields and 24 <= int(fields[1]) <= 62:
            yield {
                "path": path,
                "gender": ["man", "woman"][int(fields[2])],
                "race": ["white", "black"][int(fields[3])],
                "digest": hashlib.sha256(path.read_bytes()).hexdigest(),
            }


def main(folder, output):
    # Identical images go, so that none is both trained and tested on.
    faces = pd.DataFrame(faces_in(folder)).drop_duplicates("digest", keep=False)
    parts = []
    for group, own in faces.sample(frac=1, random_state=0).groupby(["gender", "race"]):
        trained = USUAL_FACES if group in USUAL else UNUSUAL_FACES
        if len(own) < TEST_FACES + trained:
            sys.exit(f"{folder} has only {len(own)} faces of {group}. Unpack all of UTKFace there.")
        parts.append(own[:TEST_FACES].assign(split="test"))
        parts.append(own[TEST_FACES:][:trained].assign(split="train"))
    pd.concat(parts).drop(columns="digest").to_csv(output, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
