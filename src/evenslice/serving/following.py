"""`evenslice.load`, whose model takes up each new version in its folder."""

import os
import threading
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from evenslice.errors import StaleModelWarning
from evenslice.serving import model_format
from evenslice.serving.model import ServedModel, load_version

# On a network's file system, a look at the folder can take longer than a prediction.
SECONDS_BETWEEN_LOOKS = 0.1

# One for all models, since loading a model's own code changes `sys.path` for a moment. A fork waits
# for it, so that no child starts with a load half done, or with a lock that nobody will release.
_loading = threading.RLock()
os.register_at_fork(
    before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
)


def load(
    folder: str | Path, trust_code: bool = False, *, follow: bool = True
) -> "FollowingModel | ServedModel":
    """Open a served folder, wherever it lies. Raises `EvensliceError`.

    The model takes up each new version in the folder, unless `follow` is false. One that was made
    with its author's own code runs that code, and needs `trust_code=True`.
    """
    with _loading:
        # Before the file is read, so that a version which arrives meanwhile is noticed.
        status = (
            _status_of(folder) if os.path.isfile(Path(folder, model_format.MODEL_FILE)) else None
        )
        model = load_version(folder, trust_code)
    return FollowingModel(model, trust_code, status) if follow else model


class _FileStatus(NamedTuple):
    inode: int
    size: int
    written: int
    changed: int


def _status_of(folder: str | Path) -> _FileStatus:
    found = os.stat(os.path.join(folder, model_format.MODEL_FILE))
    return _FileStatus(found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


class _State(NamedTuple):
    """What a following model knows. It is replaced as a whole, so reading it needs no lock."""

    model: ServedModel
    # Of the file that was last read. None if it must be read at the next look.
    status: _FileStatus | None
    # Why `model` may not be what the folder holds.
    trouble: str | None = None


class FollowingModel:
    """A model that follows its folder, with the methods of `ServedModel`.

    Each call is answered by one version. It starts no thread: the first call that finds a new
    version loads it, and the others wait.
    """

    def __init__(
        self, model: ServedModel, trust_code: bool, status: _FileStatus | None = None
    ) -> None:
        self._folder, self._trust_code = str(model.folder), trust_code
        self._state, self._next_look = _State(model, status), 0.0

    def current(self) -> ServedModel:
        """The folder's present version, as a model that keeps it, so that several calls agree."""
        if (now := time.monotonic()) >= self._next_look:
            self._look()
            self._next_look = now + SECONDS_BETWEEN_LOOKS
        model, _, trouble = self._state
        if trouble:
            message = (
                f"{self._folder} cannot be followed: {trouble} Version {model.version} goes on "
                "answering, and may hold a record that has been forgotten since."
            )
            warnings.warn(message, StaleModelWarning, stacklevel=3)
        return model

    def _look(self) -> None:
        with suppress(OSError):  # usually nothing has changed, and no other model's load is awaited
            if _status_of(self._folder) == self._state.status:
                return
        with _loading:
            model, known, _ = self._state
            status = None
            try:
                if (status := _status_of(self._folder)) != known:
                    self._state = _State(load_version(self._folder, self._trust_code), status)
            except (OSError, MemoryError) as error:  # which may pass, so the file is tried again
                self._state = _State(model, None, f"{str(error) or 'Out of memory'}.")
            except Exception as error:  # whatever is wrong with a new version, the service goes on
                self._state = _State(model, status, f"{str(error).rstrip('.')}.")

    def predict_proba(self, rows: Any) -> np.ndarray:
        return self.current().predict_proba(rows)

    def predict(self, rows: Any) -> np.ndarray:
        return self.current().predict(rows)

    def score(self, rows: Any, labels: Any, sample_weight: Any = None) -> float:
        return self.current().score(rows, labels, sample_weight)

    def explain(self, rows: Any, label: Any = None) -> pd.DataFrame:
        return self.current().explain(rows, label)

    def is_superseded(self, folder: str | Path | None = None) -> bool | None:
        self._look()
        return self._state.model.is_superseded(folder)

    def fit(self, *given: Any) -> NoReturn:
        self.current().fit(*given)

    @property
    def version(self) -> str:
        return self.current().version

    @property
    def classes_(self) -> np.ndarray:
        return self.current().classes_

    @property
    def threshold_(self) -> float | None:
        return self.current().threshold_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.current().feature_names_in_

    @property
    def n_features_in_(self) -> int:
        return self.current().n_features_in_

    def __reduce__(self) -> tuple[type, tuple[ServedModel, bool]]:
        return FollowingModel, (self.current(), self._trust_code)

    def __repr__(self) -> str:
        return f"<evenslice model {self._state.model.version} following {self._folder}>"

    def __sklearn_tags__(self) -> Any:
        return self._state.model.__sklearn_tags__()
