"""What `init` prints about the data."""

import numpy as np

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.names import Names
from evenslice.datasets.proposing.proposal import Proposal
from evenslice.datasets.proposing.telltales import gives_away
from evenslice.datasets.records.selection import Records
from evenslice.datasets.source import Inputs
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.encoding import encoders_of
from evenslice.datasets.tables.schema import ROLES
from evenslice.errors import listing

MOST_CLASSES_SHOWN = 12
MOST_COLUMNS_SHOWN = 200
MOST_SAMPLED = 10_000


def describe_records(source: str, rows: int, records: Records) -> list[str]:
    splits = records.index["split"].value_counts()
    counts = records.index["label"].value_counts()
    rarest = counts[-MOST_CLASSES_SHOWN:]
    return [
        f"{source}: {rows:,} rows; {', '.join(f'{n:,} for {part}' for part, n in splits.items())}.",
        f"{len(counts):,} classes{', the rarest being' if len(rarest) < len(counts) else ''}: "
        + ", ".join(f"{label} ({size:,})" for label, size in rarest.items()),
    ]


def describe_columns(
    cells: Cells, types: dict[str, str], settings: Dataset, proposal: Proposal
) -> list[str]:
    lines, width = [], min(max(map(len, cells.columns)), 32)
    find, groups = cells.names.find, Names(settings.groups)
    for position, (name, column) in enumerate(cells.columns.items()):
        parts = [r for r in ROLES if find(getattr(settings, r)) == name]
        if position >= MOST_COLUMNS_SHOWN and name in types:
            continue
        if settings.images and name == find(settings.path_column):
            parts.append("image")
        if name in types:
            parts.append(types[name])
        if groups.find(name):
            parts.append("group")
        if parts and (missing := int(column.spread(column.missing).sum())):
            spelt = column.texts.filter(column.missing).unique().to_pylist()
            parts.append(f"{missing:,} missing (as {listing(spelt)})")
        reason = f" ({proposal.left_out[name]})" if name in proposal.left_out else ""
        lines.append(f"  {name:{width}}  {', '.join(parts) or f'left out{reason}'}")
    if hidden := len(cells.columns) - len(lines):
        lines.append(f"  and {hidden:,} more features")
    lines += [
        f'"{name}" looks like an id that repeats. If it names a person, set subject: {name}. '
        "Otherwise one person can be in both training and test."
        for name in proposal.possible_subjects
    ]
    if not settings.has_ids:
        lines.append("There is no id column. A study runs without one, but `forget` needs one.")
    return lines


def warn_of_telltales(cells: Cells, inputs: Inputs, settings: Dataset) -> list[str]:
    label = cells[str(settings.label)]
    rows = np.random.default_rng(0).permutation(np.flatnonzero(label.spread(~label.missing)))
    rows, labelled = rows[:MOST_SAMPLED], label.spread(~label.missing)
    classes = np.unique(label.spread(label.category_hashes, rows), return_inverse=True)[1]
    warnings = []
    for encoder in encoders_of(inputs.described()):
        column = cells[encoder.name]
        if gives_away(column.spread(encoder.all(column, labelled, cells.place), rows), classes):
            warnings.append(
                f'Warning: "{encoder.name}" alone gives the label away. If it is not known at the '
                "time of prediction, add it to ignore."
            )
    return warnings
