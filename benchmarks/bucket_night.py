"""A night with one new part, for a table in a bucket and for the same table on the disk.

    python benchmarks/bucket_night.py [--parts 200] [--rows 5000] [--rounds 5] [--delay 0]

The bucket is on moto's S3 server, on loopback. `--delay` adds milliseconds to each of its answers.
Every command is a fresh process, and each figure is the median over the rounds.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from workspace import Project, customers, workspace

# isort: split
import bucket  # from tests/support/, which `workspace` has put on the path

ARM = {"model": "trees", "undersample": {"per_class": 20_000}, "methods": ["logit-adjustment"]}


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def night(project, server):
    server.requests.clear()
    started, used = time.perf_counter(), cpu_seconds()
    command = [sys.executable, "-m", "evenslice", "run", "serve", "--cores", "1"]
    subprocess.run(command, cwd=project.folder, stdout=subprocess.DEVNULL, check=True)
    return {
        "seconds": time.perf_counter() - started,
        "CPU seconds": cpu_seconds() - used,
        "requests": len(server.requests),
        "parts downloaded": len(server.downloaded()),
    }


def serving(name, table):
    project = Project(name)
    project.config = {
        "datasets": {"customers": {"table": table, "label": "left", "id": "id"}},
        "studies": {"s": {"dataset": "customers", "arms": {"sampled": ARM}}},
    }
    return project.serve("sampled")


def compare(server, parts, rows, rounds):
    folder, url = Path("parts").absolute(), f"{server.new_bucket()}/customers"
    folder.mkdir()

    def export(number):
        name = f"part-{number:05d}.parquet"
        customers(rows, number * rows).to_parquet(folder / name, index=False)
        server.upload(folder / name, f"{url}/{name}")

    for number in range(parts - 1):
        export(number)
    projects = {"disk": serving("disk", str(folder)), "bucket": serving("bucket", url)}
    time.sleep(3)  # a file that is younger is looked at again by every job
    for project in projects.values():
        night(project, server)
    found = []
    for number in range(rounds):
        export(parts - 1 + number)
        time.sleep(3)
        for name in sorted(projects, reverse=bool(number % 2)):
            found.append({"source": name} | night(projects[name], server))
    assert projects["disk"].served_bytes() == projects["bucket"].served_bytes()
    return pd.DataFrame(found).groupby("source").median()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in {"parts": 200, "rows": 5_000, "rounds": 5, "delay": 0}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    given = parser.parse_args()
    bucket.keep_off_the_clouds()
    with bucket.s3_server() as server, workspace():
        server.refusal = lambda path, query: time.sleep(given.delay / 1_000)
        medians = compare(server, given.parts, given.rows, given.rounds)
    print(medians.round(2))
    for unit in ("seconds", "CPU seconds"):
        print(f"bucket / disk, in {unit}: {medians[unit]['bucket'] / medians[unit]['disk']:.2f}")
