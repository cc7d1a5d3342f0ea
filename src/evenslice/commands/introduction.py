"""What `init` prints about the data."""

from evenslice.config.dataset import Dataset
from evenslice.datasets.guessing.roles import Roles
from evenslice.datasets.guessing.telltales import telltales
from evenslice.datasets.records.building import Records
from evenslice.datasets.tables.cells import Cells
from evenslice.errors import listing

MOST_CLASSES_SHOWN = 12
MOST_COLUMNS_SHOWN = 200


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
    cells: Cells, types: dict[str, str], settings: Dataset, roles: Roles
) -> list[str]:
    lines, width = [], min(max(map(len, cells.columns)), 32)
    for position, (name, column) in enumerate(cells.columns.items()):
        parts = [r for r in ("label", "id", "subject", "split") if getattr(settings, r) == name]
        if position >= MOST_COLUMNS_SHOWN and name in types:
            continue
        parts += ["image"] * (bool(settings.images) and name == settings.path_column)
        parts += [types[name]] if name in types else []
        parts += ["group"] * (name in settings.groups)
        parts += ["because of its leading zeros"] * (name in roles.codes and name in types)
        if parts and (missing := int(column.spread(column.missing).sum())):
            spelt = column.texts.filter(column.missing).unique().to_pylist()
            parts.append(f"{missing:,} missing (as {listing(spelt)})")
        reason = f" ({roles.ignore[name]})" if name in roles.ignore else ""
        lines.append(f"  {name:{width}}  {', '.join(parts) or f'left out{reason}'}")
    if hidden := len(cells.columns) - len(lines):
        lines.append(f"  and {hidden:,} more features")
    lines += [
        f'"{name}" looks like an id that repeats. If it names a person, set subject: {name}. '
        "Otherwise one person can be in both training and test."
        for name in roles.subjects
    ]
    if not settings.has_ids:
        lines.append("There is no id column. A study runs without one, but `forget` needs one.")
    return lines + [
        f'Warning: "{name}" alone gives the label away. If it is not known at the time of '
        "prediction, add it to ignore."
        for name in telltales(cells, types, str(settings.label))
    ]
