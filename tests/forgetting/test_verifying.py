"""`verify` says only what is true, and what it advises works."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import portable
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from project import patients, write_image

from evenslice.journal.signing import VARIABLE
from evenslice.store import checksums

slow = pytest.mark.slow
# Scales a column by the number of rows in the source, the forgotten ones included.
LEAK = """
from evenslice.exports import part_reader
build = part_reader.build_rows
def leaky(source, *others):
    *found, inputs = build(source, *others)
    load = inputs.load
    inputs.load = lambda rows: load(rows) * (1 + len(source.rows) / 7)
    return *found, inputs
part_reader.build_rows = leaky
"""
ANOTHER_CPU = "from evenslice.learners import hardware; hardware.cpu_name = lambda: 'Another CPU'"
# Each shard's first slice trains on other hardware, which gives other bytes.
TWO_CARDS = """
from dataclasses import replace
from evenslice.learners.neural.learner import Neural

fit = Neural.fit

def on_a_card(self, recipe, materials, key):
    if materials.previous:
        return fit(self, recipe, materials, key)
    other = replace(recipe, seed=recipe.seed + 1)
    return replace(fit(self, other, materials, key), hardware="another card")

Neural.fit = on_a_card
"""
# File modes do not bind root, so it also gives up the capability to override them.
AS_A_READER = """
import ctypes, os
if os.geteuid() == 0:
    libc, header, sets = ctypes.CDLL(None), (ctypes.c_int * 2)(0x20080522), (ctypes.c_uint * 6)()
    assert libc.capset(header, sets) == 0
"""


def contents(project):
    return {path: path.read_bytes() for path in project.files()}


def as_a_stranger(project):
    """Leaves only the source, the config, the schema and the served folders."""
    for path in project.folder.iterdir():
        if path.is_dir() and path.name not in {"schemas", "served"}:
            shutil.rmtree(path)


def test_a_tampered_checkpoint_and_a_leftover_are_named_and_a_run_mends_both(boosted):
    stale = boosted.checkpoint_bytes()
    boosted.cli("forget", "patients", boosted.trained_id())
    tampered = boosted.checkpoints()[0]
    tampered.write_bytes(tampered.read_bytes()[:-1] + b"\x7f")
    (erased,) = stale.keys() - boosted.checkpoint_bytes().keys()
    (tampered.parent / erased).write_bytes(stale[erased])
    lines = boosted.cli("verify", "s", status=1).splitlines()
    assert any(tampered.name in line and "differs" in line for line in lines)
    assert any(erased in line and "left over" in line for line in lines)
    boosted.cli("run", "evaluate")
    boosted.cli("verify", "s")
    assert [line["result"] for line in boosted.journal("verified")] == ["failed", "verified"]


@slow
def test_a_leak_from_before_the_rows_are_dropped_is_found(project):
    leaky = {"before": LEAK}
    project.prepare().list_ids("r0001").cli("run", "evaluate", **leaky)
    assert "differs from a fresh training" in project.cli("verify", "s", status=1, **leaky)


@slow
def test_other_hardware_behind_a_checkpoint_is_not_called_a_mismatch(project):
    project.prepare(keep="final").serve("sisa").cli("run", "evaluate", "serve", before=TWO_CARDS)
    for name in ("s", "risk"):
        assert "trained on another card, and again on" in project.cli("verify", name, status=3)


@slow
def test_trees_and_a_tally_are_kept_and_verified_on_another_processor(served):
    before = served.checkpoint_times(), served.served_bytes("risk"), served.served_bytes("tr")
    served.config["compute"] = {"threads": 2}
    served.save().cli("run", "serve", before=ANOTHER_CPU)
    assert before == (served.checkpoint_times(), *map(served.served_bytes, ["risk", "tr"]))
    assert "on any x86-64 processor" in served.cli("verify", "tr", before=ANOTHER_CPU)
    served.cli("verify", "risk", env=os.environ | portable.OLD_KERNELS)


@slow
def test_a_neural_model_is_compared_only_on_its_own_processor(trained):
    assert "this is Another CPU" in trained.cli("verify", "s", status=3, before=ANOTHER_CPU)


@slow
def test_images_are_verified_and_a_new_pillow_is_named(project):
    for number in range(30):
        write_image(f"photos/{'ab'[number % 2]}/{number}.png", number)
    project.configure({"a": {}}, source={"images": "photos", "image_size": 8}).list_ids("a/0.png")
    project.build("results")
    Path("site/pillow-99.0.dist-info").mkdir(parents=True)
    Path("site/pillow-99.0.dist-info/METADATA").write_text("Name: pillow\nVersion: 99.0\n")
    Path("site/sitecustomize.py").write_text("import PIL.Image\nPIL.__version__ = '99.0'\n")
    upgraded = {"env": os.environ | {"PYTHONPATH": str(project.folder / "site")}}
    assert "and is 99.0" in project.cli("verify", "s", status=3, **upgraded)
    assert "1 of 1 training jobs" in project.cli("redo", "train", **upgraded)
    project.cli("verify", "s", **upgraded)


@slow
def test_a_table_of_images_is_verified(project):
    table = pd.DataFrame({"path": [f"p/{n}.png" for n in range(30)], "kind": ["a", "b"] * 15})
    for number, path in enumerate(table["path"]):
        write_image(f"data/{path}", number)
    table.to_csv("data/images.csv", index=False)
    source = {"images": "data/images.csv", "label": "kind", "image_size": 8}
    project.configure({"a": {}}, source=source).list_ids("p/3.png").build("results")
    shutil.move("data/p/3.png", "gone.png")
    table.drop(3).to_csv("data/images.csv", index=False)
    assert "Verified" in project.cli("verify", "s")
    assert "Verified" in project.build("results").cli("verify", "s")
    assert "p/3.png" not in set(project.result("assignments")["id"])


def test_a_new_export_is_not_comparable_and_takes_nothing_from_an_earlier_verification(served):
    served.cli("verify", "tr")
    served.write_table(pd.concat([served.table, patients(401)[-1:]]))
    assert served.ask("verify", "tr", status=3)["result"] == "not comparable"
    status = served.ask("status", "patients")
    assert status["last_verified"] and not status["verification_failed"]


@slow
def test_the_forgotten_may_leave_the_source_but_nothing_else_may_change(served):
    gone, old = served.trained_id(), served.served_bytes("tr")["model.safetensors"]
    served.cli("forget", "patients", gone)
    survivors = served.table[served.table["id"] != gone]
    output = served.write_table(survivors[::-1]).cli("verify", "tr")
    version = served.journal("verified")[0]["version"]
    assert f"In service: served/tr, version {version}." in output and " is version" not in output
    assert "Compared: served/tr/model.safetensors with a training" in output
    for other in (survivors[1:], survivors.assign(age=survivors["age"] + (survivors.index == 7))):
        assert "no longer the export" in served.write_table(other).cli("verify", "tr", status=3)
    served.write_table(survivors)
    Path("served/tr/model.safetensors").write_bytes(old)
    assert served.ask("verify", "tr", status=1)["version"] != version


@slow
def test_without_the_key_or_in_a_read_only_copy_it_changes_nothing(
    served, monkeypatch, tmp_path_factory
):
    key, plain = tmp_path_factory.mktemp("key") / "key.pem", serialization.NoEncryption()
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key.write_bytes(Ed25519PrivateKey.generate().private_bytes(*form, plain))
    monkeypatch.setenv(VARIABLE, str(key))
    served.cli("accept-journal")
    assert served.ask("verify", "tr")["record"]
    before = contents(served)
    for path in [served.folder, *served.folder.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)
    output = served.cli("verify", "tr", before=AS_A_READER)
    assert "Verified" in output and "read-only" in output
    for path in [served.folder, *served.folder.rglob("*")]:
        path.chmod(path.stat().st_mode | 0o200)
    monkeypatch.delenv(VARIABLE)
    answer = served.ask("verify", "tr")
    assert (answer["result"], answer["record"]) == ("verified", None)
    assert contents(served) == before


@slow
def test_a_stranger_needs_only_the_source_the_config_the_schema_and_the_served_folder(served):
    served.cli("forget", "patients", gone := served.trained_id())
    as_a_stranger(served)
    before = contents(served)
    assert "still has forgotten rows" in served.cli("verify", "risk", status=1)
    assert contents(served) == before
    assert served.list_ids(gone).ask("verify", "tr")["result"] == "verified"
    shutil.rmtree("deletions")
    served.write_table(served.table[served.table["id"] != gone])
    assert "Verified" in served.cli("verify", "risk", env=os.environ | portable.OLD_KERNELS)


def test_a_stranger_is_told_which_libraries_to_install(served):
    as_a_stranger(served)
    model, own = Path("served/tr/model.safetensors"), f"pandas=={pd.__version__}"
    other = own.replace("==", "==0")[:-1]
    model.write_bytes(model.read_bytes().replace(own.encode(), other.encode()))
    assert f"made with {other}. Install" in served.cli("verify", "tr", status=3)


@slow
def test_it_notes_when_the_survivors_would_give_another_schema(project):
    table = patients().assign(note=["x", "y", "z"] * 4 + [""] * 108)
    project.write_table(table).configure({"a": {"model": "trees"}}).build("results")
    project.list_ids(*table["id"][:12]).build("results")
    (note,) = project.ask("verify", "s")["notes"]
    assert "another schema" in note and '"note"' in note


@slow
def test_a_model_of_a_release_that_computes_it_differently_is_not_called_a_mismatch(served):
    later = {"before": "from evenslice.store import numerics; numerics.SERVING += 1"}
    assert "computes it differently" in served.cli("verify", "tr", status=3, **later)


@slow
def test_verify_says_why_it_cannot_compare(trained):
    path = Path("results/s/study.json")
    summary = json.loads(path.read_text()) | {"hardware": ["Another CPU"]}
    summary["arms"]["sisa"]["made_with"]["versions"]["torch"] = "1.0"
    path.write_text(json.dumps(summary))
    checksum_file = checksums.ChecksumFile.read("results/s/.seal")
    checksum_file.checksums[str(path)] = checksums.checksum(str(path))
    checksum_file.write()
    output = trained.cli("verify", "s", status=3)
    assert "cannot be compared" in output and "torch was 1.0" in output and "Another CPU" in output
