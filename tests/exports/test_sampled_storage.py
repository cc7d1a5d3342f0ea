"""A served model that samples is the same whether all records are stored, or only its sample."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project import Project, patients
from warehouse import accept, more_patients, serving_a_sample, start_afresh, without, write_parts

from evenslice.datasets.records import index, sampling, storage, wiping
from evenslice.datasets.records.sampling import lots_of
from evenslice.datasets.records.storage import Stored
from evenslice.forgetting import intake, survivors
from evenslice.forgetting.collector import Collector
from evenslice.forgetting.kept_plans import KeptPlans
from evenslice.store import artifacts, checksums, paths

slow = pytest.mark.slow
SERVED = ["_risk"]


def what_a_model_reads(snapshot, barred=(), per_class=40):
    records = survivors.Survivors(snapshot, list(barred)).records()
    rows = records.index.assign(lot=lots_of(records.index["id_hash"].to_numpy(), 0))
    lowest = {
        (split, label): own.nsmallest(per_class if split == "train" else sampling.HELD_OUT, "lot")
        for (split, label), own in rows.groupby(["split", "label"])
    }
    sizes = [records.class_sizes(split).to_dict() for split in ("train", "validation", "test")]
    return {key: own["digest"].tolist() for key, own in lowest.items()}, sizes, records.classes


@settings(max_examples=5)
@given(st.integers(0, 10**6))
@slow
def test_a_sample_stays_that_of_the_whole_table_through_any_nights(tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("nights"))
        patch.setattr(sampling, "HELD_OUT", 8)
        patch.setattr(sampling, "SMALLEST_RESERVE", 6)
        patch.setattr(index, "MOST_FILES", random.choice([2, 32]))
        table, barred = patients(600, seed), []
        table["stroke"] = table["stroke"].mask(
            random.random(600) < 0.45, table["stroke"].str.upper()
        )
        named = {"split": "risk"} if seed % 2 else {}
        table["risk"] = random.choice(["train", "test"], 600, p=[0.8, 0.2])
        project = serving_a_sample(Project(folder), write_parts(table, 4), dataset=named)
        snapshot = accept(SERVED)[0]
        assert len(snapshot.stored) < 400 and len(snapshot.index) == 600
        for night in range(3):
            rows = more_patients(table[:0], 60, night + 1).assign(risk="train")
            write_parts(rows, 1, first=4 + night)
            if random.random() < 0.5:
                Path(f"parts/part-{night}.parquet").unlink()
            leaving = random.choice(snapshot.stored["id"], random.integers(1, 40), False).tolist()
            leaving += random.choice(snapshot.index.column("id").to_pylist(), 5).tolist()
            barred += leaving
            project.list_ids(*leaving)
            snapshot = accept(SERVED, allowed=["vanished"])[0]
        found, listed = what_a_model_reads(snapshot), snapshot.index.column("id").to_pylist()
        assert snapshot.is_sample and not snapshot.holds(barred)
        start_afresh()
        assert found == what_a_model_reads(whole := accept()[0])
        assert sorted(listed) == whole.stored["id"].tolist()


@pytest.fixture(scope="module")
def after_sampling(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("sampled"))
    project.table = patients(900).assign(weight=[round(50.0013 + n * 0.137, 4) for n in range(900)])
    write_parts(project.table, folder=project.folder / "parts")
    serving_a_sample(project, {"table": "parts"}, dataset={"groups": ["sex"]})
    return project.build_once("serve")


@pytest.fixture
def sampled(project, after_sampling):
    shutil.copytree(after_sampling.folder, project.folder, dirs_exist_ok=True)
    project.config, project.table = after_sampling.config, after_sampling.table
    return project


def from_all_records(project, table):
    """The served model of a run that stores every record, from one CSV file."""
    other = Project(project.folder / "never").write_table(table)
    serving_a_sample(other, {"table": "patients.csv"}, dataset={"groups": ["sex"]})
    return other.build("results").served_bytes()


def stored_ids():
    (snapshot,) = survivors.snapshots("patients")
    rows = survivors.Survivors(snapshot, []).records().with_names().index
    rows = rows[(rows["split"] == "train") & (rows["label"] == "no")]
    in_order = rows["id"].iloc[lots_of(rows["id_hash"].to_numpy(), 0).argsort()]
    only_in_index = set(snapshot.index.column("id").to_pylist()) - set(snapshot.stored["id"])
    return in_order.tolist(), sorted(only_in_index)


def test_a_night_with_a_new_part_and_requests_gives_the_model_of_the_survivors(sampled):
    inside, outside = stored_ids()
    record = sampled.table.set_index("id", drop=False).loc[outside[0]]
    assert sampled.traces_of(record) - {"parts"} == {"artifacts"}
    assert "artifacts" not in sampled.files_holding(np.float64(record["weight"]).tobytes())
    table, leaving = more_patients(sampled.table, 60, 1), [*inside[:3], outside[0]]
    write_parts(table[900:], 1, first=3)
    sampled.cli("forget", "patients", *leaving)
    for entry in leaving:
        assert not sampled.traces_of(table.set_index("id", drop=False).loc[entry]) - {"parts"}
    assert sampled.served_bytes() == from_all_records(sampled, without(table, leaving))


def index_files():
    return artifacts.of_kind("patients", "indexes")


def erase(project, *ids):
    project.list_ids(*ids)
    Collector(KeptPlans(intake.open_history({}, writes=True), writes=True)).collect()


def index_rows():
    """As they lie on the disk, whether or not they still count."""
    return pd.concat(Stored.open(path).table.to_pandas() for path in index_files())


def test_a_deletion_and_a_night_write_no_index_again_and_leave_only_zeros(sampled):
    (first,), before, (inside, outside) = index_files(), index_rows(), stored_ids()
    inode, leaves = os.stat(first).st_ino, before["id"].isin([inside[0], outside[0]])
    write_parts(more_patients(sampled.table[:0], 60, 1), 1, first=3)
    sampled.cli("forget", "patients", inside[0], outside[0])
    assert len(index_files()) == 2 and os.stat(first).st_ino == inode
    assert len(index_rows()) == 960 and checksums.is_intact(first)
    after = Stored.open(first).table.to_pandas()
    assert after[~leaves].equals(before[~leaves])
    assert after[leaves].to_numpy().tolist() == [["\0" * 5, 0, 0, 0, 0]] * 2


@slow
@pytest.mark.parametrize("mishap", ["restored", "half wiped"])
def test_an_index_ends_without_the_forgotten(sampled, mishap):
    (path,), gone = index_files(), stored_ids()[1][0]
    backup = {name: Path(name).read_bytes() for name in (path, paths.checksum_file(path))}
    sampled.cli("forget", "patients", gone)
    if mishap == "restored":
        for name, content in backup.items():
            Path(name).write_bytes(content)
        assert sampled.ask("status", "patients", gone, status=None)["leftovers"] == [path]
    else:
        with open(path, "r+b") as file:
            file.seek(backup[path].index(gone.encode()))
            file.write(gone.encode())
        checksums.suspend(path)
    assert "artifacts" in sampled.files_holding(gone.encode())
    Path("parts").rename("elsewhere")
    sampled.cli("run", "serve", status=1)
    assert "artifacts" not in sampled.files_holding(gone.encode())
    assert sampled.ask("status", "patients", gone, status=None)["state"] == "erased"
    (snapshot,) = survivors.snapshots("patients", thorough=True)
    assert len(snapshot.index) == 899 and not checksums.is_suspended(*index_files())


def test_an_index_with_too_many_removed_rows_is_written_again(sampled, monkeypatch):
    monkeypatch.setattr(index, "MOST_REMOVED", 1)
    leaving = stored_ids()[1][:2]
    for gone, rows_on_disk in zip(leaving, [900, 898], strict=True):
        erase(sampled, gone)
        assert len(index_rows()) == rows_on_disk and gone not in set(index_rows()["id"])


def test_a_sample_from_before_its_index_was_wiped_does_not_count(sampled):
    (path,) = index_files()
    wiping.wipe(path, np.array([7]))
    assert checksums.is_intact(path) and not survivors.snapshots("patients")


def test_a_copy_made_of_hard_links_keeps_its_index(sampled):
    (path,), gone = index_files(), stored_ids()[1][0]
    os.link(path, "copy")
    content = Path("copy").read_bytes()
    erase(sampled, gone)
    assert Path("copy").read_bytes() == content and gone not in set(index_rows()["id"])


def test_an_index_that_cannot_be_wiped_is_removed(sampled, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    gone = stored_ids()[1][0]
    monkeypatch.setattr(os, "pwrite", full)
    erase(sampled, gone)
    assert "artifacts" not in sampled.files_holding(gone.encode()) and sampled.journal("erased")


@pytest.mark.parametrize("stored", [SERVED, ["s"]], ids=["a sample", "all records"])
def test_no_id_stays_in_the_padding_between_two_batches(project, monkeypatch, stored):
    monkeypatch.setattr(index, "_ROWS_IN_A_BATCH", 101)
    monkeypatch.setattr(storage, "PART_BYTES", 101 * 64)
    table = patients(900)
    serving_a_sample(project, write_parts(table, 1))
    assert len(accept(stored)[0].index.sections[0].table.to_batches()) > 5
    leaving = table["id"][101:109]
    erase(project, *leaving)
    assert survivors.snapshots("patients")
    assert not any("artifacts" in project.files_holding(one.encode()) for one in leaving)


@slow
def test_a_used_up_reserve_is_read_again_though_the_new_export_is_held_back(sampled):
    leaving = stored_ids()[0][:220]
    Path("parts/part-3.parquet").touch()
    output = sampled.list_ids(*leaving).cli("run", "serve", status=1)
    assert (
        "held back" in output and sampled.ask("status", "patients", leaving[0])["state"] == "erased"
    )
    assert sampled.served_bytes() == from_all_records(sampled, without(sampled.table, leaving))
    Path("parts/part-3.parquet").unlink()
    sampled.cli("verify", "risk")


@slow
def test_without_its_source_a_used_up_reserve_leaves_the_request_open(sampled):
    leaving, table = stored_ids()[0][:220], sampled.table.set_index("id", drop=False)
    Path("parts").rename("elsewhere")
    assert "more is needed from its source" in sampled.cli("forget", "patients", *leaving, status=4)
    assert not sampled.traces_of(table.loc[leaving[0]]) - {"elsewhere"}
    assert sampled.ask("status", "patients", leaving[0], status=None)["state"] == "open"
    Path("elsewhere").rename("parts")
    sampled.cli("run", "serve")
    assert sampled.ask("status", "patients", leaving[0])["state"] == "erased"


@slow
def test_a_study_stores_every_record_until_the_next_served_run(sampled):
    before = sampled.served_bytes()
    sampled.build("results")
    assert [len(one.stored) for one in survivors.snapshots("patients")] == [900]
    assert "only a sample" in sampled.build("serve").output and not sampled.trained
    assert not list(Path("results").rglob("*.parquet")) and stored_ids()[1]
    assert sampled.served_bytes() == before


@slow
def test_a_row_that_leaves_a_part_is_a_request_though_only_the_index_held_it(sampled):
    gone = next(entry for entry in stored_ids()[1] if entry < "r0300")
    without(sampled.table[:300], [gone]).to_parquet("parts/part-0.parquet")
    sampled.build("serve")
    assert sampled.journal("requested")[-1]["ids"] == [gone]
    assert "artifacts" not in sampled.files_holding(gone.encode())
    sampled.cli("predict", "risk", "parts", "--output", "scores.csv")
    assert len(pd.read_csv("scores.csv")) == 899
