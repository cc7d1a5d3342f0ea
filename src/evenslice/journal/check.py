"""Checks confirmations, a journal and its receipts against a public key. It writes nothing.

This is all of `evenslice check`. It imports nothing else of evenslice, so that an auditor can read
it and run it alone, with only `cryptography` installed:

    python check.py confirmation.txt receipts/ --key public.pem
"""

import argparse
import json
import re
import sys
from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

# A line of the journal, or a receipt, as it is read from its file.
Json = dict[str, Any]
# `forget --later` writes these lines without the key. They claim no erasure.
MAY_BE_UNSIGNED = ("requested", "declared")


def is_signed(key: Ed25519PublicKey, text: str, signature: str) -> bool:
    try:
        key.verify(b64decode(signature, validate=True), text.encode())
    except (InvalidSignature, ValueError, TypeError):
        return False
    return True


def letter_faults(path: Path, key: Ed25519PublicKey, hashes: set[str] | None) -> Iterator[str]:
    """`hashes` are those of the journal's lines, if a journal is given."""
    text = path.read_text("utf-8-sig", errors="replace").strip()
    statement, found, signature = text.rpartition("Signature: ")
    if not found:
        yield (
            f"{path} is no confirmation. Give the text that `evenslice confirm` prints, as UTF-8 "
            "and without --json. To check a receipt, give the whole receipts/ folder."
        )
    elif signature == "none":
        yield f"{path} is not signed."
    elif not is_signed(key, statement, signature):
        yield f"{path} was changed, or is signed with another key."
    elif hashes is not None:
        named = re.search(r"^Journal: line (\d+), SHA-256 (\w+)$", statement, re.MULTILINE)
        if named and named[2] not in hashes:
            yield f"{path} names line {named[1]}, which the journal no longer has as it was."


def folder_faults(folder: Path, key: Ed25519PublicKey, hashes: set[str]) -> Iterator[str]:
    """Each line has the hash of the one before, so a signature covers all lines above it."""
    journal, previous, unsigned = folder / "journal.jsonl", "", None
    lines: list[Json] = []
    *texts, torn = journal.read_bytes().split(b"\n")
    if torn:
        show("Note: the journal ends in an unfinished line, as after a crash. It does not count.")
    for number, text in enumerate(texts, 1):
        line = parsed(text)
        if line.get("previous") != previous:
            yield f"{journal}, line {number}: this line or the one before was changed or removed."
        elif line.get("event") == "signed" and is_signed(key, previous, line.get("signature", "")):
            unsigned = None
        elif line.get("event") not in MAY_BE_UNSIGNED:
            unsigned = unsigned or number
        hashes.add(previous := sha256(text).hexdigest())
        lines.append(line | {"sha256": previous})
    if unsigned or not any(line.get("event") == "signed" for line in lines):
        yield f"{journal}: from line {unsigned or 1} on, it is not signed with this key."
    head = folder / "head.txt"
    if head.exists() and hashes.isdisjoint(head.read_text(errors="replace").split()):
        yield f"{journal} lacks the last line that {head} names."
    try:
        yield from receipt_faults(folder, lines)
        for fault in (one for line in lines for one in line.get("faults", [])):
            show(f"Note: the key's holder accepted this fault in the journal: {fault}")
    except (LookupError, TypeError, ValueError, AttributeError):
        yield f"{journal} is too damaged to check the receipts against."
    if lines and lines[-1].get("event") in MAY_BE_UNSIGNED:
        show("Note: the journal ends in requests that are not signed yet.")


def receipt_faults(folder: Path, lines: list[Json]) -> Iterator[str]:
    stored = {path.relative_to(folder).as_posix(): path for path in folder.glob("*/*.json")}
    for request, expected in issued_receipts(lines):
        if not (path := stored.pop(request.receipt_name, None)):
            yield f"{folder / request.receipt_name} was removed."
            continue
        receipt = parsed(path.read_bytes())
        if "digest" in expected:  # it is older than the journal, and may have lost its `errors`
            text = json.dumps([receipt | {"errors": None}], sort_keys=True, separators=(",", ":"))
            receipt = {"digest": sha256(text.encode()).hexdigest()[:24]}
        # Any further field must repeat the request's line.
        expected = {name: request.line.get(name) for name in receipt} | expected
        expected.pop("format_version", None)
        if wrong := [name for name in expected if receipt.get(name, ...) != expected[name]]:
            yield f"{path} was changed: {', '.join(wrong)}."
    yield from (f"{path} is not in the journal." for path in sorted(stored.values()))


@dataclass
class Request:
    line: Json
    column: str
    # Those that are not withdrawn.
    ids: dict[str, None]
    # Each id that matched a record, with the dataset in which it did.
    matches: list[tuple[str, str]] = field(default_factory=list)
    files_erased: str | None = None

    @property
    def receipt_name(self) -> str:
        time = self.line["time"][:19].replace(":", "")
        return f"{self.line['dataset']}/{time}-{self.line['number']:04d}.json"

    def found_in(self, datasets: list[str]) -> set[str]:
        return {entry for entry, dataset in self.matches if dataset in datasets}


def issued_receipts(lines: list[Json]) -> Iterator[tuple[Request, Json]]:
    """Replays the journal. Yields each completed request, and what its receipt must say."""
    columns: dict[str, str] = {}
    by_line: dict[int, Request] = {}
    # By id: the requests that list it, and the completed ones that erased records of it.
    listing: dict[str, list[Request]] = defaultdict(list)
    erasures: dict[str, list[Request]] = defaultdict(list)
    for line in lines:
        naming = [(entry, one) for entry in line.get("ids", []) for one in listing[entry]]
        requests = [by_line[number] for number in line.get("requests", []) if number in by_line]
        match line["event"]:
            case "declared":
                name, has_ids = line["column"]["name"], line["column"]["has_ids"]
                unnamed = "the records' own names" if has_ids else "no column"
                columns[line["dataset"]] = f'column "{name}"' if name else unnamed
            case "requested":
                new = Request(line, columns.get(line["dataset"], ""), dict.fromkeys(line["ids"]))
                by_line[line["line"]] = new
                for entry in line["ids"] if line["cause"] == "deletion list" else ():
                    listing[entry].append(new)
            case "found":
                for entry, request in naming:
                    if entry in request.ids:
                        request.matches.append((entry, line["dataset"]))
            case "withdrawn":
                for entry, request in naming:
                    if request.line["dataset"] == line["dataset"]:
                        request.ids.pop(entry, None)
            case "erased":
                for request in requests:
                    request.files_erased = line["time"]
            case "completed":
                yield from ((request, receipt_of(request, line, erasures)) for request in requests)
                for request in requests:
                    for entry in request.found_in(line["datasets"]).union(request.line["subjects"]):
                        erasures[entry].append(request)


def receipt_of(request: Request, completed: Json, erasures: dict[str, list[Request]]) -> Json:
    if completed["receipt"]:
        return {"digest": completed["receipt"]}
    asked, found = request.line, request.found_in(completed["datasets"])
    is_listed = asked["cause"] == "deletion list"
    unfound = [entry for entry in request.ids if is_listed and entry not in found]
    earlier = {
        entry: f"receipts/{one.receipt_name}"
        for entry in unfound
        for one in sorted(erasures[entry], key=lambda one: one.line["line"])
        if one.line["dataset"] in completed["datasets"]
    }
    is_erasure = len(unfound) < len(request.ids) or not is_listed
    copied = ["dataset", "number", "cause", "subjects", "edited", "reference", "later"]
    if asked.get("received"):
        copied.append("received")
    return {name: asked[name] for name in copied} | {
        "outcome": "erased" if is_erasure else "erased earlier" if earlier else "no record matched",
        "ids": list(request.ids),
        "column": request.column,
        "unmatched": sorted(set(unfound) - set(earlier)),
        "erased_earlier": earlier,
        "requested": asked["time"],
        "files_erased": request.files_erased,
        "completed": completed["time"],
        "datasets": completed["datasets"],
        "served": completed["served"],
        "journal": {"line": completed["line"], "sha256": completed["sha256"]},
    }


def parsed(text: bytes) -> Json:
    """Empty unless it is a JSON object. A field that occurs twice could hide its true value."""

    def once(pairs: list[tuple[str, object]]) -> Json:
        return dict(pairs) if len(dict(pairs)) == len(pairs) else {}

    try:
        value = json.loads(text, object_pairs_hook=once)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def show(text: str) -> None:
    print("".join(mark if mark.isprintable() else "?" for mark in text))


def check(paths: list[Path], key_file: Path) -> int:
    """Prints each fault, and returns the exit status."""
    try:
        key = load_pem_public_key(key_file.read_bytes())
    except (OSError, ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        show(f"{key_file} is no Ed25519 public key. `openssl pkey -pubout` makes one.")
        return 1
    hashes: set[str] = set()
    has_journal, status = any(path.is_dir() for path in paths), 0
    for path in sorted(paths, key=Path.is_file):  # the journal first
        try:
            if path.is_dir():
                faults = list(folder_faults(path, key, hashes))
            else:
                faults = list(letter_faults(path, key, hashes if has_journal else None))
        except OSError as error:
            faults = [f"{error.filename}: {error.strerror}. Give a confirmation, or receipts/."]
        for fault in faults:
            show(f"Fault: {fault}")
            status = 1
        if not faults:
            show(f"Genuine: {path}" + ("" if has_journal else " (not compared with a journal)"))
    return status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("paths", nargs="+", type=Path, help="confirmations, or a receipts/ folder")
    parser.add_argument("--key", required=True, type=Path, help="the public key, as PEM")
    given = parser.parse_args()
    sys.exit(check(given.paths, given.key))
