"""Forgetting equals never having seen, for every registered method and placement."""

import tempfile
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from project import SISA, Project, last_plan_key, patients, write_image

from evenslice.config.arm import PLACEMENTS
from evenslice.config.methods import METHODS
from evenslice.learners.checkpoints import recipe_in
from evenslice.plan.tasks import ensembles_in

VARIANTS = {name: {"methods": [name]} for name in METHODS}
VARIANTS |= {name: {"placement": name} for name in PLACEMENTS}
VARIANTS["by-date"]["slices"] = 1
VARIANTS |= {
    "even": {"strategy": "even", "cost_budget": 2},
    "undersample": {"shards": 1, "undersample": {"like_shards": 3}},
    "grid": {"grid": {"learning_rate": [0.001, 0.01]}},
}
FOR_IMAGES = [name for name, method in METHODS.items() if method.needs_pixels]
FOR_TABLES = [name for name in VARIANTS if name not in FOR_IMAGES]
# The only record of a class, of a category, and of a month, which is a slice with by-date.
LAST_OF_THEIR_KIND = ["r0000", "r0001", "r0002"]


def table_with_lone_records(rows, seed):
    table = patients(rows, seed)
    table["part"] = ["train"] * (rows - 8) + ["validation", "test"] * 4
    table["owner"] = [*table["id"][:3], *(f"r{3 + n // 2 * 2:04d}" for n in range(rows - 3))]
    table.loc[0, "stroke"], table.loc[1, "ward"], table.loc[2, "seen"] = "odd", "west", "2024-06-01"
    table.loc[3:6, "stroke"] = "yes"
    return table


def study_of(folder, variants, table, layout, **dataset):
    """One arm for each variant."""
    source = {"label": "stroke", "id": "id", "split": "part", "groups": ["sex"]}
    if variants == FOR_IMAGES:
        table["path"] = [str(Path(folder, "images", f"{name}.png")) for name in table["id"]]
        for number, path in enumerate(table["path"]):
            write_image(path, number)
        source |= {"images": "patients.csv", "image_size": 16}
    else:
        source |= {"table": "patients.csv"}
    arms = {name: layout | VARIANTS[name] for name in variants}
    project = Project(folder).write_table(table)
    return project.configure(arms, dataset, source, likelihood={"column": "risk"})


def trained_by_arm(project):
    project.build("train")
    with chdir(project.folder):
        entries = ensembles_in(last_plan_key(), "s")
        return {
            entry["arm"]: {
                one["path"]: Path(one["path"]).read_bytes() for one in entry["checkpoints"]
            }
            for entry in entries
        }


def history_of(project, batches, column="id"):
    """The checkpoints at first and after each batch, which end as those of a first run."""
    states = [trained_by_arm(project)]
    states += [trained_by_arm(project.list_ids(*batch)) for batch in batches]
    fresh = project.never_having_seen([entry for batch in batches for entry in batch], column)
    expected = trained_by_arm(fresh)
    assert list(expected) == list(project.config["studies"]["s"]["arms"])
    assert [arm for arm in expected if states[-1][arm] != expected[arm]] == []
    assert project.checkpoint_bytes() == fresh.checkpoint_bytes()
    # Undersampling may have left these records out from the start.
    assert {arm for arm in expected if states[0][arm] == expected[arm]} <= {"undersample"}
    return states


@pytest.mark.parametrize("variants", [FOR_TABLES, FOR_IMAGES], ids=["table", "images"])
def test_forgetting_equals_never_having_seen(variants, tmp_path):
    """Every arm holds this record late, so a stale statistic in a reused checkpoint would show."""
    project = study_of(tmp_path, variants, table_with_lone_records(60, 1), SISA, smallest_class=1)
    before, after = history_of(project, [["r0047"]])
    for arm in variants:
        assert after[arm] != before[arm] and after[arm].keys() & before[arm].keys(), arm


@pytest.mark.slow
@pytest.mark.parametrize("variants", [FOR_TABLES, FOR_IMAGES], ids=["table", "images"])
def test_it_also_does_for_the_last_records_of_their_kind(variants, tmp_path):
    """Losing a class retrains everything, which would hide the others, so it goes first."""
    project = study_of(tmp_path, variants, table_with_lone_records(60, 1), SISA, smallest_class=1)
    history_of(project, [LAST_OF_THEIR_KIND[:1], LAST_OF_THEIR_KIND[1:]])


@pytest.mark.slow
def test_it_also_does_for_a_subject_that_leaves_its_class_too_small(tmp_path):
    table = table_with_lone_records(70, 2)
    table.loc[[7, 8, 9, 11, 13], "stroke"] = "odd"
    table.loc[[15, 17, 19], "stroke"] = "yes"
    layout = {"shards": 2, "slices": 2, "union": False}
    project = study_of(tmp_path, ["costs", "even"], table, layout, subject="owner")
    before, after = history_of(project, [["r0007"]], "owner")
    for state, has_class in [(before, True), (after, False)]:
        recipes = [recipe_in(content) for arm in state.values() for content in arm.values()]
        assert {"odd" in recipe["classes"] for recipe in recipes} == {has_class}


@st.composite
def requests(draw):
    others = draw(
        st.lists(st.integers(4, 14).map(lambda n: f"r{2 * n + 1:04d}"), min_size=1, max_size=2)
    )
    # Losing a class retrains everything, so most requests must leave the lone records alone.
    lone = draw(st.lists(st.sampled_from(LAST_OF_THEIR_KIND), max_size=1))
    ids = draw(st.permutations(sorted({*lone, *others})))
    cut = draw(st.integers(1, len(ids)))
    return [batch for batch in (ids[:cut], ids[cut:]) if batch]


@pytest.mark.slow
@settings(max_examples=3, phases=[Phase.generate])
@given(
    variants=st.lists(st.sampled_from(FOR_TABLES), min_size=2, max_size=2, unique=True),
    rows=st.integers(40, 70),
    seed=st.integers(0, 1_000),
    layout=st.fixed_dictionaries(
        {"shards": st.integers(2, 3), "slices": st.integers(2, 4), "union": st.booleans()}
    ),
    column=st.sampled_from(["id", "owner"]),
    batches=requests(),
)
def test_it_also_does_for_any_layout_and_requests(variants, rows, seed, layout, column, batches):
    roles = {"smallest_class": 1} | ({"subject": column} if column == "owner" else {})
    with tempfile.TemporaryDirectory() as folder:
        table = table_with_lone_records(rows, seed)
        history_of(study_of(folder, variants, table, layout, **roles), batches, column)


@pytest.mark.slow
def test_the_only_record_of_a_slice_can_go(project):
    project.write_table(patients(24))
    project.configure({"a": {"shards": 2, "slices": 8}}, {"smallest_class": 1}).build("results")
    places = project.result("assignments").drop_duplicates(["shard", "slice"], keep=False)
    alone = places["id"].iloc[0]
    before = len(project.checkpoints())
    fresh = project.never_having_seen([alone]).build("train")
    assert project.list_ids(alone).build("train").checkpoint_bytes() == fresh.checkpoint_bytes()
    assert len(project.checkpoints()) == before - 1
