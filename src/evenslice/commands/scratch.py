"""A first run in a scratch folder, on a copy of the source that lacks the forgotten rows."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path

from evenslice.commands.run import run
from evenslice.config.dataset import Dataset
from evenslice.config.loading import DEFAULT
from evenslice.datasets import pretrained
from evenslice.datasets.clean_copy import copy_without
from evenslice.datasets.reading import inferred
from evenslice.datasets.tables.schema import save_schema
from evenslice.errors import EvensliceError
from evenslice.plan.context import BuildContext
from evenslice.runner.interrupts import on_interrupt
from evenslice.store import files, paths


@contextmanager
def scratch_folder(is_in_project: bool) -> Iterator[Path]:
    """A folder that is removed afterwards: under artifacts/, or else a private temporary one."""
    folder = Path(paths.SCRATCH if is_in_project else tempfile.mkdtemp(prefix="evenslice-verify-"))
    remove = partial(shutil.rmtree, folder.absolute(), ignore_errors=True)
    on_interrupt(remove)
    if is_in_project:
        remove()
    try:
        yield folder.absolute()
    finally:
        remove()


def run_afresh(
    scratch: Path,
    context: BuildContext,
    barred: list[str],
    name: str,
    arms: list[str],
    served: str | None,
    options: list[str],
) -> list[str]:
    """Trains these arms of the study `name` from scratch, and the `served` model if one is named.

    Returns how the schema would differ if it were inferred from the survivors.
    """
    settings = context.settings
    study = settings.studies[name].given()
    study["arms"] = {arm: study["arms"][arm] for arm in arms}
    rehearsal = settings.studies[name].rehearsal
    if rehearsal and rehearsal.file:
        study["rehearsal"]["requests"] = os.path.abspath(rehearsal.file)
    # A rehearsed study is made from its original. Any other needs no rehearsal, unless that is by
    # record, which fixes the sample.
    if not (rehearsed := study.pop("rehearses", None)) and not settings.studies[name].is_by_record:
        study.pop("rehearsal", None)
        for arm in study["arms"].values():
            arm.pop("unlearning", None)
    dataset = study["dataset"]
    schema, folder = context.schemas.get(dataset), scratch / "source"
    copy = copy_without(settings.datasets[dataset], barred, folder, schema)
    for model in (section.get("model", {}) for section in [study, *study["arms"].values()]):
        if model.get("weights"):
            model["weights"] = os.path.abspath(model["weights"])
        if model.get("encoder") and os.path.isdir(model["encoder"]):
            model["encoder"] = os.path.abspath(model["encoder"])
    config = settings.given() | {"datasets": {dataset: copy}, "studies": {rehearsed or name: study}}
    config["serve"] = {served: config["serve"][served]} if served else {}
    files.write_bytes(scratch / DEFAULT, json.dumps(config, ensure_ascii=False).encode())
    pretrained.share_with(str(scratch))
    # The user's own modules and profiles are still to be found from the scratch folder.
    sys.path.insert(0, os.getcwd())
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getcwd(), os.getenv("PYTHONPATH")]))
    options = [os.path.abspath(o) if Path(o, DEFAULT).is_file() else o for o in options]
    print("Training afresh, in a scratch folder.", flush=True)
    # What that run says of its own `served/` would pass for news of the model in service.
    with chdir(scratch), open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        if schema:
            save_schema(dataset, schema := schema.moved_to(Dataset(**copy)))
        run([DEFAULT], ["serve" if served else "train", *options])
        try:
            theirs = schema and inferred(Dataset(**copy), settings.seed, {}, ()).schema
        except EvensliceError:
            return ["they could not be read without it."]
    return schema.differences(theirs) if schema and theirs else []
