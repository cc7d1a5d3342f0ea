"""`evenslice init`: look at the user's data, and write a config that suits it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from evenslice.commands.introduction import describe_columns, describe_records, warn_of_telltales
from evenslice.commands.template import FROZEN_BACKBONE, config_text
from evenslice.config.loading import validate_dataset
from evenslice.datasets import progress
from evenslice.datasets.formats.files import unpacked_name
from evenslice.datasets.images.folders import check_layout, guess_subject
from evenslice.datasets.images.listing import list_images
from evenslice.datasets.images.reading import image_id
from evenslice.datasets.proposing.proposal import DatasetOptions, Proposal, propose
from evenslice.datasets.records.building import build_records
from evenslice.datasets.sources.files import holds_parts
from evenslice.datasets.sources.table_formats import DELTA
from evenslice.errors import EvensliceError, printable, suggestion
from evenslice.runner import PIPELINE
from evenslice.store import files
from evenslice.store.locations import is_url, locate


def presets() -> dict[str, Path]:
    found = {path.stem: path for path in sorted((PIPELINE / "workflow/presets").glob("*.yaml"))}
    return {"quick": PIPELINE / "config.yaml"} | found


def init(
    configfile: str,
    source: str | None,
    preset: str | None,
    model: str | None,
    given: DatasetOptions,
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
        with _progress_bar():
            text, lines = _for_data(source, model, given)
        print(*map(printable, lines), sep="\n")
    elif preset in presets():
        text = presets()[str(preset)].read_text("utf-8")
        _write_plug_ins(str(preset))
    else:
        raise EvensliceError(f'There is no preset "{preset}". {suggestion(str(preset), presets())}')
    files.write_bytes(configfile, text.encode())
    option = "" if configfile == "config.yaml" else f" --configfile {configfile}"
    target = " serve" if source and "\nserve:" in text else ""
    print(f"Wrote {configfile}. Next: evenslice run{target}{option}")
    return 0


def _write_plug_ins(preset: str) -> None:
    """A preset that uses plug-ins has them in a Python file of its own name."""
    original = PIPELINE / "workflow/presets" / f"{preset.replace('-', '_')}.py"
    if not original.exists():
        return
    copy = Path(original.name)
    if copy.exists() and copy.read_bytes() != original.read_bytes():
        raise EvensliceError(f"{copy} exists, and init never overwrites it. Move it.")
    files.write_bytes(copy, original.read_bytes())
    print(f"Wrote {copy}, which holds the preset's plug-ins.")


def _for_data(source: str, model: str | None, options: DatasetOptions) -> tuple[str, list[str]]:
    """The config, and the lines to print."""
    is_query = "database" in options
    if not (is_query or is_url(source) or Path(source).exists()):
        raise EvensliceError(
            f"{source} does not exist. "
            "Give the path of a table or of a folder of images. "
            "For a query, add --database."
        )
    if not (is_query or is_url(source)) and _is_folder_of_images(Path(source), options):
        proposal = _for_folder_of_images(source, options)
    elif "label" not in options:
        raise EvensliceError("Name the column that holds the class, with --label.")
    else:
        proposal = propose(source, options)
    if "images" in proposal.given:
        proposal.given.setdefault("image_size", 128)
    settings = validate_dataset({**proposal.given})
    if settings.bins:
        proposal.given["bins"] = settings.bins  # as numbers: an option gives them as text
    read = proposal.source(settings)
    records, inputs = build_records(read, settings, 0)
    if settings.images:
        # So that every damaged image is named now, and not by the first run.
        for start in progress.tracked("Checking images", range(0, len(inputs.content), 256)):
            inputs.load(np.arange(start, min(start + 256, len(inputs.content))))
    lines = describe_records(settings.source, len(read.rows), records)
    if read.table is not None:
        lines += describe_columns(read.table, inputs.types, settings, proposal)
        lines += warn_of_telltales(read.table, inputs, settings)
    notes = [*records.description["notes"], *inputs.remarks]
    lines += proposal.remarks + [f"Note: {note}" for note in notes]
    if settings.images and not model:
        lines.append(f"The model is a head on {FROZEN_BACKBONE}, which the first run downloads.")
    name = options["database"].lower().removesuffix("_url") if is_query else None
    stem = name or unpacked_name(locate(source).absolute()).stem
    return config_text(stem, proposal, model, records), lines


def _is_folder_of_images(path: Path, options: Collection[str]) -> bool:
    if not path.is_dir() or DELTA.is_at(locate(path)):
        return False
    return bool(list_images(path)[0]) or ("label" not in options and not holds_parts(locate(path)))


def _for_folder_of_images(source: str, options: DatasetOptions) -> Proposal:
    ids = [image_id(path, Path(source)) for path in list_images(Path(source))[0]]
    proposal, doubts = Proposal({"images": source, **options}), check_layout(source, ids)
    if "subject" not in options:
        subject, remarks = guess_subject(ids)
        proposal.remarks += [*(f"Warning: {doubt}" for doubt in doubts), *remarks]
        if subject:
            proposal.given["subject"] = subject
    return proposal


@contextmanager
def _progress_bar() -> Iterator[None]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=1)
        with progress.reported_to(
            lambda step, done: bar.update(task, description=escape(step), completed=done)
        ):
            yield
