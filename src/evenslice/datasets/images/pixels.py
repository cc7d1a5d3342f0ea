"""The one decoder, for training and prediction: from a picture to a square array of bytes."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from evenslice.datasets import progress
from evenslice.datasets.images import opening
from evenslice.datasets.images.depth import BAND_PIXELS, to_eight_bits
from evenslice.datasets.problems import all_at_once
from evenslice.datasets.source import ENCODING

# A file's path, a file's content, or an image in memory.
Picture = Path | bytes | Image.Image
Box = tuple[float, float, float, float]

_CHECKED_AT_ONCE = 256
_MOST_THREADS = 8
_FILTER = Image.Resampling.BILINEAR
# By EXIF orientation: what turns the image upright.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# The orientations whose upright rows are stored as columns, and those whose top is stored last.
_SIDEWAYS, _TOP_LAST = {5, 6, 7, 8}, {3, 4, 7, 8}


@dataclass(frozen=True)
class Framing:
    """The share of an image's width that is kept, after it is cut, or squashed, to a square."""

    crop: float = 1.0
    squash: bool = False


WHOLE = Framing()
# The built-in datasets that scale to 256 and then crop 224. Waterbirds scales both sides to 256.
FRAMINGS = {"waterbirds": Framing(224 / 256, squash=True), "cub": Framing(224 / 256)}


@dataclass(frozen=True)
class Square:
    """The pixels that a model takes."""

    size: int
    channels: int
    framing: Framing = WHOLE
    encoding: int = ENCODING


def decode_all(pictures: Sequence[Picture], square: Square) -> np.ndarray:
    """Decode to the shape (pictures, size, size, channels). One error names all the bad ones."""
    decoded = decode_each(pictures, square)
    if errors := [result for result in decoded if isinstance(result, str)]:
        raise all_at_once(errors)
    return np.array(decoded, np.uint8).reshape(-1, square.size, square.size, square.channels)


def check_images(paths: Sequence[Path]) -> None:
    """Name every image that cannot be decoded."""
    errors = []
    for start in progress.tracked("Checking images", range(0, len(paths), _CHECKED_AT_ONCE)):
        decoded = decode_each(paths[start : start + _CHECKED_AT_ONCE], Square(8, 1))
        errors += [result for result in decoded if isinstance(result, str)]
    if errors:
        raise all_at_once(errors)


def decode_each(pictures: Sequence[Picture], square: Square) -> list[np.ndarray | str]:
    """Return each picture's pixels, or a message on what is wrong with it."""
    names = [
        str(picture) if isinstance(picture, Path) else f"Image {number}"
        for number, picture in enumerate(pictures, 1)
    ]
    threads = min(len(pictures), os.cpu_count() or 1, _MOST_THREADS)
    decoded: list[np.ndarray | str | None] = [None] * len(pictures)
    # Pillow releases the interpreter lock, but two threads must not load one image of the caller's.
    if threads > 1 and not any(isinstance(picture, Image.Image) for picture in pictures):
        # Only half of the memory is shared out, since each thread's allocator keeps some back.
        in_a_thread = partial(_decode, square, opening.MOST_BYTES // 2 // threads)
        with ThreadPoolExecutor(threads) as pool:
            decoded = list(pool.map(in_a_thread, pictures, names))
    results = []
    for result, picture, name in zip(decoded, pictures, names, strict=True):
        result = _decode(square, opening.MOST_BYTES, picture, name) if result is None else result
        assert result is not None
        results.append(result)
    return results


def _decode(square: Square, memory: int, picture: Picture, name: str) -> np.ndarray | str | None:
    """Return the pixels or a message, or None if it needs more than `memory` bytes."""
    try:
        with (
            nullcontext(picture)
            if isinstance(picture, Image.Image)
            else opening.open_image(picture)
        ) as image:
            if opening.checked_memory(image) > memory:
                return None
            opening.load_pixels(image)
            return _to_square(image, square)
    except opening.UnusableImage as reason:
        return f"{name} {reason}"
    except PermissionError:
        return f"{name} may not be read. Give yourself access to it."
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, RuntimeError) as error:
        return f"{name} is a damaged image ({str(error).strip()}). Replace or remove it."


def _to_square(image: Image.Image, square: Square) -> np.ndarray:
    """Crop and scale an image.

    A JPEG would be quicker to decode at a smaller size, but would then differ from the same picture
    given as an array.
    """
    size, mode = square.size, "RGB" if square.channels == 3 else "L"
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    width, height = image.size[::-1] if orientation in _SIDEWAYS else image.size
    left, top, right, bottom = _kept_box(width, height, square)
    eight_bits = to_eight_bits(image, square.encoding)

    def rows(start: int, end: int) -> Image.Image:
        band = _opaque(eight_bits(_upright_rows(image, orientation, start, end)))
        return band if band.mode == mode else band.convert(mode)

    if width * height <= BAND_PIXELS:
        scaled = rows(0, height).resize((size, size), _FILTER, (left, top, right, bottom))
    else:  # each band is scaled across, and then all of them down
        narrow, step = Image.new(mode, (size, height)), max(BAND_PIXELS // max(width, size), 1)
        for start in range(0, height, step):
            band = rows(start, min(start + step, height))
            across = left, 0, right, band.height
            narrow.paste(band.resize((size, band.height), _FILTER, across), (0, start))
        scaled = narrow.resize((size, size), _FILTER, (0, top, size, bottom))
    return np.asarray(scaled).reshape(size, size, square.channels)


def _kept_box(width: int, height: int, square: Square) -> Box:
    across, down = width * square.framing.crop, height * square.framing.crop
    if not square.framing.squash or square.encoding == 1:
        across = down = min(across, down)
    return (width - across) / 2, (height - down) / 2, (width + across) / 2, (height + down) / 2


def _upright_rows(image: Image.Image, orientation: int, start: int, end: int) -> Image.Image:
    is_sideways = orientation in _SIDEWAYS
    if orientation in _TOP_LAST:
        rows = image.width if is_sideways else image.height
        start, end = rows - end, rows - start
    band = image.crop(
        (start, 0, end, image.height) if is_sideways else (0, start, image.width, end)
    )
    return band.transpose(_TURNS[orientation]) if orientation in _TURNS else band


def _opaque(image: Image.Image) -> Image.Image:
    """Put a transparent image on a white background."""
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image
