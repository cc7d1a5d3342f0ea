"""Signals, and a machine that is not as expected."""

import os
import signal
import time
from pathlib import Path

import psutil
import pytest

pytestmark = pytest.mark.slow


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("number", "send"),
    [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill), (signal.SIGKILL, os.kill)],
)
def test_a_signal_stops_every_job(project, number, send):
    temporary = project.folder / ("t" * 114)
    temporary.mkdir()
    project.prepare({"a": {}}, training={"epochs": 10_000, "batch_size": 2})
    process = project.start(
        "run", start_new_session=True, env=os.environ | {"TMPDIR": str(temporary)}
    )
    while process.poll() is None and not list(Path().glob("artifacts/*/logs/*train*")):
        time.sleep(0.05)
    jobs = psutil.Process(process.pid).children(recursive=True)
    send(process.pid, number)
    last = process.communicate(timeout=30)[0].partition("on disk.\n")[2]
    psutil.wait_procs([job for job in jobs if is_running(job)], timeout=10)
    assert jobs and not any(map(is_running, jobs))
    if number != signal.SIGKILL:
        assert last == "Stopped. Run the same command again to go on.\n"
        assert process.returncode == 128 + number and not list(temporary.glob("evenslice-*"))


def test_a_home_folder_is_not_needed(project):
    Path("file").touch()
    homeless = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    output = project.prepare().cli(
        "run", env=homeless | {"HOME": str(project.folder / "file/home")}
    )
    assert "Report: " in output and "atplotlib" not in output
