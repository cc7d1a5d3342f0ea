"""A sample of fixed size, LightGBM's own settings, and a served model's explanations."""

import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from project import Project, patients
from safetensors.numpy import save

import evenslice
from evenslice.commands import template
from evenslice.commands.init import init
from evenslice.config.arm import Arm
from evenslice.config.loading import load_settings, validate
from evenslice.config.study import Study
from evenslice.config.tree_params import MODEL_KEYS, OPEN, REFUSED
from evenslice.errors import EvensliceError
from evenslice.learners import checkpoints
from evenslice.learners.interface import Explainer, Layout, RecipeOptions, Setup
from evenslice.learners.trees.fitting import fit
from evenslice.learners.trees.learner import LEARNER
from evenslice.learners.trees.scoring import Scorer
from evenslice.learners.trees.settings import Rebalancing, TunedSettings
from evenslice.serving.explaining import Leads
from evenslice.sharding.assignment import assign, replacements
from evenslice.sharding.synthesis import Sample
from evenslice.store.hashing import hash_texts

QUICK = {"name": "trees", "rounds": 20, "leaves": 4, "shrinkage": 0.3}
SAMPLED = {"undersample": {"per_class": 150}, "methods": ["logit-adjustment"]}
STUDY = Study(dataset="d", arms={"a": {}})


def sample_of(counts, subjects=None):
    labels = np.repeat(list("abc")[: len(counts)], counts)
    ids = pd.Series(np.arange(len(labels)))
    people = ids % subjects if subjects else ids
    hashes = {
        "id_hash": hash_texts(ids.astype(str)),
        "subject_hash": hash_texts(people.astype(str)),
    }
    return Sample(pd.DataFrame({"label": labels} | hashes), {}, seed=0, repeat=0)


def places_of(sample, arm, without=()):
    survivors = Sample(sample.rows.drop(list(without)), {}, sample.seed, sample.repeat)
    return assign(survivors, STUDY, arm).places.set_index("row")


def test_each_class_keeps_so_many_records_whatever_their_order_and_whoever_else_leaves():
    sample, arm = sample_of([5_000, 101, 30]), Arm(undersample={"per_class": 100})
    kept = places_of(sample, arm).index
    assert sample.rows["label"][kept].value_counts().to_dict() == {"a": 100, "b": 100, "c": 30}
    outside = sample.rows.index.difference(kept)
    assert places_of(sample, arm, without=outside[::2]).index.equals(kept)
    after = places_of(sample, arm, without=kept[:1]).index
    assert (len(after), kept.difference(after).tolist()) == (len(kept), [kept[0]])
    assert set(places_of(Sample(sample.rows[::-1], {}, 0, 0), arm).index) == set(kept)
    assert set(places_of(Sample(sample.rows, {}, 0, 1), arm).index) != set(kept)


def test_the_records_that_a_deletion_lets_in_are_foreseen():
    sample, arm = sample_of([200, 41], subjects=60), Arm(undersample={"per_class": 40}, slices=50)
    before, foreseen = places_of(sample, arm), replacements(sample, STUDY, arm)
    subjects, right = sample.subjects[0], 0
    for subject in range(60):
        after = places_of(sample, arm, without=np.flatnonzero(subjects == subject))
        entered = after["slice"].drop(before.index, errors="ignore")
        right += sorted(entered) == sorted(foreseen["slice"][foreseen["subject"] == subject])
    # The exceptions are the few subjects who are next in line themselves.
    assert right >= 55 and foreseen["subject"].duplicated().any()


def config(arm, **study):
    study = {"dataset": "d", "model": "trees", "arms": {"a": arm}} | study
    return validate({"datasets": {"d": {"table": "t.csv", "label": "y"}}, "studies": {"s": study}})


def recipes(arm, **study):
    """Those of the settings as they are stored and read again, as every job does."""
    settings = validate(config(arm, **study).given())
    study, layout = settings.studies["s"], Layout("table", [3], 3)
    return [
        LEARNER.recipe(
            RecipeOptions(layout, ["a", "b"], c.model, c.training, Setup(), {}, 0, 9, 2, 9, True)
        )
        for c in study.candidates_of(study.arms["a"], settings.datasets["d"])
    ]


def params(**given):
    return {"model": {"params": given}}


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"undersample": {"per_class": 0}}, r"undersample\.per_class"),
        ({"undersample": {"per_class": 9, "fraction": 0.5}}, "exactly one of"),
        (params(n_jobs=4), r"arms\.a\.model\.params\.n_jobs: cannot be set.*compute\.threads"),
        (params(random_state=1), "top-level seed"),
        (params(device="cuda"), "one machine's CPU"),
        (params(deterministic=False), "same order"),
        (params(save_binary=True), "cannot reach files"),
        (params(scale_pos_weight=9), "sets the loss"),
        (params(linear_tree=True), "records' own values"),
        (params(min_child_samples=1), "min_child_samples: must be .* one person"),
        (params(min_data_in_lef=50), 'Did you mean "min_data_in_leaf"'),
        (params(boosting="rf"), "must be gbdt or dart"),
        (params(boosting="gbdt seed=3"), "must be gbdt or dart"),
        (params(max_depth=2.5), "a whole number"),
        (params(max_depth=True), "a whole number"),
        (params(lambda_l1=float("nan")), "must be a number"),
        (params(eta=0), "above 0"),
        (params(reg_alpha=1, lambda_l1=2), "another name for reg_alpha"),
        (params(subsample=0.5), "does nothing alone. Add bagging_freq: 1"),
        (params(data_sample_strategy="goss", top_rate=0.95), "more than 1"),
        (params(data_sample_strategy="goss", subsample=0.5, subsample_freq=1), "with goss"),
        ({"model": {"leaves": 7, "params": {"num_leaves": 9}}}, "another name for leaves"),
        ({"model": {"leaves": 7, "params": {"leaves": 9}}}, "beside params"),
        ({"model": {"params": [1]}}, "keys with values"),
        ({"model": {"name": "mlp", "params": {"max_depth": 3}}}, "params: applies only to trees"),
        ({"grid": {"seed": [1, 2]}}, r"grid\.seed: cannot be set"),
        ({"grid": {"leaves": [7, 1]}}, r"grid\.leaves: must be a whole number from 2"),
        ({"grid": {"leafs": [7]}}, r"grid\.leafs: is not a setting"),
        (params(subsample=0.5, bagging_freq=0), "does nothing with bagging_freq: 0"),
        (params(drop_rate=0.5, boosting="gbdt"), "does nothing with boosting: gbdt"),
        (params(top_rate=0.5, data_sample_strategy="bagging"), "Set data_sample_strategy: goss"),
        ({"grid": {"drop_rate": [0.1]}}, r"grid\.drop_rate: does nothing alone"),
        ({"grid": {"epochs": [1]}}, "epochs is for neural models"),
        ({"model": "tally", "grid": {"leaves": [7]}}, 'cannot search "leaves"'),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_setting_that_is_unknown_or_unsafe_is_refused_by_name(arm, message):
    with pytest.raises(EvensliceError, match=message):
        config(arm)


def test_every_name_that_lightgbm_knows_is_open_or_refused_with_a_reason():
    from lightgbm.basic import _ConfigAliases

    assert not OPEN.keys() & REFUSED.keys()
    for main, names in _ConfigAliases._get_all_param_aliases().items():
        if main not in REFUSED:
            ours = {name for name in OPEN if OPEN[name] == OPEN[main]}
            assert ours - set(MODEL_KEYS) == set(names)
            assert OPEN[main][0] in {main, *MODEL_KEYS}
        else:
            assert set(names) <= REFUSED.keys()


def test_checking_the_settings_does_not_import_lightgbm():
    code = "import sys; from evenslice.config.arm import Model; Model(params={'eta': 0.1}); "
    assert not subprocess.call([sys.executable, "-c", code + "sys.exit('lightgbm' in sys.modules)"])


def test_every_spelling_of_a_setting_gives_one_recipe_and_none_is_named_unless_set():
    (tuned,) = recipes({"model": {"leaves": 7, "params": {"lambda_l1": 1.0, "max_depth": 3}}})
    spellings = [
        recipes(params(max_depth=3, reg_alpha=1, max_leaf_nodes=7)),
        recipes(
            params(reg_alpha=1, num_leaves=7),
            model={"name": "trees", "leaves": 9, "params": {"max_depth": 3, "lambda_l1": 5}},
        ),
        recipes(
            params(reg_alpha=5) | {"grid": {"leaves": [7], "max_depth": [3], "lambda_l1": [1]}}
        ),
    ]
    for (recipe,) in spellings:
        assert checkpoints.metadata(recipe, "") == checkpoints.metadata(tuned, "")
    assert LEARNER.read_recipe(asdict(tuned)) == tuned
    searched = recipes({"grid": {"learning_rate": [0.1, 0.2]}})
    assert [recipe.trees.learning_rate for recipe in searched] == [0.1, 0.2]
    dumped = config({"undersample": {"fraction": 0.5}}).model_dump_json()
    assert not any(word in dumped + str(asdict(searched[0])) for word in ("params", "per_class"))


def table(count, classes=2):
    random = np.random.default_rng(0)
    rows = np.column_stack([random.normal(size=(count, 2)), random.integers(0, 8, count)])
    leads = rows[:, 0] + rows[:, 2] % 2 + random.normal(size=count)
    return rows, np.digitize(leads, np.arange(classes - 1))


def fitted(rows, labels, classes=2, threads=1, **given):
    subjects = np.arange(len(rows), dtype=np.uint64)
    settings = TunedSettings(rounds=8, leaves=6, learning_rate=0.5, params=given)
    others = {"seed": 0, "settings": settings, "methods": Rebalancing(tau=1), "threads": threads}
    return fit(rows, labels, subjects * 0, subjects, numbers=2, classes=classes, **others)


@pytest.mark.parametrize(
    "given",
    [
        {"min_data_in_leaf": 400},
        {"lambda_l2": 50.0},
        {"max_bin": 8},
        {"extra_trees": True, "feature_fraction": 0.7},
        {"bagging_fraction": 0.5, "bagging_freq": 1},
        {"data_sample_strategy": "goss"},
        {"boosting": "dart", "drop_rate": 0.5},
    ],
    ids=lambda given: next(iter(given)),
)
def test_a_setting_reaches_lightgbm_and_the_trees_stay_repeatable_and_explained(given):
    rows, labels = table(2_500)
    arrays = fitted(rows, labels, **given)
    assert save(arrays) == save(fitted(rows, labels, **given)) != save(fitted(rows, labels))
    trees = Scorer(arrays)
    total = trees.contributions(rows[:50]).sum(2) + trees.baselines()
    assert total == pytest.approx(trees.logits(rows[:50]), abs=1e-9)


def test_settings_that_lightgbm_cannot_fit_get_one_clear_error():
    rows, labels = table(60)
    with pytest.raises(EvensliceError, match=r"model\.params: LightGBM cannot fit 60 records"):
        fitted(rows, labels, bagging_fraction=1e-6, bagging_freq=1)


def test_a_lead_is_averaged_over_the_shards_that_know_its_class_and_another():
    rows, labels = table(600, classes=3)
    shards = [
        Scorer(fitted(rows[at], labels[at], 3)) for at in (labels < 3, labels > 0, labels < 1)
    ]
    leads = Leads([Explainer(s.present, s.baselines(), s.contributions) for s in shards], 3)
    # No training record lacked a number, or had this category.
    rows = np.vstack([rows[:20], [np.nan, 0, 99]])
    whole, partial, _ = (shard.logits(rows).T for shard in shards)
    wanted = {
        0: whole[0] - whole[1:].mean(0),
        2: (whole[2] - whole[:2].mean(0) + partial[2] - partial[1]) / 2,
    }
    for label, lead in wanted.items():
        found = (
            leads.contributions(rows, np.full(len(rows), label), 3).sum(1) + leads.baselines[label]
        )
        assert found == pytest.approx(lead, abs=1e-9)


def population(rows, seed=0):
    """A tenth or so have a stroke, by a known risk that follows from the age alone."""
    people = patients(rows, seed)
    risks = 1 / (1 + np.exp(-(people["age"] - 95) / 12))
    has_stroke = np.random.default_rng(seed + 1).random(rows) < risks
    return people.assign(stroke=np.where(has_stroke, "yes", "no")), risks.to_numpy()


@pytest.fixture(scope="module")
def in_service(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("sampled")).write_table(population(4_000)[0])
    tuned = {"model": {"params": {"min_child_samples": 30}}, "grid": {"max_depth": [1, 2]}}
    arms = {
        "sampled": SAMPLED,
        "sharded": {"shards": 2, "aggregation": "logits"} | tuned,
        "tally": {"model": "tally"},
    }
    project.configure(arms, {"validation": 0.3}, model=QUICK)
    for arm in arms:
        project.serve(arm, arm)
    return project.build("serve")


def loaded(project, name):
    return evenslice.load(project.folder / "served" / name, follow=False)


def test_sampled_trees_give_the_whole_population_s_risks_and_flag_the_rare_class(in_service):
    model, (people, risks) = loaded(in_service, "sampled"), population(4_000, seed=5)
    served = model.predict_proba(people)[:, 1]
    # The sample is half strokes, so uncorrected risks would be several times too high.
    assert served.mean() == pytest.approx(risks.mean(), abs=0.02)
    assert np.abs(served - risks).mean() < 0.05
    right = pd.Series(model.predict(people) == people["stroke"]).groupby(people["stroke"]).mean()
    assert right.min() > 0.6


@pytest.mark.parametrize("name", ["sampled", "sharded"])
def test_an_explanation_adds_up_to_the_log_odds_before_calibration(in_service, name):
    model, people = loaded(in_service, name), patients(40, seed=5).set_index("id")
    explained = model.explain(people)
    assert explained.index.equals(people.index)
    assert list(explained) == list(model.feature_names_in_)
    assert explained.abs().mean().idxmax() == "age"
    log_odds = explained.sum(axis=1).to_numpy() + explained.attrs["baselines"]["yes"]
    scores = 1 / (1 + np.exp(np.outer(log_odds, [1, -1])))
    assert model._calibration.apply(scores) == pytest.approx(model.predict_proba(people), abs=1e-9)
    assert np.array_equal(log_odds >= 0, model.predict(people) == "yes")

    assert model.explain(people, label="No").equals(-explained)
    assert np.array_equal(model.explain(people.iloc[3].to_dict()), explained[3:4])
    assert model.explain([]).shape == (0, model.n_features_in_)


def test_what_cannot_be_explained_is_named(in_service):
    with pytest.raises(EvensliceError, match=r"explain needs trees, and .* holds a tally model"):
        loaded(in_service, "tally").explain(patients(1))
    with pytest.raises(EvensliceError, match=r'no class "yess"\. Did you mean "yes"'):
        loaded(in_service, "sampled").explain(patients(1), label="yess")


@pytest.mark.slow
def test_of_several_classes_the_predicted_one_is_explained(project):
    people = patients(400)
    people["stroke"] = pd.cut(people["age"], [0, 40, 65, 99], labels=["low", "mid", "high"])
    project.write_table(people).configure({"a": {}}, model=QUICK).serve("a").build("serve")
    model = loaded(project, "risk")
    explained, predicted = model.explain(people), model.predict(people)
    by_class = {label: model.explain(people, label) for label in model.classes_}
    leads = {k: one.sum(axis=1) + one.attrs["baselines"][k] for k, one in by_class.items()}
    assert list(pd.DataFrame(leads).idxmax(axis=1)) == list(predicted)
    assert set(predicted) == set(by_class)
    for label, one in by_class.items():
        assert explained[predicted == label].equals(one[predicted == label])


@pytest.mark.slow
def test_only_a_sampled_record_retrains_and_forgetting_equals_never_having_seen(project):
    arm = SAMPLED | {"undersample": {"per_class": 40}, "grid": {"leaves": [2, 4]}}
    model = QUICK | {"params": {"subsample": 0.8, "subsample_freq": 1}}
    project.write_table(patients(400))
    project.configure({"sampled": arm, "whole": {}}, model=model).serve("sampled").build("results")
    ids = project.result("assignments").groupby("arm")["id"].agg(set)
    # A share of 80 in n requests refits two candidates, each on a share of 80 in n records.
    share = len(ids["sampled"]) / len(ids["whole"])
    assert len(ids["sampled"]) == 80
    assert project.metric("deletion_cost")["sampled"] == pytest.approx(2 * share**2)

    leaving = []
    for group, retrained in [(ids["whole"] - ids["sampled"], 1), (ids["sampled"], 3)]:
        leaving.append(min(group))
        assert len(project.list_ids(leaving[-1]).build("results").trained) == retrained
    never = project.never_having_seen(leaving).build("results")
    assert project.checkpoint_bytes() == never.checkpoint_bytes()
    assert project.served_bytes() == never.served_bytes()


@pytest.mark.parametrize(("most", "is_added"), [(50, True), (120, False)])
def test_init_adds_a_sampled_arm_where_a_class_is_larger_than_it_keeps(
    project, monkeypatch, most, is_added
):
    monkeypatch.setattr(template, "SAMPLED_PER_CLASS", most)
    project.write_table(patients())
    init("config.yaml", "patients.csv", None, None, {"label": "stroke"})
    wanted = Arm(model="trees", undersample={"per_class": most}, methods=["logit-adjustment"])
    arms = load_settings([Path("config.yaml")]).studies["patients"].arms
    assert arms.get("sampled") == (wanted if is_added else None)
