"""The same rows give the same records from any source, and a broken source is held back."""

import gzip
import json
import os
import re
import select
import shutil
import socket
import sqlite3
import struct
import threading
import uuid
import zlib
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pytest
from project import patients
from warehouse import (
    ROLES,
    TABLE,
    accept,
    as_delta,
    by_pandas,
    contents,
    from_one_file,
    read,
    serving_a_sample,
    start_afresh,
    write_parts,
    write_sqlite,
)

from evenslice.commands.init import init
from evenslice.config.dataset import Dataset
from evenslice.config.loading import load_settings
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.formats.files import read_file
from evenslice.datasets.formats.spelling import spell_all
from evenslice.datasets.reading import inferred
from evenslice.datasets.sources import digests, files, queries, sqlite
from evenslice.datasets.tables import in_parts, table
from evenslice.errors import EvensliceError
from evenslice.exports.part_reader import PartReader
from evenslice.store import locations
from evenslice.store.locations import locate

slow = pytest.mark.slow


def by_duckdb(options):
    def write(rows, _):
        duckdb.from_df(rows).query("t", f"copy t to 'parts' ({options})")
        return {"table": "parts"}

    return write


def as_spark(rows, _):
    write_parts(rows.sample(frac=1, random_state=0), 4, suffix="csv")
    for name in ("_SUCCESS", ".part-0.csv.crc", "part-9.csv", "README.md"):
        Path("parts", name).touch()
    rows[:0].to_parquet("parts/part-8.snappy.parquet")
    return {"table": "parts"}


def under_any_name(rows, _):
    Path("parts").mkdir()
    names = ["20250301_00042_0f0e-1111", "b.parq", "c.pq", "000000_0.snappy", "e.data"]
    for number, name in enumerate(names):
        rows[number::5].to_parquet(f"parts/{name}", index=False)
    return {"table": "parts"}


def as_redshift(rows, _):
    Path("parts").mkdir()
    for number, name in enumerate(["0000_part_00.gz", "0001_part_00", "rest.txt"]):
        rows[number::3].to_csv(f"parts/{name}", sep="|", index=False, na_rep=r"\N")
    Path("parts/0002_part_00.gz").write_bytes(gzip.compress(b""))
    Path("parts/visits_2025_manifest").write_text('{"entries": [{"url": "0000_part_00.gz"}]}')
    return {"table": "parts"}


def as_json_lines(rows, _):
    """Spark leaves out what is null, so the last part has no ward at all."""
    Path("parts").mkdir()
    for number, name in enumerate(["000000000000.json", "b.jsonl.gz", "c.ndjson"]):
        records = [row.dropna().to_dict() for _, row in rows[number::3].iterrows()]
        text = "".join(json.dumps(record) + "\n" for record in records).encode()
        Path("parts", name).write_bytes(gzip.compress(text) if ".gz" in name else text)
    Path("parts/schema.json").write_text('{\n "id": "text",\n "stroke": "text"\n}')
    return {"table": "parts"}


def in_row_groups(rows, monkeypatch):
    monkeypatch.setattr(files, "PART_ROWS", 20)
    rows.to_parquet("large.parquet", row_group_size=15)
    assert len(files.row_groups(locate("large.parquet"))) > 2
    return {"table": "large.parquet"}


def in_batches(rows, monkeypatch):
    monkeypatch.setattr(queries, "PART_ROWS", 25)
    monkeypatch.setattr(sqlite, "BATCH_ROWS", 1)
    return write_sqlite(rows[::-1], monkeypatch)


@pytest.mark.parametrize(
    "write",
    [
        by_duckdb("format parquet, partition_by (ward)"),
        by_duckdb("format csv, partition_by (stroke, ward)"),
        by_pandas,
        as_spark,
        under_any_name,
        as_redshift,
        as_json_lines,
        as_delta,
        in_row_groups,
        in_batches,
    ],
)
def test_the_same_rows_give_the_same_records(project, monkeypatch, write):
    expected = from_one_file(project)
    snapshot = read(project, write(TABLE, monkeypatch))
    assert contents(snapshot) == expected
    assert len(snapshot.provenance.parts) > 2


@pytest.mark.parametrize("escape", ["\\", '"'])
def test_quotes_are_read_as_spark_writes_them(project, escape):
    cells = ['said "no", twice', 'a "b"', '"', "C:\\", "ends\\, so", '\\"', "two\nlines", "plain"]

    def written(cell):
        escaped = re.sub(f'["{re.escape(escape)}]', lambda found: escape + found[0], cell)
        return f'"{escaped}"' if re.search('[",\n]', cell) else cell

    path = Path("part-00000-8329e545-cec1-4352-bfe6-2c05cf2d14d4-c000.csv")
    path.write_text("id,note\n" + "".join(f"{n},{written(one)}\n" for n, one in enumerate(cells)))
    grid = read_file(path, Dataset(table=str(path), label="note"), ["id"])
    assert grid.columns["note"].to_pylist() == cells


def test_quotes_are_characters_in_a_file_that_quotes_no_field(project):
    cells = ['"Hello" he said', '"never closed', '"whole"', '5" disk', ' "padded"', "plain"]
    Path("t.tsv").write_text("id\tnote\n" + "".join(f"{n}\t{one}\n" for n, one in enumerate(cells)))
    grid = read_file(Path("t.tsv"), Dataset(table="t.tsv", label="note", quotes=False), ["id"])
    assert grid.columns["note"].to_pylist() == cells


def test_a_table_without_ids_is_the_same_in_parts(project):
    rows = pd.concat([TABLE, TABLE[:5]]).drop(columns="id")
    found = []
    for count in (1, 4):
        start_afresh()
        project.configure(source=write_parts(rows, count) | {"label": "stroke"})
        found.append(contents(accept()[0]))
    assert found[0] == found[1]


def test_a_large_tables_schema_does_not_depend_on_its_division(project, monkeypatch):
    for module in (table, in_parts):
        monkeypatch.setattr(module, "INFERRED_FROM", 30)
    # Whether each of these has a value among the rows looked at decides its role.
    rows = TABLE.assign(**{f"flag{n}": TABLE["age"].where(TABLE.index == 7 * n) for n in range(12)})
    expected = from_one_file(project, rows)
    assert 0 < sum(name.startswith("flag") for name in expected[1]["types"]) < 12
    assert contents(read(project, write_parts(rows[::-1], 5))) == expected


def test_only_a_new_or_changed_part_is_read(project, monkeypatch):
    read(project, write_parts(TABLE[:60]))
    write_parts(TABLE[60:], 1, first=3)
    edited = TABLE[:20].assign(age=lambda rows: rows["age"].mask(rows.index == 0, 33))[:-1]
    edited.to_parquet("parts/part-0.parquet")
    os.utime("parts/part-1.parquet")
    parsed, row_batch_of = [], PartReader.row_batch_of
    monkeypatch.setattr(
        PartReader, "row_batch_of", lambda *a: parsed.append(a[1].name) or row_batch_of(*a)
    )
    snapshot, order = accept()
    assert order.jobs == [[name] for name in parsed] and len(parsed) == 2
    request = project.journal("requested")[-1]
    assert (request["ids"], request["edited"]) == (["r0019"], 1)
    assert contents(snapshot) == from_one_file(project, pd.concat([edited, TABLE[20:]]))


def test_a_file_whose_status_is_unchanged_is_not_hashed_again(project, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_NS", -(10**9))
    settings, known = Dataset(**write_parts(TABLE) | ROLES), digests.Digests()
    first = fingerprint(settings, digests=known)
    known.save()
    hashed, digest = [], locations.file_digest
    monkeypatch.setattr(locations, "file_digest", lambda *a: hashed.append(str(a[0])) or digest(*a))
    assert fingerprint(settings) == first and not hashed
    TABLE[:5].to_parquet("parts/part-0.parquet")
    assert fingerprint(settings) != first and hashed == ["parts/part-0.parquet"]
    digests.Digests().save()
    assert "part-0" not in Path(digests.FILE).read_text()


def cut_short(name, write):
    def damage():
        write(patients(130)[100:], name, index=False)
        os.truncate(name, os.path.getsize(name) - 2)

    return damage


def still_in_progress():
    write_parts(TABLE, 1, "parts/_temporary/0")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (cut_short("parts/new.parquet", pd.DataFrame.to_parquet), "new.parquet .* half written"),
        (cut_short("parts/new.csv", pd.DataFrame.to_csv), "new.csv .* half written"),
        (Path("parts/new.parquet").touch, "new.parquet .* half written"),
        (Path("parts/new.parquet.tmp").touch, "new.parquet.tmp is still being written"),
        (still_in_progress, "parts is still being written"),
        (lambda: write_parts(TABLE[:2], 1, first=3), '"r0000" .* parts/part-0.* parts/part-3'),
        (lambda: shutil.copy("parts/part-0.parquet", "parts/z.parquet"), "30 rows repeat one"),
        (
            lambda: write_parts(patients(99)[90:].drop(columns="age"), 1, first=3),
            'part-3.parquet has no column "age"',
        ),
        (
            lambda: write_parts(patients(99)[90:].assign(age="old"), 1, first=3),
            'part-3.parquet, row 1: column "age" holds numbers',
        ),
        (cut_short("parts/0003_part_00", pd.DataFrame.to_parquet), "_00 .* half written"),
        (cut_short("parts/0003_part_00", pd.DataFrame.to_csv), "_00 .* half written"),
        (
            lambda: Path("parts/new.jsonl").write_text('{"id": 1}\n{"id":'),
            "line 2: .* half written",
        ),
        (lambda: Path("parts/000003_0").write_bytes(b"ORC\x11"), "is a .orc file"),
        (lambda: Path("parts/new.avro").write_bytes(b"Obj\1"), "new.avro is a .avro file"),
        (lambda: Path("parts/new.csv.zst").write_bytes(b"("), "new.csv.zst is a .zst file"),
        (lambda: Path("parts/new.csv").symlink_to("gone.csv"), "new.csv is a broken link"),
        (lambda: Path("parts/again").symlink_to("."), "parts and parts/again are one folder"),
        (Path("parts/part-1.parquet").unlink, "30 of 90 records have vanished"),
    ],
)
def test_a_broken_folder_is_refused_with_the_cause(project, damage, cause):
    read(project, write_parts(TABLE))
    damage()
    with pytest.raises(EvensliceError, match=cause):
        accept()


def test_a_file_that_is_not_read_is_named(project, capsys):
    read(project, write_parts(TABLE))
    TABLE.to_excel("parts/more.xlsx")
    named = 'In parts, these files are not read: "more.xlsx"'
    remarks = []
    accept(remarks=remarks)
    assert any(named in remark for remark in remarks)
    init("other.yaml", "parts", None, None, {"label": "stroke"})
    assert named in capsys.readouterr().out


def test_json_keeps_every_digit_whatever_lies_beside_it(project):
    cells = [1234567890540458041, 1.5, 10**25, "007", None, True]
    Path("t.jsonl").write_text("".join(json.dumps({"x": cell}) + "\r\n\r\n" for cell in cells))
    grid = read_file(Path("t.jsonl"), Dataset(table="t.jsonl", label="x"), ["x"])
    assert grid.columns["x"] == cells and grid.lines.tolist() == [1, 3, 5, 7, 9, 11]


def test_a_warehouses_null_mark_is_no_class(project):
    rows = TABLE.assign(stroke=TABLE["stroke"].mask(TABLE.index % 10 == 0, r"\N"))
    snapshot = read(project, write_parts(rows, suffix="csv"))
    assert len(snapshot.index) == 81 and set(snapshot.label_sizes.index) == {"yes", "no"}


@pytest.mark.parametrize(
    "named", ["lake", "lake/t", "lake/t/data", "lake/t/data/part-0.parquet", "links"]
)
@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("_delta_log/00000000000000000000.json", "a Delta table.* Name .*lake/t itself"),
        ("metadata/00003-0f0e.metadata.json", "an Iceberg table.* Export its current rows"),
        (".hoodie/hoodie.properties", "a Hudi table.* Export its current rows"),
    ],
)
def test_a_table_formats_files_are_never_read_as_plain_ones(project, log, cause, named):
    write_parts(TABLE, 1, "lake/t/data")
    Path("links").mkdir()
    Path("links/data").symlink_to("../lake/t/data")
    Path("lake/t", log).parent.mkdir()
    Path("lake/t", log).write_text("{}")
    if (named, log[:6]) == ("lake/t", "_delta"):
        cause = "The log of lake/t cannot be read"
    with pytest.raises(EvensliceError, match=cause):
        read(project, {"table": named})


@pytest.mark.parametrize("partition", ["dt=2026-12-0{}", "year=202{}", "taken=2026-12-0{}"])
def test_init_leaves_out_a_partition_that_dates_the_export(project, capsys, partition):
    for number, ward in enumerate(["north", "south"], 1):
        rows = TABLE[number - 1 :: 2].drop(columns="ward")
        write_parts(rows, 1, f"parts/{partition.format(number)}/ward={ward}")
    name = partition.partition("=")[0]
    init("config.yaml", "parts", None, None, {"label": "stroke"})
    assert f'"{name}" comes from the names of the folders' in capsys.readouterr().out
    dataset = load_settings().datasets["parts"]
    assert dataset.ignore == [name] and {"ward", "seen"} <= set(dataset.features)
    remarks = inferred(Dataset(table="parts", **ROLES), 0, {}, ()).remarks
    assert any(f'"{name}" comes from the names of the folders' in one for one in remarks)


@slow
def test_a_delta_table_is_read_at_a_version_with_its_names_tidied(project):
    from deltalake import DeltaTable, write_deltalake

    shuffled = TABLE.rename(columns={"age": "age "}).sample(frac=1, random_state=0)
    write_deltalake("delta", pa.Table.from_pandas(shuffled))
    DeltaTable("delta").delete("id >= 'r0080'")
    expected = from_one_file(project)
    snapshot = read(project, {"table": "delta"}, version=0)
    assert contents(snapshot) == expected and set(snapshot.provenance.table_schema.columns) == set(
        TABLE
    )
    with pytest.raises(EvensliceError, match="Check that it has version 7"):
        read(project, {"table": "delta"}, version=7)
    latest = read(project, {"table": "delta"})
    assert (
        len(latest.index) == 80 and latest.provenance.reader_key == snapshot.provenance.reader_key
    )
    assert len(project.journal("requested")[-1]["ids"]) == 10


def test_only_a_delta_table_has_a_version(project):
    with pytest.raises(EvensliceError, match="version: parts is no Delta table"):
        read(project, write_parts(TABLE), version=0)


def test_an_empty_text_in_sqlite_changes_no_other_cell(project, monkeypatch):
    rows = TABLE.assign(weight=(TABLE["weight"] / 7).mask(TABLE.index.isin([3, 80])))
    expected, source = from_one_file(project, rows), in_batches(rows, monkeypatch)
    source["query"] += " -- all of them"
    with closing(sqlite3.connect("w h.db", isolation_level=None)) as database:
        database.execute("update patients set weight = '' where id = 'r0003'")
        assert contents(read(project, source)) == expected
        in_small_parts = fingerprint(Dataset(**source | ROLES))
        monkeypatch.setattr(queries, "PART_ROWS", 1_000)
        assert fingerprint(Dataset(**source | ROLES)) == in_small_parts
        database.execute("delete from patients where weight = ''")
    accept()
    request = project.journal("requested")[-1]
    assert (request["ids"], request["edited"]) == (["r0003"], 0)


def commit(*actions):
    log = Path("delta/_delta_log")
    lines = "".join(json.dumps(action) + "\n" for action in actions)
    (log / f"{len(list(log.glob('*.json'))):020d}.json").write_text(lines)


@slow
def test_the_rows_in_a_deletion_vector_are_gone(project):
    """deltalake writes none, so this follows Delta's protocol by hand."""
    source = as_delta(TABLE, configuration={"delta.enableDeletionVectors": "true"})
    read(project, source)
    actions = map(json.loads, Path(f"delta/_delta_log/{0:020d}.json").read_text().splitlines())
    added = next(a["add"] for a in actions if "north" in a.get("add", {}).get("path", ""))
    bitmap = struct.pack("<IQIIIHHIHH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 1, 4)
    stored = Path(f"delta/deletion_vector_{uuid.UUID(int=1)}.bin").absolute()
    stored.write_bytes(
        b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    )
    vector = {"storageType": "p", "pathOrInlineDv": stored.as_uri(), "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": 2}
    commit(
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": added | {"deletionVector": vector}},
    )
    snapshot = accept()[0]
    assert project.journal("requested")[-1]["ids"] == ["r0003", "r0012"]
    assert contents(snapshot) == from_one_file(project, TABLE.drop([3, 12]))


def test_a_delta_table_that_cannot_be_read_is_refused(project):
    source = as_delta(TABLE)
    features = {"readerFeatures": ["futureIdea"], "writerFeatures": ["futureIdea"]}
    commit({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features})
    with pytest.raises(EvensliceError, match="futureIdea"):
        read(project, source)


def test_a_query_has_one_fingerprint_in_any_order(project, monkeypatch):
    settings = Dataset(**in_batches(TABLE, monkeypatch) | ROLES)
    first = fingerprint(settings)
    write_sqlite(TABLE.sample(frac=1, random_state=0), monkeypatch)
    assert fingerprint(settings) == first
    write_sqlite(TABLE.assign(age=TABLE["age"].to_numpy()[::-1]), monkeypatch)
    assert fingerprint(settings) != first


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:s3cret%zz@/risk?host=/nonexistent",
        "postgresql://ann@/risk?host=/nonexistent&password=s3cret&s3cret",
        "mysql://ann:s3cret@/risk",
    ],
)
def test_no_error_shows_a_password(project, monkeypatch, url):
    monkeypatch.setenv("WAREHOUSE", url)
    with pytest.raises(EvensliceError, match="WAREHOUSE") as raised:
        read(project, {"query": "select 1", "database": "WAREHOUSE"})
    assert "s3cret" not in str(raised.value)
    with pytest.raises(EvensliceError, match="name the environment variable") as raised:
        read(project, {"query": "select 1", "database": url})
    assert "s3cret" not in str(raised.value)


@pytest.fixture
def postgres(monkeypatch):
    """The cluster of `pg_virtualenv`, with the table in a schema of this test's own."""
    if not os.getenv("EVENSLICE_POSTGRES"):
        pytest.skip("needs a PostgreSQL of its own: see .ci/run")
    from adbc_driver_postgresql.dbapi import connect

    url = "postgresql://{PGUSER}:{PGPASSWORD}@127.0.0.1:{PGPORT}/postgres".format(**os.environ)
    monkeypatch.setenv("WAREHOUSE", url)
    name = f"t{uuid.uuid4().hex}"
    with connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest(name, pa.Table.from_pandas(TABLE))
    return name


@slow
def test_postgresql_gives_the_same_model_and_shows_no_password(project, postgres):
    columns = (
        "id, age::smallint, weight::numeric(6,3), ward::varchar, sex, seen::date, risk, stroke"
    )
    query = f"select {columns} from {postgres}"
    output = project.cli("init", query, "--database", "WAREHOUSE", "--label", "stroke")
    assert "database: WAREHOUSE" in Path("config.yaml").read_text()
    serving_a_sample(
        project, {"query": query, "database": "WAREHOUSE"}, dataset={"validation": 0.3}
    )
    output += project.cli("run", "serve") + project.cli("forget", "patients", "r0007")
    output += project.cli("verify", "risk")
    output += project.cli("predict", "risk", query, "--database", "WAREHOUSE", "--output", "p.csv")
    assert len(pd.read_csv("p.csv")) == len(TABLE)
    password = os.environ["PGPASSWORD"]
    assert password not in output and not project.files_holding(password.encode())
    project.table = TABLE
    fresh = serving_a_sample(
        project.never_having_seen(["r0007"]), {"table": "patients.csv"}, dataset={"validation": 0.3}
    )
    assert fresh.build("serve").served_bytes() == project.served_bytes()


@slow
def test_postgresql_types_are_read_as_a_file_would_write_them(project, postgres):
    columns = "md5(id)::uuid as id, age > 50 as old, array[age] as ages, seen::timestamptz, "
    columns += "'1 day'::interval * age as stay, to_jsonb(sex) as notes, stroke"
    query = f"select {columns} from {postgres}"
    snapshot = read(project, {"query": query, "database": "WAREHOUSE"})
    assert all(str(uuid.UUID(entry)) == entry for entry in snapshot.stored["id"])


@slow
def test_postgresql_values_arrive_as_a_person_would_type_them(project, postgres):
    spellings = {
        "417::numeric(12,2)": "417",
        "4100.50::numeric(12,3)": "4100.5",
        "1000::numeric": "1000",
        "0::numeric(5,2)": "0",
        "1234567890123456789012345.000000000000000000001": None,
        "9007199254740993": None,
        "0.1::real": "0.1",
        "12.5::money": "12.5",
        "4000000000::oid": "4000000000",
        "7::information_schema.cardinal_number": "7",
        "'10.0.0.1'::inet": "10.0.0.1",
        "null::inet": "",
        "'08:00:2b:01:02:03'::macaddr": "08:00:2b:01:02:03",
        "'12:30:00+02'::timetz": "12:30:00+02",
        "'12:30'::time": "12:30:00",
        "int4range(1, 5)": "[1,5)",
        "B'101'": "101",
        "point(1, 2)": "(1,2)",
        "'36 hours'::interval": "1.5",
        "'infinity'::date": "9999-12-31",
        "'-infinity'::date": "0001-01-01",
        "'infinity'::timestamp": "9999-12-31",
        "'-infinity'::timestamptz": "0001-01-01",
        "'2025-01-31 13:00+01'::timestamptz": "2025-01-31 12:00:00",
        "null::date": "",
        "'a; -- b'": "a; -- b",
    }
    columns = ", ".join(f'{value} as "{n}%"' for n, value in enumerate(spellings))
    for end in ["", " -- that's all", "; /* done */ -- really\n"]:
        settings = Dataset(query=f"select {columns}{end}", database="WAREHOUSE", label="y")
        (part,) = queries.query_parts(settings)
        found = [spell_all(values)[0].as_py() for values in part.read([]).columns.values()]
        assert found == [value if text is None else text for value, text in spellings.items()]


@slow
def test_a_query_that_fails_half_way_gives_no_export(project, postgres, monkeypatch):
    many = f"select id || n as id, age, stroke from generate_series(1, 3000) n, {postgres}"
    source = {"query": many, "database": "WAREHOUSE"}
    with socket.create_server(("127.0.0.1", 0)) as relay:
        threading.Thread(target=_drop_half_way, args=[relay], daemon=True).start()
        url = os.environ["WAREHOUSE"].replace(
            f":{os.environ['PGPORT']}/", f":{relay.getsockname()[1]}/"
        )
        with monkeypatch.context() as patched:
            patched.setenv("WAREHOUSE", url + "?sslmode=disable")
            with pytest.raises(EvensliceError, match=r"query on WAREHOUSE failed.*connection"):
                fingerprint(Dataset(**source | ROLES))
    failing = f"select 1 / (n - 2900) as id, stroke from generate_series(1, 3000) n, {postgres}"
    with pytest.raises(EvensliceError, match="division by zero"):
        fingerprint(Dataset(**source | ROLES | {"query": failing}))
    with pytest.raises(EvensliceError, match="query on WAREHOUSE failed"):
        fingerprint(Dataset(**source | ROLES | {"query": f"delete from {postgres} returning *"}))


def _drop_half_way(relay):
    """The driver first connects to look at the server, and then again for the query."""
    for _ in range(2):
        server = "127.0.0.1", os.environ["PGPORT"]
        with relay.accept()[0] as ours, socket.create_connection(server) as theirs:
            passed = 0
            while passed < 2_000_000:
                ready = select.select([ours, theirs], [], [])[0][0]
                if not (content := ready.recv(65536)):
                    break
                (theirs if ready is ours else ours).sendall(content)
                passed += len(content)
