"""`evenslice init`: look at the user's data, and write a config that suits it."""

from pathlib import Path
from typing import Any

import pandas as pd

from evenslice.commands.run import PIPELINE
from evenslice.commands.template import FROZEN_BACKBONE, config_text
from evenslice.config.dataset import Dataset
from evenslice.config.loading import validate
from evenslice.datasets import table
from evenslice.datasets.columns import is_missing
from evenslice.datasets.listing import SUFFIXES
from evenslice.datasets.records import Records, build_records, read_source
from evenslice.datasets.roles import Roles, guess_roles, telltales
from evenslice.errors import EvensliceError, listing, suggestion
from evenslice.reporting.terminal import printable
from evenslice.store import files

MOST_CLASSES_SHOWN = 12


def presets() -> dict[str, Path]:
    found = {path.stem: path for path in sorted((PIPELINE / "workflow/presets").glob("*.yaml"))}
    return {"quick": PIPELINE / "config.yaml"} | found


def init(
    configfile: str,
    source: str | None,
    preset: str | None,
    model: str | None,
    given: dict[str, Any],
) -> int:
    """`given` holds the dataset's settings that came as options."""
    if Path(configfile).exists():
        raise EvensliceError(
            f"{configfile} exists, and init never overwrites it. Move it, or give --configfile."
        )
    if bool(source) == bool(preset) or (preset and (given or model)):
        raise EvensliceError(
            "Give init either a table with --label, or a folder of images, or only --preset NAME."
        )
    if source:
        text = _for_data(source, model, given)
    elif preset in presets():
        text = presets()[str(preset)].read_text("utf-8")
    else:
        raise EvensliceError(f'There is no preset "{preset}". {suggestion(str(preset), presets())}')
    files.write_bytes(configfile, text.encode())
    option = "" if configfile == "config.yaml" else f" --configfile {configfile}"
    print(f"Wrote {configfile}. Next: evenslice run{option}")
    return 0


def _dataset(given: dict[str, Any]) -> Dataset:
    config = {"datasets": {"new": given}, "studies": {"new": {"dataset": "new", "arms": {"a": {}}}}}
    try:
        return validate(config).datasets["new"]
    except EvensliceError as error:
        raise EvensliceError(str(error).partition("datasets.new")[2].lstrip(".: ")) from None


def _for_data(source: str, model: str | None, given: dict[str, Any]) -> str:
    if not Path(source).exists():
        raise EvensliceError(f"{source} does not exist.")
    roles = Roles()
    if Path(source).is_dir():
        given = {"images": source} | given
    elif "label" not in given:
        raise EvensliceError("Name the column that holds the class, with --label.")
    else:
        given, roles = _with_roles(source, given)
    if "images" in given:
        given.setdefault("image_size", 128)
    settings = _dataset(given)
    read = read_source(settings, 0, {})
    records, _ = build_records(read, settings, 0)
    lines = _describe_records(source, len(read.rows), records)
    if read.cells is not None:
        types = records.description["types"]
        lines += _describe_columns(read.cells, types, settings, roles)
        lines += [
            f'Warning: "{name}" alone gives the label away. If it is not known at the time of '
            "prediction, add it to ignore."
            for name in telltales(read.cells, types, settings)
        ]
    lines += [f"Note: {note}" for note in records.description["notes"]]
    if settings.images and not model:
        lines.append(f"The model is a head on {FROZEN_BACKBONE}, which the first run downloads.")
    text = config_text(Path(source).resolve().stem, given, roles, model, records)
    print(*map(printable, lines), sep="\n")
    return text


def _with_roles(source: str, given: dict[str, Any]) -> tuple[dict[str, Any], Roles]:
    settings = _dataset({"table": source} | {k: v for k, v in given.items() if k != "image_size"})
    cells = table.read_files(settings, {})[0]
    roles = guess_roles(cells, settings)
    found = {"id": roles.id, "split": roles.split}
    for name in cells:
        suffixes = cells[name][:100].str.lower().str.replace(r".*\.", ".", regex=True)
        if suffixes.isin(SUFFIXES).all() and name not in settings.ignore:
            found = {"path_column": name} | {k: v for k, v in found.items() if v and v != name}
            return {"images": source} | given | found, Roles()
    more = {
        "ignore": [*settings.ignore, *roles.ignore],
        "types": settings.types | dict.fromkeys(roles.codes, "category"),
    }
    return {"table": source} | given | {k: v for k, v in (found | more).items() if v}, roles


def _describe_records(source: str, rows: int, records: Records) -> list[str]:
    splits = records.index["split"].value_counts()
    counts = records.index["label"].value_counts()
    rarest = counts[-MOST_CLASSES_SHOWN:]
    return [
        f"{source}: {rows:,} rows; {', '.join(f'{n:,} for {part}' for part, n in splits.items())}.",
        f"{len(counts):,} classes{', the rarest being' if len(rarest) < len(counts) else ''}: "
        + ", ".join(f"{label} ({size:,})" for label, size in rarest.items()),
    ]


def _describe_columns(
    cells: pd.DataFrame, types: dict[str, str], settings: Dataset, roles: Roles
) -> list[str]:
    lines, width = [], min(max(map(len, cells)), 32)
    for name in cells:
        parts = [r for r in ("label", "id", "subject", "split") if getattr(settings, r) == name]
        parts += [types[name]] if name in types else []
        parts += ["group"] * (name in settings.groups)
        parts += ["because of its leading zeros"] * (name in roles.codes)
        if parts and len(missing := cells[name][is_missing(cells[name], settings)]):
            parts.append(f"{len(missing):,} missing (as {listing(missing.unique())})")
        reason = f" ({roles.ignore[name]})" if name in roles.ignore else ""
        lines.append(f"  {name:{width}}  {', '.join(parts) or f'left out{reason}'}")
    lines += [
        f'"{name}" looks like an id that repeats. If it names a person, set subject: {name}.'
        for name in roles.subjects
    ]
    if not settings.has_ids:
        lines.append("There is no id column. A study runs without one, but `forget` needs one.")
    return lines
