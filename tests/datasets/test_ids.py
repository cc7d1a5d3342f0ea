"""One person has one id, however sources, lists and requests spell it."""

import hashlib
import random
import shutil
import tarfile
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project import ROOT, patients
from readings import Reading, read_request
from ruamel.yaml import YAML

from evenslice.config.dataset import Dataset
from evenslice.datasets.ids import arrays, spelling
from evenslice.datasets.ids.lists import read_ids
from evenslice.datasets.ids.normal import id_key, is_rounded, normal_id
from evenslice.datasets.ids.spelling import lookalike_pairs, plain_id
from evenslice.datasets.records.index import Index, Section
from evenslice.datasets.records.storage import Stored
from evenslice.datasets.tables.in_parts import each_part
from evenslice.errors import EvensliceError
from evenslice.exports.change import Change
from evenslice.forgetting import intake, survivors
from evenslice.forgetting.decoder import Format3Snapshot
from evenslice.forgetting.snapshot import Provenance
from evenslice.forgetting.status import id_status
from evenslice.forgetting.survivors import Survivors
from evenslice.journal.history import History
from evenslice.store.hashing import hash_strings

slow = pytest.mark.slow
pytestmark = pytest.mark.usefixtures("project")
UUID = "15c8ca41-40e7-5446-8de7-8e822b1c0432"
LONG = 1234567890540458040
TREES = {"trees": {"model": {"name": "trees", "rounds": 3}, "shards": 2}}


def uuid_of(number):
    return uuid.uuid5(uuid.NAMESPACE_OID, str(number))


def digest_of(number):
    return hashlib.md5(str(number).encode()).hexdigest()


# From a patient's number to a cell. The first of each kind is the normal spelling.
NUMBERS = {
    "text": str,
    "integer": int,
    "float": float,
    "float32": np.float32,
    "point zero": "{}.0".format,
    "comma zeros": "{},00".format,
    "decimal": lambda number: Decimal(f"{number}.00"),
    "scientific": "{:.18e}".format,
    "bytes": lambda number: str(number).encode(),
}
UUIDS = {
    "text": lambda number: str(uuid_of(number)),
    "upper case": lambda number: str(uuid_of(number)).upper(),
    "braces": lambda number: f"{{{uuid_of(number)}}}",
    "urn": lambda number: uuid_of(number).urn,
    "digits": lambda number: uuid_of(number).hex,
    "bytea": lambda number: rf"\x{uuid_of(number).hex}",
    "bytes": lambda number: uuid_of(number).bytes,
    "typed": uuid_of,
}
ALIKE = {"lower": "p{}".format, "upper": "P{}".format, "zeros": "p0{}".format}
SAME = [(NUMBERS, name) for name in NUMBERS] + [(UUIDS, name) for name in UUIDS]


def visits(*spellings, rows=120):
    """A part for each spelling. Patient 417 has the visits r0017, r0047, r0077 and r0107."""
    shutil.rmtree("visits", ignore_errors=True)
    Path("visits").mkdir()
    parts = np.array_split(np.arange(rows), len(spellings))
    for number, (spell, at) in enumerate(zip(spellings, parts, strict=True)):
        owners = pa.array([spell(400 + row % 30) for row in at.tolist()])
        table = pa.Table.from_pandas(patients(rows).iloc[at], preserve_index=False)
        pq.write_table(table.append_column("patient", owners), f"visits/{number}.parquet")
    return "visits"


def configured(project, **more):
    source = {"table": "visits", "label": "stroke", "id": "id", "subject": "patient"}
    return project.configure(TREES, source=source | {"smallest_class": 1} | more)


def stored_visits():
    stored = survivors.snapshots("patients")
    return {entry for one in stored for entry in one.index.column("id").to_pylist()}


HIS_VISITS = {"r0017", "r0047", "r0077", "r0107"}


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        *((text, "417") for text in ["417.0", "417.000", "417,00", "4.17e2", "4.17E+02"]),
        ("-417.0", "-417"),
        ("0417.0", "0417"),
        ("1e+05", "100000"),
        ("1.2345678901E11", "123456789010"),
        ("9007199254740991.0", "9007199254740991"),
        (f"{{{UUID.upper()}}}", UUID),
        (digest_of(1).upper(), digest_of(1)),
    ],
)
def test_spellings_that_are_plainly_one_id_get_the_usual_one(written, normal):
    assert normal_id(written) == normal_id(normal) == normal


@pytest.mark.parametrize(
    "text", ["0417", "+417", "417.5", "1.10", "417,000", "12e4", "10e-1", "P-07", str(LONG), "1.0a"]
)
def test_any_other_id_stays_as_it_is(text):
    assert normal_id(text) == id_key(text) == text and not is_rounded(text)


ODD_IDS = st.text("001e.,-+aAEb'{} \u212a\u0660", max_size=6) | st.builds(
    lambda spell, number: spell(number),
    st.sampled_from([UUIDS[name] for name in list(UUIDS)[:6]] + list(ALIKE.values())),
    st.integers(0, 2),
)


@given(st.lists(ODD_IDS.filter(bool), max_size=60))
def test_the_rules_for_columns_are_those_for_one_id(ids):
    column = pa.chunked_array([ids], pa.large_string())
    assert arrays.normal_ids(column).to_pylist() == list(map(normal_id, ids))
    assert arrays.id_keys(column).to_pylist() == list(map(id_key, ids))
    listed = ids[::2]
    alike = {
        (one, other)
        for one in ids
        for other in listed
        if plain_id(one) == plain_id(other) and id_key(one) != id_key(other)
    }
    assert set(lookalike_pairs(ids, listed)) == alike
    simple = {id_key(one) for one, _ in alike if spelling.are_simple(pd.Series([one], dtype="str"))}
    assert simple <= set(map(id_key, spelling.simple_spellings(listed)))


@given(st.integers(0, 10**11))
def test_a_number_with_something_in_front_only_looks_like_it(number):
    alike = [f"00{number}", f"'{number}", f"b'{number}'"]
    others = [f"{number}.0", str(number + 1), f"{number}.5"]
    assert lookalike_pairs(alike + others, [str(number)]) == [
        (one, str(number)) for one in sorted(alike)
    ]


def test_a_rounded_number_that_an_older_release_stored_looks_like_the_whole_one():
    stored = [repr(float(LONG)), "1.23457E+18", "1234567890540458000", str(LONG + 1)]
    for from_floats, expected in [(False, stored[:2]), (True, stored[:3])]:
        pairs = lookalike_pairs(stored, [str(LONG)], from_floats)
        assert {one for one, _ in pairs} == set(expected)


@pytest.mark.parametrize(("kind", "name"), SAME, ids=[name for _, name in SAME])
def test_a_source_gives_the_same_records_in_any_spelling(kind, name):
    def read(*spellings, **more):
        return Reading(visits(*spellings), subject="patient", **more)

    clean = read(kind["text"])
    assert set(clean.rows["subject"]) == {kind["text"](number) for number in range(400, 430)}
    assert read(kind[name]).stored() == clean.stored()
    assert read(kind["text"], kind[name], schema=clean.schema).stored() == clean.stored()
    # Without an id column, a row's id comes from its values, of which the subject is one.
    assert read(kind[name], id=None).stored() == read(kind["text"], id=None).stored()


def test_digests_get_no_hyphens_and_are_still_found_with_them():
    with_hyphens = str(uuid.UUID(digest_of(417)))
    reading = Reading(visits(digest_of), subject="patient", forgotten=[with_hyphens])
    assert set(reading.rows["subject"]) == {digest_of(n) for n in range(400, 430) if n != 417}


def test_a_uuid_whose_bytes_are_printable_text_is_found():
    def spell(number):
        return b"sixteen bytes%d" % number

    forgotten = [str(uuid.UUID(bytes=spell(417)))]
    rows = Reading(visits(spell), subject="patient", forgotten=forgotten).rows
    assert len(rows) == 116 and HIS_VISITS.isdisjoint(rows["id"])


@pytest.mark.parametrize(
    "spell",
    [
        lambda number: float(LONG + number * 10**6),
        lambda number: repr(float(LONG + number * 10**6)),
        lambda number: f"{LONG + number * 10**6:.1f}",
        lambda number: f"{123456789012 + number * 10**7:.5E}",
        lambda number: np.float32(20_000_000 + number),
    ],
)
def test_a_float_that_cannot_hold_its_id_is_refused(spell):
    with pytest.raises(EvensliceError, match=r'1.parquet, row 1, column "patient": .* floating'):
        Reading(visits(str, spell), subject="patient")


def test_a_spreadsheet_keeps_only_fifteen_digits():
    patients().assign(id=[float(10**15 + 10 * row) for row in range(120)]).to_excel("p.xlsx")
    with pytest.raises(EvensliceError, match="floating-point"):
        Reading("p.xlsx")
    with pytest.raises(EvensliceError, match="floating-point"):
        read_request("p.xlsx", "id")


@pytest.mark.parametrize(("kind", "name"), SAME, ids=[name for _, name in SAME])
def test_a_request_names_the_same_people_in_any_spelling(kind, name):
    pq.write_table(pa.table({"patient": [kind[name](417)], "ticket": ["T"]}), "ids.parquet")
    assert list(map(id_key, read_request("ids.parquet", "patient"))) == [kind["text"](417)]
    if isinstance(text := kind[name](417), str):
        Path("ids.txt").write_text(f'"{text}"\n')
        assert list(map(id_key, read_ids("ids.txt"))) == [kind["text"](417)]


KINDS = [NUMBERS, UUIDS, ALIKE, NUMBERS | {"zeros": "0{}".format}]


def as_text(kind):
    return [spell for spell in kind.values() if isinstance(spell(417), str)]


@settings(max_examples=40)
@given(st.data())
def test_a_request_removes_a_row_or_names_its_subject_however_both_are_spelt(data):
    kind = data.draw(st.sampled_from(KINDS))
    parts = data.draw(st.lists(st.sampled_from(list(kind.values())), min_size=1, max_size=4))
    typed = normal_id(data.draw(st.sampled_from(as_text(kind)))(417))
    dataset = Dataset(table=visits(*parts), label="stroke", id="id", subject="patient")
    for source in each_part(dataset, None):
        rows = source.rows[source.surviving([typed])]
        named = {one for one, _ in lookalike_pairs(rows["subject"], [typed])}
        assert set(rows["id"][rows["subject"].isin(named)]) == HIS_VISITS.intersection(rows["id"])
        assert set(source.rows["id"]) - set(rows["id"]) <= HIS_VISITS


@slow
def test_a_confirmation_means_that_no_record_of_that_person_is_stored(project):
    """Each patient has a kind of id, and every cell and request a spelling of its own."""
    draw = random.Random(0).choice

    def spell(number):
        return draw(as_text(KINDS[number % len(KINDS)]))(number)

    def confirmed():
        history, stored = intake.open_history({}), stored_visits()
        erased = [n for n in asked if id_status(history, "patients", asked[n]).state == "erased"]
        assert not stored & {f"r{row:04d}" for row in range(120) if 400 + row % 30 in erased}
        return erased

    visits(spell, lambda number: spell(number).encode(), spell)
    configured(project).serve("trees").cli("run", "serve")
    asked = {number: normal_id(spell(number)) for number in range(400, 416)}
    for entry in asked.values():
        intake.accept(History.writer(), "patients", [entry], None, later=True)
    project.cli("run", "serve", status=None)
    assert 8 <= len(confirmed()) < 16
    project.list_ids(*(one["stored_id"] for one in project.ask("status", "patients")["lookalikes"]))
    project.cli("run", "serve")
    assert len(stored_visits()) == 14 * 4 and len(confirmed()) > 8
    assert project.ask("status", "patients")["open"] == []


def test_a_person_is_erased_in_every_spelling_by_a_request_in_any(project):
    visits(int, NUMBERS["point zero"])
    configured(project).serve("trees").cli("run", "serve")
    assert "floating-point" in project.cli("forget", "patients", repr(float(LONG)), status=1)
    assert project.ask("forget", "patients", "417.00")["finished"]
    assert stored_visits() == set(patients()["id"]) - HIS_VISITS
    assert project.receipts()[0]["ids"] == ["417"]
    assert project.ask("confirm", "patients", "4.17e2")["state"] == "erased"


@slow
def test_a_list_with_a_rounded_id_is_refused_and_its_other_ids_are_erased(project):
    visits(int)
    configured(project).cli("run", "plan")
    refusal = project.list_ids(repr(float(LONG)), "417.0").cli("run", "plan", status=1)
    assert "deletions/patients.txt: the id 1.234567890540458e+18 is a floating" in refusal
    assert [one["ids"] for one in project.journal("requested")] == [["417"]]
    assert HIS_VISITS.isdisjoint(stored_visits())


def state_of(entry):
    return id_status(intake.open_history({}), "patients", entry).state


@slow
def test_nothing_is_confirmed_while_a_lookalike_is_stored(project):
    visits(ALIKE["lower"], ALIKE["upper"], rows=1_200)  # so many are looked up, not searched
    configured(project).serve("trees").cli("run", "serve")
    refusal = project.cli("forget", "patients", "p417", status=4)
    assert '"P417"' in refusal and not project.receipts()
    status = project.ask("status", "patients", "p417")
    assert (status["state"], status["stored"]) == ("open", False)
    assert status["lookalikes"] == [{"id": "p417", "stored_id": "P417", "dataset": "patients"}]
    assert '"P417" is still stored' in project.cli("confirm", "patients", "p417", status=1)

    # Telling two people apart says nothing of any others.
    assert '"P417"' in project.cli("accept-list", "patients")
    assert '"P418"' in project.list_ids("p418").cli("run", "serve", status=1)
    assert (state_of("p417"), state_of("p418")) == ("erased", "open")
    assert "P417" not in project.cli("confirm", "patients", "p417")

    project.config["datasets"]["patients"]["distinct_ids"] = True
    assert project.save().ask("forget", "patients", "p419")["finished"]
    assert state_of("p418") == "erased" and len(stored_visits()) == 1_200 - 3 * 20


def unpack_a_folder_with_half_erased_people(project):
    with tarfile.open(ROOT / "tests/released" / "spellings.tar.xz") as files:
        files.extractall(project.folder, filter="data")
    project.config = YAML(typ="safe").load(Path("config.yaml"))
    project.table = pd.read_csv("patients.csv", dtype={"patient": "str"})
    return {"417", "417.0", "418", "419.0", UUID, UUID.upper()}


@slow
def test_people_whom_an_older_release_erased_in_part_are_erased(project):
    gone = unpack_a_folder_with_half_erased_people(project)
    old, table = project.receipts(), project.table
    assert list(map(state_of, ["417", UUID, "418", "419"])) == ["open", "open", "open", "erased"]
    assert project.ask("status", "patients")["served"][0]["holds_forgotten"]
    # The stored records are enough to erase them.
    Path("patients.csv").rename("away.csv")
    assert '"0418"' in project.cli("run", "serve", status=1)
    assert stored_visits() == set(table["id"][~table["patient"].isin(gone)])
    project.cli("accept-list", "patients")
    Path("away.csv").rename("patients.csv")
    project.cli("run", "serve")
    assert set(map(state_of, ["417.0", UUID, "418"])) == {"erased"}
    assert project.receipts()[:2] == old
    fresh = project.never_having_seen(gone, "patient")
    shutil.copytree("schemas", fresh.folder / "schemas")
    assert project.served_bytes() == fresh.build("serve").served_bytes()


def test_a_record_whose_id_is_only_respelt_has_not_vanished():
    def reading(reader_key, ids):
        hashes = hash_strings(pa.array(ids))
        table = pa.table({"id": ids, "id_hash": hashes, "subject": ids, "subject_hash": hashes})
        provenance = Provenance(
            reader_key=reader_key, fingerprint="", column={"name": "id"}, barred=(0, "")
        )
        return Format3Snapshot("", Stored(table, {}), Index([Section(table)]), provenance)

    old, new = reading("old", ["1.0", "2.0", UUID.upper()]), reading("new", ["1", UUID])
    assert Change(Survivors(old, []), new).lost("id_hash")["id"].to_pylist() == ["2.0"]
