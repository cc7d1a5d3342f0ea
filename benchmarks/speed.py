"""Every command and Python call, beside the short script in scripts/ that does the same job.

    python benchmarks/speed.py [CASE ...] [--rounds 3] [--rows N ...] [--small] [--cpu]

The cases are table, text, photos, nightly, journal and jobs. Each prints a Markdown table for
docs/findings/performance.md. Every figure is of a fresh process on one core, so use an idle
machine. All cases take about twelve minutes, and download two small models.
`nightly --rows 1000000 100000000` takes as long again, 20 GB of memory and 15 GB of disk.
"""

import argparse
import compileall
import json
import sys
from collections.abc import Callable
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from generated import customers, tickets, write_photos
from long_journal import put_on_record
from measuring import Stopwatch, Usage
from scripts import table as table_script

import evenslice
from evenslice.datasets.pretrained import fetch
from evenslice.learners.hardware import cpu_name
from evenslice.learners.text.encoder_files import OPTIONAL, REQUIRED

SCRIPTS = Path(__file__).resolve().parent / "scripts"
PART_ROWS, NEW_RECORDS = 250_000, 200
BACKBONE, ENCODER = "timm/resnet18.a1_in1k", "sentence-transformers/all-MiniLM-L6-v2"
SAMPLED_TREES = {
    "model": "trees",
    "undersample": {"per_class": table_script.PER_CLASS},
    "methods": ["logit-adjustment"],
}
# The script that fits on all rows needs 0.65 GB of memory for each million.
MOST_ROWS_FOR_A_FULL_REFIT = 10_000_000
REQUESTS_ON_RECORD = 100_000


@contextmanager
def scratch_folder():
    with TemporaryDirectory() as folder, chdir(folder):
        Path("forgotten.txt").touch()
        yield


def write_config(dataset, arm, **study):
    studies = {"s": {"dataset": "records", "arms": {"a": arm}, **study}}
    serve = {"model": {"study": "s", "arm": "a"}}
    config = {"datasets": {"records": dataset}, "studies": studies, "serve": serve}
    Path("config.yaml").write_text(json.dumps(config))


def request(ids):
    """Lists the ids for the scripts, and returns the command that gives them to evenslice."""
    Path("request.txt").write_text("\n".join(ids))
    with open("forgotten.txt", "a") as file:
        file.writelines(f"{one}\n" for one in ids)
    return "forget", "records", "--from", "request.txt"


def in_words(seconds):
    number, unit = (seconds, "s") if seconds >= 0.1 else (1000 * seconds, "ms")
    return (
        f"{number:.0f} {unit}" if number >= 10 else f"{number:.{1 if number >= 1 else 2}f} {unit}"
    )


def with_memory(usage):
    return f"{in_words(usage.seconds)}, {usage.peak_gb:.1f} GB"


def print_table(columns):
    """`columns` has, by heading, the cells by the name of their row."""
    rows = dict.fromkeys(name for cells in columns.values() for name in cells)
    lines = [["", *columns]]
    lines += [[name, *(cells.get(name, "") for cells in columns.values())] for name in rows]
    text = [f"| {' | '.join(line)} |".replace("|  |", "| |") for line in lines]
    print(text[0], "|---" * len(lines[0]) + "|", *text[1:], "", sep="\n", flush=True)


# Every command, on each kind of data.


@dataclass
class Workload:
    title: str
    # Its module in scripts/.
    script: str
    # Writes the source and the new records. It returns the ids, and the dataset's settings.
    write: Callable[[], tuple[list[str], dict]]
    arm: dict
    requests: int


def labelled_customers(rows, first=0):
    return customers(rows, first).rename(columns={"left": "label"})


def write_parts(rows, first=0):
    Path("records").mkdir(exist_ok=True)
    for start in range(first, first + rows, PART_ROWS):
        part = labelled_customers(min(PART_ROWS, first + rows - start), start)
        part.to_parquet(f"records/part-{start:010d}.parquet", index=False)
    return {"table": "records", "label": "label", "id": "id"}


def customer_ids(rows, count):
    return [f"c{10**8 + n}" for n in np.random.default_rng(1).choice(rows, count, replace=False)]


def write_csv(make, rows, **settings):
    (table := make(rows)).to_csv("records.csv", index=False)
    make(NEW_RECORDS, rows).drop(columns="label").to_csv("new.csv", index=False)
    dataset = {"table": "records.csv", "label": "label", "id": "id", **settings}
    return table["id"].sample(frac=1, random_state=0).tolist(), dataset


def write_large_table(rows):
    labelled_customers(NEW_RECORDS, rows).drop(columns="label").to_csv("new.csv", index=False)
    return customer_ids(rows, rows // 10), write_parts(rows)


def write_texts(rows):
    return write_csv(tickets, rows, types={"text": "text"})


def write_photo_folders(count):
    fetch(BACKBONE, "model.safetensors", None)  # so that no download is timed
    write_photos("new", NEW_RECORDS, count)
    return write_photos("records", count), {"images": "records"}


def write_texts_to_encode(rows):
    for file in (*REQUIRED, *OPTIONAL):
        fetch(ENCODER, file, None)  # so that no download is timed
    return write_texts(rows)


def time_commands(workload, clock, rounds):
    """Yields the name of a row, and the usage of evenslice and of the script."""
    ids, dataset = workload.write()
    ours, waiting = clock.evenslice, iter(ids)

    def script(job, *arguments, name=workload.script):
        return clock.python(SCRIPTS / f"{name}.py", job, *arguments)

    def next_request():
        return request([next(waiting) for _ in range(workload.requests)])

    if "images" in dataset:
        source, new = ["records"], "new"
    else:
        source, new = [dataset["table"], "--label", "label", "--id", "id"], "new.csv"
    with TemporaryDirectory() as elsewhere:  # the other commands use a config of one arm
        source[0] = Path(source[0]).absolute()
        yield "`init`", ours("init", *source, "--directory", elsewhere), script("describe")
    write_config(dataset, workload.arm)
    first_run, training = ours("run", "serve"), script("train")
    yield "the first `run serve`", first_run, training
    checking = script("has_changed", name="bookkeeping")
    yield "a dry run", ours("run", "serve", "-n"), checking
    yield "a run with nothing to do", ours("run", "serve"), checking
    predicting = ours("predict", "model", new, "--output", "predicted.csv")
    yield f"`predict`, {NEW_RECORDS} records", predicting, script("predict")

    pairs = [(ours(*next_request()), script("train")) for _ in range(rounds)]
    forgetting, refitting = map(Usage.median_of, zip(*pairs, strict=True))
    yield "`forget`", forgetting, refitting
    looking_up = script("status", ids[0], name="bookkeeping")
    yield "`status` of an id", ours("status", "records", ids[0]), looking_up
    yield "`verify`", ours("verify", "model"), training

    project = "import evenslice; evenslice.Project(cores=1)"
    next_request()
    forgetting = clock.python("-c", f"{project}.forget('records', from_file='request.txt')")
    yield "`Project.forget`", forgetting, refitting
    flags = ["--cpu"] if clock.counts_cpu else []
    calls = [
        json.loads(clock.python(SCRIPTS / "scoring_calls.py", side, *flags).output)
        for side in ("evenslice", workload.script)
    ]
    yield "`load`, with its imports", *(Usage(one["load"]) for one in calls)
    yield "`predict_proba`, one record", *(Usage(one["one"]) for one in calls)
    yield f"`predict_proba`, {NEW_RECORDS} records", *(Usage(one["many"]) for one in calls)


def compare_commands(workloads, clock, options):
    columns = {}
    for workload in workloads[:1] if options.small else workloads:
        ours, theirs = {}, {}
        columns |= {workload.title: ours, f"script, {workload.title}": theirs}
        with scratch_folder():
            for name, our_usage, its_usage in time_commands(workload, clock, options.rounds):
                ours[name], theirs[name] = in_words(our_usage.seconds), in_words(its_usage.seconds)
                print(f"  {workload.title}: {name}: {ours[name]}, {theirs[name]}", file=sys.stderr)
    print_table(columns)


def table(clock, options):
    small = Workload(
        "10,000 rows", "table", lambda: write_csv(labelled_customers, 10_000), SAMPLED_TREES, 100
    )
    large = Workload("1 million", "table", lambda: write_large_table(10**6), SAMPLED_TREES, 1_000)
    compare_commands([small, large], clock, options)


def text(clock, options):
    tally, encoded = {"model": "tally"}, {"model": {"name": "tally", "encoder": ENCODER}}
    workloads = [
        Workload("2,000 texts", "text", lambda: write_texts(2_000), tally, 20),
        Workload("100,000", "text", lambda: write_texts(100_000), tally, 1_000),
        Workload(
            "2,000 encoded", "encoded_text", lambda: write_texts_to_encode(2_000), encoded, 20
        ),
    ]
    compare_commands(workloads, clock, options)


def photos(clock, options):
    arm = {"model": {"name": "tally", "backbone": BACKBONE}}
    workloads = [
        Workload("300 photos", "photos", lambda: write_photo_folders(300), arm, 3),
        Workload("2,000", "photos", lambda: write_photo_folders(2_000), arm, 20),
    ]
    compare_commands(workloads, clock, options)


# A large table in service.


def time_nights(rows, clock, rounds):
    """Returns the median usage of each command, and the AUC of the model that it left."""
    from sklearn.metrics import roc_auc_score

    write_config(write_parts(rows), SAMPLED_TREES)
    new = labelled_customers(200_000, 2 * rows)
    is_yes, new = new["label"] == "yes", new.drop(columns="label")
    requests = iter(np.reshape(customer_ids(rows, 2_000 * rounds), (-1, 1_000)))
    usages = {"first": [clock.evenslice("run", "serve")], "forget": [], "sample": [], "night": []}
    for night in range(rounds):
        usages["forget"].append(clock.evenslice(*request(next(requests))))
        usages["sample"].append(clock.python(SCRIPTS / "table.py", "train"))
        write_parts(rows // 100, rows + night * rows // 100)
        clock.evenslice(*request(next(requests)), "--later")
        usages["night"].append(clock.evenslice("run", "serve"))
    risks = [evenslice.load("served/model").predict_proba(new)[:, 1], table_script.load()(new)]
    if rows <= MOST_ROWS_FOR_A_FULL_REFIT:
        usages["all"] = [clock.python(SCRIPTS / "table.py", "train_on_all")]
        risks.append(table_script.load()(new))
    medians = {name: Usage.median_of(found) for name, found in usages.items()}
    return medians, [roc_auc_score(is_yes, one) for one in risks]


def nightly(clock, options):
    columns, deletions = {}, []
    for rows in options.rows[:1] if options.small else options.rows:
        with scratch_folder():
            usage, aucs = time_nights(rows, clock, options.rounds)
            stored = sum(path.stat().st_size for path in Path("artifacts").rglob("*"))
        seconds = {name: one.seconds for name, one in usage.items()}
        deletions.append(seconds["forget"])
        cells = columns[f"{rows / 1e6:g} million rows"] = {
            "the first `run serve`": with_memory(usage["first"]),
            "`forget` of 1,000": with_memory(usage["forget"]),
            "its time over that of the first column": f"{deletions[-1] / deletions[0]:.2f}",
            "the script, on a sample": with_memory(usage["sample"]),
            "its time over that of `forget`": f"{seconds['sample'] / seconds['forget']:.2f}",
            "a night, with a new part and 1,000 requests": with_memory(usage["night"]),
        }
        if "all" in usage:
            cells["the script, on all rows"] = with_memory(usage["all"])
            cells["its time over that of a night"] = f"{seconds['all'] / seconds['night']:.1f}"
        cells["AUC: served; on a sample; on all rows"] = "; ".join(f"{auc:.3f}" for auc in aucs)
        cells["`artifacts/`"] = f"{stored / 1e9:.2f} GB"
        print(f"  {rows:,} rows: {cells}", file=sys.stderr)
    print_table(columns)


# What grows with a folder's history, and with a study's size.


def journal(clock, options):
    columns = {}
    for count in (0, REQUESTS_ON_RECORD // 100 if options.small else REQUESTS_ON_RECORD):
        with scratch_folder():
            ids, dataset = write_csv(labelled_customers, 20_000)
            write_config(dataset, {"model": "tally"})
            clock.evenslice("run", "serve")
            put_on_record("records", "model", [f"gone{number}" for number in range(count)])
            clock.evenslice("run", "serve")
            usages = {"`forget --later`": [], "`status` of an id": [], "`run serve` after that": []}
            accepting, asking, running = usages.values()
            for one in ids[: options.rounds]:
                accepting.append(clock.evenslice("forget", "records", one, "--later"))
                asking.append(clock.evenslice("status", "records", one))
                running.append(clock.evenslice("run", "serve"))
        medians = {name: with_memory(Usage.median_of(found)) for name, found in usages.items()}
        columns[f"{count:,} requests on record"] = medians
    print_table(columns)


def write_tiny_study(training_jobs):
    dataset = write_csv(labelled_customers, 400)[1]
    arm = {"shards": 5, "slices": 2, "model": {"name": "mlp", "hidden": [8], "buckets": 32}}
    write_config(dataset, arm, repeats=training_jobs // 10, training={"epochs": 0.01})


def jobs(clock, options):
    """Each job takes one step of a tiny network, so nearly all of its time is overhead."""
    few, many, seconds = 10, 100 if options.small else 1_000, {}
    for count in (few, many):
        with scratch_folder():
            write_tiny_study(count)
            seconds[count] = clock.evenslice("run", "train").seconds
    each = (seconds[many] - seconds[few]) / (many - few)
    cells = {f"each training job of {many:,}": each}
    with scratch_folder():
        write_tiny_study(10 * many)
        cells[f"the first `run plan` of {10 * many:,}"] = clock.evenslice("run", "plan").seconds
        cells[f"a dry run of {10 * many:,}"] = clock.evenslice("run", "-n").seconds
    print_table({"time": {name: in_words(seconds) for name, seconds in cells.items()}})


def main():
    cases = {case.__name__: case for case in (table, text, photos, nightly, journal, jobs)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="by default, all")
    add("--rounds", type=int, default=3, help="how many deletions and nights a median is of")
    add("--rows", type=int, nargs="+", default=[10**6, 10**7], help="the sizes of `nightly`")
    add("--small", action="store_true", help="only the smallest size of each case")
    add("--cpu", action="store_true", help="count CPU seconds, for a busy machine")
    options = parser.parse_args()
    for name in (name for name in options.cases if name not in cases):
        parser.error(f"there is no case {name}. Choose from {', '.join(cases)}.")
    compileall.compile_dir(Path(evenslice.__file__).parent, quiet=2)  # as pip does
    print(f"On one core of {cpu_name()}.\n")
    for name in options.cases or cases:
        print(f"{name}:\n", flush=True)
        cases[name](Stopwatch(options.cpu), options)


if __name__ == "__main__":
    main()
