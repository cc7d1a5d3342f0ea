"""`evenslice predict`: score new records with a served model, or with a study's arm.

With a served model it needs only the libraries that scoring does, so others are imported late.
"""

import codecs
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from evenslice.commands.predictions_file import check_output, write_predictions
from evenslice.commands.predictor import OpenRequestWarning, Predictor, served_predictor
from evenslice.config.loading import DEFAULT, validate_dataset
from evenslice.datasets.tables.seen import DataWarning
from evenslice.errors import EvensliceError, printable
from evenslice.learners.importing import preload_lightgbm
from evenslice.serving.model_format import REQUIREMENTS_FILE
from evenslice.store import paths, privacy
from evenslice.store.locations import is_url, locate

MOST_ERRORS_SHOWN = 5


@dataclass
class Options:
    arm: str | None
    repeat: int
    configfile: str
    sheet: str | None
    encoding: str | None
    trust_code: bool
    database: str | None
    id_column: str | None
    skip_bad: bool


def predict(
    study: str | Path,
    source: str | Path | pd.DataFrame,
    *,
    arm: str | None = None,
    repeat: int = 0,
    configfile: str = DEFAULT,
    sheet: str | None = None,
    encoding: str | None = None,
    trust_code: bool = False,
    database: str | None = None,
    id_column: str | None = None,
    skip_bad: bool = False,
) -> pd.DataFrame:
    """Predict a table, a data frame or a folder of images. Raises `EvensliceError`.

    Without `arm`, `study` is a served model's name or folder. A table may be in a bucket. With
    `database`, the name of an environment variable that holds a URL, `source` is a query.
    Returns one row for each record: `id`, `predicted` and `probability_<class>`, and with
    `skip_bad` also `error`. A served model's version is in `attrs["version"]`. The config is
    optional, and is read only to find the deletion list.
    """
    options = Options(
        arm, repeat, configfile, sheet, encoding, trust_code, database, id_column, skip_bad
    )
    records, predictor = _records(source, options), _predictor(os.fspath(study), options)
    predictions = pd.concat(predictor.predictions(records, skip_bad), ignore_index=True)
    if predictor.version:
        predictions.attrs["version"] = predictor.version
    return predictions


def predict_to_file(name: str, source: str, output: str | None, options: Options) -> None:
    """Holds only one block of records in memory at a time. Without `output`, it prints CSV."""
    if output:
        check_output(locate(output))
    privacy.restrict_new_files(privacy.mask_for([source]))
    count, bad, errors = 0, 0, list[str]()

    def counted(predictor: Predictor) -> Iterator[pd.DataFrame]:
        nonlocal count, bad
        for frame in predictor.predictions(_records(source, options), options.skip_bad):
            own = frame["error"].dropna().tolist() if options.skip_bad else []
            count, bad = count + len(frame) - len(own), bad + len(own)
            errors.extend(own[: MOST_ERRORS_SHOWN - len(errors)])
            yield frame.assign(version=predictor.version) if predictor.version else frame
        if not count:
            raise EvensliceError("\n".join(["No record could be scored.", *errors]))

    with _for_the_terminal():
        predictor = _predictor(name, options)
        write_predictions(counted(predictor), locate(output) if output else None)
    if bad:
        lines = [f'Warning: records not scored: {bad:,}. The column "error" says why.', *errors]
        print(*map(printable, lines), sep="\n  ", file=sys.stderr)
    if output:
        version = f", by version {predictor.version}" if predictor.version else ""
        print(f"Wrote {count:,} predictions to {output}{version}.")


def preload_libraries(name: str) -> None:
    """For the command's own process: import what a served model lists, in the quickest way."""
    for folder in (paths.served(name), name):
        with suppress(OSError):
            if b"\nlightgbm==" in Path(folder, REQUIREMENTS_FILE).read_bytes():
                preload_lightgbm()


@contextmanager
def _for_the_terminal() -> Iterator[None]:
    def show(message: Warning | str, *_: object, **__: object) -> None:
        print(f"Warning: {printable(str(message))}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        warnings.simplefilter("always", OpenRequestWarning)
        warnings.showwarning = show
        try:
            yield
        except ModuleNotFoundError as error:
            raise EvensliceError(
                f"This needs the Python module {error.name}. Install the served folder's "
                "requirements.txt, and if that lacks it, evenslice with all its dependencies."
            ) from None


def _records(source: str | Path | pd.DataFrame, options: Options) -> Path | Any:
    if options.database:
        return validate_dataset({"query": source, "database": options.database, "label": "none"})
    if isinstance(source, str | os.PathLike):
        return locate(str(source)) if is_url(str(source)) else Path(source)
    if isinstance(source, dict | list):
        raise EvensliceError("predict takes a path or a data frame. For dicts, use evenslice.load.")
    return source


def _predictor(name: str, options: Options) -> Predictor:
    if options.configfile != DEFAULT and not Path(options.configfile).exists():
        raise EvensliceError(
            f"There is no {options.configfile} here. "
            "Check --configfile, or name the working folder with --directory."
        )
    if options.arm is None:
        predictor = served_predictor(name, options.configfile, options.trust_code)
    else:
        from evenslice.commands.predict_arm import arm_predictor

        predictor = arm_predictor(name, options.arm, options.repeat, options.configfile)
    given = {
        "sheet": options.sheet,
        "encoding": options.encoding and _codec(options.encoding),
        "id": options.id_column,
    }
    settings = predictor.settings.model_copy(update={k: v for k, v in given.items() if v})
    return replace(predictor, settings=settings, needs_ids=bool(options.id_column))


def _codec(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name
    except LookupError:
        raise EvensliceError(f'There is no encoding "{encoding}". Try utf-8 or cp1252.') from None
