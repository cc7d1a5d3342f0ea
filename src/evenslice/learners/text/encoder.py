"""A frozen sentence encoder whose vector for a text depends on that text alone.

A batch's shape picks the kernels, and so does the number of threads. So a text's own length decides
the shape of its batch, which is filled up if need be, and every batch runs on a single thread.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import AutoModel
from transformers.utils import logging

from evenslice.datasets import progress
from evenslice.learners import guest
from evenslice.learners.interface import Setup
from evenslice.learners.library_errors import reported_as
from evenslice.learners.text import encoder_files
from evenslice.learners.text.encoder_files import CONFIG, TOKENIZER, WEIGHTS, Files

# The tokens in a batch, by device. A CPU's batch is small, because even one text costs a whole
# batch.
BATCH_TOKENS = {"cpu": 192, "cuda": 12_288}
# A text is padded to the next of these. They divide a batch evenly, and so do the kernels' tiles.
LENGTHS = (8, 12, 16, 24, 32, 48, 64, 96, 192, 256, 384, 512)
TEXTS_AT_ONCE = 8_192


class SentenceEncoder:
    def __init__(self, files: Files, name: str, setup: Setup) -> None:
        self.name, self.setup, self.settings = name, setup, encoder_files.settings_in(files, name)
        with self._explained():
            self._tokenizer = Tokenizer.from_str(files[TOKENIZER].decode())
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(self.settings.most_tokens)
            self._model = guest.build(lambda: _load(files).to(setup.device).eval())
        self._padding = getattr(self._model.config, "pad_token_id", None) or 0

    def __call__(self, texts: Sequence[str]) -> tuple[np.ndarray, int]:
        """Return unit vectors as 16-bit floats, and how many texts had too many tokens."""
        vectors, cut = np.empty((len(texts), self.settings.width), np.float16), 0
        threads = self.setup.threads if self.setup.device == "cpu" else 1
        with self._explained(), ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(texts), TEXTS_AT_ONCE):
                tokens, own_cut = self._tokens(texts[start : start + TEXTS_AT_ONCE])
                batches, done, cut = list(self._batches(tokens)), start, cut + own_cut
                work = [([tokens[row] for row in rows], shape) for rows, shape in batches]
                results = (pool.map if threads > 1 else map)(self._embed, work)
                for (rows, _), found in zip(batches, results, strict=True):
                    vectors[start + rows], done = found, done + len(rows)
                    progress.report("Encoding texts", done / len(texts))
        return vectors, cut

    def _tokens(self, texts: Sequence[str]) -> tuple[list[list[int]], int]:
        cased = (text.lower() for text in texts) if self.settings.lower_case else texts
        encoded = list(map(self._tokenizer.encode, cased))
        tokens = [one.ids or [self._padding] for one in encoded]
        return tokens, sum(bool(one.overflowing) for one in encoded)

    def _batches(self, tokens: list[list[int]]) -> Iterator[tuple[np.ndarray, tuple[int, int]]]:
        """Yield the positions of each batch's texts, and the batch's shape."""
        padded = np.take(LENGTHS, np.searchsorted(LENGTHS, list(map(len, tokens))))
        for length in np.unique(padded).tolist():
            rows = np.flatnonzero(padded == length)
            size = max(BATCH_TOKENS[self.setup.device] // length, 1)
            for start in range(0, len(rows), size):
                yield rows[start : start + size], (size, min(length, self.settings.most_tokens))

    def _embed(self, batch: tuple[list[list[int]], tuple[int, int]]) -> np.ndarray:
        tokens, shape = batch
        ids, mask = np.full(shape, self._padding), np.zeros(shape, np.int64)
        mask[:, 0] = 1  # a row that only fills the batch must attend to something
        for row, own in enumerate(tokens):
            ids[row, : len(own)], mask[row, : len(own)] = own, 1
        states = guest.compute(1, lambda: self._states(ids, mask))
        counts = [len(own) if self.settings.pooling == "mean" else 1 for own in tokens]
        sums = np.array([states[row, :n].sum(0, np.float64) for row, n in enumerate(counts)])
        if not np.isfinite(sums).all():
            raise ValueError("its vectors are not finite")
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)

    @torch.inference_mode()
    def _states(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        given = (torch.from_numpy(array).to(self.setup.device) for array in (ids, mask))
        found = self._model(**dict(zip(["input_ids", "attention_mask"], given, strict=True)))
        return found.last_hidden_state.cpu().numpy()

    def _explained(self) -> AbstractContextManager[None]:
        return reported_as(
            f"model.encoder: {self.name} does not work as a sentence encoder",
            "Check that its files belong together, or choose another.",
        )


def _load(files: Files) -> Any:
    with TemporaryDirectory(prefix="evenslice-") as folder, _quietly():
        for file in (CONFIG, WEIGHTS):
            Path(folder, file).write_bytes(files[file])
        # Fused attention takes another kernel for a batch in which no text happens to be padded.
        model, loading = AutoModel.from_pretrained(
            folder,
            attn_implementation="eager",
            dtype=torch.float32,
            output_loading_info=True,
            trust_remote_code=False,
        )
    # A missing weight would stay random. Only the pooler's do not matter, since it is not used.
    if lacking := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
        raise ValueError(f"{WEIGHTS} lacks {lacking[0]}")
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
