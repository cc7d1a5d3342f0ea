"""A forgotten person does not come back."""

from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest
from project import patients

from evenslice.datasets.ids.spelling import plain_id
from evenslice.datasets.records.storage import Stored

slow = pytest.mark.slow


def stored_ids(dataset="patients"):
    snapshots = Path(f"artifacts/{dataset}/records").glob("*.arrow")
    return {entry for path in snapshots for entry in Stored.open(str(path))["id"]}


@pytest.mark.parametrize(
    "respell",
    [
        int,
        pytest.param(float, marks=slow),
        pytest.param(lambda i: Decimal(f"{i}.00"), marks=slow),
        pytest.param(str.encode, marks=slow),
    ],
)
def test_a_respelt_id_stops_the_run(project, respell):
    table = patients().assign(id=[f"{number:04d}" for number in range(400, 520)])
    table.to_parquet("p.parquet")
    project.configure(source={"table": "p.parquet", "label": "stroke", "id": "id"})
    project.list_ids("0417").cli("run", "plan")
    table.assign(id=table["id"].map(respell)).to_parquet("p.parquet")
    is_same = respell is str.encode  # bytes are read as their text
    output = project.cli("run", "plan", status=0 if is_same else 1)
    assert ('may be the forgotten "0417"' in output) != is_same and len(stored_ids()) == 119
    assert "417" not in set(map(plain_id, stored_ids()))


@slow
def test_a_look_alike_who_is_somebody_else_can_be_let_in(project):
    project.prepare().list_ids("r0001").cli("run", "plan")
    project.write_table(pd.concat([project.table, project.table[:1].assign(id="R1")]))
    assert "`evenslice accept-list patients`" in project.cli("run", "plan", status=1)
    assert '"R1"' in project.cli("accept-list", "patients")
    project.cli("run", "plan")
    assert "R1" in stored_ids() and "r0001" not in stored_ids()


@slow
@pytest.mark.parametrize("are_the_same", [True, False])
def test_a_newly_named_export_is_stopped_and_both_ways_on_work(trained, are_the_same):
    later = trained.trained_record()
    trained.list_ids("r0001").cli("run", "plan")
    Path("config.yaml").rename("old.yaml")
    Path("patients.csv").rename("patients-2026.csv")
    trained.cli("init", "patients-2026.csv", "--label", "stroke")
    refusal = trained.cli("run", status=1)
    assert "set datasets.patients-2026.people to patients" in refusal
    assert "r0001" not in stored_ids("patients-2026")
    if are_the_same:
        config = Path("config.yaml")
        config.write_text(
            config.read_text().replace("    label:", "    people: patients\n    label:")
        )
        Path("deletions/patients-2026.txt").write_text(f"{later['id']}\n")
    else:
        trained.cli("accept-list", "patients-2026")
    trained.cli("run", "plan")
    assert ("r0001" not in stored_ids("patients-2026")) == are_the_same
    assert (trained.traces_of(later) == {"patients-2026.csv"}) == are_the_same


@pytest.mark.parametrize(
    "mishap",
    [
        "shortened",
        *(pytest.param(m, marks=slow) for m in ["lost", "new id", "new subject"]),
    ],
)
def test_a_list_that_lets_people_back_in_stands_only_once_it_is_accepted(project, mishap):
    project.prepare().list_ids("r0001", "r0002").build("plan")
    listed, datasets = Path("deletions/patients.txt"), project.config["datasets"]
    match mishap:
        case "lost":
            listed.unlink()
        case "shortened":
            listed.write_text("r0001\n")
        case "new id":
            datasets["patients"]["id"] = "weight"
        case "new subject":
            datasets["patients"]["subject"] = "age"
    if mishap.startswith("new"):
        Path("schemas/patients.yaml").unlink()
    name, returning = next(iter(datasets)), project.table.iloc[2]
    refusal = project.save().cli("run", "plan", status=1)
    assert " back" in refusal and not project.traces_of(returning)
    if mishap.startswith("new"):
        listed.write_text("")
    project.cli("accept-list", name)
    project.cli("run", "plan")
    assert str(returning[datasets[name]["id"]]) in stored_ids(name)


def test_a_renamed_dataset_keeps_its_people_forgotten(project):
    project.prepare().list_ids("r0001").build("plan")
    project.config["datasets"] = {"people": project.config["datasets"]["patients"]}
    project.config["studies"]["s"]["dataset"] = "people"
    project.save().cli("run", "plan")
    assert len(stored_ids("people")) == 119 and "r0001" not in stored_ids("people")
