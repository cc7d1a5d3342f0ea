"""From image files to square arrays of bytes."""

import os
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL
from PIL import Image, ImageOps

from evenslice.datasets import progress
from evenslice.datasets.images.depth import eight_bits
from evenslice.datasets.problems import all_at_once
from evenslice.datasets.source import Inputs, StoredLayout
from evenslice.datasets.tables.notation import ENCODING
from evenslice.errors import EvensliceError
from evenslice.store import numerics
from evenslice.store.hashing import hash_buffers, mix

MOST_PIXELS = 120_000_000
_CHECKED_AT_ONCE = 256


@dataclass(frozen=True)
class Framing:
    """The share of an image's width that is kept, after it is cut, or squashed, to a square."""

    crop: float = 1.0
    squash: bool = False


WHOLE = Framing()


def file_hashes(paths: Sequence[Path]) -> np.ndarray:
    tracked = progress.tracked("Reading images", paths)
    return hash_buffers(path.read_bytes() if os.path.isfile(path) else b"" for path in tracked)


def file_inputs(
    paths: Sequence[Path],
    hashes: np.ndarray,
    size: int,
    channels: int = 3,
    framing: Framing = WHOLE,
) -> Inputs:
    def load(rows: np.ndarray) -> np.ndarray:
        try:
            return decode_all([paths[row] for row in rows], size, channels, framing)
        except EvensliceError:
            check_images(paths[rows[0] :])
            raise

    content = mix(hashes, size, channels, framing.crop, PIL.__version__, numerics.PIXELS)
    content = mix(content, "squashed") if framing.squash else content
    layout = StoredLayout(kind="image", shape=[size, size, channels], numbers=0)
    return Inputs(layout, "uint8", content, load, is_costly=True)


def check_images(paths: Sequence[Path]) -> None:
    """Name every image that cannot be decoded."""
    errors = []
    for start in progress.tracked("Checking images", range(0, len(paths), _CHECKED_AT_ONCE)):
        decoded = _decode_each(paths[start : start + _CHECKED_AT_ONCE], 8, 1, WHOLE, ENCODING)
        errors += [result for result in decoded if isinstance(result, str)]
    if errors:
        raise all_at_once(errors)


def decode_all(
    paths: Sequence[Path],
    size: int,
    channels: int,
    framing: Framing = WHOLE,
    encoding: int = ENCODING,
) -> np.ndarray:
    decoded = _decode_each(paths, size, channels, framing, encoding)
    if errors := [result for result in decoded if isinstance(result, str)]:
        raise all_at_once(errors)
    return np.stack(decoded)


def _decode_each(
    paths: Sequence[Path], size: int, channels: int, framing: Framing, encoding: int
) -> list[np.ndarray | str]:
    # Pillow releases the interpreter lock while it decodes and scales.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor() as pool:
        return list(pool.map(lambda path: _decode(path, size, channels, framing, encoding), paths))


def _decode(
    path: Path, size: int, channels: int, framing: Framing, encoding: int
) -> np.ndarray | str:
    """The pixels, or what is wrong with the file."""
    too_large = f"{path} has more than {MOST_PIXELS:,} pixels, which is the limit. Scale it down."
    try:
        with Image.open(path) as opened:
            if opened.width * opened.height > MOST_PIXELS:
                return too_large
            opened.draft(None, (2 * size, 2 * size))
            image = _opaque(eight_bits(opened, encoding)).convert("RGB" if channels == 3 else "L")
    except Image.DecompressionBombError:
        return too_large
    except FileNotFoundError:
        return f"{path} does not exist. Restore it, or remove its row."
    except (OSError, SyntaxError, ValueError) as error:
        return f"{path} is a damaged image ({error}). Replace or remove it."
    bleed = (1 - framing.crop) / 2
    if framing.squash and encoding > 1:
        left, top = bleed * image.width, bleed * image.height
        box = left, top, image.width - left, image.height - top
        square = image.resize((size, size), Image.Resampling.BILINEAR, box)
    else:
        square = ImageOps.fit(image, (size, size), Image.Resampling.BILINEAR, bleed=bleed)
    return np.asarray(square).reshape(size, size, channels)


def _opaque(image: Image.Image) -> Image.Image:
    """On white."""
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image
