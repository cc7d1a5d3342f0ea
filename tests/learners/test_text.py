"""Columns of text, as hashed n-grams."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tickets import SOURCE, tickets

import evenslice
from evenslice.config.dataset import Dataset
from evenslice.datasets.reading import read_source
from evenslice.datasets.records.building import build_records
from evenslice.datasets.tables.seen import seen_in
from evenslice.errors import EvensliceError
from evenslice.learners.interface import Layout
from evenslice.learners.text.ngrams import ngram_counts, ngram_vectors
from evenslice.learners.text.rows import texts_in
from evenslice.serving.rows import RowEncoder

pytestmark = pytest.mark.usefixtures("project")
TEXT = {"types": {"note": "text"}}
ARMS = {
    "tally": {"model": "tally"},
    "trees": {"model": {"name": "trees", "rounds": 20}},
    "even": {"shards": 2, "strategy": "even", "training": {"learning_rate": 0.02}},
}


def read(table, **given):
    table.to_csv("patients.csv", index=False)
    dataset = Dataset(**SOURCE | TEXT | given)
    records, inputs = build_records(read_source(dataset, 0, {}), dataset, 0)
    return dataset, records, inputs.load(np.arange(len(table)))


@settings(max_examples=30)
@given(st.lists(st.text(max_size=30), min_size=1, max_size=6))
def test_a_text_has_the_same_n_grams_alone_and_among_others(texts):
    for hashed in (ngram_counts, ngram_vectors):
        alone = np.concatenate([hashed([text], 64) for text in texts])
        assert np.isfinite(alone).all() and alone.tobytes() == hashed(texts, 64).tobytes()


def test_n_grams_are_words_pairs_and_runs_within_a_word():
    counts = ngram_counts(["Top up", "top  UP", "up top", "up up up", ""], 2**16)
    # Two words and their pair; 3 + 2 runs of three letters, and 2 + 1 of four.
    assert counts.sum(1).tolist() == [11, 11, 11, 5, 1]
    assert (counts[0] == counts[1]).all() and np.abs(counts[0] - counts[2]).sum() == 2


def test_long_texts_are_cut_between_characters_and_counted_and_empty_ones_are_missing():
    notes = ["aé" * 40, "two\r\n  lines", " ", "N/A", "x" * 50, "x" * 51]
    table = tickets(60)
    _, records, rows = read(table.assign(note=[*notes, *table["note"].str[:20][6:]]), text_bytes=50)
    layout = Layout(**records.description["layout"])
    assert texts_in(rows, layout)[:6] == ["aé" * 16 + "a", "two lines", "", "", "x" * 50, "x" * 50]
    assert np.isnan(rows[:6, layout.columns]).tolist() == [False, False, True, True, False, False]
    assert "Texts cut at the dataset's text_bytes: 2." in records.description["notes"]


@settings(max_examples=15)
@given(
    st.lists(st.text(st.characters(codec="utf-8"), max_size=20) | st.none(), min_size=1, max_size=3)
)
def test_a_text_is_the_same_input_in_a_dict_and_in_a_frame_and_no_warning_quotes_it(notes):
    dataset, records, stored = read(table := tickets(30), text_bytes=20)
    seen = seen_in(stored, np.arange(30, dtype=np.uint64), records.description)
    encode = RowEncoder(dataset, records.description, seen)
    rows = table.assign(note=np.resize(np.array(notes, object), 30))
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert encode(rows.to_dict("records")).tobytes() == encode(rows).tobytes()
    assert all('"note" is missing' in str(one.message) for one in caught)
    assert encode(table.to_dict("records")).tobytes() == stored.tobytes()


def test_free_text_is_used_only_when_asked_for():
    with pytest.raises(EvensliceError, match=r"set types: \{note: text\}"):
        read(tickets()[["id", "note", "queue"]], types={})
    assert read(tickets(), types={})[1].description["types"].keys() == {"weight", "ward"}
    assert read(tickets(), types={}, features=["note"])[1].description["types"] == {"note": "text"}


def test_too_many_columns_of_text_are_refused():
    more = {f"note{number}": "some words" for number in range(9)}
    with pytest.raises(EvensliceError, match="9 columns of text, and the limit is 8"):
        read(tickets(30).assign(**more), types=dict.fromkeys(more, "text"))


@pytest.mark.slow
def test_every_learner_reads_text_forgets_it_exactly_and_lets_none_out(project):
    table = tickets().assign(title=pd.Series(["urgent now", None, "a question", "hello"] * 60))
    arms = ARMS | {"tab": {"methods": [{"tab": {"margin": 0}}], "training": {"epochs": 3}}}
    dataset = {"types": {"note": "text", "title": "text"}, "validation": 0.15}
    project.write_table(table).configure(arms, dataset, SOURCE, show_examples=True)
    project.serve("trees").build("results")
    assert (project.metric("balanced_error")[list(ARMS)] < 0.15).all()
    assert project.files_holding(b"zq0") == {"patients.csv", "artifacts"}
    assert set(project.result("examples")) == {"label", "cell:ward", "cell:weight"}

    model = evenslice.load("served/risk")
    new = {"note": "my invoice: charged, refund", "title": None, "weight": 70, "ward": "north"}
    assert model.predict(new) == ["billing"]
    assert model.explain(new).iloc[0].idxmax() == "note"

    gone = project.trained_record()
    project.list_ids(gone["id"]).build("train")
    assert project.files_holding(gone["note"].split()[-1].encode()) == {"patients.csv"}
    fresh = project.never_having_seen([gone["id"]]).build("train")
    assert project.checkpoint_bytes() == fresh.checkpoint_bytes()


@pytest.mark.slow
def test_an_export_whose_texts_have_gone_blank_is_held_back(project):
    project.write_table(tickets()).configure({"trees": ARMS["trees"]}, TEXT, SOURCE).build("plan")
    with pytest.raises(EvensliceError, match='"note" have gone blank'):
        project.write_table(tickets().assign(note="")).build("plan")
