import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from invented import Arm, invented
from project import SISA
from sklearn import metrics

import evenslice
from evenslice.reporting.cautions import cautions, data_cautions
from evenslice.reporting.exports import as_latex
from evenslice.reporting.figures.costs import placement
from evenslice.reporting.figures.errors import across_studies, by_class, precision_recall_curve
from evenslice.reporting.figures.groups import by_cell, worst_in_sight
from evenslice.reporting.figures.rendering import fonts_for
from evenslice.reporting.figures.style import line_styles
from evenslice.reporting.figures.tradeoff import error_against_time
from evenslice.reporting.findings import change, findings
from evenslice.reporting.names import numbered, shortened
from evenslice.reporting.numbers import Number, seconds
from evenslice.reporting.results import Results
from evenslice.reporting.tables import tables_of
from evenslice.reporting.tables.advice import arms as arms_table
from evenslice.reporting.tables.table import Table
from evenslice.reporting.topics import Topic
from evenslice.reporting.wording import arm_name, as_html, as_text, quoted
from evenslice.store import outputs, paths
from evenslice.store.spreadsheets import to_csv

CELLS = {"a": (100, 100), "b": (100, 100)}


@pytest.mark.parametrize("sharded", [5, 6, 40])
def test_no_two_arms_are_drawn_alike(sharded):
    study, kinds = Results("s"), ["monolith", "even", *["sharded"] * sharded]
    study.summary = {"arms": {number: {"kind": kind} for number, kind in enumerate(kinds)}}
    assert len({tuple(style.values()) for style in line_styles(study).values()}) == len(kinds)


@pytest.mark.parametrize(
    ("records", "after", "words"),
    [
        (1_000, 0.3, "rises from 20.0% to 30.0%"),
        (1_000, 0.203, "hardly moves, from 20.0% to 20.3%"),
        (40, 0.25, "goes from 20.0% to 25.0%, which is too close to call"),
        (10, 0.9, "goes from 20.0% to 90.0%, on too few test subjects to be sure"),
    ],
)
def test_a_finding_rests_on_the_paired_interval(records, after, words):
    """The repeats are all alike, so only the test records can give doubt."""
    arms = {"old": Arm([0, 0.2]), "new": Arm([0, after])}
    study = invented({"a": (0, 20), "b": (0, records)}, arms, repeats=2)
    assert change(*(one.error("class", "b") for one in study.outcomes().values())) == words


@pytest.mark.parametrize(
    ("adjusted", "words"),
    [
        (0.1, "10.0%, and leaves them at most a point behind"),
        (0.2, "15.0%, and leaves them 5.0 behind one model with the same help. That much is lost"),
    ],
)
def test_the_penalty_is_split_into_what_a_loss_repairs_and_the_rest(adjusted, words):
    arms = {"one": Arm([0, 0.3]), "sisa": Arm([0, 0.9], kind="sharded")}
    arms |= {"one+": Arm([0.1, 0.1]), "sisa+": Arm([0.1, adjusted], kind="sharded")}
    study = invented({"a": (0, 100), "b": (0, 100)}, arms, repeats=2)
    for name, arm in study.arms.items():
        arm["methods"] = ["logit-adjustment"] * ("+" in name)
    opening = "adds 30.0 points of balanced error. A better loss takes the shards from 45.0% to"
    assert f"{opening} {words}" in findings(study)[Topic.PENALTY][0]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 8))))
def test_the_curve_of_precision_and_recall_is_scikit_learn_s(rows):
    table = pd.DataFrame([*rows, (True, 4)])
    truth, scores = table[0], (table[1] / 8).astype("float32")
    expected = metrics.precision_recall_curve(truth, scores)[:2]
    for ours, theirs in zip(precision_recall_curve(truth, scores), expected, strict=True):
        assert ours == pytest.approx(theirs)


def test_how_numbers_are_written():
    assert str(Number(0.2, 0.1, 0.3)) == "20.0% (10.0 to 30.0)"
    assert str(Number.over([0.49, 0.5, 0.51])) == "50.0% (47.5 to 52.5)"
    assert str(Number.over([0.9, 1, 0.95])) == "95.0% (82.6 to 100.0)"
    assert str(Number.with_deviation(0.5, 0.01)) == "50.0% (sd 1.0)"
    assert str(Number(0, 0, 0.6, is_too_small=True)) == "0.0%† (0.0 to 60.0)"
    assert str(Number(0, 0, 0.0004)) == "0.00% (0.00 to 0.04)"
    times = [seconds(time) for time in (0.0123, 4.04, 9.96, 1234.5)]
    assert times == ["0.01 s", "4.0 s", "10 s", "1,234 s"]


@pytest.mark.parametrize(
    ("methods", "rare", "warns"),
    [(["tab"], 10, True), (["tab"], 90, False), (["tab", "logit-adjustment"], 10, False)],
)
def test_tab_alone_on_imbalanced_classes_gets_a_caution(methods, rare, warns):
    study = invented(CELLS, {"mine": Arm([0, 0])})
    study.summary["training_records"] = {"a": 100, "b": rare}
    study.arms["mine"]["methods"] = methods
    assert any("methods of `mine`" in as_text(note) for note in data_cautions(study)) == warns


def test_the_caution_on_sharing_says_where_its_budget_is_set():
    study = invented(CELLS, {"mine": Arm([0, 0], kind="even", settings={"cost_budget": 1.5})})
    study.arms["mine"]["shared"] = [{"shards": 2, "wanted": 5}]
    assert "add cost_budget: 3 to that arm. It is now 1.5 times" in " ".join(cautions(study))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"name": "timm/x", "frozen": True}, "timm/x, with its backbone frozen"),
        ({"name": "timm/x"}, "timm/x, with its backbone trained too"),
        ({"name": "tally", "backbone": "timm/x"}, "tally on the frozen backbone timm/x"),
    ],
)
def test_the_table_of_arms_says_whether_a_backbone_is_frozen(model, words):
    study = invented(CELLS, {"mine": Arm([0, 0])})
    study.arms["mine"]["model"] = model
    assert next(arms_table(study)).rows[0][1].startswith(f"{words};")


def test_the_worst_cell_stays_in_sight_though_it_is_small_and_many_are_smaller():
    cells = {f"{label}|g{n:02}": (0, 100) for label in "ab" for n in range(12)}
    cells |= {f"a|tiny{n}": (0, 1) for n in range(20)} | {"b|small": (0, 17)}
    study = invented(cells, {"mine": Arm([0.2] * 24 + [1] * 20 + [0.88])})
    titles = [text.get_text() for text in by_cell(study).figure.axes[0].texts]
    assert len(titles) == 16 and "“b”, g=small, n=17†" in titles
    assert 1 <= sum("tiny" in title for title in titles) <= 4


def test_the_worst_class_is_drawn_though_it_is_neither_common_nor_rare():
    cells = {f"c{number:02}": (0, 70 - number) for number in range(45)}
    study = invented(cells, {"mine": Arm([0.1] * 3 + [0.9] + [0.1] * 41)})
    assert "for c03, n=67 with mine. Lowest" in by_class(study).description


def test_every_group_column_and_every_arm_keeps_its_worst_cell():
    errors = pd.DataFrame({"one": [0.5, 0.4, 0.3, 0.1, 0.05], "two": [0.5, 0.4, 0.3, 0.6, 0.05]})
    records, columns = pd.Series([100, 100, 100, 3, 100]), pd.Series([*"aaaab"])
    assert worst_in_sight(errors, records, columns, most=2) == [0, 3, 4]


def test_a_sweep_s_arms_are_drawn_under_their_values_and_no_label_leaves_the_figure():
    arms = {"a-name-that-is-far-too-long-for-any-figure": Arm([0.1, 0.2])}
    arms["mine"] = Arm([0.1, 0.2], settings={"title": "SCRUB & co"})
    for rate in (0.01, 0.1):
        origin = {
            "name": "tuned",
            "values": {"unlearning": {"fine-tune": {"epochs": 1, "rate": rate}}},
        }
        arms[f"tuned-unlearning-fine-tune-epochs-1+rate-{rate}"] = Arm(
            [0.1, 0.2], settings={"swept_from": origin}
        )
    study = invented(CELLS, arms, requests_at_once=1_000)
    assert [shortened(study, arm) for arm in arms][1:] == ["SCRUB & co", "tuned 0.01", "tuned 0.1"]
    latex = {table.name: as_latex(table) for table in tables_of(study)}
    assert r"SCRUB \& co &" in latex["headline"] and r"& SCRUB \& co &" in latex["request-costs"]
    figure = error_against_time(study).figure
    figure.draw_without_rendering()
    for panel in figure.axes:
        box = panel.get_tightbbox(for_layout_only=False)
        assert box.x0 >= 0 and box.x1 <= figure.bbox.x1


@pytest.mark.parametrize(("means", "most"), [([0.5, 0.505] * 2, 0.1), ([0.5, 0.51, 0.7, 900], 1)])
def test_neither_noise_nor_one_inflated_likelihood_sets_the_colour_scale(means, most):
    study = invented(CELLS, {"mine": Arm([0, 0])})
    study.summary["tables"].append("likelihoods")
    cells = {"arm": "mine", "shard": range(4), "slice": 0, "likelihood": means}
    study._tables["likelihoods"] = pd.DataFrame(cells)
    shades = placement(study).figure.axes[0].images[0].norm(means[:3])
    assert most / 10 < shades.max() - shades.min() <= most


def test_no_two_names_are_shortened_alike_and_each_can_be_looked_up():
    names = [f"{'long ' * 20}{number}{' long' * 20}" for number in range(2)] + ["糖尿病", "plain"]
    study = invented(dict.fromkeys(names, (0, 20)), {"arm": Arm([0] * 4)})
    bare = replace(study, undrawable=frozenset("糖"))
    bare.summary = study.summary
    shown = [shortened(bare, name) for name in names]
    assert shown[2:] == ["name [4]", "plain"] and len({*shown}) == 4 and len(shown[0]) <= 40
    assert {f"[{n}]": name for name, n in numbered(study).items()} == {
        label.split()[-1]: name for label, name in zip(shown[:3], names, strict=False)
    }
    assert fonts_for(frozenset("aé"))[1] == set()


def test_the_first_study_of_a_sweep_has_a_table_and_a_figure_of_them_all():
    run = {}
    for rate, error in [(0.1, 0.2), (0.5, 0.4)]:
        study = invented({"a": (0, 200), "b": (0, 100)}, {"one": Arm([0, error])})
        study.summary["settings"]["swept_from"] = {"name": "s", "values": {"rate": rate}}
        run[rate], study.run = study, run
    first, second = ([one for one in tables_of(run[rate]) if one.name == "sweep"] for rate in run)
    assert [(row[0], row[2].value) for row in first[0].rows] == [("0.1", 0.2), ("0.5", 0.4)]
    assert not second and not across_studies(run[0.5])
    assert across_studies(run[0.1]).description.startswith("Highest: 40.0%, for 0.5 with one.")


def test_a_wide_table_is_split_with_its_names_in_every_part():
    table = Table("t", "T", "", ["class", "group", *"abcdefg"], [["x", "y", *range(7)]])
    assert [part.rows[0] for part in table.split(36)] == [
        ["x", "y", 0, 1, 2, 3],
        ["x", "y", 4, 5, 6],
    ]


def test_a_number_keeps_its_unit_on_its_line():
    assert as_html("in 4.0 s, or 2 shards") == "in 4.0\N{NO-BREAK SPACE}s, or 2 shards"


def test_only_an_arm_s_name_becomes_markup():
    sentence = f"{arm_name('<b>')} on {quoted(arm_name('&'))}"
    assert as_html(sentence) == "<code>&lt;b&gt;</code> on “ &amp; ”"


def test_every_published_file_is_known_as_ours_without_its_checksum_file(trained):
    checksum_files = [paths.FIGURES_CHECKSUMS, paths.REPORT_CHECKSUMS, paths.results_checksums("s")]
    before = {
        checksum_file: {*outputs.own_files(outputs.checksum_file_at(checksum_file))}
        for checksum_file in checksum_files
    }
    for checksum_file, own in before.items():
        Path(checksum_file).unlink()
        scratch = {name for name in own if name.startswith(paths.WORKFLOW_FIGURES)}
        assert {*outputs.own_files(outputs.checksum_file_at(checksum_file))} == own - scratch
    assert paths.advice("s") in before[checksum_files[-1]]


@pytest.mark.slow
def test_labels_stay_text_everywhere(project):
    project.prepare({"<i>": {"methods": ["tab", "costs"]}, "$\\bad{$": SISA}, {"groups": ["ward"]})
    names = {"yes": "=1+1", "no": "<b>", "north": "$\\x{$", "south": "a/b", "east": "_50% & up"}
    project.write_table(project.table.replace(names)).build("figures")
    page = project.page
    assert "&lt;b&gt;" in page and "<b>" not in page and "<i>" not in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert "Too small to judge" in page and "not calibrated" in page
    assert "From TAB&#39;s small cluster" not in page
    assert "'=1+1," in Path("reports/tables/s/by-class.csv").read_text()
    assert r"ward=\_50\% \& up" in Path("reports/tables/s/by-group.tex").read_text()
    drawn = {path.stem for path in Path("reports/figures/s").glob("*.png")}
    assert drawn >= {"errors", "groups", "cells", "fairness", "precision-recall", "histories"}
    assert set(evenslice.predict("s", "patients.csv", arm="<i>")["predicted"]) <= {"=1+1", "<b>"}


def test_csv_guards_formulas_but_not_numbers():
    cells = pd.DataFrame({"=a": ["=1+1", "-1", "-1+2", "@x", "007"], "b": [-1.5] * 5})
    lines = to_csv(cells).decode().splitlines()
    assert [line.split(",")[0] for line in lines] == ["'=a", "'=1+1", "-1", "'-1+2", "'@x", "007"]
