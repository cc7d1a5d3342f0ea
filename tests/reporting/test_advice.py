import html
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from invented import Arm, invented, night, page_of, serve
from ruamel.yaml import YAML

from evenslice.reporting.advice import advise, rule
from evenslice.reporting.advice_file import advice_file
from evenslice.reporting.figures.tradeoff import error_against_time
from evenslice.reporting.tables import tables_of
from evenslice.reporting.terminal import headline
from evenslice.reporting.verdict import verdict_on

RARE = {"no": (900, 900), "yes": (300, 300)}
GROUPS = {"no|a": (900, 900), "no|b": (100, 100), "yes|a": (100, 100), "yes|b": (300, 300)}
ARMS = {
    "monolith": Arm([0.1, 0.1]),
    "sisa": Arm([0.01, 0.8], 150, 0.16, "sharded"),
    "even": Arm([0.1, 0.1], 180, 0.19, "even"),
}


def said(study):
    found = advice_file(study)
    return " ".join([found["verdict"], *found["notes"]])


def standings(study):
    return {arm: standing.value for arm, standing in advise(study).standings.items()}


def table(study, name):
    found = next(one for one in tables_of(study) if one.name == name)
    return pd.DataFrame(found.rows, columns=found.header).map(str).set_index(found.header[0])


def test_an_arm_that_ties_and_saves_minutes_is_advised():
    study = invented(RARE, ARMS)
    assert standings(study) == {"monolith": "tied, but slower", "sisa": "worse", "even": "advised"}
    assert said(study).startswith("Serve `even` (5 ") and "holds up on the test" in said(study)
    assert "no shards" not in said(study)


@pytest.mark.parametrize(
    ("seconds", "report", "arm"),
    [
        (124, {}, "accurate"),
        (125, {}, "quick"),
        (5, {"negligible_seconds": 0.5}, "quick"),
    ],
)
def test_accuracy_within_the_noise_is_given_up_only_for_time_that_matters(seconds, report, arm):
    arms = {"quick": Arm([0.1, 0.56], 4, 0.01), "accurate": Arm([0.2, 0.44], seconds)}
    study = invented({"no": (900, 900), "yes": (25, 25)}, arms, **report)
    assert advise(study).arm == arm and "worse" not in standings(study).values()


def test_no_time_buys_a_clearly_worse_arm():
    arms = {"quick": Arm([0.1, 0.2], 4), "accurate": Arm([0.1, 0.1], 1e5)}
    study = invented(RARE, arms)
    assert advise(study).arm == "accurate"
    assert "`quick` is quicker (4.0 s), with 20.0% error" in said(study)


def test_a_few_more_catches_on_test_records_do_not_overrule_the_printed_rule():
    """`first` has the least error on validation records, and every gap is within the noise."""
    arms = {
        "first": Arm([0.1, 0.1], 4, on_test=[0.105, 0.11]),
        "lucky": Arm([0.102, 0.104], 5, on_test=[0.1, 0.104]),
    }
    study = invented(RARE, arms)
    assert advise(study).arm == "first" and "`lucky` catches 269" in said(study)
    assert rule(study).endswith("the least error in its worst class on validation records.")


@pytest.mark.parametrize(
    ("error", "seconds", "arm"), [(0.11, 5, "served"), (0.2, 5, "other"), (0.11, 500, "other")]
)
def test_the_served_arm_is_kept_while_it_ties_and_is_quick_enough(error, seconds, arm):
    study = invented(RARE, {"other": Arm([0.1, 0.1], 4), "served": Arm([0.1, error], seconds)})
    study.served_arms = ["served"]
    assert advise(study).arm == arm and ("advises keeping" in said(study)) == (arm == "served")


def test_an_exact_tie_without_group_labels_names_the_advised_arm_first():
    arms = {"slow": Arm([0.1] * 4, work=1), "quick": Arm([0.1] * 4, work=0.5)}
    arms["told"] = Arm([0.3] * 4, reads_groups=True)
    assert "least error is 10.0%, with `quick` and `slow`" in said(invented(GROUPS, arms))


def test_a_clear_gap_of_under_a_point_does_not_buy_a_slow_arm():
    cells = {"no": (20_000, 10), "yes": (20_000, 10)}
    for error, arm in [(0.105, "even"), (0.115, "monolith")]:
        assert advise(invented(cells, ARMS | {"even": Arm([0.1, error], 180, 0.19)})).arm == arm


def test_groups_decide_where_they_are_named():
    arms = {"by-class": Arm([0, 0.6, 0.5, 0], 1), "by-group": Arm([0.15] * 4)}
    study = invented(GROUPS, arms)
    assert study.values("worst_class_error").mean().idxmin() == "by-class"
    assert advise(study).arm == "by-group"


@pytest.mark.parametrize("plain_knows", [False, True])
def test_an_advantage_of_group_labels_is_told(plain_knows):
    arms = {"tab": Arm([0.3] * 4), "plain": Arm([0.5] * 4), "even": Arm([0.1] * 4)}
    for name in arms if plain_knows else ["even"]:
        arms[name].reads_groups = True
    words = "Only `even` trained with the group labels. Without them, the least error is 30.0%"
    verdict = said(invented(GROUPS, arms))
    assert "Without them" not in verdict if plain_knows else f"{words}, with `tab`" in verdict


def test_many_classes_are_judged_by_their_worst_tenth():
    """Both arms fail on one class, and have the same mean error."""
    cells = {f"c{number:02}": (100, 100) for number in range(30)}
    arms = {"uneven": Arm([0.95] * 3 + [0.15] * 27, 1), "even": Arm([1, 0.3, 0.2] + [0.2] * 27)}
    found = advice_file(invented(cells, arms))
    assert (found["arm"], found["judged_by"]) == ("even", "worst tenth of classes")
    assert found["arms"]["even"]["test_error"] == pytest.approx(0.5)


def test_a_small_cell_does_not_decide_and_the_verdict_says_that_it_is_left_out():
    cells = {"no|a": (500, 500), "yes|a": (200, 200), "yes|b": (3, 0), "no|b": (1, 1)}
    study = invented(cells, {"good": Arm([0.1, 0.1, 1, 1]), "lucky": Arm([0.1, 0.4, 0, 0], 1)})
    verdict = advice_file(study)["verdict"]
    assert advise(study).arm == "good" and "10.0% error" in verdict
    assert "leaves out class “no” with g=b; and class “yes” with g=b" in verdict


@pytest.mark.parametrize("records", [5, 25])
def test_evidence_that_is_thin_in_each_class_is_clear_over_all(records):
    cells = {f"c{number:02}": (records, records) for number in range(30)}
    arms = {"good": Arm([0.2] * 30), "cheap": Arm([0.4] * 30, 1)}
    assert advise(invented(cells, arms, np.random.default_rng(0))).arm == "good"


def test_the_rarest_classes_are_not_hidden_among_larger_small_ones():
    sizes = [500] * 2 + [19] * 8 + [2] * 10
    cells = {f"c{number:02}": (size, size) for number, size in enumerate(sizes)}
    arms = {"fair": Arm([0.3] * 20), "cheap": Arm([0.1] * 10 + [1] * 10, 1)}
    assert advise(invented(cells, arms)).arm == "fair"


def test_a_class_that_every_arm_fails_on_does_not_make_them_equal():
    cells = dict.fromkeys("abc", (200, 200))
    arms = {"good": Arm([0.1, 0.1, 1]), "cheap": Arm([0.5, 0.5, 1], 1)}
    found = advice_file(invented(cells, arms))
    assert (found["arm"], found["arms"]["cheap"]["standing"]) == ("good", "worse")
    assert found["arms"]["cheap"]["reason"] == "is worse on average on validation records"


@pytest.mark.parametrize(("records_a_subject", "standing"), [(1, "worse"), (30, "tied")])
def test_a_gap_that_rests_on_one_subject_is_a_tie(records_a_subject, standing):
    """The arms differ on 30 of the rare class's records."""
    arms = {"a": Arm([0, 0.1]), "b": Arm([0, 0.2])}
    assert standings(invented(RARE, arms, records_a_subject=records_a_subject))["b"] == standing


def test_a_noisy_arm_does_not_outlive_a_better_one_that_is_beaten():
    cells = {"no": (3_000, 3_000), "yes": (25, 25)}
    arms = {"best": Arm([0.18, 0]), "beaten": Arm([0.21, 0]), "noisy": Arm([0.1, 0.24], 1)}
    assert standings(invented(cells, arms))["noisy"] == "worse"


@pytest.mark.slow
def test_noise_seldom_costs_the_quickest_of_equal_arms_its_place():
    cells, random = {"no": (300, 600), "yes": (40, 80)}, np.random.default_rng(0)
    arms = {"cheap": Arm([0.2, 0.25], 1), "a": Arm([0.2, 0.25]), "b": Arm([0.2, 0.25])}
    chosen = [advise(invented(cells, arms, random)).arm for _ in range(15)]
    assert chosen.count("cheap") >= 12


def test_validation_records_that_lack_the_hard_groups_do_not_decide():
    """As where colour gives the class away, except in the test records."""
    cells = {"a|x": (200, 250), "a|y": (1, 250), "b|x": (7, 250), "b|y": (200, 250)}
    arms = {"sisa": Arm([0, 0.9, 0.9, 0], 1), "even": Arm([0.1, 0.2, 0.2, 0.1])}
    study = invented(cells, arms)
    assert (advise(study).arm, advise(study).chosen_on) == ("even", "test")
    assert "chosen on the test records" in said(study)
    assert {*table(study, "advice")["error in worst group, validation"]} == {""}


@pytest.mark.parametrize(
    ("errors", "on_test", "arm", "words"),
    [
        (0.8, 0.01, "monolith", "The test records disagree: they favour `sisa`"),
        (0.1, 0.8, "monolith", "The test records broke a tie"),
        (
            0.8,
            0.1,
            "monolith",
            "10.0% error in its worst class, but has clearly more error than another arm on val",
        ),
    ],
)
def test_a_disagreement_between_the_splits_is_told(errors, on_test, arm, words):
    sisa = Arm([0.01, errors], 150, 0.16, "sharded", on_test=[0.01, on_test])
    study = invented(RARE, {"monolith": ARMS["monolith"], "sisa": sisa})
    assert advise(study).arm == arm and words in said(study)


def test_a_budget_limits_the_choice_unless_no_arm_meets_it():
    limited = invented(RARE, ARMS, cost_budget=0.17, negligible_seconds=10)
    assert advise(limited).arm == "sisa"
    assert "10.0% error in its worst class, but is over your budget" in said(limited)
    missed = invented(RARE, ARMS, cost_budget=0.01)
    assert advise(missed).arm == "even" and "No arm meets report.cost_budget" in said(missed)


@pytest.mark.parametrize(("negligible", "arm"), [(0, "quick"), (120, "slow")])
def test_a_budget_bars_an_arm_only_for_time_that_matters(negligible, arm):
    arms = {"little-work": Arm([0.2, 0.2], 6, 0.13), "quick": Arm([0.1, 0.1], 5, 1)}
    arms |= {"slow": Arm([0.05, 0.05], 7, 1), "slowest": Arm([0, 0], 127, 1)}
    study = invented(RARE, arms, cost_budget=0.25, negligible_seconds=negligible)
    assert (advise(study).arm, standings(study)["slowest"]) == (arm, "ruled out")
    assert "It retrains more than report.cost_budget" in said(study)


@pytest.mark.parametrize(
    ("whole", "seconds", "is_told"), [(0.1, 6, True), (0.1, 600, False), (0.3, 6, False)]
)
def test_shards_are_called_needless_only_if_they_are(whole, seconds, is_told):
    arms = {"monolith": Arm([0.1, whole], seconds), "even": Arm([0.1, 0.2], 5, 0.2, "even")}
    assert ("need no shards" in said(invented(RARE, arms))) == is_told


def test_an_approximate_arm_is_never_advised_nor_held_against_another():
    tuned = Arm([0, 0], 0.1, 0.01, settings={"unlearning": "fine-tune"})
    study = invented(RARE, ARMS | {"tuned": tuned})
    assert (advise(study).arm, standings(study)["tuned"]) == ("even", "ruled out")
    assert advice_file(invented(RARE, {"a": tuned, "b": tuned}))["arm"] is None


def test_no_arm_is_advised_if_all_of_them_miss_every_rare_record():
    found = advice_file(invented(RARE, {"a": Arm([0, 1]), "b": Arm([0, 1])}))
    assert (found["arm"], found["serve"]) == (None, None)
    assert "no arm catches any record of class “yes”" in found["verdict"]


def test_one_class_alone_gives_no_advice():
    found = advice_file(invented({"no": (900, 900), "yes": (4, 8)}, ARMS))
    assert (found["arm"], found["serve"]) == (None, None) and "too few records" in found["verdict"]
    assert {arm["standing"] for arm in found["arms"].values()} == {None}
    json.dumps(found, allow_nan=False)


def at_random(seed):
    """Arms that are far apart or close, in error and in time, under any settings."""
    random = np.random.default_rng(seed)
    cells, base = (RARE, GROUPS)[seed % 2], random.uniform(0.1, 0.3, 4)
    spread = random.choice([0.005, 0.03, 0.1])

    def errors():
        return list((base + random.normal(0, spread, 4)).clip(0, 1)[: len(cells)])

    arms = {
        name: Arm(
            errors(),
            seconds=4 + random.choice([1, 1, 500]) * random.random(),
            work=random.uniform(0.01, 1.2),
            kind=kind,
            on_test=errors(),
            reads_groups=cells is GROUPS and kind == "even",
        )
        for name, kind in zip("abcd", ["monolith", "sharded", "even", "tally"], strict=True)
    }
    budget = 0.5 if seed % 3 == 0 else None
    return invented(cells, arms, requests_at_once=(1, 50)[seed % 4 // 2], cost_budget=budget)


def text_of(page):
    page = re.sub(r"</?code[^>]*>", "`", re.sub(r"(?s)<(style|script).*?</\1>", "", page))
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


@pytest.mark.parametrize(
    "seed", [2, 3, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 8))]
)
def test_every_claim_of_speed_or_rank_agrees_with_the_tables(seed):
    study = at_random(seed)
    page, glance, arm = page_of(study), table(study, "glance"), advise(study).arm
    verdict = text_of(re.search(r'(?s)<div class="verdict.*?</div>', page)[0])
    numbers = glance.iloc[:, :5].map(lambda cell: float(re.sub(r"[^\d.]", "", cell)))
    caught, alarms, _, errors, times = (numbers[column] for column in numbers)

    # Each number stands in the row of the arm that its sentence is about.
    for sentence in re.split(r"(?<=\.) ", verdict):
        about = (re.findall("`(.)`", sentence) or [arm])[-1]
        claimed = re.findall(r"[\d.,]+(?:%| s\b)|(?<=catches )[\d,]+|[\d,]+(?= false)", sentence)
        assert {*claimed} <= {*glance.loc[about]}, sentence
    assert {glance.loc[arm].iloc[3], glance.loc[arm].iloc[4]} <= {
        *re.findall(r"[\d.,]+(?:%| s\b)", verdict)
    }
    assert ("the least of all arms" in verdict) == (errors[arm] == errors.min())
    quicker = [times.idxmin()] if times[arm] > times.min() + 120 else []
    assert re.findall("`(.)` is quicker", verdict) == quicker
    if study.summary["groups"]:  # `c` alone trains with them
        best_without_groups = re.search("least error is .*?`(.)`", verdict)[1]
        assert errors[best_without_groups] == errors.drop("c").min()
    given_up = re.findall("`(.)` catches", verdict.partition("What you give up")[2])
    if errors.min() < errors[arm] - 1.1:
        assert errors[given_up[0]] == errors.min()
    if len(better := caught.index[(caught > caught[arm]) & (alarms < alarms[arm])]):
        assert errors[given_up].min() <= errors[better].min()

    # One measure of speed, in every table and in the picture.
    assert not re.search("faster|speed-up", text_of(page), re.IGNORECASE)
    assert [*table(study, "batch-times")[f"{study.requests}"]] == [*glance.iloc[:, 4]]
    drawn = error_against_time(study)
    for name, row in glance.iterrows():
        assert f"{name}: {row.iloc[3]} and {row.iloc[4]}" in drawn.description
    places = [bar.get_width() for bar in drawn.figure.axes[1].patches]
    assert sorted(places) == pytest.approx(sorted(times), abs=0.5)


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 16))]
)
def test_the_advice_is_what_its_printed_rule_gives(seed):
    """The rule is worked out again here, from the stored tables and the splits that it names."""
    study = at_random(seed)
    study.served_arms = ["b"] if seed % 4 == 1 else []
    compared, deciding = re.search(r", on (.*?) records.* on (\w+) records", rule(study)).groups()
    times, budget = study.seconds, study.report.cost_budget or np.inf
    arms = [arm for arm in study.arms if not times[arm] > times[study.work <= budget].max() + 120]
    pairs = study.table("contrasts").set_index(["split", "measure", "arm", "other"])
    is_clear = (pairs["difference"] > 2 * pairs["noise"]) & (pairs["difference"] > 0.01)

    def unbeaten_on(split):
        errors = study.worst_errors(split).mean()
        beaten = [a for a in arms if any(is_clear[split, "worst", a, b] for b in arms)]
        return {a for a in arms if all(errors[a] < errors[b] for b in beaten)}

    errors, found = study.worst_errors(deciding).mean(), standings(study)
    rest = set.intersection(*map(unbeaten_on, compared.split(" or ")))
    rivals = {a: [b for b in rest if errors[b] < errors[a] + 0.01] for a in rest}
    tied = [a for a in rest if not any(is_clear[deciding, "mean", a, b] for b in rivals[a])]
    quick = [arm for arm in tied if times[arm] <= times[tied].min() + 120]
    advised = advise(study).arm
    if study.served_arms and "b" in quick:
        assert advised == "b"
    else:
        assert errors[advised] == pytest.approx(errors[quick].min())
    expected = dict.fromkeys(study.arms, "ruled out") | dict.fromkeys(arms, "worse")
    expected |= dict.fromkeys(tied, "tied, but slower") | dict.fromkeys(quick, "tied")
    assert advised in quick and found == expected | {advised: "advised"}
    is_disputed = not unbeaten_on("validation") & unbeaten_on("test")
    assert ("The test records disagree" in said(study)) == is_disputed


def test_once_a_model_is_served_the_page_and_the_terminal_begin_with_it():
    nights = [
        {"date": "2026-02-28", "balanced_error": 0.2, "groups": {"g=a": 0.11}},
        night("2026-03-01", 0.9, {"g=a": 0.91}),
        night("2026-03-02", 0.85, {"g=a": 0.88, "g=b": 0.6}) | {"earlier_versions": ["aa", "bb"]},
    ]
    study = invented(GROUPS, {"monolith": Arm([0.3] * 4), "even": Arm([0.2] * 4)})
    serve(study, GROUPS, "even", [0.4, 0.1, 0.5, 0.01], nights=nights)
    for text in text_of(page_of(study)), " ".join(headline([study]).split()):
        own = "It catches 347 of 400 test records of class “yes”, with 370 false alarms"
        assert 0 < text.index(own) < text.index("It catches 320 of 400")
        assert re.search("AUC is 0.85. That of .* 2026-03-01 ?, was about 0.90", text)
        assert "serve:" not in text
        assert re.search(r"recall is “g=a”: 50 of 100, or 50.0% \(40.. to 59..\), against 86", text)
    cells = table(study, "served-risk-catches").map(lambda cell: cell.split()[0])
    assert cells.T.to_dict("list") == {
        "all": ["400", "347", "86.8%", "370", "37.0%", "48.4%"],
        "g=a": ["100", "50", "50.0%", "360", "40.0%", "12.2%"],
        "g=b": ["300", "297", "99.0%", "10", "10.0%", "96.7%"],
    }
    rows = [" ".join(row).strip() for row in table(study, "served-risk-nights").itertuples()]
    assert rows == [
        "2026-03-02 3f9a1c 5000 0.850 80.0% 50.0% 31% 0.880 0.600",
        "2026-03-02 bb",
        "2026-03-02 aa",
        "2026-03-01 3f9a1c 5000 ≈0.90 ≈80% ≈50% ≈31% ≈0.91",
        "2026-02-28      ≈20%",
    ]


def test_a_tiny_group_gets_a_wide_interval_and_hides_no_group_that_is_clearly_worse_off():
    cells = GROUPS | {"yes|c": (9, 9)}
    study = serve(invented(cells, {"even": Arm([0.2] * 5)}), cells, "even", [0, 0, 0.5, 0, 0.67])
    text = " ".join(headline([study]).split())
    assert re.search("least recall is “g=c”: 3 of 9.*too few subjects.*worse off is “g=a”", text)
    assert re.match(r"33.3%† \(\d+\.\d to 6", table(study, "served-risk-catches")["recall"]["g=c"])


@pytest.mark.parametrize("name", ["even", "no", "007", "1e3", "a: b, #c}", "é\n\x7f", "`<i>`"])
def test_the_serve_lines_name_the_arm_in_both_versions_of_yaml(name):
    lines = verdict_on(invented(RARE, {name: ARMS["even"], "sisa": ARMS["sisa"]})).serve
    for load in (yaml.safe_load, YAML(typ="safe").load):
        assert load(lines) == {"serve": {"s": {"study": "s", "arm": name}}}


@pytest.mark.slow
def test_a_run_advises_what_can_be_served_and_reports_on_it(project):
    """The classes overlap, so that plain trees miss the rare one."""
    random = np.random.default_rng(0)
    rare = random.random(2_500) < 0.1
    rows = pd.DataFrame({"id": range(len(rare)), "x": random.normal(1.5 * rare).round(2)})
    arms = {
        "monolith": {},
        "sisa": {"shards": 2},
        "adjusted": {"methods": [{"logit-adjustment": {"by_group": True}}]},
    }
    rows["site"] = random.choice(["a", "b"], len(rows))
    project.write_table(rows.assign(stroke=np.where(rare, "yes", "no")))
    dataset = {"validation": 0.3, "groups": ["site"]}
    project.configure(arms, dataset, model={"name": "trees", "rounds": 20, "leaves": 4})
    project.config["report"] = {"requests_at_once": 50}
    project.save().build()
    advice = json.loads(Path("results/s/advice.json").read_text())
    assert (advice["arm"], advice["format_version"]) == ("adjusted", 3)
    assert advice["serve"] in project.page
    assert "Only `adjusted` trained with the group labels" in advice["verdict"]
    for arm, found in advice["arms"].items():
        assert found["deletion_seconds"] == pytest.approx(project.metric("deletion_seconds")[arm])
        assert found["forget_seconds"] == pytest.approx(project.metric("forget_seconds")[arm])
        assert found["deletion_seconds"] > 0

    plain, moved = (project.metric(name) for name in ("balanced_error", "moved_balanced_error"))
    assert plain["sisa"] > 0.35 and moved["sisa"] == pytest.approx(plain["adjusted"], abs=0.04)
    costs = pd.read_csv("reports/tables/s/headline.csv", index_col="arm")["cost of 50 deletions"]
    asked = pd.read_csv("reports/tables/s/request-costs.csv", index_col="from").loc["anyone"]
    assert costs["sisa"] == asked["sisa"] == pytest.approx(advice["arms"]["sisa"]["batch_cost"])
    assert costs["sisa"] > 0.99 > 0.6 > project.metric("deletion_cost")["sisa"]

    project.config |= yaml.safe_load(advice["serve"])
    project.save().build()
    assert "advises keeping" in json.loads(Path("results/s/advice.json").read_text())["verdict"]
    assert "advises keeping" in project.page
    confusion = pd.read_csv("reports/tables/s/served-s-confusion.csv", index_col="true class")
    caught = pd.read_csv("reports/tables/s/glance.csv", index_col="arm").iloc[:, 0]["adjusted"]
    catches = pd.read_csv("reports/tables/s/served-s-catches.csv", index_col="among")["caught"]
    assert confusion.loc["yes", "said “yes”"] == caught == catches["all"]
    assert catches["site=a"] + catches["site=b"] == caught
    assert Path("reports/figures/s/served-s-calibration.png").exists()
    assert "Can the probabilities of “s” be trusted?" in project.page
