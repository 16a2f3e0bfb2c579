"""Python and the SavedModel turn an image by one rule."""

import io
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, PngImagePlugin
from support import frames

from keras_reid import InputError
from keras_reid.data.images import read_image
from keras_reid.exporting.decoding import decode
from keras_reid.layers.frames import load_frames

SIZE, ORIENTATION = (64, 32), 0x0112
ASCII, SHORT, LONG, RATIONAL = 2, 3, 4, 5
XMP = '<rdf:Description tiff:Orientation="6"/>'
traced = tf.function(lambda x: decode(x, SIZE), input_signature=[tf.TensorSpec([], tf.string)], autograph=False)


def tiff(*entries):
    return (
        b"MM\0*" + struct.pack(">IH", 8, len(entries)) + b"".join(struct.pack(">HHI4s", *e) for e in entries) + bytes(4)
    )


def saved(format, **options):
    Image.fromarray(frames(1)[0]).save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def jpeg(*segments):
    heads = b"".join(struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data for marker, data in segments)
    return saved("JPEG")[:2] + heads + saved("JPEG")[2:]


def exif_jpeg(*entries, before=()):
    return jpeg(*before, (0xE1, b"Exif\0\0" + tiff(*entries)))


def late_png(exif):
    png, padding = saved("PNG"), (b"prVt", b"eXIf" + bytes(200_000))
    chunks = (
        struct.pack(">I", len(d)) + k + d + struct.pack(">I", zlib.crc32(k + d)) for k, d in (padding, (b"eXIf", exif))
    )
    return png[:-12] + b"".join(chunks) + png[-12:]


def png_with_xmp():
    info = PngImagePlugin.PngInfo()
    info.add_itxt("XML:com.adobe.xmp", XMP)
    return saved("PNG", pnginfo=info)


TURNED = (ORIENTATION, SHORT, 1, b"\0\6")
CASES = {
    "long": (lambda: exif_jpeg((ORIENTATION, LONG, 1, b"\0\0\0\6")), True),
    "late chunk": (lambda: late_png(tiff(TURNED)), True),
    "late segment": (lambda: exif_jpeg(TURNED, before=[(0xEB, bytes(60_000))] * 3), True),
    "beside a mistyped tag": (lambda: exif_jpeg((0x010F, SHORT, 1, b"\0\1"), TURNED, (0x011A, ASCII, 3, b"72")), True),
    "as text": (lambda: exif_jpeg((ORIENTATION, ASCII, 2, b"6")), False),
    "as a fraction": (lambda: exif_jpeg((ORIENTATION, RATIONAL, 1, b"\0\6")), False),
    "in a comment": (lambda: jpeg((0xFE, b"Exif\0\0" + tiff(TURNED))), False),
    "broken": (lambda: late_png(b"MM\0"), False),
    "xmp": (lambda: saved("JPEG", xmp=XMP.encode()), False),
    "png xmp": (png_with_xmp, False),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", CASES)
def test_only_an_integer_exif_orientation_turns_an_image(case):
    make, is_turned = CASES[case]
    encoded = make()
    stored = np.asarray(Image.open(io.BytesIO(encoded)))
    np.testing.assert_array_equal(read_image(encoded), np.rot90(stored, -1) if is_turned else stored)
    assert np.abs(traced(encoded).numpy().astype(int) - load_frames([encoded], SIZE)[0]).max() <= 1


@pytest.mark.parametrize("frame", [None, 7, b"", np.zeros((0, 4, 3), np.uint8), Image.new("RGB", (0, 4))])
def test_what_is_no_picture_is_refused(frame):
    with pytest.raises(InputError):
        read_image(frame)
