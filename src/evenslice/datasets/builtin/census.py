"""Adult and COMPAS."""

from dataclasses import replace

import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.builtin.downloads import checked_files
from evenslice.datasets.formats.frames import frame_grid
from evenslice.datasets.source import Source
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.notation import Notation
from evenslice.datasets.tables.table import table_source

ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week"),
    *("native-country", "income"),
]
# Known at screening. The other columns name the person or were recorded after the outcome.
COMPAS_FEATURES = [
    *("sex", "age", "age_cat", "race", "juv_fel_count", "juv_misd_count", "juv_other_count"),
    *("priors_count", "c_charge_degree", "c_charge_desc"),
]


def read_adult(settings: Dataset, seed: int) -> Source:
    parts = []
    for split, path in zip(["train", "test"], checked_files(settings), strict=True):
        part = pd.read_csv(
            path,
            names=ADULT_COLUMNS,
            dtype="str",
            skipinitialspace=True,
            comment="|",
            na_values="?",
        )
        ids = [f"{split}-{index:05d}" for index in range(len(part))]
        parts.append(part.assign(id=ids, split=split).dropna())
    cells = pd.concat(parts, ignore_index=True)
    cells["income"] = cells["income"].str.removesuffix(".")
    roles = Dataset(table="adult", label="income", id="id", groups=["sex"])
    source = frame_source(cells.drop(columns="split"), roles)
    source.rows["split"] = cells["split"]
    return source


def read_compas(settings: Dataset, seed: int) -> Source:
    raw = pd.read_csv(checked_files(settings)[0], dtype="str", keep_default_na=False)
    delay = pd.to_numeric(raw["days_b_screening_arrest"], errors="coerce")
    usable = (delay.abs() <= 30) & (raw["is_recid"] != "-1") & (raw["c_charge_degree"] != "O")
    usable &= raw["race"].isin(["African-American", "Caucasian"])
    raw = raw[usable & ~raw["score_text"].isin(["", "N/A"])].reset_index(drop=True)
    outcome = raw["two_year_recid"].map({"0": "no recidivism", "1": "recidivism"})
    cells = raw[["id", *COMPAS_FEATURES]].assign(outcome=outcome)
    types = {"age_cat": "category", "c_charge_desc": "category"}
    roles = Dataset.model_validate(
        {"table": "compas", "label": "outcome", "id": "id", "groups": ["race"], "types": types}
    )
    return frame_source(cells, roles)


def frame_source(frame: pd.DataFrame, roles: Dataset) -> Source:
    roles.features = [name for name in frame if name not in {roles.id, roles.label}]
    cells = Cells.of([frame_grid(roles.source, frame)], list(frame), Notation.of(roles))
    source = table_source(cells, roles, {})
    return replace(
        source, inputs=lambda kept: replace(source.inputs(kept), schema=None, remarks=[])
    )
