"""What a Snakemake user does, each through a real `snakemake` call."""

import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from pages import blocks
from project import ROOT, Project, copied, last_plan_key, patients

from evenslice.plan import stored

TREES = {"model": {"name": "trees", "rounds": 3}, "shards": 2}
MODEL = "served/risk/model.safetensors"
METRICS = "results/s/metrics.parquet"
SNAKEFILE = """
from evenslice.runner import SNAKEFILE
{before}
module evenslice:
    snakefile: SNAKEFILE
    config: {config}

use rule * from evenslice as es_*

rule mine:
    input: lambda wildcards: config["custom"][wildcards.what]
    output: "mine/{{what}}"
    shell: "cp {{input}} {{output}}; echo {{wildcards.what}} >> ran.txt"
{after}
"""
MINE = {
    "metrics": METRICS,
    "advice": "results/s/advice.json",
    "model": MODEL,
    "figure": "reports/figures/s/errors.png",
    "table": "reports/tables/s/headline.csv",
    "page": "reports/index.html",
}


def as_module(config="config", before="", after=""):
    Path("Snakefile").write_text(SNAKEFILE.format(config=config, before=before, after=after))


def snakemake(project, *arguments, **options):
    """The user's own Snakefile, which has no profile."""
    return project.cli(*arguments, "--cores", 1, module="snakemake", **options)


def ours(project, *arguments, **options):
    """The Snakefile of a checkout."""
    return project.snakemake(*arguments, **options)


def mine(project, *names, options=(), **more):
    """Those of the user's jobs that ran. Each output must then equal its input."""
    Path("ran.txt").write_text("")
    project.output = snakemake(project, *(f"mine/{name}" for name in names), *options, **more)
    for name in names:
        assert Path("mine", name).read_bytes() == Path(project.config["custom"][name]).read_bytes()
    return set(Path("ran.txt").read_text().split())


def contents(files):
    return {(name, Path(path).read_bytes()) for name, path in files.items()}


def jobs_in(output):
    return Counter(
        name
        for name in re.findall(r"Finished jobid: \d+ \(Rule: (?:es_)?(\w+)\)", output)
        if not name.endswith("_file")
    )


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("module")).write_table(patients(300))
    project.configure({"tally": {"model": "tally"}, "trees": TREES}, {"validation": 0.2})
    project.config["custom"] = MINE
    project.serve("tally")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.folder)
        as_module()
        assert len(mine(project, "metrics", "advice", "model")) == 3
    return project


@pytest.fixture
def built(project, first_run):
    """Has results and a served model, and the user's copies of them. It has no report."""
    return copied(first_run, project)


@pytest.fixture
def fresh(project):
    return project.write_table(patients()).configure({"trees": TREES})


def test_a_user_s_rule_follows_a_changed_arm_and_the_other_arm_is_not_retrained(built):
    assert mine(built, "metrics", "advice", "model") == set()
    built.config["studies"]["s"]["arms"]["trees"]["shards"] = 1
    assert mine(built.save(), "metrics", "advice", "model") == {"metrics", "advice"}
    assert jobs_in(built.output)["train_slice"] == 1


def test_a_user_s_rule_follows_a_deletion_and_untouched_shards_are_not_retrained(built):
    gone = built.trained_id()
    assert mine(built.list_ids(gone), "metrics", "model") == {"metrics", "model"}
    assert jobs_in(built.output)["train_slice"] == 2  # the tally, and one shard of two
    assert gone not in set(built.result("assignments")["id"])
    assert built.receipts()[0]["ids"] == [gone] and "Receipt: receipts/" in built.output
    assert set(built.served_bytes()) == {"model.safetensors", "requirements.txt"}
    assert not list(Path(".snakemake").glob("backups/**/*"))


def test_planning_alone_reruns_no_rule_of_the_user_s(built):
    built.config["studies"]["other"] = {"dataset": "patients", "arms": {"a": {"model": "tally"}}}
    assert mine(built.save().list_ids("nobody"), "metrics", "model") == set()
    assert jobs_in(built.output) == {}


@pytest.mark.slow
def test_a_result_that_is_asked_for_follows_the_source(built):
    ours(built.write_table(patients(320)), METRICS)
    assert len(set(built.result("assignments")["id"]) - set(patients(300)["id"])) > 0


@pytest.mark.slow
def test_every_file_is_a_target_and_follows_a_deletion(built):
    ours(built)
    details = sorted(Path("results/s/details").iterdir())
    built.config["custom"] = names = MINE | {"detail": str(details[0])}
    assert mine(built.save(), *names) >= {"figure", "table", "page", "detail"}
    assert mine(built, *names) == set()
    before = contents(names)
    ran = mine(built.list_ids(built.trained_id()), *names)
    assert ran == {name for name, _ in contents(names) - before} >= {"metrics", "model", "page"}

    made = [
        path.relative_to(built.folder)
        for path in built.files()
        if path.relative_to(built.folder).parts[0] in {"results", "reports", "served"}
        if not path.name.startswith(".")
    ]
    for folder in ("results", "reports", "served"):
        shutil.rmtree(folder)
    ours(built, *made)
    assert len(made) > 20 and all(path.exists() for path in made)


def test_a_model_that_is_built_again_with_the_same_bytes_reruns_no_rule(built):
    shutil.rmtree("artifacts/patients/bundles")
    assert mine(built, "model") == set() and jobs_in(built.output)["build_served"] == 1


@pytest.mark.slow
def test_a_rule_reruns_exactly_when_its_own_file_has_changed(built):
    built.config["custom"] = names = MINE | {"places": "results/s/assignments.parquet"}
    # Snakemake must not need to compare checksums, which it does only for small files.
    by_time = "--max-checksum-file-size", "0"
    mine(built.save(), *names, options=by_time)
    built.config["studies"]["other"] = {"dataset": "patients", "arms": {"a": {"model": "tally"}}}
    built.config["studies"]["s"]["arms"]["trees"]["model"]["rounds"] = 4
    before = contents(names)
    ran = mine(built.save(), *names, options=by_time)
    assert ran == {name for name, _ in contents(names) - before}
    assert "metrics" in ran and not {"places", "model"} & ran
    del built.config["studies"]["other"]
    assert mine(built.save(), *names, options=by_time) == {"page"}


def building_with(command):
    rule = "use rule build_served from evenslice as es_build_served with:"
    as_module(after=f"{rule}\n    params: step={command!r}")


LAGGING_MOUNT = """
import os, time
set_time = os.utime
def lagging(path, times=None, **more):
    is_served = str(path).startswith("served/")
    set_time(path, (time.time() - 3600,) * 2 if is_served else times, **more)
os.utime = lagging
os.supports_follow_symlinks.add(lagging)
"""


@pytest.mark.slow
def test_snakemake_never_removes_a_served_model(built):
    before = built.served_bytes()
    snakemake(built, MODEL, "--forceall", before=LAGGING_MOUNT)
    building_with("false")
    snakemake(built, MODEL, "--force", status=1)
    snakemake(built, "mine/model", "--delete-all-output")
    assert built.served_bytes() == before and not Path("mine/model").exists()


@pytest.mark.slow
def test_a_lost_model_is_put_back_and_never_left_empty(built):
    before = built.served_bytes()
    Path(MODEL).unlink()
    snakemake(built, MODEL)
    assert built.served_bytes() == before
    Path(MODEL).unlink()
    building_with("touch")
    assert "served/risk is not up to date" in snakemake(built, MODEL, "--forceall", status=1)
    assert not Path(MODEL).exists()


@pytest.mark.slow
def test_touch_passes_no_stale_file_off_as_current(built):
    os.utime("mine/metrics", (0, 0))
    snakemake(built, "mine/metrics", "--touch", "--forcerun", "mine")
    assert Path("mine/metrics").stat().st_mtime > 0
    built.config["studies"]["s"]["arms"]["trees"]["shards"] = 1
    snakemake(built.save(), "es_plan")
    assert "--touch cannot" in snakemake(built, "mine/metrics", "--touch", status=1)
    assert mine(built, "metrics") == {"metrics"}
    built.list_ids(built.trained_id())
    assert "--touch cannot" in snakemake(built, "mine/metrics", "--touch", status=1)


@pytest.mark.slow
def test_a_prefix_is_refused_before_anything_is_built(fresh):
    as_module('config\n    prefix: "sub"')
    assert "takes no prefix" in snakemake(fresh, "es_train", status=1)
    assert not Path("artifacts/patients").exists() and not Path("sub").exists()


def test_what_cannot_be_brought_up_to_date_is_refused(built):
    assert MODEL in ours(built, "served/risk", status=1)
    assert "This config makes no" in ours(built, "results/s/details/typo.parquet", status=1)
    built.config["studies"] = {"t": built.config["studies"]["s"]}
    built.serve("tally", study="t")
    assert 'The config has no study "s"' in ours(built, METRICS, status=1)
    assert Path(MODEL).exists()


def test_forcing_a_rule_runs_its_jobs_and_all_that_follow(built):
    before, model = built.checkpoint_times(), Path(MODEL).stat().st_ino
    ran = jobs_in(snakemake(built, "mine/metrics", MODEL, "--forcerun", "es_score_model"))
    once = dict.fromkeys(["compute_metrics", "publish_results", "mine"], 1)
    assert ran == {"score_model": 3, "evaluate_ensemble": 2} | once
    assert built.checkpoint_times() == before and Path(MODEL).stat().st_ino == model


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["read_export", "build_served", "publish_results"])
def test_the_other_rules_can_be_forced(built, rule):
    ran = jobs_in(snakemake(built, "es_evaluate", MODEL, "--forcerun", f"es_{rule}"))
    assert ran[rule] == 1 and not ran["train_slice"]


@pytest.mark.slow
def test_until_and_forcerun_reach_every_slice(project):
    ours(project.prepare({"a": {"shards": 2, "slices": 3}}), "--until", "train_slice")
    assert len(project.checkpoints()) == 6 and not list(Path().glob("artifacts/*/scores/*"))
    for options in (["--forcerun", "train_slice"], ["--forceall"]):
        times, contents = project.checkpoint_times(), project.checkpoint_bytes()
        ours(project, "train", *options)
        assert not times.items() & project.checkpoint_times().items()
        assert project.checkpoint_bytes() == contents


@pytest.mark.parametrize(
    ("options", "last"),
    [
        (["--until", "es_score_model"], "score_model"),
        (["--omit-from", "es_publish_results"], "compute_metrics"),
        pytest.param(["--until", "es_read_export"], "read_export", marks=pytest.mark.slow),
        pytest.param(["--until", "es_publish_results"], "publish_results", marks=pytest.mark.slow),
        pytest.param(["--omit-from", "mine"], "publish_results", marks=pytest.mark.slow),
        pytest.param(["--omit-from", "es_score_model"], "train_slice", marks=pytest.mark.slow),
    ],
)
def test_a_first_run_stops_where_it_is_told_to(fresh, options, last):
    stages = ["read_export", "train_slice", "score_model", "evaluate_ensemble"]
    stages += ["compute_metrics", "publish_results"]
    fresh.config["custom"] = MINE
    as_module()
    ran = jobs_in(snakemake(fresh.save(), "mine/metrics", *options))
    assert set(ran) == set(stages[: stages.index(last) + 1])


def test_once_there_is_a_plan_the_graphs_show_the_whole_pipeline(fresh):
    ours(fresh.serve("trees"), "plan")
    drawn = (ROOT / "docs/reference/rulegraph.svg").read_text()
    rules = re.findall(r'label = "(\w+)"', ours(fresh, "--rulegraph"))
    assert set(rules) == set(re.findall(r">(\w+)</text>", drawn)) > {"read_export", "write_report"}
    assert r"train_slice\narm: trees\nrepeat: 0\nshard: 1\nslice: 0" in ours(fresh, "--dag")
    listed = re.findall(r"^train_slice: (.*)", fresh.cli("run", "-n"), re.MULTILINE)
    assert listed == [f"study s, arm trees, repeat 0, shard {n}, slice 0" for n in (0, 1)]
    assert sorted(re.findall(r"Training: (.*)", ours(fresh, "-n"))) == listed
    summary = re.findall(r"\ttrain_slice\t.*\t(.*)", ours(fresh, "--summary"))
    assert sorted(summary) == [f"study s, arm trees, repeat 0, shard {n}, slice 0" for n in (0, 1)]
    assert not fresh.checkpoints()


def planned_settings():
    return stored.raw_context(last_plan_key())["settings"]


def test_a_module_takes_the_config_that_it_is_given_as_our_commands_would_read_it(fresh):
    Path("config").mkdir()
    Path("config.yaml").unlink()
    Path("config/config.yaml").write_text(
        "datasets: {patients: {table: patients.csv, label: stroke, id: id, missing: [off, n]}}\n"
        "studies: {s: {dataset: patients, arms: {no: {model: tally}}}}\n"
    )
    change = "use rule train_slice from evenslice as es_train_slice with:\n    priority: 5"
    as_module('{**config, "seed": 7}', 'configfile: "config/config.yaml"', change)
    assert jobs_in(snakemake(fresh, "es_train"))["train_slice"] == 1
    settings = planned_settings()
    assert settings["seed"] == 7 and list(settings["studies"]["s"]["arms"]) == ["no"]
    assert settings["datasets"]["patients"]["missing"] == ["off", "n"]
    assert "patients" in fresh.cli("status", "patients")


def test_configs_merge_and_an_error_names_its_origin(fresh):
    Path("more.yaml").write_text("seed: 3\nstudies: {s: {repeats: 2}}")
    both = "--configfile", "config.yaml", "--configfile", "more.yaml"
    fresh.cli("run", "plan", *both, "--config", "seed=4")
    settings = planned_settings()
    assert (settings["seed"], settings["studies"]["s"]["repeats"]) == (4, 2)

    assert "Error: --config: seed: " in ours(fresh, "-n", "--config", "seed=x", status=1)
    Path("more.yaml").write_text("studies: {s: {repeat: 2}}")
    output = ours(fresh, "-n", "--configfile", "config.yaml", "more.yaml", status=1)
    assert "Error: more.yaml: studies.s.repeat: unknown key" in output


def test_in_a_module_an_error_is_shown_and_fails_the_run_and_the_user_s_hooks_run(built):
    hooks = [
        f"{hook}:\n    print('hook', '{hook}')" for hook in ("onstart", "onsuccess", "onerror")
    ]
    as_module(after="\n".join(hooks))
    built.write_table(built.table.drop(columns="stroke"))
    output = snakemake(built, "mine/metrics", status=1)
    assert 'has no column "stroke"' in output
    assert re.findall(r"hook (\w+)", output) == ["onstart", "onerror"]


@pytest.mark.slow
def test_in_a_module_a_failed_job_gives_its_cause(fresh):
    Path("own.py").write_text(
        "import evenslice\ndef vote(*given): raise evenslice.EvensliceError('My own fault.')"
    )
    fresh.configure({"a": {"model": "tally", "aggregation": "own:vote"}})
    as_module()
    assert "Error: My own fault." in snakemake(fresh, "es_evaluate", status=1)


def test_in_a_module_an_invalid_config_still_erases(built):
    gone = built.trained_id()
    built.config["sed"] = 1
    assert "sed: unknown key" in snakemake(built.save().list_ids(gone), "mine/metrics", status=1)
    assert not built.files_holding(gone.encode()) & {"artifacts", "results"}


def test_cores_all_is_not_taken_for_a_target(built):
    built.cli("forget", "patients", built.trained_id(), "--cores", "all")
    assert built.receipts() and not Path(METRICS).exists()


@pytest.mark.slow
def test_the_rule_in_the_docs_draws_a_figure(built):
    (snakefile,) = (b for b in blocks("reference/pipeline.md", "python") if "use rule" in b)
    Path("Snakefile").write_text(snakefile)
    built.config["custom"] = {"colour": "teal"}
    snakemake(built.save(), "paper/s-errors.pdf")
    assert Path("paper/s-errors.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_snakemake_s_own_report_holds_the_figures(project):
    project.prepare({"trees": {"model": "trees"}}).snakemake()
    project.snakemake("--report", "workflow.html")
    assert "errors.png" in Path("workflow.html").read_text()
