"""Stored rows, and what is worked out from the survivors: classes, their spelling, and groups."""

import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from project import patients, unpacked

from evenslice.config.dataset import Dataset
from evenslice.datasets.reading import read_source
from evenslice.datasets.records.building import build_rows
from evenslice.datasets.records.selection import POOLED, records_in
from evenslice.datasets.records.storage import Stored, write_inputs
from evenslice.errors import EvensliceError
from evenslice.forgetting.snapshot import hash_ids
from evenslice.store.hashing import many_among, texts_among

ROLES = {"table": "t.csv", "label": "stroke", "id": "id", "subject": "person", "groups": ["town"]}
LABELS = ["no", "yes", "Yes", "unsure", "UNSURE", "Quentin Blake"]
TOWNS = ["Leeds", "leeds", "York", "Ullapool", "Zennor"]


def visits(*kinds):
    """Sixty people with common values, then `(label, town, people, rows of each)`."""
    kinds = [("no", "Leeds", 30, 1), ("yes", "York", 30, 1), *kinds]
    people = [(label, town, rows) for label, town, count, rows in kinds for _ in range(count)]
    table = pd.DataFrame(
        (
            (f"p{number:03d}", label, town)
            for number, (label, town, rows) in enumerate(people)
            for _ in range(rows)
        ),
        columns=["person", "stroke", "town"],
    )
    return table.assign(id=[f"r{n:03d}" for n in table.index], weight=50 + table.index * 0.37)


def store(table, path="all.arrow", schema=None, forgotten=(), **more):
    """The stored file of a table, and the schema that it was read under."""
    table.to_csv("t.csv", index=False)
    dataset = Dataset(**ROLES | more)
    rows, inputs = build_rows(read_source(dataset, 0, {}, schema), dataset, 0, forgotten)
    description = {"layout": inputs.layout, "dtype": inputs.dtype, "notes": inputs.notes}
    description |= {"encoding": inputs.described(), "settings": dataset.given(), "seed": 0}
    write_inputs(path, rows, description, inputs.load)
    return Stored.open(path), inputs.schema


def selected(*kinds, **more):
    return records_in(store(visits(*kinds), **more)[0])


def counts(records, column="label"):
    return records.index[column].value_counts().to_dict()


def all_but_lines(stored):
    """Each row keeps the line that it had in the export which was read."""
    return stored.frame(name for name in stored.table.column_names if name != "line")


@settings(max_examples=12)
@example([("Quentin Blake", "Zennor", 1, 2)], {60})
@example([("unsure", "Ullapool", 5, 1)], {62})
@given(
    st.lists(
        st.tuples(*map(st.sampled_from, (LABELS, TOWNS)), st.integers(1, 6), st.integers(1, 2)),
        max_size=4,
    ),
    st.sets(st.integers(55, 72), min_size=1),
)
def test_filtering_gives_what_reading_without_those_subjects_gives(kinds, numbers):
    table, gone = visits(*kinds), [f"p{number:03d}" for number in numbers]
    left = table[~table["person"].isin(gone)]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        whole, schema = store(table)
        stays = ~np.isin(whole["subject_hash"], hash_ids(gone))
        whole.copy_to("filtered.arrow", stays, whole.description)
        filtered, content = Stored.open("filtered.arrow"), Path("filtered.arrow").read_bytes()
        dropped = store(table, "dropped.arrow", schema, gone)[0]
        never = store(left, "never.arrow", schema)[0]

    assert filtered.table.equals(dropped.table)
    pd.testing.assert_frame_equal(all_but_lines(filtered), all_but_lines(never))
    assert filtered.description == dropped.description == never.description
    records = records_in(filtered)
    assert records.description == records_in(dropped).description
    assert records.description == records_in(whole, stays).description
    assert records.classes == records_in(never).classes
    pd.testing.assert_frame_equal(records.index, records_in(never).index)
    pd.testing.assert_frame_equal(
        records.index.drop(columns="stored_at"),
        records_in(whole, stays).index.drop(columns="stored_at"),
    )
    for column in ("stroke", "town", "person", "id"):
        for value in set(table[column]) - set(left[column]):
            assert value.encode() not in content


def test_a_class_needs_five_subjects_however_many_rows_they_have(project):
    records = selected(("unsure", "York", 5, 1), ("Quentin Blake", "York", 4, 2))
    assert records.classes == ["no", "unsure", "yes"]
    assert counts(records) == {"no": 30, "yes": 30, "unsure": 5}
    (note,) = records.description["notes"]
    assert ": 8, in t.csv at line 67, 68, 69, 70, 71, 72, 73" in note and "74." in note
    assert "quentin" not in f"{records.description} {records.index['label'].dtype!r}".lower()


def test_smallest_class_sets_how_many_subjects_a_class_needs(project):
    kinds = ("unsure", "York", 4, 1), ("odd", "York", 3, 2)
    assert selected(*kinds, smallest_class=4).classes == ["no", "unsure", "yes"]


def test_group_values_that_few_subjects_have_are_pooled(project):
    records = selected(("no", "Ullapool", 4, 3), ("yes", "Zennor", 1, 1), ("no", "Bath", 5, 1))
    assert counts(records, "group:town") == {"Leeds": 30, "York": 30, POOLED: 13, "Bath": 5}


@pytest.mark.parametrize(
    ("spellings", "shown"),
    [
        ([("Unsure", 5, 1), ("UNSURE", 6, 1)], "UNSURE"),
        ([("Unsure", 7, 1), ("UNSURE", 6, 1)], "Unsure"),
        ([("Unsure", 5, 1), ("UnSuRe", 4, 3)], "Unsure"),
        ([("Unsure", 3, 1), ("UNSURE", 4, 2)], "unsure"),
    ],
)
def test_a_value_is_shown_in_its_commonest_spelling_that_five_subjects_have(
    project, spellings, shown
):
    records = selected(*((text, text, people, rows) for text, people, rows in spellings))
    rows = sum(people * rows for _, people, rows in spellings)
    assert counts(records) == {"no": 30, "yes": 30, shown: rows} and shown in records.classes
    assert counts(records, "group:town") == {"Leeds": 30, "York": 30, shown: rows}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.arange(60) * 13.25, "is continuous, with 60 distinct numbers"),
        (np.arange(60) * 100, "is continuous, with 60 distinct numbers"),
        ([f"${n * 100}" for n in range(60)], "most rows have a label that fewer than 5 subjects"),
    ],
)
def test_costs_are_refused_as_the_label(project, labels, message):
    with pytest.raises(EvensliceError, match=message):
        records_in(store(visits().assign(stroke=labels))[0])


@given(*[st.lists(st.integers(0, 9) | st.integers(2**64 - 9, 2**64 - 1))] * 2)
def test_the_quick_searches_agree_with_a_plain_one(some, wanted):
    expected = [value in wanted for value in some]
    assert list(many_among(np.array(some, np.uint64), np.array(wanted, np.uint64))) == expected
    texts = (pd.Series(list(map(str, values)), dtype="str") for values in (some, wanted))
    assert list(texts_among(*texts)) == expected


@pytest.mark.slow
def test_no_output_quotes_a_cell_that_only_one_row_has(project):
    table = patients(300).replace({"stroke": {"yes": "stroke found"}})
    table.loc[3, "stroke"], table.loc[4, "sex"] = "Quentin Blake", "Prefers Zennor"
    table.loc[5, "stroke"], table.loc[6, "ward"] = "sTrOkE found", "nOrTh"
    arms = {name: {"model": name} for name in ("tally", "trees")}
    project.write_table(table).configure(arms, {"groups": ["sex", "ward"]})
    project.serve("tally").serve("trees", "boosted").build()
    outputs = {
        path: unpacked(path)
        for folder in ("served", "reports", "results")
        for path in Path(folder).rglob("*")
        if path.is_file()
    }
    naming_the_class = {path.parts[0] for path in outputs if b"stroke found" in outputs[path]}
    assert naming_the_class == {"served", "reports", "results"}
    for secret in (b"quentin", b"zennor"):
        assert not [path for path, content in outputs.items() if secret in content.lower()]
    for spelling in (b"nOrTh", b"sTrOkE"):
        assert not [path for path, content in outputs.items() if spelling in content]
    assert "at line 5." in project.page

    # The line that the report names has moved in the other table.
    never = project.never_having_seen(["r0000"]).build("serve")
    project.list_ids("r0000").build("serve")
    assert project.served_bytes() == never.served_bytes()
