"""Imports LightGBM, and calls it in a way that survives a fork."""

import sys
from functools import partial
from types import ModuleType

import numpy as np

from evenslice.errors import EvensliceError
from evenslice.learners import openmp

# With fewer rows, starting threads takes longer than it saves. Their number changes no score.
ROWS_FOR_THREADS = 1_000


def import_lightgbm() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        if "libgomp" not in str(error) and "libomp" not in str(error):
            raise
        remedy = (
            "`brew install libomp`"
            if sys.platform == "darwin"
            else "`apt-get install libgomp1` (or `dnf install libgomp`, `apk add libgomp`)"
        )
        raise EvensliceError(
            f"Trees need the OpenMP library, which this system lacks. Install it with {remedy}."
        ) from None
    return lightgbm


class Forest:
    def __init__(self, text: str) -> None:
        lightgbm = import_lightgbm()
        self._library = lightgbm.basic._LIB
        # Parsing takes no thread count: it uses that of the process's last call to LightGBM.
        self._booster = openmp.in_new_thread(partial(lightgbm.Booster, model_str=text))

    def raw_scores(self, rows: np.ndarray, threads: int) -> np.ndarray:
        threads = threads if len(rows) >= ROWS_FOR_THREADS else 1

        def predict() -> np.ndarray:
            # LightGBM would keep any other count for the whole process. With 0 it asks OpenMP.
            with openmp.limit(self._library, threads):
                return self._booster.predict(rows, raw_score=True, num_threads=0, verbosity=-1)

        return openmp.surviving_forks(threads, predict)
