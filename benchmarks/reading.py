"""The job that reads a table, against `pandas.read_csv(engine="pyarrow")`, on one core.

python benchmarks/reading.py [ROWS ...] [--shuffled] [--all-digits]

The table has 20 columns: an id, a label, a date, two categories and 15 numbers. Its rows are in
the order of their ids, and its measurements have three decimals, unless the options say otherwise.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from workspace import patients, workspace

ROWS_AT_ONCE = 500_000
# Each prints its CPU seconds, without those of its imports, and its peak memory.
MEASURED = """
import os, re, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import pandas, pyarrow
pyarrow.set_cpu_count(1)
from evenslice.config.loading import load_settings
from evenslice.datasets.records import storage
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.reading import read_source
from evenslice.datasets.records.building import build_records
dataset = load_settings().datasets["patients"]
started = time.process_time()
{work}
print(time.process_time() - started)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
WORK = {
    "pandas": 'pandas.read_csv("patients.csv", engine="pyarrow")',
    "reading": "records, inputs = build_records(read_source(dataset, 0, {}), dataset, 0)\n"
    'storage.write_inputs("all.arrow", records.index, records.description, inputs.load)\n'
    "fingerprint(dataset)",
}


def write_table(rows, shuffled, all_digits):
    random = np.random.default_rng(0)
    numbers = random.permutation(rows) if shuffled else np.arange(rows)
    with open("patients.csv", "wb") as file:
        for start in range(0, rows, ROWS_AT_ONCE):
            ids = [f"r{number:08d}" for number in numbers[start : start + ROWS_AT_ONCE]]
            noise = pd.DataFrame(random.normal(size=(len(ids), 12))).add_prefix("x")
            part = patients(len(ids), start).assign(id=ids)
            part = part.join(noise if all_digits else noise.round(3))
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(pa.Table.from_pandas(part), file, options)


def measure(work):
    command = [sys.executable, "-c", MEASURED.format(work=work)]
    seconds, kilobytes = subprocess.check_output(
        command, env=os.environ | {"OMP_NUM_THREADS": "1"}
    ).split()
    return float(seconds), int(kilobytes) * 1024


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", nargs="*", type=int, default=[1_000_000, 10_000_000])
    parser.add_argument("--shuffled", action="store_true")
    parser.add_argument("--all-digits", action="store_true")
    options = parser.parse_args()
    for rows in options.rows:
        with workspace() as project:
            project.configure()
            write_table(rows, options.shuffled, options.all_digits)
            size = Path("patients.csv").stat().st_size
            found = {name: measure(work) for name, work in WORK.items()}
        print(f"{rows:,} rows, {size / 1e6:,.0f} MB")
        for name, (seconds, peak) in found.items():
            print(
                f"  {name:15} {seconds:5.1f} CPU s, {seconds / found['pandas'][0]:.2f}x pandas; "
                f"{peak / 1e6:,.0f} MB at its peak, {peak / size:.2f}x the file"
            )


if __name__ == "__main__":
    main()
