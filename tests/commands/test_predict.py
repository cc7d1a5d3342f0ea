"""`evenslice predict`: a block at a time, with a served folder anywhere, and past bad records."""

import gzip
import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project import patients, write_image

import evenslice
from evenslice.commands.predictions_file import check_output
from evenslice.config.dataset import Dataset
from evenslice.datasets.formats import blocks, text
from evenslice.datasets.formats.files import read_file
from evenslice.datasets.tables import unlabelled
from evenslice.datasets.unlabelled import read_unlabelled
from evenslice.errors import EvensliceError
from evenslice.store.locations import locate

NEW = patients(500, seed=1).drop(columns="stroke")
pytestmark = pytest.mark.filterwarnings("ignore::evenslice.DataWarning")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_LENGTH", 100)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 3_000)
    for module in (blocks, unlabelled):
        monkeypatch.setattr(module, "BLOCK_ROWS", 70)


CELLS = ["", "plain", '5" tall', '"a,b"', '"two\nlines"', '"a ""b""\r\n\r\nc,d"', "Süd"]


@settings(max_examples=20)
@given(
    st.lists(st.sampled_from(CELLS), min_size=1, max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "An export\n\n"]),
    st.integers(0, 100),
)
def test_the_blocks_of_a_file_are_the_whole_file(project, cells, end, title, seed):
    chosen = np.random.default_rng(seed).choice(cells, 500)
    rows = [f"{number},{cell},x" if number % 97 else "" for number, cell in enumerate(chosen)]
    Path("t.csv").write_bytes((title + end.join(["id,note,other", *rows])).encode())
    dataset = Dataset(table="t.csv", label="other")
    whole = read_file(Path("t.csv"), dataset, ["note"])
    grids = [
        one.grid for one in blocks.read_blocks(locate("t.csv"), dataset, ["note"], False, False)
    ]
    assert len(grids) > 1
    assert np.concatenate([grid.lines for grid in grids]).tolist() == whole.lines.tolist()
    for name, values in whole.columns.items():
        assert [
            cell for grid in grids for cell in grid.columns[name].to_pylist()
        ] == values.to_pylist()


WRITERS = {
    "new.csv": lambda name: NEW.to_csv(name, index=False),
    "new.csv.gz": lambda name: Path(name).write_bytes(gzip.compress(NEW.to_csv().encode())),
    "german.csv": lambda name: NEW.assign(seen=pd.to_datetime(NEW["seen"])).to_csv(
        name, sep=";", decimal=",", date_format="%d.%m.%Y", index=False
    ),
    "new.parquet": lambda name: NEW.set_index("id").to_parquet(name),
    "new.jsonl": lambda name: NEW.to_json(name, orient="records", lines=True),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_in_blocks_gets_the_answers_of_the_loaded_model(served, name):
    WRITERS[name](name)
    model, found = evenslice.load("served/tr"), evenslice.predict("tr", name)
    assert list(found["id"]) == list(NEW["id"]) and found.attrs["version"] == model.version
    assert np.array_equal(found.iloc[:, 2:], model.predict_proba(NEW))
    assert list(found["predicted"]) == list(model.predict(NEW))


def write_with_bad_rows():
    lines = NEW.to_csv(index=False).splitlines()
    lines[301] = lines[301].replace(",", ",old", 1)
    lines[400] += ",one field too many"
    lines[450] = lines[450].replace(",", ',"', 1)
    Path("new.csv").write_text("\n".join(lines))


def test_bad_rows_are_an_error_with_their_line_or_are_listed(served):
    write_with_bad_rows()
    with pytest.raises(EvensliceError, match=r"new\.csv, line (302|401): "):
        evenslice.predict("risk", "new.csv")
    found, clean = (
        evenslice.predict("risk", "new.csv", skip_bad=True),
        evenslice.predict("risk", NEW),
    )
    errors = found.pop("error").dropna()
    assert [error.split(":")[0] for error in errors] == [
        f"new.csv, line {n}" for n in (302, 401, 451)
    ]
    assert list(errors.index) == [300, 399, 449] and 'column "age"' in errors[300]
    assert found.loc[errors.index].iloc[:, 1:].isna().all(axis=None) and found["id"][300] == "r0300"
    pd.testing.assert_frame_equal(found.drop(errors.index), clean.drop(errors.index))


def test_a_column_is_warned_of_once_and_must_be_in_some_block(served):
    NEW.assign(ward="west").to_csv("new.csv", index=False)
    with pytest.warns(
        evenslice.DataWarning, match=r'new\.csv, lines 2 to \d+: column "ward"'
    ) as caught:
        evenslice.predict("risk", "new.csv")
    assert sum('"ward"' in str(one.message) for one in caught) == 1
    NEW.drop(columns="age").to_json("new.jsonl", orient="records", lines=True)
    with pytest.raises(EvensliceError, match='lacks the column "age"'):
        evenslice.predict("risk", "new.jsonl")
    with pytest.raises(EvensliceError, match='no column "visit"'):
        evenslice.predict("risk", NEW, id_column="visit")


def test_bad_images_are_listed(project):
    for number in range(3):
        write_image(f"new/{number}.png", number)
    Path("new/1.png").write_bytes(b"damaged")
    description = {"layout": {"kind": "image", "shape": [8, 8, 3]}}
    (batch,) = read_unlabelled(Path("new"), Dataset(images="new"), description, {}, True)
    assert batch.ids == ["0.png", "1.png", "2.png"] and len(batch.inputs) == 2
    assert list(batch.errors) == [1] and "new/1.png is damaged" in batch.errors[1]


def test_the_output_has_the_version_and_appears_whole_or_not_at_all(served):
    write_with_bad_rows()
    served.cli("predict", "risk", "new.csv", "--output", "out.csv", status=1)
    assert not list(Path().glob("*out*")) and not list(Path().glob(".*partial*"))
    for name, read in [("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)]:
        printed = served.cli("predict", "risk", "new.csv", "--output", name, "--skip-bad")
        assert "records not scored: 3." in printed and "Wrote 497 predictions" in printed
        assert set(read(name)["version"]) == {evenslice.load("served/risk").version}
        check_output(Path(name))


# What a served table model's requirements.txt leaves out.
WITHOUT_THE_REST = """
import sys
for name in "PIL ruamel filelock xxhash rich torch snakemake cryptography pooch sklearn".split():
    sys.modules[name] = None
from evenslice.cli import main
main()
"""


@pytest.mark.slow
def test_it_needs_no_config_and_only_the_libraries_for_scoring(served, tmp_path_factory):
    elsewhere, expected = tmp_path_factory.mktemp("service"), evenslice.predict("risk", NEW)
    shutil.copytree("served/risk", elsewhere / "model")
    NEW.to_csv(new := elsewhere / "new.csv", index=False)
    served.list_ids("r0001")
    for folder, name in [(elsewhere, "model"), (served.folder, "served/risk")]:
        command = [sys.executable, "-c", WITHOUT_THE_REST, "predict", name, new]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        found = pd.read_csv(io.StringIO(done.stdout)).drop(columns="version")
        pd.testing.assert_frame_equal(found, expected)
        assert ("may still hold a record" in done.stderr) == (folder == served.folder)
    assert {path.name for path in elsewhere.iterdir()} == {"model", "new.csv"}


PEAK = """
import atexit, re
from evenslice.cli import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main()
"""


@pytest.mark.slow
def test_its_memory_does_not_grow_with_the_file(served):
    header, _, rows = NEW.to_csv(index=False).partition("\n")
    peaks = []
    for copies in (500, 2_000):
        Path("new.csv").write_text(f"{header}\n{rows * copies}")
        command = [
            sys.executable,
            "-c",
            PEAK,
            "predict",
            "tr",
            "new.csv",
            "--output",
            "out.parquet",
        ]
        peaks.append(int(subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-1]))
    assert peaks[1] < 1.15 * peaks[0]
