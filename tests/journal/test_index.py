"""The journal's index makes commands quicker, and never changes an answer."""

import hashlib
import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st

from evenslice.forgetting import intake
from evenslice.forgetting.status import id_status
from evenslice.journal import events, index, receipts, requests
from evenslice.journal.chain import HEADS
from evenslice.journal.history import History
from evenslice.journal.signing import VARIABLE
from evenslice.store import files, paths

JOURNAL, INDEX = Path(paths.JOURNAL), Path(index.FILE)
UUID = "123e4567-e89b-12d3-a456-426614174000"
# The last four are two people, each in two spellings.
IDS = ["a", "b", "c", "417", "417.0", UUID, UUID.replace("-", "")]
DATASETS = ["visits", "bills", "staff"]


@pytest.fixture(autouse=True)
def indexing_early(project, monkeypatch):
    monkeypatch.setattr(index, "REQUESTS_BETWEEN_WRITES", 1)
    monkeypatch.setattr(requests, "REQUESTS_IN_A_BLOCK", 2)
    monkeypatch.setattr(files.os, "fsync", lambda _: None)


def declare(history, name, people=None):
    column, deletions = events.IdColumn(name="id"), f"deletions/{name}.txt"
    history.record(
        events.Declared(
            dataset=name, source=f"{name}.csv", column=column, people=people, deletions=deletions
        )
    )


def complete(history, name):
    due = history.open_requests(name)
    lines, people = [one.asked.line for one in due], sorted(history.people(name))
    applied = history.applied(name)
    history.record(
        events.Found(dataset=name, ids=[entry for one in due for entry in list(one.ids)[:1]]),
        events.Erased(requests=lines),
        events.Served(name="m", dataset=name, version=f"v{history.chain.head[0]}", applied=applied),
        events.Completed(requests=lines, datasets=people, served=[]),
    )


def forget_each(*ids):
    history = History(writes=True)
    declare(history, "visits")
    for entry in ids:
        intake.accept(history, "visits", [entry], f"T-{entry}", later=False)
        complete(history, "visits")
    receipts.write_missing(history)
    return history


def lines_of(found):
    return [one.asked.line for one in found]


def everything_about(request):
    return [getattr(request, name) for name in requests.Request.__slots__]


# Each is put to a history of its own, so that none has unpacked what the next one needs.
QUESTIONS = [
    lambda h: [h.barred(name, own) for name in DATASETS for own in (False, True)],
    lambda h: [h.not_barred(name, IDS) for name in DATASETS],
    lambda h: [h.applied(name) for name in DATASETS],
    lambda h: [
        lines_of(h.requests_held_by(one.version, one.dataset)) for one in reversed(h.served)
    ],
    lambda h: [lines_of(h.naming(entry)) for entry in IDS],
    lambda h: lines_of(h.completed_after(h.chain.head[0] // 2)),
    lambda h: sorted(lines_of(h.requests.without_receipt(set()))),
    lambda h: [
        list(map(everything_about, h.open_requests())),
        [lines_of(h.source_changes(name)) for name in DATASETS],
        [h.requests.next_number(name) for name in DATASETS],
        [h.chain.head, h.chain.faults(), h.datasets, dict(h.last_completed)],
        list(map(everything_about, h.requests.all())),
    ],
]
STEPS = st.tuples(
    st.sampled_from(["ask", "ask", "complete", "complete", "withdraw", "leave", "join", "reopen"]),
    st.sampled_from([*DATASETS[:1] * 2, *DATASETS]),
    st.lists(st.sampled_from(IDS), min_size=1, max_size=2, unique=True),
)


@settings(max_examples=25)
@given(st.lists(STEPS, min_size=12, max_size=30))
def test_every_answer_is_that_of_reading_every_line(steps):
    for folder in paths.RECEIPTS, paths.ARTIFACTS:
        shutil.rmtree(folder, ignore_errors=True)
    history = forget_each("first")
    for name in DATASETS[1:]:
        declare(history, name)
    for step, name, ids in steps:
        match step:
            case "ask":
                history.record(events.Requested(dataset=name, ids=ids))
            case "complete":
                complete(history, name)
            case "withdraw":
                history.record(events.Withdrawn(dataset=name, ids=ids))
            case "leave":
                history.record(events.Requested(dataset=name, cause="source changed", ids=ids))
            case "join":
                declare(history, name, people="visits")
            case "reopen":
                history = History(writes=True)
    assert History().requests.blocks
    whole = History(checks_every_line=True)
    for question in QUESTIONS:
        assert question(History()) == question(whole) == question(history)


def test_one_id_is_answered_without_the_other_requests():
    forget_each("a", "b", "c", "d", "e", "f")
    history = intake.open_history({})
    status = id_status(history, "visits", "c")
    assert (status.state, status.reference, status.faults) == ("erased", "T-c", [])
    assert [one.asked.ids for one in history.requests._unpacked] == [["c"]]
    assert not any(isinstance(one, events.Requested) for one in history.chain.events.values())


def edit_a_line():
    JOURNAL.write_bytes(JOURNAL.read_bytes().replace(b'"ids":["b"]', b'"ids":["x"]'))


def cut_the_last_line():
    JOURNAL.write_bytes(b"".join(JOURNAL.read_bytes().splitlines(keepends=True)[:-1]))


def restore_all_but_the_index():
    cut_the_last_line()
    files.remove(*HEADS)


@pytest.mark.parametrize(
    ("tamper", "is_a_fault"),
    [(edit_a_line, True), (cut_the_last_line, True), (restore_all_but_the_index, False)],
)
def test_the_index_does_not_stand_in_for_a_journal_that_has_changed(tamper, is_a_fault):
    forget_each("a", "b")
    tamper()
    status = id_status(intake.open_history({}), "visits", "b")
    assert status.state == "open" and bool(status.faults) == is_a_fault


def test_a_journal_that_is_cut_after_its_indexed_part_is_a_fault():
    history = forget_each("a")
    history.record(events.Withdrawn(dataset="staff", ids=["x"]), events.Erased(requests=[]))
    history.record(events.Requested(dataset="visits", ids=["b"]))
    cut_the_last_line()
    assert History().requests.blocks and "removed" in History().chain.faults()[0]


def test_an_id_that_is_put_on_the_list_by_hand_is_open_and_one_taken_off_stays_barred():
    forget_each("a", "b")
    Path("deletions/visits.txt").write_text("x\nb\n")
    history = intake.open_history({})
    assert id_status(history, "visits", "x").state == "open"
    assert history.barred("visits") == ["a", "b", "x"]


@pytest.mark.parametrize("place", [0, 100, -300, -1])
def test_a_damaged_or_lost_index_is_written_again(place):
    forget_each("a", "b")
    content = bytearray(INDEX.read_bytes())
    content[place] ^= 1
    for damaged in content, content[:place]:
        INDEX.write_bytes(damaged)
        assert not History().requests.blocks and History().barred("visits") == ["a", "b"]
    INDEX.unlink()
    intake.open_history({}, writes=True)
    assert History().requests.blocks


def test_whoever_has_the_key_trusts_only_an_index_that_is_signed(monkeypatch, tmp_path_factory):
    key = tmp_path_factory.mktemp("keys") / "key.pem"
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key.write_bytes(Ed25519PrivateKey.generate().private_bytes(*form, serialization.NoEncryption()))
    monkeypatch.setenv(VARIABLE, str(key))
    signed_since = forget_each("a", "b").chain.signed_since
    chain = History().chain
    assert History().requests.blocks and chain.signed_since == signed_since
    assert not (chain.faults() or chain.has_lapsed())

    edit_a_line()
    with monkeypatch.context() as keyless:
        keyless.delenv(VARIABLE)
        forged = index.read()
        forged.journal.sha256 = hashlib.sha256(JOURNAL.read_bytes()).hexdigest()
        index.write(forged)
        assert not History().chain.faults()
    assert "was changed" in History().chain.faults()[0]
