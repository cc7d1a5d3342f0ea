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
        self.columns: int = self._booster.num_feature()

    def raw_scores(self, rows: np.ndarray, threads: int) -> np.ndarray:
        return self._predict(rows, threads, raw_score=True)

    def contributions(self, rows: np.ndarray, threads: int) -> np.ndarray:
        """SHAP values, as (records, scores, columns + 1). The last is the score's baseline."""
        found = self._predict(rows, threads, pred_contrib=True)
        return found.reshape(len(rows), -1, self.columns + 1)

    def _predict(self, rows: np.ndarray, threads: int, **output: bool) -> np.ndarray:
        threads = threads if len(rows) >= ROWS_FOR_THREADS else 1

        def predict() -> np.ndarray:
            # LightGBM would keep any other count for the whole process. With 0 it asks OpenMP.
            with openmp.limit(self._library, threads):
                return self._booster.predict(rows, num_threads=0, verbosity=-1, **output)

        return openmp.surviving_forks(threads, predict)
