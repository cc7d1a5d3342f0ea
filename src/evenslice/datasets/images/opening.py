"""Opens an image file, and refuses one that holds several pictures or needs too much memory."""

import io
import os
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from evenslice.datasets.images.depth import UPPER_BYTES

MOST_PIXELS = 120_000_000
LONGEST_SIDE = 65_535
# What decoding may take at one time. With the program itself, that is under 1 GB.
MOST_BYTES = 750_000_000
# The peak while Pillow loads a file, as `benchmarks/photos.py` measures it. A pixel itself takes up
# to four bytes, and the libraries of the later formats hold whole copies beside it.
_BYTES_A_PIXEL = {"PNG": 4, "GIF": 4, "BMP": 4, "PPM": 12, "HEIF": 15, "AVIF": 15, "WEBP": 17}
_BYTES_IN_OTHER_FORMATS = 30
# The further frames of a phone's JPEG are a depth map or a preview, and those of a PSD are layers.
_FIRST_FRAME_IS_ALL = {"MPO", "PSD"}
_HEIF_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"}
_SUBFILE_TYPE, _IS_PREVIEW = 254, 1


class UnusableImage(Exception):
    """Its message continues a sentence that starts with the image's name, and gives a remedy."""


def open_image(file: Path | bytes) -> Image.Image:
    """Open an image, reading only its header. The caller closes it."""
    if isinstance(file, Path) and not os.path.isfile(file):
        raise UnusableImage("does not exist. Restore it, or remove its row or link.")
    try:
        return Image.open(_source(file))
    except Image.DecompressionBombError:
        raise _too_large(MOST_PIXELS) from None
    except Image.UnidentifiedImageError:
        if _start_of(file)[8:12] in _HEIF_BRANDS:
            return _open_heic(file)
        raise UnusableImage(
            "is damaged, or in a format that Pillow cannot read. Save it as JPEG or PNG."
        ) from None


def _source(file: Path | bytes) -> Path | io.BytesIO:
    return io.BytesIO(file) if isinstance(file, bytes) else file


def _start_of(file: Path | bytes) -> bytes:
    if isinstance(file, bytes):
        return file[:12]
    with file.open("rb") as opened:
        return opened.read(12)


def _open_heic(file: Path | bytes) -> Image.Image:
    """Open it without registering the plug-in, which would change Pillow for the application."""
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise UnusableImage(
            "is a HEIC image. Run `pip install pillow-heif`, or save it as JPEG."
        ) from None
    return HeifImageFile(_source(file))


def heic_library_version() -> str | None:
    with suppress(PackageNotFoundError):
        return version("pillow-heif")
    return None


def checked_memory(image: Image.Image) -> int:
    """Return the bytes that loading it takes, or raise `UnusableImage` beyond a limit."""
    if max(image.size) > LONGEST_SIDE:
        raise UnusableImage(f"has a side of over {LONGEST_SIDE:,} pixels. Scale it down.")
    pixels, each = image.width * image.height, _bytes_a_pixel(image)
    if pixels > (limit := min(MOST_PIXELS, int(MOST_BYTES / each))):
        raise _too_large(limit)
    if (pages := _count_pictures(image)) > 1:
        raise UnusableImage(
            f"holds {pages:,} pages or frames, and a record is one picture. Save the one that you "
            "mean, or each of them, as a file of its own."
        )
    return int(pixels * each)


def _too_large(limit: int) -> UnusableImage:
    kind = "" if limit == MOST_PIXELS else " for a file of its kind"
    return UnusableImage(f"has more than {limit:,} pixels, the limit{kind}. Scale it down.")


def _bytes_a_pixel(image: Image.Image) -> float:
    if image.format is None:  # it was made in memory
        return 4
    if image.format in {"JPEG", "MPO"}:
        # A progressive file is held whole, at two bytes a sample, before its first pixel is known.
        return 4 + 2 * _jpeg_samples(image) if image.info.get("progressive") else 4
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return _tiff_bytes_a_pixel(image)
    return _BYTES_A_PIXEL.get(image.format, _BYTES_IN_OTHER_FORMATS)


def _jpeg_samples(image: Image.Image) -> float:
    """Count the samples in a pixel. Colour is often stored more coarsely than brightness."""
    layers = getattr(image, "layer", [])
    densities = [max(across * down, 1) for _, across, down, _ in layers] or [1]
    return sum(densities) / max(densities)


def _tiff_bytes_a_pixel(image: TiffImagePlugin.TiffImageFile) -> float:
    tags, pixels = image.tag_v2, image.width * image.height
    loaded = {"1": 1, "L": 1, "P": 1, "I;16": 2, "I;16B": 2}.get(image.mode, 4)
    if tags.get(ExifTags.Base.Orientation, 1) != 1:  # Pillow turns it into a copy
        loaded *= 2
    if image.info.get("compression") == "raw":
        return loaded
    # libtiff maps the whole file, and unpacks one strip or tile at a time.
    packed = tags.get(TiffImagePlugin.STRIPBYTECOUNTS) or tags.get(TiffImagePlugin.TILEBYTECOUNTS)
    rows = tags.get(TiffImagePlugin.TILELENGTH) or tags.get(TiffImagePlugin.ROWSPERSTRIP)
    stored = max(sum(tags.get(TiffImagePlugin.BITSPERSAMPLE, [8])) / 8, loaded)
    return loaded + sum(packed or []) / pixels + stored * min((rows or pixels) / image.height, 1)


def _count_pictures(image: Image.Image) -> int:
    frames = 1 if image.format in _FIRST_FRAME_IS_ALL else getattr(image, "n_frames", 1)
    if frames == 1 or not isinstance(image, TiffImagePlugin.TiffImageFile):
        return frames
    # Scanners store smaller copies of the picture after it.
    shown, previews = image.tell(), 0
    for frame in range(1, frames):
        image.seek(frame)
        if image.tag_v2.get(_SUBFILE_TYPE, 0) & _IS_PREVIEW:
            previews += 1
    image.seek(shown)
    return frames - previews


def load_pixels(image: Image.Image) -> None:
    if not isinstance(image, ImageFile.ImageFile):
        return
    if image.mode == "RGB" and _has_16_bits(image):
        image.info[UPPER_BYTES] = True
    # Given its name, Pillow maps an unpacked file into memory, and garbles a TIFF that is sideways.
    name, image.filename = image.filename, ""
    try:
        image.load()
    finally:
        image.filename = name


def _has_16_bits(image: ImageFile.ImageFile) -> bool:
    """Whether the file has 16 bits a channel. A loaded image no longer shows that itself."""
    tiles = image.tile
    if not tiles and image.filename and image.format in {"PNG", "TIFF"}:
        with suppress(OSError), Image.open(image.filename) as header:
            tiles = header.tile
    return any(";16" in str(tile.args) for tile in tiles)
