"""A table as training reads it, and new rows as a model of that reading encodes them."""

from pathlib import Path

import numpy as np

from evenslice.config.dataset import Dataset
from evenslice.datasets.ids.exported import read_request_table
from evenslice.datasets.ids.lists import tidy_ids
from evenslice.datasets.reading import read_source
from evenslice.datasets.tables.seen import seen_in
from evenslice.datasets.unlabelled import read_unlabelled
from evenslice.serving.rows import RowEncoder


class Reading:
    def __init__(self, table, schema=None, forgotten=(), extras=None, **settings):
        self.dataset = Dataset(**{"table": str(table), "label": "stroke", "id": "id"} | settings)
        self.source = read_source(self.dataset, 0, extras or {}, schema)
        kept = ~self.source.listed(forgotten) & (self.source.rows["label"] != "")
        self.rows = self.source.rows[kept].assign(split="train")
        self.inputs = self.source.inputs(self.rows)
        self.schema, self.description = self.inputs.schema, self.inputs.described()
        self.values = self.inputs.load(np.arange(len(self.rows)))
        self.seen = seen_in(self.values, self.rows["subject_hash"].to_numpy(), self.description)
        self.encode = RowEncoder(self.dataset, self.description, self.seen)

    @classmethod
    def of(cls, table, **settings):
        table.to_csv("t.csv", index=False)
        return cls("t.csv", **settings)

    def encode_file(self, path):
        batches = read_unlabelled(Path(path), self.dataset, self.description, self.seen)
        return np.concatenate([batch.inputs for batch in batches])

    def column(self, name):
        return self.values[:, self.encode.columns.index(name)]

    def stored(self):
        """All that becomes a stored row."""
        rows = self.rows.assign(content=self.inputs.content, **self.inputs.columns)
        return rows.to_dict("list"), self.values.tobytes(), self.description, self.inputs.notes


def read_request(path, column):
    """The ids that `forget --from` takes from this file."""
    return tidy_ids(row.id for row in read_request_table(path, column).rows)
