"""What a user would write for texts with a sentence encoder."""

import sys

import numpy as np
import pandas as pd
from head import load_head, refit
from text import describe  # noqa: F401 (one of this script's jobs)

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def load_encoder():
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER, local_files_only=True)
    model = transformers.AutoModel.from_pretrained(ENCODER, local_files_only=True)

    @torch.inference_mode()
    def encode(texts):
        """As sentence-transformers does it: sorted by length, in batches of 32."""
        order, vectors = np.argsort([len(text) for text in texts]), []
        for start in range(0, len(texts), 32):
            some = [texts[number] for number in order[start : start + 32]]
            batch = tokenizer(some, padding=True, return_tensors="pt")
            mask = batch["attention_mask"][..., None]
            vectors.append((model(**batch)[0] * mask).sum(1) / mask.sum(1))
        return torch.cat(vectors).numpy()[np.argsort(order)]

    return encode


def train():
    table = pd.read_csv("records.csv")
    refit(table["id"], table["label"], lambda: load_encoder()(table["text"].tolist()))


def load():
    encode, head = load_encoder(), load_head()
    return lambda rows: head(encode(rows["text"].tolist()))


def predict():
    rows = pd.read_csv("new.csv")
    pd.DataFrame(load()(rows), index=rows["id"]).to_csv("script.csv")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
