"""What a user would write for a table: LightGBM, on at most 100,000 rows of each class."""

import sys
from pathlib import Path

PER_CLASS = 100_000


def read(path):
    import pyarrow.dataset

    return pyarrow.dataset.dataset(path, format="csv" if ".csv" in path else "parquet").to_table()


def source():
    return "records.csv" if Path("records.csv").exists() else "records"


def describe():
    table = read(source())
    print(table.schema, table["label"].value_counts())


def train(per_class=PER_CLASS):
    """Without the forgotten ids, so it is also how the script forgets."""
    import lightgbm
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    table = read(source())
    forgotten = pa.array(Path("forgotten.txt").read_text().split(), table["id"].type)
    kept = ~np.asarray(pc.is_in(table["id"], forgotten))
    is_yes = np.asarray(pc.equal(table["label"], "yes"))
    for label in (False, True):
        own = np.flatnonzero(kept & (is_yes == label))
        if len(own) > per_class:
            kept[own] = False
            kept[np.random.default_rng(0).choice(own, per_class, replace=False)] = True
    table = table.drop_columns(["id", "label"]).filter(kept).to_pandas(strings_to_categorical=True)
    model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(table, is_yes[kept])
    model.booster_.save_model("script.model")


def train_on_all():
    train(per_class=sys.maxsize)


def load():
    import lightgbm

    model = lightgbm.Booster(model_file="script.model")

    def score(rows):
        rows = rows.drop(columns="id")
        return model.predict(rows.astype(dict.fromkeys(rows.select_dtypes("str"), "category")))

    return score


def predict():
    rows = read("new.csv").to_pandas()
    rows[["id"]].assign(risk=load()(rows)).to_csv("script.csv", index=False)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
