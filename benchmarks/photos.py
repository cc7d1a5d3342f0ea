"""The peak memory of a process that decodes the largest image of each kind that is allowed."""

import io
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image

from evenslice.datasets.images import opening

TURNED = Image.Exif()
TURNED[0x0112] = 6
# By file name: the mode, and how it is saved.
KINDS = {
    "16-bit.png": ("I;16", {"compress_level": 1}),
    "transparent-turned.png": ("RGBA", {"compress_level": 1, "exif": TURNED}),
    "turned.jpg": ("RGB", {"exif": TURNED}),
    "progressive.jpg": ("RGB", {"progressive": True}),
    "floats.tif": ("F", {}),
    "turned.tif": ("RGB", {"exif": TURNED}),
    "one-strip.tif": ("RGB", {"compression": "tiff_lzw", "strip_size": 2**30}),
    "photo.webp": ("RGBA", {"method": 0}),
    "photo.avif": ("RGBA", {"speed": 10, "subsampling": "4:4:4"}),
    "photo.heic": ("RGBA", {"enc_params": {"preset": "ultrafast"}, "chroma": 444}),
}
DECODE = """
import re, sys
from pathlib import Path
from evenslice.datasets.images.pixels import Square, decode_all
decode_all([Path(sys.argv[1])] * 2, Square(1024, 3))
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


def picture(mode, side):
    ramp = np.arange(side, dtype=np.uint16) // 64
    if mode in {"I;16", "F"}:
        return Image.fromarray(
            (ramp + ramp[:, None]).astype("float32" if mode == "F" else "uint16")
        )
    grey = Image.fromarray(ramp.astype(np.uint8) + ramp.astype(np.uint8)[:, None])
    return Image.merge(mode, [grey] * len(mode))


def longest_side(name, mode, options):
    """Of a square that is just within the limit, by what a small one of its kind would need."""
    small = io.BytesIO()
    small.name = name
    picture(mode, 3_000).save(small, **options)
    bytes_a_pixel = opening.checked_memory(opening.open_image(small.getvalue())) / 9e6
    return math.isqrt(int(0.96 * min(opening.MOST_PIXELS, opening.MOST_BYTES / bytes_a_pixel)))


if __name__ == "__main__":
    pillow_heif.register_heif_opener()
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or KINDS:
            mode, options = KINDS[name]
            side, path = longest_side(name, mode, options), Path(folder, name)
            picture(mode, side).save(path, **options)
            command = [sys.executable, "-W", "ignore", "-c", DECODE, path]
            peak = int(subprocess.check_output(command)) * 1024
            print(f"{name}: {side**2 / 1e6:.0f} million pixels, {peak / 1e6:.0f} MB", flush=True)
            path.unlink()
