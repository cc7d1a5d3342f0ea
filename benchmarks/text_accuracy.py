"""Balanced accuracy on Banking77's test records, beside two baselines on the same training records.

    python benchmarks/text_accuracy.py [--repeats 3] [--alone 2000] [--folder DIR]

With a folder, the embeddings and models stay there for the next time. `--alone` encodes so many
texts one by one, and counts those whose bits differ from the ones that a batch gave.
"""

import argparse
from contextlib import chdir, nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC
from workspace import Project, workspace

from evenslice.datasets.records.selection import load_records
from evenslice.datasets.records.storage import Stored
from evenslice.learners.interface import Layout, Setup
from evenslice.learners.text.rows import texts_in, vectors_in

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SMOOTHED = {"methods": ["label-smoothing"]}
EVEN = {"shards": 5, "strategy": "even"}
NO_DOWNLOAD = {"mlp": {}, "tally": {"model": "tally"}}
ENCODED = {
    "tally": {"model": "tally"},
    "one model": {},
    "even": EVEN,
    "one model, smoothed": SMOOTHED,
    "even, smoothed": EVEN | SMOOTHED,
}


def arms(project, repeats):
    study = {"dataset": "banking77", "repeats": repeats}
    project.config = {
        "datasets": {"banking77": {"name": "banking77"}},
        "studies": {
            "n-grams": study | {"arms": NO_DOWNLOAD},
            "encoder": study | {"arms": ENCODED, "model": {"encoder": ENCODER}},
        },
    }
    project.save().cli("run", "evaluate")
    for name in project.config["studies"]:
        for arm, error in project.metric("balanced_error", study=name).items():
            yield f"{name}: {arm}", 1 - error


def stored():
    """The records' index, texts and embeddings."""
    (records,) = (load_records(str(path)) for path in Path().glob("artifacts/*/records/*.arrow"))
    (features,) = (Stored.open(str(path)) for path in Path().glob("artifacts/*/features/*.arrow"))
    rows = np.arange(len(records.index))
    texts = texts_in(records.inputs(rows), Layout(**records.description["layout"]))
    embedded = features.inputs(records.stored_at(rows))
    vectors = vectors_in(embedded, Layout(**features.description["layout"]), 0)[:, 0]
    return records.index, np.array(texts, object), vectors


def baselines(index, texts, vectors):
    """Each has its penalty chosen on the validation records."""
    labels = index["label"].astype(str).to_numpy()
    train, validation, test = (
        (index["split"] == split).to_numpy() for split in ("train", "validation", "test")
    )
    tf_idf = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    weighted = tf_idf.fit(texts[train]).transform(texts)
    svms = [LinearSVC(C=c, class_weight="balanced", tol=0.01, random_state=0) for c in (0.3, 1)]
    linear = [LogisticRegression(C=c, class_weight="balanced", max_iter=300) for c in (10, 30, 100)]
    for name, inputs, models in [
        ("TF-IDF and a linear SVM", weighted, svms),
        ("logistic regression on the embeddings", vectors, linear),
    ]:
        fitted = [model.fit(inputs[train], labels[train]) for model in models]
        best = max(fitted, key=lambda model: model.score(inputs[validation], labels[validation]))
        yield name, balanced_accuracy_score(labels[test], best.predict(inputs[test]))


def differing_alone(texts, vectors, count):
    from evenslice.learners.text.encoder import SentenceEncoder
    from evenslice.learners.text.encoder_files import find_encoder, read_files

    encoder = SentenceEncoder(read_files(find_encoder(ENCODER)), ENCODER, Setup())
    chosen = np.random.default_rng(0).permutation(len(texts))[:count]
    return sum((encoder([texts[row]])[0][0] != vectors[row]).any() for row in chosen)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--alone", type=int, default=0)
    parser.add_argument("--folder", type=lambda name: Path(name).absolute())
    given = parser.parse_args()
    place = nullcontext(Project(given.folder)) if given.folder else workspace()
    with place as project, chdir(project.folder):
        found = dict(arms(project, given.repeats))
        index, texts, vectors = stored()
        found |= baselines(index, texts, vectors)
        print(pd.Series(found).map("{:.2%}".format).to_string(), flush=True)
        if given.alone:
            differing = differing_alone(texts, vectors, given.alone)
            print(f"Of {given.alone:,} texts, {differing:,} have other bits alone than in a batch.")
