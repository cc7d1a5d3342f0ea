"""Invented support tickets, and a tiny sentence encoder with random weights."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

TOPICS = {
    "billing": ["invoice", "refund", "charged", "payment"],
    "login": ["password", "locked", "account", "reset"],
    "parcel": ["delivery", "courier", "tracking", "late"],
}
FILLERS = ["please", "my", "the", "help", "again", "today", "is", "with", "why", "still", "thanks"]
SOURCE = {"table": "patients.csv", "label": "queue", "id": "id"}


def tickets(rows=240, seed=0):
    """Each note ends in a word that no other has."""
    random = np.random.default_rng(seed)
    queues = np.resize(list(TOPICS), rows)
    notes = (
        [*random.choice(FILLERS, random.integers(2, 6)), *random.choice(TOPICS[queue], 3)]
        for queue in queues
    )
    return pd.DataFrame(
        {
            "id": [f"r{number:04d}" for number in range(rows)],
            "note": [f"{' '.join(random.permutation(w))} zq{n:04d}x" for n, w in enumerate(notes)],
            "weight": random.normal(70, 10, rows).round(3),
            "ward": random.choice(["north", "south"], rows),
            "queue": queues,
        }
    )


def write_encoder(folder, most_tokens=40, pooling="mean_tokens"):
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import BertConfig, BertModel

    words = ["[PAD]", "[UNK]", *FILLERS, *(word for words in TOPICS.values() for word in words)]
    sizes = {"hidden_size": 30, "intermediate_size": 64, "max_position_embeddings": most_tokens}
    torch.manual_seed(0)
    config = BertConfig(vocab_size=len(words), num_hidden_layers=1, num_attention_heads=2, **sizes)
    BertModel(config).save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(f"{folder}/tokenizer.json")
    Path(folder, "1_Pooling").mkdir()
    Path(folder, "1_Pooling/config.json").write_text(json.dumps({f"pooling_mode_{pooling}": True}))
    return str(folder)
