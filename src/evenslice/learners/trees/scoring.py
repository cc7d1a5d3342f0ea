"""Score rows with stored trees."""

import numpy as np

from evenslice.learners.interface import Layout
from evenslice.learners.trees.library import Forest
from evenslice.learners.trees.texts import columns_a_text, in_batches, text_columns
from evenslice.learners.trees.vocabulary import number_categories

# A class that the shard never saw gets the row's lowest logit minus this. It is finite, so that
# averaging the shards' logits still works.
ABSENT_GAP = 20.0


class Scorer:
    def __init__(
        self, arrays: dict[str, np.ndarray], threads: int = 1, texts: Layout | None = None
    ) -> None:
        """`texts` is the rows' layout, if they have any."""
        self.texts = texts
        self.numbers, self.classes = int(arrays["numbers"][0]), int(arrays["classes"][0])
        self.vocabulary, self.present = arrays["vocabulary"], arrays["present"]
        self.base, self.threads, self.booster = arrays["base"], threads, None
        # Trees of an earlier release have no typical values.
        self.typical = arrays.get("typical", np.nan)
        if len(arrays["trees"]):
            self.booster = Forest(arrays["trees"].tobytes().decode())

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """As (records, classes)."""
        if self.texts:
            return np.concatenate(list(map(self._logits, in_batches(rows))))
        return self._logits(rows)

    def _logits(self, rows: np.ndarray) -> np.ndarray:
        seen = np.zeros((len(rows), len(self.present))) + self.base
        if self.booster and len(rows):
            added = self.booster.raw_scores(self._coded(rows), self.threads)
            added = np.reshape(added, (len(rows), -1))
            # With two classes, the trees give only the second one's lead.
            seen[:, -added.shape[1] :] += added
        if len(self.present) == self.classes:
            return seen
        logits = np.repeat(seen.min(1, keepdims=True) - ABSENT_GAP, self.classes, axis=1)
        logits[:, self.present] = seen
        return logits

    def baselines(self) -> np.ndarray:
        """For each class present: its logit before any feature is known."""
        found = self.base.copy()
        if self.booster:
            # They are the same for any row.
            added = self.booster.contributions(np.zeros((1, self.booster.columns)), 1)[0, :, -1]
            found[-len(added) :] += added
        return found

    def contributions(self, rows: np.ndarray) -> np.ndarray:
        """What each feature adds to the baselines, as (records, classes present, features)."""
        if not (layout := self.texts):
            return self._contributions(rows, rows.shape[1])
        # A text's part is the sum of its many columns' parts. Row by row, those fit in memory.
        width = layout.columns + layout.texts * columns_a_text(layout)
        starts = [*range(layout.columns), *range(layout.columns, width, columns_a_text(layout))]
        found = np.zeros((len(rows), len(self.present), len(starts)))
        for at, row in enumerate(rows):
            found[at] = np.add.reduceat(self._contributions(row[None], width)[0], starts, 1)
        return found

    def _contributions(self, rows: np.ndarray, width: int) -> np.ndarray:
        found = np.zeros((len(rows), len(self.present), width))
        if self.booster and len(rows):
            added = self.booster.contributions(self._coded(rows), self.threads)[..., :-1]
            found[:, -added.shape[1] :] = added
        return found

    def _coded(self, rows: np.ndarray) -> np.ndarray:
        if layout := self.texts:
            others = self._coded_columns(rows[:, : layout.columns])
            return np.hstack([others, text_columns(rows, layout)])
        return self._coded_columns(rows)

    def _coded_columns(self, rows: np.ndarray) -> np.ndarray:
        coded = number_categories(rows, self.numbers, self.vocabulary)
        if (missing := np.isnan(numbers := coded[:, : self.numbers])).any():
            return np.hstack([np.where(missing, self.typical, numbers), coded[:, self.numbers :]])
        return coded
