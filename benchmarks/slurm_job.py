"""Twenty one-second shards in one SLURM job, against a local run on as many cores.

    tests/with-slurm python benchmarks/slurm_job.py

The SLURM job's time is that from its start to its end, and so leaves out the wait in the queue. The
local time is that of the whole command, after `plan`. Each shard sleeps, so that a machine with
fewer cores than the test cluster declares does not slow either.
"""

import shutil
import subprocess
from datetime import datetime
from pathlib import Path

from workspace import patients, seconds, workspace

SHARDS, CORES = 20, 4
ONE_SECOND = """
import time
from evenslice import Method

class Sleep(Method):
    def start(self, stage, networks):
        time.sleep(1)
"""
WITHOUT_ACCOUNTING = "slurm-no-account: true\nslurm-status-command: squeue\n"


def planned(project):
    Path("mine.py").write_text(ONE_SECOND)
    arm = {"shards": SHARDS, "methods": ["mine:Sleep"]}
    project.write_table(patients(1_000)).configure({"sisa": arm}).cli("run", "plan")
    return project


if __name__ == "__main__":
    with workspace() as project:
        local = seconds(planned(project).cli, "run", "train", "--cores", CORES)
    with workspace() as project:
        shutil.copytree(Path(__file__).parents[1] / "profiles/slurm", "cluster")
        with open("cluster/config.yaml", "a") as profile:
            profile.write(WITHOUT_ACCOUNTING)
        planned(project).cli("run", "train", "--workflow-profile", "cluster")
        times = subprocess.check_output(["squeue", "-h", "-t", "all", "-o", "%S %e"], text=True)
    began, ended = map(datetime.fromisoformat, times.split())
    in_slurm = (ended - began).total_seconds()
    print(f"local {local:.1f} s; SLURM job {in_slurm:.0f} s, {in_slurm / local:.2f} times that")
