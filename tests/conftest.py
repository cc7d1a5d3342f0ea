import os
import sys
from pathlib import Path

import bucket
import pytest
from hypothesis import HealthCheck, settings
from project import Project, copied, patients

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
os.environ["CUDA_VISIBLE_DEVICES"] = ""
bucket.keep_off_the_clouds()


@pytest.fixture(autouse=True, scope="session")
def with_shared_builds(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    if os.getenv("PYTEST_XDIST_WORKER"):  # each worker's folder lies in that of the whole run
        folder = folder.parent
    Project.shared_builds = folder / "shared-builds"
    Project.shared_builds.mkdir(exist_ok=True)


@pytest.fixture(autouse=True)
def with_subnormal_numbers():
    """Training in this process flushes them to zero, and hypothesis then refuses to draw floats."""
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def real_data(monkeypatch):
    folder = Path(os.getenv("EVENSLICE_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not (folder / "tables").is_dir():
        pytest.skip("needs the real datasets: point EVENSLICE_DATA at them")
    monkeypatch.setenv("EVENSLICE_DATA", str(folder))
    return folder


@pytest.fixture(scope="session")
def after_a_real_run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained")).write_table(patients())
    return project.configure({"sisa": {"shards": 2, "slices": 2}}, {"groups": ["sex"]}).build_once()


@pytest.fixture(scope="session")
def after_a_run_of_trees(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("boosted")).write_table(patients())
    return project.configure({"sisa": {"shards": 2, "model": "trees"}}).build_once()


@pytest.fixture(scope="session")
def after_serving(tmp_path_factory):
    # No weight equals another, or a quantile between two.
    table = patients(400).assign(weight=[round(50.0013 + n * 0.137, 4) for n in range(400)])
    arms = {
        "tally": {"model": "tally"},
        "trees": {"model": {"name": "trees", "rounds": 5}, "shards": 2},
    }
    project = (
        Project(tmp_path_factory.mktemp("served"))
        .write_table(table)
        .configure(arms, {"validation": 0.2})
    )
    project.serve("tally", target={"recall": 0.8}).serve("trees", "tr")
    return project.build_once("results")


@pytest.fixture
def trained(project, after_a_real_run):
    """A copy of a folder in which `evenslice run` has finished."""
    return copied(after_a_real_run, project)


@pytest.fixture
def boosted(project, after_a_run_of_trees):
    """The same with trees, and no slices or groups. Its commands take half as long."""
    return copied(after_a_run_of_trees, project)


@pytest.fixture
def served(project, after_serving):
    """A copy of a folder that serves `risk`, a tally, and `tr`, trees. It has no report."""
    return copied(after_serving, project)
