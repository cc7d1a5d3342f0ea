"""One decoder, whatever form a photo comes in, and what it refuses."""

import io
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pillow_heif
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps, TiffImagePlugin
from project import ROOT

from evenslice.datasets.images import depth, opening, pixels
from evenslice.datasets.images.pixels import Framing, Square, decode_all
from evenslice.errors import EvensliceError
from evenslice.serving.pictures import encode_pictures

pytestmark = pytest.mark.usefixtures("project")
SQUARE = Square(8, 3)
SIDES = st.integers(5, 90)
FILES = [("jpg", "RGB"), ("jpg", "L"), ("webp", "RGB"), ("tif", "RGB"), ("tif", "I;16")]
FILES += [("png", mode) for mode in ("RGB", "RGBA", "L", "I;16")]


def noise(height=20, width=30, mode="RGB", seed=0):
    random = np.random.default_rng(seed)
    if mode == "I;16":
        return Image.fromarray(random.integers(0, 3_000, (height, width), np.uint16))
    return Image.fromarray(random.integers(0, 256, (height, width, 4), np.uint8)).convert(mode)


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def forms_of(path):
    """The ways in which an application may hold the photo in this file."""
    content = path.read_bytes()
    loaded = Image.open(io.BytesIO(content))
    loaded.load()
    upright = ImageOps.exif_transpose(loaded)
    array = np.array(upright)
    planes = np.moveaxis(np.atleast_3d(array), 2, 0)
    yield from [str(path), content, bytearray(content), io.BytesIO(content), loaded, upright]
    yield from [loaded.copy(), array, planes, array.T.T, planes[None], torch.from_numpy(array)]
    yield from [pd.Series([content]), pd.DataFrame({"photo_id": ["a"], "file": [str(path)]})]
    with Image.open(path) as opened, path.open("rb") as file:
        yield from [opened, opened, file, file]
    if array.dtype == np.uint8:
        yield from [array / 255, (torch.from_numpy(planes) / 255).requires_grad_()]


@settings(max_examples=40)
@given(st.sampled_from(FILES), SIDES, SIDES, st.integers(1, 8), st.sampled_from([1, 3]))
def test_every_form_of_a_photo_gives_the_pixels_of_training(file, height, width, turn, channels):
    path, square = Path(f"photo.{file[0]}"), Square(8, channels)
    noise(height, width, file[1]).save(path, exif=turned(turn))
    expected = decode_all([path], square)
    for form in forms_of(path):
        assert np.array_equal(encode_pictures(form, square), expected), type(form)


@settings(max_examples=40)
@given(SIDES, SIDES, st.integers(1, 8), st.sampled_from([1, 0.875]), st.integers(1, 900))
def test_scaling_in_bands_equals_pillow_s_own(height, width, turn, crop, band):
    noise(height, width).save("photo.png", exif=turned(turn))
    upright = ImageOps.exif_transpose(Image.open("photo.png"))
    expected = ImageOps.fit(upright, (16, 16), Image.Resampling.BILINEAR, bleed=(1 - crop) / 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pixels, "BAND_PIXELS", band)
        (found,) = decode_all([Path("photo.png")], Square(16, 3, Framing(crop)))
    # Pillow scales a tall image down before across, which rounds differently.
    is_tall = upright.height > upright.width
    assert np.abs(found.astype(int) - expected).max() <= (1 if is_tall else 0)


@settings(max_examples=30)
@given(st.integers(0, 1_000), st.integers(1, 5_000))
def test_a_range_found_in_bands_is_that_of_the_whole_image(seed, band):
    values = np.random.default_rng(seed).normal(size=(70, 90)).astype(np.float32)
    values[0, : seed % 50] = np.nan
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(depth, "BAND_PIXELS", band)
        found = depth.black_and_white(Image.fromarray(values))
    assert list(found) == np.nanquantile(values, [0.001, 0.999], method="nearest").tolist()


def test_a_colour_file_of_16_bits_equals_its_array_and_its_loaded_image():
    values = np.random.default_rng(0).integers(0, 4_096, (8, 8, 3), np.uint16)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = [b"IHDR" + struct.pack(">2I5B", 8, 8, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows)]
    packed = (
        struct.pack(">I", len(c) - 4) + c + zlib.crc32(c).to_bytes(4) for c in [*chunks, b"IEND"]
    )
    Path("deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(packed))
    loaded, unloaded = Image.open("deep.png"), Image.open(io.BytesIO(Path("deep.png").read_bytes()))
    loaded.load()
    found = encode_pictures(["deep.png", values, loaded, unloaded, unloaded], SQUARE)
    assert found.max() > 200 and (found == found[0]).all()


def test_the_floats_of_a_scan_give_its_file_s_pixels_or_an_error():
    values = np.random.default_rng(0).random((8, 8), np.float32)
    Image.fromarray(values).save("scan.tif")
    assert np.array_equal(*encode_pictures([values, "scan.tif"], SQUARE))
    with pytest.raises(EvensliceError, match=r"Image\.fromarray"):
        encode_pictures(values / 10, SQUARE)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((5, 20, 30), np.uint8), r"shape \(5, 20, 30\).*\(height, width, channels\)"),
        (np.zeros((3, 20, 3), np.uint8), "not clearly one image"),
        (torch.zeros(600), r"shape \(600,\)"),
        (np.zeros((0, 20), np.uint8), "not clearly one image"),
        (np.zeros((20, 30, 3), int), "not of int64"),
        (torch.full((3, 20, 30), -1.5), "not normalised"),
        (np.full((20, 30), np.nan), "from 0 to 1"),
        ([b"not a photo"], "Image 1 is damaged"),
        ([None], "not a missing value"),
        ({"path": "a.png"}, "not dict"),
        (io.StringIO("text"), '"rb"'),
        (pd.DataFrame({"left": ["a.png"], "right": ["b.png"]}), '"left", "right"'),
    ],
)
def test_what_is_not_clearly_an_image_is_refused(given, message):
    with pytest.raises(EvensliceError, match=message):
        encode_pictures(given, SQUARE)


@pytest.mark.parametrize("name", ["scan.tif", "clip.gif", "clip.png", "clip.webp"])
def test_a_file_of_several_pictures_is_refused(name):
    noise().save(name, save_all=True, append_images=[noise(seed=seed) for seed in range(1, 5)])
    for form in (name, Path(name).read_bytes(), Image.open(name)):
        with pytest.raises(EvensliceError, match="holds 5 pages or frames"):
            encode_pictures(form, SQUARE)


def test_a_preview_or_a_depth_map_is_no_second_picture():
    with TiffImagePlugin.AppendingTiffWriter("scan.tif", new=True) as file:
        for image, kind in [(noise(), 0), (noise(10, 15), 1)]:
            image.save(file, "TIFF", tiffinfo={254: kind})
            file.newFrame()
    noise().save("phone.jpg", "MPO", save_all=True, append_images=[noise(seed=1)])
    noise().save("plain.jpg")
    assert np.array_equal(*encode_pictures(["scan.tif", noise()], SQUARE))
    assert np.array_equal(*encode_pictures(["phone.jpg", "plain.jpg"], SQUARE))


def test_heic_is_read_upright_or_its_library_is_named(monkeypatch):
    photo = Image.linear_gradient("L").resize((64, 96)).convert("RGB")
    sideways = pillow_heif.from_pillow(photo.transpose(Image.Transpose.ROTATE_90))
    sideways.save("photo.HEIC", exif=turned(6).tobytes(), quality=95)
    found = encode_pictures(["photo.HEIC", Path("photo.HEIC").read_bytes(), photo], SQUARE)
    assert np.abs(found.astype(int) - found[2]).max() <= 3
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(EvensliceError, match=r"photo\.HEIC .*pip install pillow-heif"):
        encode_pictures("photo.HEIC", SQUARE)


def test_the_limit_is_lower_where_decoding_takes_more_memory(monkeypatch):
    monkeypatch.setattr(opening, "MOST_BYTES", 4 * 20 * 30)
    for name in ("a.png", "a.jpg", "a.webp"):
        noise().save(name)
    noise().save("progressive.jpg", progressive=True)
    assert len(encode_pictures(["a.png", "a.jpg"], SQUARE)) == 2
    for name in ("a.webp", "progressive.jpg"):
        with pytest.raises(EvensliceError, match=f"{name} has more than .* pixels"):
            encode_pictures(name, SQUARE)


@pytest.mark.slow
def test_the_largest_images_are_decoded_within_a_gigabyte():
    benchmark = ROOT / "benchmarks/photos.py"
    line = subprocess.check_output([sys.executable, benchmark, "16-bit.png"], text=True)
    _, megapixels, _, _, megabytes, _ = line.split()
    assert int(megapixels) >= 115 and int(megabytes) < 1_000
