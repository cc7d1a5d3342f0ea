"""Models from Hugging Face are pinned, and kept in the working folder."""

import json
import shutil
from pathlib import Path

import pytest
from hub_cache import HubCache

from evenslice.datasets.images.backbones import backbone_weights
from evenslice.errors import EvensliceError
from evenslice.learners.text.encoder_files import find_encoder

BACKBONE, ENCODER = "timm/resnet18.a1_in1k", "owner/encoder"
PIN = Path("schemas/pretrained/timm--resnet18.a1_in1k.json")
ENCODER_FILES = {
    "config.json": b'{"hidden_size": 8}',
    "model.safetensors": b"first",
    "tokenizer.json": b"{}",
    "1_Pooling/config.json": b"{}",
}


@pytest.fixture
def hub(project, tmp_path_factory, monkeypatch):
    return HubCache(tmp_path_factory.mktemp("hub"), monkeypatch)


def backbone():
    return backbone_weights(BACKBONE, None).read_bytes()


def encoder():
    return Path(find_encoder(ENCODER)["paths"]["model.safetensors"]).read_bytes()


@pytest.mark.parametrize(("name", "weights"), [(BACKBONE, backbone), (ENCODER, encoder)])
def test_the_first_revision_stays_until_its_pin_is_deleted(hub, name, weights):
    hub.publish(name, "1", ENCODER_FILES)
    assert weights() == b"first"
    hub.publish(name, "2", ENCODER_FILES | {"model.safetensors": b"second"})
    assert weights() == b"first"
    next(Path("artifacts").rglob("model.safetensors")).write_bytes(b"damaged")
    assert weights() == b"first"
    shutil.rmtree("artifacts")
    assert weights() == b"first"
    shutil.rmtree("schemas")
    assert weights() == b"second"
    hub.clear()
    assert weights() == b"second"


def test_no_other_file_stands_in_for_a_lost_copy(hub):
    hub.publish(BACKBONE, "1", {"model.safetensors": b"first"})
    backbone()
    shutil.rmtree("artifacts")
    hub.publish(BACKBONE, "1", {"model.safetensors": b"damaged"})
    with pytest.raises(EvensliceError, match=f"another checksum.* delete {PIN}"):
        backbone()
    hub.clear()
    hub.publish(BACKBONE, "2", {"model.safetensors": b"second"})
    with pytest.raises(EvensliceError, match=f"could not be fetched.* delete {PIN}"):
        backbone()


@pytest.mark.parametrize(
    "edit", [{"revision": "main"}, {"sha256": {}}, {"sha256": {"../../config.yaml": ""}}]
)
def test_a_damaged_pin_is_named(hub, edit):
    hub.publish(BACKBONE, "1", {"model.safetensors": b"first"})
    backbone()
    PIN.write_text(json.dumps(json.loads(PIN.read_text()) | edit))
    with pytest.raises(EvensliceError, match=f"{PIN} is damaged"):
        backbone()


def test_an_encoder_that_is_refused_is_not_pinned(hub):
    hub.publish(ENCODER, "1", ENCODER_FILES | {"config.json": b"[]"})
    with pytest.raises(EvensliceError, match="do not describe a sentence encoder"):
        encoder()
    assert not Path("schemas").exists()
