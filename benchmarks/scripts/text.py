"""What a user would write for texts: TF-IDF of words and their pairs, and a linear classifier."""

import pickle
import sys
from pathlib import Path

import pandas as pd


def describe():
    table = pd.read_csv("records.csv")
    print(table.dtypes, table["label"].value_counts())


def train():
    """Without the forgotten ids, so it is also how the script forgets."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import SGDClassifier
    from sklearn.pipeline import make_pipeline

    table = pd.read_csv("records.csv")
    table = table[~table["id"].isin(Path("forgotten.txt").read_text().split())]
    classifier = SGDClassifier("log_loss", alpha=1e-5, random_state=0)
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=2), classifier)
    Path("script.model").write_bytes(pickle.dumps(model.fit(table["text"], table["label"])))


def load():
    model = pickle.loads(Path("script.model").read_bytes())
    return lambda rows: model.predict_proba(rows["text"])


def predict():
    rows = pd.read_csv("new.csv")
    pd.DataFrame(load()(rows), index=rows["id"]).to_csv("script.csv")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
