"""Texts through a frozen sentence encoder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hub_cache import HubCache
from tickets import FILLERS, SOURCE, tickets, write_encoder

import evenslice
from evenslice.config.loading import validate
from evenslice.datasets.records.storage import Stored
from evenslice.errors import EvensliceError
from evenslice.learners.interface import Setup
from evenslice.learners.text.embeddings import Embeddings
from evenslice.learners.text.encoder_files import find_encoder, read_files

TEXT = {"types": {"note": "text"}, "validation": 0.15}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder") / "tiny")


def opened(name, threads=1):
    from evenslice.learners.text.encoder import SentenceEncoder

    return SentenceEncoder(read_files(find_encoder(name)), name, Setup(threads=threads))


def texts_encoded(project):
    logs = (path.read_text() for path in project.folder.glob("artifacts/*/logs/*extract_features*"))
    return sum(int(log.split()[1]) for log in logs if log.startswith("Encoded"))


@pytest.mark.slow
def test_a_text_has_the_same_bits_alone_in_any_batch_and_on_any_number_of_threads(tiny):
    random = np.random.default_rng(0)
    lengths = random.integers(1, 50, 2_000)
    texts = [" ".join(random.choice(FILLERS, length)) for length in lengths]
    encoder = opened(tiny)
    together, cut = encoder(texts)
    assert cut == (lengths > 40).sum() and len(np.unique(together, axis=0)) > 1_900
    assert np.concatenate([encoder([text])[0] for text in texts]).tobytes() == together.tobytes()
    assert opened(tiny, threads=3)(texts[::-1])[0][::-1].tobytes() == together.tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("pooling", ["mean_tokens", "cls_token"])
def test_the_vector_is_that_of_the_plain_model(tmp_path, pooling):
    import torch
    from transformers import AutoModel

    folder = write_encoder(tmp_path / "encoder", pooling=pooling)
    with torch.no_grad():
        states = AutoModel.from_pretrained(folder)(torch.tensor([[2, 3, 5]]))[0][0].numpy()
    pooled = states.mean(0) if pooling == "mean_tokens" else states[0]
    found = opened(folder)(["please my help"])[0][0]
    np.testing.assert_allclose(found, pooled / np.linalg.norm(pooled), atol=1e-3)


@pytest.mark.slow
def test_weights_of_another_model_are_refused(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "other")
    safetensors.numpy.save_file({"weight": np.ones(3)}, folder / "model.safetensors")
    with pytest.raises(EvensliceError, match=r"does not work as a sentence encoder .*lacks"):
        opened(str(folder))


@pytest.mark.slow
def test_embeddings_are_made_once_erased_with_their_record_and_served(
    project, tiny, tmp_path_factory, monkeypatch
):
    hub = HubCache(tmp_path_factory.mktemp("hub"), monkeypatch)
    published = {str(p.relative_to(tiny)): p.read_bytes() for p in Path(tiny).rglob("*.*")}
    hub.publish("owner/encoder", "1", published)
    table = tickets(250)
    table.loc[:2, "note"] = ["", "help " * 50, "help " * 50]
    arms = {
        "tally": {"model": "tally"},
        "trees": {"model": {"name": "trees", "rounds": 20}},
        "head": {"training": {"epochs": 10, "learning_rate": 0.02}},
    }
    model = {"encoder": "owner/encoder", "hidden": [], "buckets": 16}
    project.write_table(table[:240]).configure(arms, TEXT, SOURCE, model=model)
    project.serve("tally").build("results")
    hub.clear()  # all that follows needs only the working folder
    assert texts_encoded(project) == 238 and "that owner/encoder takes: 1." in project.output
    assert (project.metric("balanced_error") < 0.3).all()
    stored = project.result("predictions").query("arm == 'head'")
    found = stored[["id"]].merge(evenslice.predict("s", table[3:], arm="head"))
    expected = stored.set_index("id").loc[found["id"], "probability_login"]
    np.testing.assert_allclose(found["probability_login"], expected, atol=1e-5)

    gone = table.set_index("id", drop=False).loc[project.result("assignments")["id"].max()]
    vector = opened(tiny)([gone["note"]])[0].tobytes()
    assert project.files_holding(vector) == {"artifacts"}
    project.cli("forget", "patients", gone["id"])
    assert texts_encoded(project) == 0 and not project.files_holding(vector)

    table.loc[7, "weight"] += 1
    project.write_table(table).cli("run", "serve")
    assert texts_encoded(project) == 10
    (features,) = Path().glob("artifacts/*/features/*.arrow")
    assert len(Embeddings.stored_in(Stored.open(str(features))).hashes) == 1 + 247
    assert project.files_holding(b"zq0") == {"patients.csv", "artifacts"}
    assert "Verified" in project.cli("verify", "risk")

    shutil.rmtree("artifacts")
    assert evenslice.load("served/risk").score(table[3:], table["queue"][3:]) > 0.8


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tokenizer.json": None}, 'lacks "tokenizer.json"'),
        ({"config.json": []}, "do not describe a sentence encoder"),
        ({"modules.json": [{"type": "sentence_transformers.models.Dense"}]}, "a Dense module"),
        ({"1_Pooling/config.json": {"pooling_mode": "max"}}, "has max pooling"),
    ],
)
def test_a_folder_that_cannot_be_used_is_refused_by_its_fault(tmp_path, files, message):
    usable = {"config.json": {"hidden_size": 8}, "model.safetensors": "", "tokenizer.json": {}}
    (tmp_path / "1_Pooling").mkdir()
    for name, content in (usable | files).items():
        if content is not None:
            (tmp_path / name).write_text(json.dumps(content))
    with pytest.raises(EvensliceError, match=message):
        find_encoder(str(tmp_path))


def test_an_arm_keeps_the_study_s_encoder_unless_it_says_false(project):
    arms = {"a": {"model": "tally"}, "b": {"model": {"name": "tally", "encoder": False}}}
    settings = validate(project.configure(arms, model={"encoder": "owner/name"}).config)
    study, dataset = settings.studies["s"], settings.datasets["patients"]
    assert [study.model_of(arm, dataset).encoder for arm in study.arms.values()] == [
        "owner/name",
        False,
    ]
    with pytest.raises(EvensliceError, match="not for images"):
        validate(project.configure(source={"images": "photos"}, model={"encoder": "a/b"}).config)
