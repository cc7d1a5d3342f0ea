"""From paths, arrays or Pillow images to the pixels that a model was trained on."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from evenslice.config.dataset import Dataset
from evenslice.datasets.records.selection import Learnt
from evenslice.datasets.unlabelled import decode_like_training
from evenslice.errors import EvensliceError


def encode_pictures(given: Any, settings: Dataset, description: Learnt) -> np.ndarray:
    pictures = [_as_file(picture) for picture in ([given] if _is_one(given) else given)]
    if not pictures:
        return np.empty((0, *description["layout"]["shape"]), np.uint8)
    return decode_like_training(pictures, settings, description)


def _is_one(given: Any) -> bool:
    if isinstance(given, np.ndarray) and given.dtype.kind in "uifb":
        return given.ndim == 2 or (given.ndim == 3 and given.shape[-1] in {1, 3, 4})
    return isinstance(given, str | Path | Image.Image)


def _as_file(picture: Any) -> Any:
    """An array goes through an image file too, so that it is scaled and cropped as one is."""
    if isinstance(picture, str | Path):
        return Path(picture)
    if not isinstance(picture, Image.Image):
        pixels = np.asarray(picture)
        if pixels.dtype.kind == "f" and pixels.size and 0 <= pixels.min() <= pixels.max() <= 1:
            pixels = (pixels * 255).round().astype(np.uint8)
        if pixels.dtype.name not in {"uint8", "uint16"} or not _is_one(pixels):
            raise EvensliceError(
                "An image must be a path, or an array of (height, width) or (height, width, "
                "channels), of uint8 or of floats from 0 to 1."
            )
        picture = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    picture.save(file := io.BytesIO(), "TIFF")
    return file
