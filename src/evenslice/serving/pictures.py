"""Takes a caller's images, in any form, to the decoder that training uses."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from evenslice.config.dataset import IMAGE_SUFFIXES
from evenslice.datasets.formats.frames import is_frame
from evenslice.datasets.images.depth import UPPER_BYTES, black_and_white
from evenslice.datasets.images.pixels import Picture, Square, decode_all
from evenslice.errors import EvensliceError, listing

_CHANNELS = {1, 3, 4}
_FILES = (str, os.PathLike, bytes, bytearray, memoryview)
_SHAPES = (
    "An image is (height, width), (height, width, channels) or (channels, height, width), with 1, "
    "3 or 4 channels. Give several as a list, or as an array of four dimensions."
)


def encode_pictures(given: Any, square: Square) -> np.ndarray:
    return decode_all([_as_picture(one) for one in _one_by_one(given)], square)


def _one_by_one(given: Any) -> Iterable[Any]:
    if is_frame(given):
        return _image_column(given)
    if _is_array(given):
        # An array of three dimensions is always one image, or three grey ones would pass for one.
        return given if len(given.shape) == 4 or tuple(given.shape) == (0,) else [given]
    is_one = isinstance(given, (*_FILES, Image.Image, Mapping)) or hasattr(given, "read")
    return [given] if is_one or not isinstance(given, Iterable) else given


def _is_array(given: Any) -> bool:
    """Whether it is an array or a tensor of pixels, and not one of paths or of other arrays."""
    if isinstance(given, np.ndarray):
        return given.dtype.kind in "uifb"
    return hasattr(given, "__dlpack__")


def _image_column(frame: Any) -> list[Any]:
    names = list(getattr(frame, "column_names", frame.columns))
    columns = {name: np.asarray(frame[name], object).tolist() for name in names}
    found = [name for name, cells in columns.items() if all(map(_is_image, cells[:1]))]
    if len(names) == 1 or not len(frame):
        return next(iter(columns.values()), [])
    if len(found) == 1 or "path" in found:
        return columns["path" if "path" in found else found[0]]
    raise EvensliceError(
        f"It is not clear which of the columns {listing(found or names)} holds the images. Give "
        'only that one, as in frame["path"].'
    )


def _is_image(cell: Any) -> bool:
    if isinstance(cell, str):
        return os.path.splitext(cell)[1].lower() in IMAGE_SUFFIXES
    return isinstance(cell, (*_FILES, Image.Image)) or _is_array(cell)


def _as_picture(given: Any) -> Picture:
    if isinstance(given, Image.Image):
        return given
    if isinstance(given, str | os.PathLike):
        return Path(given)
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    if _is_array(given):
        return _from_array(given)
    if hasattr(given, "read"):
        return _content_of(given)
    what = "a missing value" if pd.api.types.is_scalar(given) and pd.isna(given) else None
    raise EvensliceError(
        "An image is a path, bytes, an open file, a Pillow image, an array or a tensor, not "
        f"{what or type(given).__name__}."
    )


def _content_of(file: Any) -> bytes:
    """Read an open file from its start, as Pillow does."""
    try:
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)
        content = file.read()
    except ValueError:  # it is closed, or is being decoded as text
        content = None
    if not isinstance(content, bytes):
        raise EvensliceError('An image file must be open for reading bytes: open(path, "rb").')
    return content


def _from_array(given: Any) -> Image.Image:
    if hasattr(given, "detach"):  # a torch tensor, which may be on a GPU
        given = given.detach().cpu()
        given = given.float() if given.is_floating_point() else given
    pixels = _channels_last(np.asarray(given))
    if pixels.dtype.kind == "f":
        return _from_floats(pixels)
    if pixels.dtype.name not in {"uint8", "uint16", "bool"}:
        raise EvensliceError(
            f"An image's array must be of uint8, of uint16 or of floats from 0 to 1, not of "
            f'{pixels.dtype}. If its values are from 0 to 255, give array.astype("uint8").'
        )
    if pixels.dtype.name == "bool":
        return Image.fromarray(pixels.astype(np.uint8) * 255)
    if pixels.dtype.name == "uint8" or pixels.ndim == 2:
        return Image.fromarray(pixels)
    # As Pillow reads a colour file of 16 bits.
    image = Image.fromarray((pixels >> 8).astype(np.uint8))
    image.info[UPPER_BYTES] = True
    return image


def _channels_last(pixels: np.ndarray) -> np.ndarray:
    """Return (height, width, channels), or (height, width) for a grey image."""
    shape = pixels.shape
    if len(shape) == 2 and pixels.size:
        return pixels
    if len(shape) != 3 or not pixels.size or (shape[0] in _CHANNELS) == (shape[2] in _CHANNELS):
        raise EvensliceError(f"An array of shape {shape} is not clearly one image. {_SHAPES}")
    pixels = pixels if shape[2] in _CHANNELS else np.moveaxis(pixels, 0, 2)
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


def _from_floats(pixels: np.ndarray) -> Image.Image:
    levels = pixels.astype(np.float32) * 255
    if not -0.5 < levels.min() <= levels.max() < 255.5:
        raise EvensliceError(
            f"An image's floats must be from 0 to 1, and these are from {pixels.min():.3g} to "
            f"{pixels.max():.3g}. Give the pixels as they are in the file, not normalised. For "
            "the values of a TIFF of floats, give Image.fromarray(array)."
        )
    rounded = levels.round()
    if pixels.ndim == 3 or np.abs(levels - rounded).max() < 0.1:
        return Image.fromarray(rounded.astype(np.uint8))
    # These never were eight bits, so they may be a scan's, which is read at its own range.
    scan = Image.fromarray(pixels.astype(np.float32))
    if black_and_white(scan) != (0, 1):
        raise EvensliceError(
            "These floats fill little of the range from 0 to 1. If they are a dark photo, give it "
            "as uint8. If they are the values of a TIFF of floats, give Image.fromarray(array)."
        )
    return scan
