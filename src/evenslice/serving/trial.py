"""Tries a packed model before it is published, so that no application is the first to load it."""

from pathlib import Path

import numpy as np

from evenslice.errors import EvensliceError, is_out_of_memory
from evenslice.learners.frozen import KnownFeatures
from evenslice.learners.text.embeddings import Embeddings
from evenslice.serving import model_format
from evenslice.serving.model import ServedModel

MOST_ROWS = 16


def try_out(
    content: bytes, inputs: np.ndarray, known: Embeddings | KnownFeatures | None = None
) -> None:
    """Raises unless the file loads, and scores `inputs`: some stored records' rows or pixels.

    `known` holds what its encoder or frozen backbone gave for them in training. That part is then
    not loaded, which would take seconds.
    """
    try:
        # Any code in it is the user's own, and has just been trained.
        model = ServedModel(content, Path(model_format.MODEL_FILE), known)
        rows = inputs[:MOST_ROWS].copy()
        probabilities = model.predict_encoded(rows)[1]
    except Exception as error:  # the user's own code may raise anything
        if is_out_of_memory(error):
            raise
        cause = error if isinstance(error, EvensliceError) else f"{type(error).__name__}: {error}"
        raise EvensliceError(
            f"the new model is not served, because it failed when it was tried: {cause}"
        ) from error
    if not np.isfinite(probabilities).all():
        raise EvensliceError(
            "the new model is not served, because its scores are not finite. Lower the arm's "
            "learning rate."
        )
