"""Reading images as people save them."""

import io
import os
import struct
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from keras_reid.errors import InputError

Frame = str | os.PathLike[str] | bytes | Image.Image | np.ndarray
SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff")
FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")
MAX_PIXELS = 64_000_000
THUMBNAIL = (48, 112)
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is stricter


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not name.startswith(".")


def read_image(frame: Frame) -> np.ndarray:
    """Return a frame upright, as RGB uint8 [height, width, 3]."""
    if isinstance(frame, np.ndarray):
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
            raise InputError(f"A frame must be RGB uint8 [height, width, 3], not {frame.dtype} {frame.shape}.")
        return frame
    if not isinstance(frame, str | os.PathLike | bytes | Image.Image):
        raise InputError(f"A frame must be a path, bytes, a Pillow image or an array, not {type(frame).__name__}.")
    name = "An image" if isinstance(frame, bytes | Image.Image) else os.fspath(frame)
    try:
        if isinstance(frame, Image.Image):
            return _pixels(frame)
        with Image.open(io.BytesIO(frame) if isinstance(frame, bytes) else frame, formats=FORMATS) as image:
            return _pixels(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        reason = "not JPEG, PNG, BMP, WebP or TIFF" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(f"{name} cannot be read ({reason}). Replace or remove it.") from error


def _pixels(image: Image.Image) -> np.ndarray:
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"{image.width}×{image.height} is over the limit of {MAX_PIXELS:,} pixels")
    if not image.width or not image.height:
        raise ValueError("it has no pixels")
    image.load()  # A PNG's EXIF may follow its pixels.
    if (turn := TURNS.get(_orientation(image))) is not None:
        image = image.transpose(turn)
    if image.mode == "F":
        raise ValueError("floating-point pixels have no fixed range")
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if "transparency" in image.info:
        image = image.convert("RGBA")
    return np.asarray(image.convert("RGB"))


def _orientation(image: Image.Image) -> int:
    """Return the EXIF orientation if it is an integer, and else 1. XMP is not read. The SavedModel does the same."""
    exif = Image.Exif()
    try:
        exif.load(image.info.get("exif", b""))
        value = exif.get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, TypeError, LookupError, struct.error):
        return 1
    return value if isinstance(value, int) else 1


def encode(pixels: Any, format: str = "PNG") -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(np.asarray(pixels)).save(buffer, format, compress_level=1, quality=85)
    return buffer.getvalue()


def thumbnail(frame: Frame) -> Image.Image:
    return Image.fromarray(read_image(frame)).resize(THUMBNAIL)


def contact_sheet(rows: Sequence[Sequence[Frame]]) -> Image.Image:
    width, height = (side + 4 for side in THUMBNAIL)
    sheet = Image.new("RGB", (width * max(map(len, rows)), height * len(rows)), "white")
    for y, row in enumerate(rows):
        for x, frame in enumerate(row):
            sheet.paste(thumbnail(frame), (x * width + 2, y * height + 2))
    return sheet
