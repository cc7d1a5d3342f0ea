"""Brings an image of 10 to 32 bits down to eight. Pillow's own conversion would clip it."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from PIL import Image

# Images are converted in bands of about this many pixels, so that no second copy is ever held.
BAND_PIXELS = 1 << 20
# A few dead or hot pixels must not set the range.
_OUTLYING = 0.001
# Of a colour file of 16 bits, Pillow keeps only the upper byte of each value. This key in the
# image's `info` says that it has done so.
UPPER_BYTES = "evenslice: upper bytes"

Conversion = Callable[[Image.Image], Image.Image]


def to_eight_bits(image: Image.Image, encoding: int) -> Conversion:
    """Return the conversion for every band of this image. It depends on no other image."""
    if encoding == 1:
        return _by_type(image)
    is_deep_colour = image.mode == "RGB" and UPPER_BYTES in image.info
    if is_deep_colour or image.mode.startswith("I") or image.mode == "F":
        return partial(_scaled, *black_and_white(image))
    return _unchanged


def black_and_white(image: Image.Image) -> tuple[float, float]:
    """Choose the values that become black and white.

    White is the next power of two, so that brightness can still be compared between images. Values
    that are negative, or fill little of that range, are stretched over all of it instead.
    """
    count, lowest, highest = _extremes(image)
    if count == 0:
        return 0.0, 1.0
    last = count - 1
    low = float(lowest[round(last * _OUTLYING)])
    high = float(highest[last - round(last * (1 - _OUTLYING))])
    if low == high:
        low, high = float(lowest[0]), float(highest[0])
    white = float(2.0 ** np.ceil(np.log2(high))) if high > 0 else 1.0
    if low < high and (low < 0 or high - low < white / 8):
        return low, high
    return 0.0, white


def _extremes(image: Image.Image) -> tuple[int, np.ndarray, np.ndarray]:
    """Count the finite values, and return the outliers at each end, the outermost first."""
    wanted = int(image.width * image.height * len(image.getbands()) * _OUTLYING) + 2
    count, lowest, negated_highest = 0, np.empty(0, np.float32), np.empty(0, np.float32)
    for values in map(_values, _bands(image)):
        finite = values[np.isfinite(values)]
        count += len(finite)
        lowest = _least(np.concatenate([lowest, finite]), wanted)
        negated_highest = _least(np.concatenate([negated_highest, -finite]), wanted)
    return count, np.sort(lowest), -np.sort(negated_highest)


def _least(values: np.ndarray, count: int) -> np.ndarray:
    return np.partition(values, count)[:count] if len(values) > count else values


def _bands(image: Image.Image) -> Iterator[Image.Image]:
    step = max(BAND_PIXELS // image.width, 1)
    for top in range(0, image.height, step):
        yield image.crop((0, top, image.width, min(top + step, image.height)))


def _values(band: Image.Image) -> np.ndarray:
    values = np.asarray(band, np.float32)
    return values * 256 if band.mode == "RGB" else values


def _scaled(black: float, white: float, band: Image.Image) -> Image.Image:
    scaled = (_values(band) - np.float32(black)) / np.float32(white - black) * 256
    return Image.fromarray(np.nan_to_num(scaled).clip(0, 255).astype(np.uint8))


def _unchanged(band: Image.Image) -> Image.Image:
    return band


def _by_type(image: Image.Image) -> Conversion:
    """Convert as encoding 1 did, for the models that were trained on that."""
    if image.mode.startswith("I"):
        return lambda band: Image.fromarray((np.asarray(band).clip(0, 65_535) >> 8).astype("uint8"))
    if image.mode == "F" and all(_values(band).max() <= 1 for band in _bands(image)):
        return lambda band: band.point(lambda value: value * 255)
    return _unchanged
