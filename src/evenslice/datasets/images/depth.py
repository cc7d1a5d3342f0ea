"""Brings an image of 10 to 32 bits down to eight. Pillow's own conversion would clip it."""

import numpy as np
from PIL import Image, ImageOps

# A few dead or hot pixels must not set the range.
_OUTLYING = 0.001


def eight_bits(opened: Image.Image, encoding: int) -> Image.Image:
    """Turned upright, too. An image's range depends on no other image."""
    is_deep_colour = opened.mode == "RGB" and ";16" in str(getattr(opened, "tile", ""))
    image = ImageOps.exif_transpose(opened)
    if encoding == 1:
        return _by_type(image)
    if is_deep_colour:  # Pillow keeps only the upper byte of each value
        return Image.fromarray(_by_own_range(np.asarray(image, np.float32) * 256))
    if image.mode.startswith("I") or image.mode == "F":
        return Image.fromarray(_by_own_range(np.asarray(image, np.float32)))
    return image


def _by_own_range(values: np.ndarray) -> np.ndarray:
    """White is the next power of two, so that brightness can still be compared between images.

    Values that are negative, or fill little of that range, are stretched over all of it.
    """
    finite = values[np.isfinite(values)]
    if len(finite) == 0:
        return np.zeros(values.shape, np.uint8)
    low, high = np.quantile(finite, [_OUTLYING, 1 - _OUTLYING], method="nearest").tolist()
    if low == high:
        low, high = float(finite.min()), float(finite.max())
    black, white = 0.0, 2.0 ** np.ceil(np.log2(high)) if high > 0 else 1.0
    if low < high and (low < 0 or high - low < white / 8):
        black, white = low, high
    scaled = (values - np.float32(black)) / np.float32(white - black) * 256
    return np.nan_to_num(scaled).clip(0, 255).astype(np.uint8)


def _by_type(image: Image.Image) -> Image.Image:
    """What the models of encoding 1 were trained on."""
    if image.mode.startswith("I"):
        return Image.fromarray((np.asarray(image).clip(0, 65_535) >> 8).astype(np.uint8))
    if image.mode == "F" and np.asarray(image).max() <= 1:
        return image.point(lambda value: value * 255)
    return image
