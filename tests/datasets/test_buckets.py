"""A table in object storage is read as one on a disk is."""

import io
import shutil
import stat
from pathlib import Path

import pandas as pd
import pytest
from bucket import SECRET, s3_server
from warehouse import (
    ROLES,
    TABLE,
    accept,
    as_delta,
    by_pandas,
    contents,
    from_one_file,
    more_patients,
    read,
    serving_a_sample,
    write_parts,
)

from evenslice.config.dataset import Dataset
from evenslice.config.loading import validate_dataset
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.sources import digests, files
from evenslice.errors import EvensliceError
from evenslice.store import locations

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def running_server():
    with s3_server() as server:
        yield server


@pytest.fixture
def s3(running_server, monkeypatch):
    """With a new bucket as `url`."""
    monkeypatch.setattr(running_server, "refusal", running_server.refusal)
    monkeypatch.setattr(running_server, "page_length", None)
    running_server.url = running_server.new_bucket()
    return running_server


def as_packed_file(rows, _):
    rows.to_csv("all rows 100%.csv.gz", index=False)
    return {"table": "all rows 100%.csv.gz"}


def as_workbook(rows, _):
    rows.to_excel("rows.xlsx", index=False)
    return {"table": "rows.xlsx"}


@slow
@pytest.mark.parametrize("write", [as_packed_file, as_workbook, by_pandas, as_delta])
def test_the_same_rows_give_the_same_records_from_a_bucket(project, s3, write):
    expected, local = from_one_file(project), write(TABLE, None)["table"]
    url = s3.upload(local, f"{s3.url}/exports/{local}")
    assert contents(read(project, {"table": url})) == expected
    assert project.journal("declared")[0]["source"] == url


@slow
def test_only_new_and_changed_parts_are_downloaded(project, s3, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_NS", -(10**10))
    monkeypatch.setattr(files, "PART_ROWS", 20)  # so that each file counts as large
    write_parts(TABLE[:60])
    Path("parts/README.md").write_text("Nightly.")
    TABLE[80:].to_csv("test.csv", index=False)
    source = {"table": s3.upload("parts", f"{s3.url}/visits") + "/"}
    read(project, source, test_file=s3.upload("test.csv", f"{s3.url}/test.csv"))
    s3.downloaded()
    assert len(accept()[0].index) == 70 and not s3.downloaded()

    write_parts(TABLE[60:80], 1, first=3)
    s3.upload("parts", f"{s3.url}/visits")  # which writes the same bytes again, too
    assert len(accept()[0].index) == 90
    assert s3.downloaded() == {"part-3.parquet"}

    s3.remove(f"{s3.url}/visits/part-0.parquet")
    assert len(accept(allowed=["vanished"])[0].index) == 70
    assert "part-0" not in Path(digests.FILE).read_text()


@slow
def test_a_change_within_one_second_and_of_no_size_is_noticed(project, s3):
    settings, found = Dataset(table=f"{s3.url}/t.csv", **ROLES), set()
    for age in (41, 42):
        TABLE.assign(age=age).to_csv("t.csv", index=False)
        s3.upload("t.csv", settings.table)
        found.add(fingerprint(settings, digests=(known := digests.Digests())))
        known.save()
    assert len(found) == 2


@slow
@pytest.mark.parametrize("status", [403, 500])
def test_a_listing_that_fails_half_way_is_no_shorter_export(project, s3, status):
    write_parts(TABLE, 9)
    s3.page_length = 8
    assert len(read(project, {"table": s3.upload("parts", f"{s3.url}/visits")}).index) == 90
    s3.refusal = lambda path, query: "continuation-token" in query and status
    with pytest.raises(EvensliceError, match="/visits cannot be read"):
        accept(allowed=["vanished"])


@slow
def test_a_download_that_fails_is_no_shorter_export(project, s3):
    write_parts(TABLE)
    url = s3.upload("parts", f"{s3.url}/visits")
    s3.refusal = lambda path, query: path.endswith("part-2.parquet") and 403
    with pytest.raises(EvensliceError, match=r"visits/part-2.parquet cannot be read.*credentials"):
        read(project, {"table": url})


@slow
def test_a_policy_may_allow_only_the_tables_own_prefix(project, s3):
    write_parts(TABLE)
    url = s3.upload("parts", f"{s3.url}/team/visits")
    s3.refusal = lambda path, query: "team/visits" not in path + query and 403
    assert len(read(project, {"table": url}).index) == 90


@slow
def test_a_bucket_is_refused_for_the_same_causes_as_a_disk(project, s3):
    as_delta(TABLE)
    url = s3.upload("delta", f"{s3.url}/lake/delta")
    for table, cause in [
        (f"{url}/ward=north%20wing", f"lies in {url}, which is a Delta table"),
        (f"{s3.url}/lake", f"holds {url}, which is a Delta table"),
        (f"{s3.url}/lak", "lak does not exist"),
        ("s3://no-such-bucket/visits", "visits does not exist"),
    ]:
        with pytest.raises(EvensliceError, match=cause):
            fingerprint(Dataset(table=table, **ROLES))


@slow
@pytest.mark.parametrize("root", ["gs://lake", "abfs://lake@account.dfs.core.windows.net"])
def test_the_other_clouds_differ_only_in_their_client(project, s3, monkeypatch, root):
    """The S3 server stands in for each, so this does not try Arrow's own clients for them."""
    expected, connect, asked = from_one_file(project), locations._connect, set()
    write_parts(TABLE)
    s3.upload("parts", f"{s3.url}/visits")
    monkeypatch.setattr(
        locations, "_connect", lambda at, pid: asked.add(at) or connect(s3.url, pid)
    )
    assert contents(read(project, {"table": f"{root}/visits"})) == expected
    assert asked == {root}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"table": "s3://key:s3cret@lake/visits"} | ROLES, "takes no credentials"),
        ({"table": "s3://lake/visits?secret_key=s3cret"} | ROLES, "takes no credentials"),
        ({"table": "t.csv", "test_file": "ftp://s3cret/t.csv"} | ROLES, "must be like s3://"),
        ({"images": "s3://lake/photos"}, "only from a disk"),
    ],
)
def test_a_url_that_cannot_be_used_is_refused_and_not_quoted(given, cause):
    with pytest.raises(EvensliceError, match=cause) as raised:
        validate_dataset(given)
    assert "s3cret" not in str(raised.value)


@slow
def test_a_service_runs_from_a_bucket_and_keeps_nothing_of_it(project, s3):
    write_parts(TABLE)
    url, later = s3.upload("parts", f"{s3.url}/visits"), more_patients(TABLE, 20, 1)
    output = project.cli("init", url, "--label", "stroke")
    assert f"  visits:\n    table: {url}\n" in Path("config.yaml").read_text().replace("'", "")
    serving_a_sample(project, {"table": url}, dataset={"validation": 0.3})
    output += project.cli("run", "serve")
    write_parts(later[90:], 1, first=3)
    s3.upload("parts", url)
    shutil.rmtree("parts")
    output += project.cli("run", "serve") + project.cli("forget", "patients", "r0007")
    output += project.cli("verify", "risk")

    scores = f"{s3.url}/scores/today.csv"
    for _ in range(2):
        output += project.cli("predict", "risk", url, "--output", scores)
    written = s3.client.get_object(Bucket=s3.url[5:], Key="scores/today.csv")["Body"].read()
    assert pd.read_csv(io.BytesIO(written))["id"].tolist() == later["id"].tolist()
    taken = f"{url}/part-0.parquet"
    assert "holds other data" in project.cli("predict", "risk", url, "--output", taken, status=1)

    assert SECRET not in output and not project.files_holding(SECRET.encode())
    stored = [p for top in ("artifacts", "served", "receipts") for p in Path(top).rglob("*")]
    assert stored and not [
        p for p in stored if p.is_file() and stat.S_IMODE(p.stat().st_mode) & 0o77
    ]
    assert not list(Path().rglob("part-*"))
    project.table = later
    fresh = serving_a_sample(
        project.never_having_seen(["r0007"]), {"table": "patients.csv"}, dataset={"validation": 0.3}
    )
    assert fresh.build("serve").served_bytes() == project.served_bytes()
