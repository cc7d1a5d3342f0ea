"""`evenslice check` passes what evenslice wrote, and names any forgery."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st
from project import ROOT
from tampering import tampered_with

from evenslice.forgetting import intake
from evenslice.journal import check, events, receipts
from evenslice.journal.history import History
from evenslice.journal.signing import VARIABLE, Key
from evenslice.store import paths

pytestmark = pytest.mark.usefixtures("project", "signing_key")
JOURNAL = Path(paths.JOURNAL)


def write_keys(seed, private, public):
    key, pem = Ed25519PrivateKey.from_private_bytes(bytes([seed] * 32)), serialization.Encoding.PEM
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    private.write_bytes(key.private_bytes(pem, *plain))
    kind = serialization.PublicFormat.SubjectPublicKeyInfo
    public.write_bytes(key.public_key().public_bytes(pem, kind))


@pytest.fixture
def signing_key(project, tmp_path_factory, monkeypatch):
    write_keys(0, private := tmp_path_factory.mktemp("keys") / "key.pem", Path("public.pem"))
    monkeypatch.setenv(VARIABLE, str(private))


@pytest.fixture
def faults(capsys):
    def checked(*given, key="public.pem"):
        capsys.readouterr()
        status = check.check([Path(one) for one in given or ["receipts"]], Path(key))
        lines = capsys.readouterr().out.splitlines()
        found = [line for line in lines if not line.startswith(("Genuine", "Note"))]
        assert status == (1 if found else 0)
        return "\n".join(found)

    return checked


def live_through(steps):
    """A signed journal of the datasets `a` and `b`, which are of the same people, and `c`."""
    shutil.rmtree("receipts", ignore_errors=True)
    shutil.rmtree("artifacts", ignore_errors=True)
    history = History(writes=True)
    with history.locked():
        for name, people in [("a", None), ("b", "a"), ("c", None)]:
            told = {"source": name, "column": {"name": "id"}, "people": people, "deletions": ""}
            history.record(events.Declared(dataset=name, **told))
        for action, name, ids in steps:
            reached = history.people(name)
            due = [
                one.asked.line for one in history.open_requests() if one.asked.dataset in reached
            ]
            match action:
                case "request":
                    history.record(events.Requested(dataset=name, ids=ids, reference="Ticket é"))
                case "leave":
                    left = {"cause": "source changed", "ids": ids, "subjects": ids[:1], "edited": 0}
                    history.record(events.Requested(dataset=name, **left))
                case "find":
                    history.record(events.Found(dataset=name, ids=ids))
                case "withdraw":
                    history.record(events.Withdrawn(dataset=name, ids=ids))
                case "complete":
                    served = [events.Versions(name="risk", version="1", superseded=["0"])]
                    done = events.Completed(requests=due, datasets=sorted(reached), served=served)
                    history.record(events.Erased(requests=due), done)
    receipts.write_missing(history)
    return history


STORY = [
    ("request", "a", ["1", "2"]),
    ("find", "b", ["1"]),
    ("complete", "a", []),
    ("request", "b", ["1", "3"]),
    ("complete", "a", []),
]
STEPS = st.tuples(
    st.sampled_from(["request", "request", "leave", "find", "find", "withdraw", "complete"]),
    st.sampled_from("abc"),
    st.lists(st.sampled_from("123"), min_size=1, unique=True),
)


def letter_for(history):
    line, digest = history.chain.stored_head
    statement = f"Confirmation of erasure\nId: Zoë\nJournal: line {line}, SHA-256 {digest}\n"
    Path("letter.txt").write_text(f"{statement}Signature: {Key.configured().sign(statement)}\n")
    return Path("letter.txt")


@settings(max_examples=30)
@given(st.lists(STEPS, min_size=8, max_size=25))
def test_every_receipt_that_evenslice_writes_passes(faults, steps):
    live_through([*steps, ("complete", "a", []), ("complete", "c", [])])
    assert faults() == ""


def test_a_change_to_any_field_of_a_receipt_is_named(faults):
    live_through(STORY)
    for path in map(Path, receipts.stored()):
        genuine = json.loads(path.read_text())
        for name in genuine.keys() - {"format_version"} | {"note"}:
            path.write_text(json.dumps(genuine | {name: "forged"}))
            assert faults() == f"Fault: {path} was changed: {name}."
        path.write_text(json.dumps(genuine).replace("{", '{"outcome": "forged", ', 1))
        assert "was changed" in faults()
        path.write_text(json.dumps(genuine))
    path.rename(path.with_name("other.json"))
    assert f"{path} was removed" in faults() and "other.json is not in the journal" in faults()


@settings(max_examples=30)
@given(st.data())
def test_any_line_that_is_changed_removed_or_moved_is_named(faults, data):
    live_through(STORY)
    lines = JOURNAL.read_bytes().splitlines(keepends=True)
    JOURNAL.write_bytes(tampered_with(lines, data))
    assert "journal.jsonl" in faults()


@pytest.mark.parametrize("has_a_key", [False, True])
def test_a_journal_that_was_written_afresh_without_the_key_fails(
    faults, monkeypatch, tmp_path_factory, has_a_key
):
    write_keys(1, other := tmp_path_factory.mktemp("other") / "key.pem", Path("other.pem"))
    monkeypatch.setenv(VARIABLE, str(other) if has_a_key else "")
    live_through(STORY)
    assert "not signed with this key" in faults()


def test_only_requests_may_follow_the_last_signature(faults, monkeypatch):
    history = live_through(STORY)
    monkeypatch.delenv(VARIABLE)
    history.record(events.Requested(dataset="a", ids=["4"]))
    assert faults() == ""
    history.record(events.Erased(requests=[history.chain.head[0]]))
    assert f"from line {history.chain.head[0]} on, it is not signed" in faults()


def test_a_letter_passes_as_a_mail_program_saves_it_and_not_once_it_is_edited(faults):
    text = (letter := letter_for(live_through(STORY))).read_text()
    letter.write_text(f"\n{text}\n", "utf-8-sig", newline="\r\n")
    assert faults(letter) == faults(letter, "receipts") == ""
    for forged in (text.replace("Zoë", "Zoe"), text + "Id: 2\n", "Id: 2\n" + text):
        letter.write_text(forged)
        assert "was changed" in faults(letter)


def test_a_letter_shows_that_the_journal_went_back_to_an_earlier_state(faults):
    letter = letter_for(live_through(STORY))
    live_through(STORY[:3])
    assert faults() == faults(letter) == ""
    assert "the journal no longer has" in faults(letter, "receipts")


def test_what_cannot_be_checked_gets_the_cause(faults):
    live_through(STORY)
    Path("unsigned.txt").write_text("Confirmation of erasure\nSignature: none\n")
    assert "is not signed" in faults("unsigned.txt")
    assert "is no confirmation" in faults(next(receipts.stored()))
    assert "journal.jsonl: No such file" in faults(".") and "No such file" in faults("absent.txt")
    assert "no Ed25519 public key" in faults(key=os.environ[VARIABLE])


@pytest.mark.parametrize("number", [1, 2, 3])
def test_the_receipts_of_older_releases_pass_once_the_journal_is_signed(faults, number):
    with tarfile.open(ROOT / "tests/released" / f"format-{number}.tar.xz") as files:
        files.extractall(filter="data")
    history = intake.open_history({}, writes=True)
    history.record(events.FaultsAccepted(faults=history.chain.faults()))
    assert faults() == ""
    path = Path(next(receipts.stored()))
    path.write_text(path.read_text().replace("r0001", "r0009"))
    assert f"{path} was changed" in faults()


def test_the_file_runs_alone_and_writes_nothing(project):
    letter = letter_for(live_through(STORY))
    shutil.copy(check.__file__, "check.py")
    Path("evenslice.py").write_text("raise ImportError")
    before = {path: path.read_bytes() for path in project.files()}
    command = [sys.executable, "check.py", letter, "receipts", "--key", "public.pem"]
    assert subprocess.check_output(command, text=True) == "Genuine: receipts\nGenuine: letter.txt\n"
    assert before == {path: path.read_bytes() for path in project.files()}
