import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from project import Project

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
os.environ["CUDA_VISIBLE_DEVICES"] = ""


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
