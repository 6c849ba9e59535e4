import numpy as np
import pytest
from leaf_samples import save
from PIL import Image, ImageOps

from xaicore import limits
from xaicore.errors import InputError
from xaicore.vision.demo import draw_leaf
from xaicore.vision.photos import pixel_digest, read_photo, turn_upright

PHOTO = draw_leaf("Rust")[0][:96]


@pytest.mark.parametrize("name", ["a.JPG", "a.png", "a.WebP", "a.TIFF", "a.heic", "a.bmp"])
def test_every_format_gives_rgb_not_bgr(tmp_path, name):
    photo = read_photo(
        save(tmp_path / name, PHOTO, quality=95)
        if "TIFF" not in name
        else save(tmp_path / name, PHOTO)
    )
    assert np.abs(photo.astype(int) - PHOTO).mean() < 3


def test_cmyk_grey_deep_and_transparent_photos_keep_their_look(tmp_path):
    cmyk = read_photo(save(tmp_path / "c.jpg", Image.fromarray(PHOTO).convert("CMYK"), quality=95))
    assert np.abs(cmyk.astype(int) - PHOTO).mean() < 3
    grey = PHOTO[..., 1]
    for stored in (grey, grey.astype(np.uint16) * 257):
        assert np.array_equal(read_photo(save(tmp_path / "g.png", stored)), np.dstack([grey] * 3))
    hidden = np.dstack([PHOTO, np.zeros_like(grey)])
    assert (read_photo(save(tmp_path / "t.png", hidden)) == 255).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_matches_pillow(tmp_path, orientation):
    image = Image.fromarray(PHOTO)
    image.getexif()[274] = orientation
    upright = np.asarray(ImageOps.exif_transpose(image))
    assert np.array_equal(
        read_photo(save(tmp_path / "a.png", PHOTO, exif=image.getexif())), upright
    )
    assert np.array_equal(turn_upright(PHOTO[..., 0], orientation), upright[..., 0])


def test_a_photo_is_recognised_by_its_pixels_not_its_bytes(tmp_path):
    png = read_photo(save(tmp_path / "misnamed.jpg", PHOTO, format="PNG"))
    webp = read_photo(save(tmp_path / "a.webp", PHOTO, lossless=True))
    assert pixel_digest(png) == pixel_digest(webp) != pixel_digest(PHOTO.reshape(128, 96, 3))


@pytest.mark.parametrize("kept", [0, 10, 2000])
def test_a_cut_file_is_named(tmp_path, kept):
    path = save(tmp_path / "cut.png", PHOTO)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"cut\.png: the file is damaged"):
        read_photo(path)


def test_too_many_pixels_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 1000)
    with pytest.raises(InputError, match="over the limit of 1,000"):
        read_photo(save(tmp_path / "a.png", PHOTO))
