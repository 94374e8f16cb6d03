"""`--input` takes the files that people have."""

import cv2
import halide as hl
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from harness.errors import BadInput
from harness.runs.pictures import read_picture
from harness.runs.requests import build_request
from harness.spec.images import SUPPLY, Supply, image

RGB = np.random.default_rng(1).integers(0, 256, (6, 8, 3), np.uint8)
ORIENTATION = 0x0112
GREY = RGB[..., 0]
DEEP = RGB.astype(np.uint16) * 255 + 3


def filled(path, type, shape):
    token = SUPPLY.set(Supply(build_request(inputs={"": path}).inputs))
    try:
        return np.array(image("src", type, shape).get())
    finally:
        SUPPLY.reset(token)


def planar(picture):
    return picture.transpose(2, 0, 1)


@pytest.mark.parametrize("ending", ["png", "tiff", "bmp"])
def test_rgb_and_grey_arrive_exactly(tmp_path, ending):
    path = tmp_path / f"a b é.{ending}"
    Image.fromarray(RGB).save(path)
    assert (filled(path, hl.UInt(8), (8, 6, 3)) == planar(RGB)).all()
    assert (filled(path, hl.UInt(8), (3, 8, 6)) == RGB).all()
    assert abs(filled(path, hl.Int(32), (8, 6)) - Image.fromarray(RGB).convert("L")).max() <= 1
    Image.fromarray(GREY).save(path)
    assert (filled(path, hl.UInt(16), (8, 6)) == GREY).all()
    np.testing.assert_allclose(filled(path, hl.Float(32), (8, 6, 3)), [GREY / 255] * 3, 1e-6)


def test_alpha_and_palettes(tmp_path):
    path, rgba = tmp_path / "a.png", np.dstack([RGB, GREY])
    Image.fromarray(rgba).save(path)
    assert (filled(path, hl.UInt(8), (8, 6, 4)) == planar(rgba)).all()
    assert (filled(path, hl.UInt(8), (8, 6, 3)) == planar(RGB)).all()
    Image.fromarray(RGB).quantize(64).save(path)
    assert (
        filled(path, hl.UInt(8), (8, 6, 3)) == planar(np.asarray(Image.open(path).convert("RGB")))
    ).all()


def test_sixteen_bits_are_kept_or_scaled_to_the_type(tmp_path):
    path = tmp_path / "a.png"
    cv2.imwrite(str(path), DEEP[..., ::-1])
    assert (filled(path, hl.UInt(16), (8, 6, 3)) == planar(DEEP)).all()
    assert (filled(path, hl.UInt(8), (8, 6, 3)) == planar(DEEP >> 8)).all()


@pytest.mark.parametrize("ending", ["png", "tiff"])
def test_alpha_changes_no_colour_and_grey_keeps_its_alpha(tmp_path, ending):
    path = tmp_path / f"a.{ending}"
    Image.new("RGBA", (2, 2), (200, 100, 50, 128)).save(path)
    assert filled(path, hl.UInt(8), (2, 2, 4))[:, 0, 0].tolist() == [200, 100, 50, 128]
    Image.new("LA", (2, 2), (200, 128)).save(path)
    assert filled(path, hl.UInt(8), (2, 2, 4))[:, 0, 0].tolist() == [200, 200, 200, 128]


@pytest.mark.parametrize("channels", [2, 3, 4])
@pytest.mark.parametrize("layout", ["contig", "separate"])
def test_a_deep_tiff_keeps_its_numbers(tmp_path, channels, layout):
    pixels = np.dstack([DEEP, DEEP[::-1]])[..., :channels]
    stored = np.rot90(pixels)
    tifffile.imwrite(
        tmp_path / "a.tif",
        stored if layout == "contig" else planar(stored),
        photometric="rgb" if channels > 2 else "minisblack",
        planarconfig=layout,
        extrasamples=[] if channels == 3 else ["unassalpha"],
        compression="lzw",
        extratags=[(ORIENTATION, "H", 1, 6)],
    )
    assert np.array_equal(read_picture(tmp_path / "a.tif"), pixels)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("ending", "mode"),
    [("jpg", "RGB"), ("tiff", "L"), ("tiff", "RGBA"), ("png", "RGBA"), ("png", "I;16")],
)
def test_an_exif_orientation_is_applied(tmp_path, ending, mode, orientation):
    picture = (
        Image.fromarray(DEEP[..., 0]) if mode == "I;16" else Image.fromarray(RGB).convert(mode)
    )
    picture.save(tmp_path / f"plain.{ending}")
    picture.getexif()[ORIENTATION] = orientation
    picture.save(tmp_path / f"turned.{ending}", exif=picture.getexif())
    expected = Image.fromarray(read_picture(tmp_path / f"plain.{ending}"))
    expected.getexif()[ORIENTATION] = orientation
    upright = np.asarray(ImageOps.exif_transpose(expected))
    assert np.array_equal(read_picture(tmp_path / f"turned.{ending}"), upright)


def test_a_picture_of_any_size_is_cropped_and_scaled(tmp_path):
    wide = np.zeros((400, 1200), np.uint8)
    wide[:, 400:600] = 200
    Image.fromarray(wide).save(tmp_path / "a.png")
    small = filled(tmp_path / "a.png", hl.UInt(8), (8, 8))
    assert (small[:, 1:3] == 200).all() and (small[:, 5:] == 0).all()


def test_arrays_are_taken_as_they_are_or_refused(tmp_path):
    path, values = tmp_path / "a.npy", np.arange(120.0).reshape(2, 3, 4, 5)
    np.save(path, values)
    assert (filled(path, hl.Int(16), (5, 4, 3, 2)) == values).all()
    with pytest.raises(BadInput, match=r"have the shape \(4, 4\)"):
        filled(path, hl.Int(16), (4, 4))
    np.save(path, GREY)
    with pytest.raises(BadInput, match=r"shape \(6, 8\), and must have the shape \(8, 6\)"):
        filled(path, hl.UInt(8), (6, 8))
    np.save(path, values + 0.5)
    with pytest.raises(BadInput, match="int16 cannot hold"):
        filled(path, hl.Int(16), (5, 4, 3, 2))
    np.save(path, np.arange(48, dtype=np.uint8).reshape(4, 3, 4))
    assert filled(path, hl.Float(32), (4, 3, 4)).ravel().tolist() == list(range(48))
    np.save(path, RGB.astype(np.uint16))
    assert (filled(path, hl.UInt(8), (8, 6, 3)) == planar(RGB)).all()


@pytest.mark.parametrize("name", ["a.png", "a.npy"])
@pytest.mark.parametrize(
    "content", [b"", b"not a picture", b"\x89PNG\r\n\x1a\n", b"II*\0\x08\0\0\0"]
)
def test_unreadable_files_are_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BadInput, match=name):
        filled(tmp_path / name, hl.UInt(8), (4, 4))


def test_the_file_reaches_the_pipeline(viz, tmp_path):
    Image.fromarray(np.full((40, 30), 77, np.uint8)).save(tmp_path / "flat.png")
    assert (
        "Store blur_y.0(3, 3) = 77\n"
        in viz("trace", "blur", "-s", "tiled", "--input", "flat.png").out
    )
    assert (
        "Did you mean 'src'"
        in viz("stats", "blur", "-s", "tiled", "--input", "scr=flat.png", status=2).err
    )
    assert (
        "nothing to fill"
        in viz("stats", "gradient", "-s", "tiled", "--input", "flat.png", status=2).err
    )
