"""Tables written as a warehouse would, and read without Snakemake."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from project import patients

from evenslice.config.build_targets import build_target_stored_as
from evenslice.config.loading import load_settings
from evenslice.datasets.reading import inferred
from evenslice.datasets.sources.listing import is_read_in_parts
from evenslice.datasets.tables.schema import save_schema
from evenslice.errors import EvensliceError
from evenslice.exports import acceptance, reading
from evenslice.exports.part_reader import PartReader
from evenslice.exports.read_plans import ReadPlan, plan_reading
from evenslice.exports.verdicts import Verdict
from evenslice.forgetting import intake, survivors
from evenslice.night.start import context_of

ROLES = {"label": "stroke", "id": "id"}
SAMPLED = {"model": {"name": "trees", "rounds": 5}, "undersample": {"per_class": 40}}


def write_parts(table, count=3, folder="parts", suffix="parquet", first=0):
    if not first:
        shutil.rmtree(folder, ignore_errors=True)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(table)), count), first):
        write = getattr(table.iloc[rows], f"to_{suffix}")
        write(f"{folder}/part-{number}.{suffix}", index=False)
    return {"table": str(folder)}


def write_sqlite(table, monkeypatch):
    with closing(sqlite3.connect("w h.db")) as database:
        table.to_sql("patients", database, index=False, if_exists="replace")
    monkeypatch.setenv("WAREHOUSE", "sqlite:///w h.db")
    return {"query": "select * from patients;", "database": "WAREHOUSE"}


def serving_a_sample(project, source, arm=None, dataset=None, **serve):
    project.configure({"sampled": SAMPLED | (arm or {})}, dataset, source | ROLES)
    return project.serve("sampled", **serve)


def accept(names=("s",), allowed=(), remarks=None):
    """What reading and accepting the config's source stores, and the plan that it followed."""
    settings = load_settings()
    history = intake.open_history(settings.datasets, writes=True)
    context = context_of(settings, list(map(build_target_stored_as, names)))
    found = plan_reading(history, context, "patients", waivers=allowed)
    if isinstance(found, ReadPlan):
        reader, verdict = PartReader(history, context, "patients"), Verdict()
        if not reader.schema and is_read_in_parts(reader.dataset):
            reader.schema = inferred(reader.dataset, 0, reader.extras, reader.barred).schema
        reading.read_export(reader, found, verdict)
        if remarks is not None:
            remarks += verdict.remarks
    elif (verdict := found) and verdict.refusal:
        raise EvensliceError(verdict.refusal)
    if not verdict:
        accepted = survivors.accepted(history, "patients", survivors.snapshots("patients"))
        return survivors.latest(accepted, context.reader_key("patients")), found
    new = acceptance.accept(history, "patients", verdict.records)
    save_schema("patients", new.provenance.table_schema)
    return new, found


def contents(snapshot):
    """All that a model can read, and nothing on where it came from."""
    table = snapshot.stored.table.drop_columns(["line", "part"])
    return table.to_pydict(), snapshot.stored.description["encoding"]


def start_afresh():
    for folder in ("artifacts", "schemas", "receipts"):
        shutil.rmtree(folder, ignore_errors=True)


def without(table, ids):
    return table[~table["id"].isin(ids)]


def more_patients(table, count, seed):
    ids = [f"n{seed}-{number}" for number in range(count)]
    return pd.concat([table, patients(count, seed).assign(id=ids)], ignore_index=True)


TABLE = patients(90).assign(ward=["north wing", "a/b=c", None] * 30)


def read(project, source, **more):
    project.configure(dataset=more, source=source | ROLES)
    return accept()[0]


def from_one_file(project, rows=TABLE):
    start_afresh()
    rows.to_csv("patients.csv", index=False)
    found = contents(read(project, {"table": "patients.csv"}))
    start_afresh()
    return found


def by_pandas(rows, _):
    rows.to_parquet("parts", partition_cols=["risk", "sex"])
    return {"table": "parts"}


def as_delta(rows, _=None, **options):
    from deltalake import write_deltalake

    write_deltalake("delta", rows[:50], partition_by=["ward"], **options)
    write_deltalake("delta", rows[50:].reset_index(drop=True), mode="append")
    return {"table": "delta"}
