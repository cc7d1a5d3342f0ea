"""The journal and its receipts can be handed to an auditor."""

import json
import re
import shutil
import subprocess
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project import ROOT, Project, copied
from tampering import tampered_with

from evenslice.forgetting.faults import faults
from evenslice.forgetting.intake import open_history
from evenslice.forgetting.status import id_status, why_it_may_be_held
from evenslice.journal.events import Requested
from evenslice.journal.history import History
from evenslice.journal.signing import VARIABLE
from evenslice.store import paths

JOURNAL = Path(paths.JOURNAL)
needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")


@pytest.fixture(scope="module")
def after_two_requests(tmp_path_factory, after_serving):
    project = copied(after_serving, Project(tmp_path_factory.mktemp("audited")))
    project.cli("forget", "patients", "r0001", "r0002", "--reference", "T-1", "--later")
    project.cli("forget", "patients", "r0003")
    return project


@pytest.fixture
def audited(project, after_two_requests):
    return copied(after_two_requests, project)


def found():
    return faults(open_history({}))


def first_receipt():
    return min(Path("receipts/patients").glob("*.json"))


def backdate(path):
    path.write_text(re.sub(r"20\d\d-", "2001-", path.read_text()))


@pytest.mark.parametrize(
    ("tamper", "fault"),
    [
        (lambda: backdate(first_receipt()), "was changed"),
        (lambda: first_receipt().unlink(), "was removed"),
        (
            lambda: shutil.copy(first_receipt(), "receipts/patients/2001-01-01T000000-0009.json"),
            "is not in the journal",
        ),
        (lambda: JOURNAL.unlink(), "changed, removed or moved"),
    ],
)
def test_status_and_confirm_report_a_forgery(audited, tamper, fault):
    assert found() == []
    tamper()
    answer = audited.ask("status", "patients", status=1)
    assert fault in answer["faults"][0] and fault in answer["stderr"]
    assert "faults" in audited.ask("confirm", "patients", "r0003", status=1)["error"]
    # The status of one id checks the journal and that id's own receipts.
    of_one = id_status(open_history({}), "patients", "r0001").faults
    assert of_one[:1] == ([] if fault == "is not in the journal" else answer["faults"][:1])


@settings(max_examples=60)
@given(st.data())
def test_any_line_that_is_changed_removed_or_moved_is_noticed(audited, after_two_requests, data):
    lines = (after_two_requests.folder / JOURNAL).read_bytes().splitlines(keepends=True)
    JOURNAL.write_bytes(tampered_with(lines, data))
    assert found()


def test_a_fault_delays_no_erasure_fails_verify_and_can_be_accepted(audited):
    JOURNAL.write_text("".join(JOURNAL.read_text().splitlines(keepends=True)[:-3]))
    record = audited.table.iloc[9]
    assert audited.ask("forget", "patients", record["id"])["finished"] and not audited.traces_of(
        record
    )
    assert "removed or moved" in audited.ask("verify", "tr", status=1)["faults"][0]
    audited.cli("accept-journal")
    status = audited.ask("status", "patients")
    assert status["faults"] == [] and status["accepted_faults"]


def test_a_torn_last_line_is_a_crash_and_a_lost_receipt_is_written_again(audited):
    receipts = audited.receipts()
    first_receipt().unlink()
    with JOURNAL.open("a") as file:
        file.write('{"format_version":3,"li')
    audited.cli("forget", "patients", "r0004")
    assert found() == [] and audited.receipts()[:2] == receipts


def test_nothing_beside_an_id_depends_on_the_record_s_content(served, tmp_path_factory):
    """Two folders differ only in the cells of the test record that they then forget."""
    entry, stored = served.result("predictions").query("split == 'test'")["id"].iloc[0], []
    for label, sex in [("yes", "f"), ("no", "m")]:
        other, table = Project(tmp_path_factory.mktemp("twin")), served.table.copy()
        other.config = served.config | {"serve": {"tr": served.config["serve"]["tr"]}}
        table.loc[table["id"] == entry, ["stroke", "sex"]] = label, sex
        other.write_table(table).save().build("serve").cli("forget", "patients", entry)
        text = json.dumps([other.receipts(), other.journal()])
        text = re.sub(r'"export": "[0-9a-f]{16}"', "", text)  # drawn at random
        stored.append(re.sub(r'"(\d{4}-[^"]*|[0-9a-f]{64})"', "", text))
    assert stored[0] == stored[1]


def test_a_process_reads_each_line_once_unless_the_journal_was_rewritten(audited):
    known, whole = History.writer(), JOURNAL.read_bytes()
    audited.cli("forget", "patients", "r0009", "--later")
    assert History.writer() is known and known.barred("patients")[-1] == "r0009"
    JOURNAL.write_bytes(whole)
    assert "r0009" not in History.writer().barred("patients")


def test_a_confirmation_names_a_line_that_is_in_the_file(audited):
    named = audited.list_ids("r0009").ask("confirm", "patients", "r0001")["journal"]
    last = JOURNAL.read_bytes().splitlines()[-1]
    assert named == {"line": len(audited.journal()), "sha256": sha256(last).hexdigest()}


def test_a_reference_cannot_forge_a_line(audited):
    refusal = audited.cli(
        "forget", "patients", "r0009", "--reference", "T\n  verified  yes", status=1
    )
    assert "line break" in refusal and audited.ask("status", "patients")["open"] == []


def test_a_receipt_s_size_does_not_grow_with_the_requests_beside_it(audited):
    history = open_history({}, writes=True)
    with history.locked():
        for entry in audited.table["id"][100:150]:
            history.record(Requested(dataset="patients", ids=[entry]))
    audited.list_ids(*audited.table["id"][100:150]).build("serve")
    sizes = [path.stat().st_size for path in Path("receipts/patients").glob("*.json")]
    assert len(sizes) == 52 and max(sizes) < 1.2 * min(sizes)


@pytest.fixture
def keyed(audited, tmp_path_factory, monkeypatch):
    key = tmp_path_factory.mktemp("keys") / "key.pem"
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", key], check=True)
    subprocess.run(["openssl", "pkey", "-in", key, "-pubout", "-out", "public.pem"], check=True)
    monkeypatch.setenv(VARIABLE, str(key))
    assert "not signed" in found()[0]
    audited.cli("accept-journal")
    return audited


def as_the_docs_say(mark):
    page = (ROOT / "docs/reference/journal.md").read_text()
    (script,) = (one for one in re.findall(r"```sh\n(.*?)```", page, re.DOTALL) if mark in one)
    return not subprocess.run(["sh", "-e", "-c", script], capture_output=True).returncode


@needs_openssl
def test_an_auditor_checks_a_confirmation_with_openssl_or_with_check(keyed):
    keyed.cli("forget", "patients", "r0004")
    confirmation = keyed.cli("confirm", "patients", "r0001")
    assert "r0001" in confirmation and not {"r0002", "r0003", "T-1"} & set(
        re.findall(r"[\w-]+", confirmation)
    )
    for text, is_genuine in [(confirmation, True), (confirmation.replace("r0001", "r0009"), False)]:
        Path("confirmation.txt").write_text(text)
        assert as_the_docs_say("confirmation.txt > statement") == is_genuine
        arguments = ["check", "confirmation.txt", "receipts", "--key", "public.pem"]
        output = keyed.cli(*arguments, status=0 if is_genuine else 1)
        assert "Genuine: receipts" in output and ("was changed" in output) != is_genuine


def test_someone_of_whom_nothing_is_held_gets_a_statement(audited):
    def refusal(entry):
        return why_it_may_be_held(
            history := open_history({}), id_status(history, "patients", entry)
        )

    letter = audited.ask("confirm", "patients", "nobody")
    assert (letter["outcome"], letter["state"]) == ("nothing held", "not requested")
    assert "nothing is held" in letter["statement"] and "not barred" in letter["statement"]
    assert "Erased" not in letter["statement"]
    assert '"r0009" is still stored' in audited.cli("confirm", "patients", "R9", status=1)
    assert "nobody has asked" in refusal("r0009") and "floating" in refusal("1.23457E+11")
    shutil.move("artifacts/patients/records", "records")
    assert "are not stored" in refusal("nobody")
    shutil.move("records", "artifacts/patients/records")
    # An edit may have given a record another subject, whom the request does not name.
    latest = History().accepted["patients"][-1]
    edit = Requested(dataset="patients", cause="source changed", ids=[], edited=1, export=latest)
    History.writer().record(edit)
    assert "not erased yet" in refusal("nobody")


@needs_openssl
def test_lines_that_were_added_without_the_key_are_never_signed_unless_they_are_requests(
    keyed, monkeypatch
):
    with monkeypatch.context() as keyless:
        keyless.delenv(VARIABLE)
        keyed.cli("forget", "patients", "r0004", "--later")
    assert found() == []
    with monkeypatch.context() as keyless:
        keyless.delenv(VARIABLE)
        keyed.cli("run", "serve")
    keyed.cli("forget", "patients", "r0005", "--later")
    assert "not signed" in found()[0] and keyed.journal()[-1]["event"] == "requested"


def test_a_key_inside_the_folder_is_refused_and_delays_nothing(audited, monkeypatch):
    monkeypatch.setenv(VARIABLE, "key.pem")
    assert audited.ask("forget", "patients", "r0004", "--later")["accepted"]
    assert "lies in the working folder" in found()[0]
