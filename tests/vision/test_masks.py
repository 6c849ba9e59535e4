import cv2
import numpy as np
import pytest
from leaf_samples import PALETTE, iou, palette_image, save
from PIL import Image

from xaicore.errors import InputError
from xaicore.vision.dataset import load_leaf, load_leaves
from xaicore.vision.demo import draw_leaf
from xaicore.vision.regions import LabelChoiceNeeded

PHOTO, LEVELS = (part[:160] for part in draw_leaf("Rust", seed=3, size=224))
LESION = LEVELS == 2
ON = LESION.astype(np.uint8)
COLOURS = np.reshape(PALETTE, (-1, 3)).astype(np.uint8)


def read(folder, mask, name="mask.png", photo=None, choice=None, **options):
    photo = photo or save(folder / "photo.png", PHOTO)
    leaves = load_leaf(photo, save(folder / name, mask, **options), **(choice or {}))
    return leaves.mask(leaves.items[0])


TWO_VALUED = {
    "0/255": ON * 255,
    "0/1": ON,
    "1-bit": Image.fromarray(LESION),
    "16-bit": ON.astype(np.uint16) * 65535,
    "16-bit 0/1": ON.astype(np.uint16),
    "two greys": ON * 200 + 30,
    "palette": palette_image(ON, [0, 0, 0, 128, 0, 0]),
    "palette, white first": palette_image(1 - ON, [255, 255, 255, 0, 0, 0]),
    "red": COLOURS[ON * 2],
    "rgb 0/1": np.dstack([ON] * 3),
    "opaque rgba": np.dstack([ON * 255] * 3 + [np.full_like(ON, 255)]),
    "alpha on black": np.dstack([ON * 0] * 3 + [ON * 255]),
    "alpha on white": np.dstack([np.full_like(ON, 255)] * 3 + [ON * 255]),
    "half-transparent paint": np.dstack([COLOURS[ON * 2], ON * 128]),
    "cut-out": np.dstack([PHOTO, ON * 255]),
    "twice the size": np.kron(ON * 255, np.ones((2, 2), np.uint8)),
}


@pytest.mark.parametrize("kind", TWO_VALUED)
def test_two_valued_masks_need_no_choice(tmp_path, kind):
    mask = read(tmp_path, TWO_VALUED[kind])
    assert np.array_equal(mask.lesion, LESION)
    assert mask.leaf is None


@pytest.mark.parametrize("quality", [40, 75, 95])
@pytest.mark.parametrize(("suffix", "kind"), [("jpg", "0/255"), ("jpg", "red"), ("webp", "0/255")])
def test_lossy_masks_are_split_at_half_their_range(tmp_path, suffix, kind, quality):
    mask = read(tmp_path, TWO_VALUED[kind], f"mask.{suffix}", quality=quality)
    assert iou(mask.lesion, LESION) > 0.95


@pytest.mark.parametrize("sigma", [0.5, 2, 6])
def test_soft_masks_are_split_at_half_their_range(tmp_path, sigma):
    soft = cv2.GaussianBlur(ON * 255, (0, 0), sigma)
    assert np.array_equal(read(tmp_path, soft).lesion, soft > soft.max() / 2)


@pytest.mark.parametrize(
    ("mask", "lesion", "leaf"),
    [
        (palette_image(LEVELS), "2", "1"),
        (palette_image(LEVELS), "#FF0000", "#008000"),
        (LEVELS, 2, 1),
        (LEVELS.astype(np.uint16) * 1000, 2000, 1000),
        (np.uint8([0, 128, 255])[LEVELS], 255, 128),
        (COLOURS[LEVELS], "#ff0000", "#008000"),
        (np.dstack([COLOURS[LEVELS], np.uint8(255) * (LEVELS > 0)]), "#ff0000", "#008000"),
    ],
)
def test_several_labels_are_never_guessed(tmp_path, mask, lesion, leaf):
    with pytest.raises(LabelChoiceNeeded, match="--lesion"):
        read(tmp_path, mask)
    chosen = read(tmp_path, mask, choice={"lesion": [lesion], "leaf": [leaf]})
    assert np.array_equal(chosen.lesion, LESION)
    assert np.array_equal(chosen.leaf, LEVELS > 0)


@pytest.mark.parametrize(
    ("mask", "lesion"), [(COLOURS[LEVELS], "#ff0000"), (np.uint8([0, 128, 255])[LEVELS], "255")]
)
def test_several_labels_survive_jpeg(tmp_path, mask, lesion):
    with pytest.raises(LabelChoiceNeeded):
        read(tmp_path, mask, "mask.jpg")
    assert iou(read(tmp_path, mask, "mask.jpg", choice={"lesion": [lesion]}).lesion, LESION) > 0.9


def test_a_healthy_leafs_outline_is_not_taken_for_a_lesion(tmp_path):
    outline = palette_image((LEVELS > 0).astype(np.uint8))
    with pytest.raises(LabelChoiceNeeded):
        read(tmp_path, outline)
    assert not read(tmp_path, outline, choice={"lesion": ["2"]}).lesion.any()
    assert not read(tmp_path, outline, choice={"leaf": ["1"]}).lesion.any()


def test_an_inverted_mask_is_asked_about(tmp_path):
    with pytest.raises(LabelChoiceNeeded):
        read(tmp_path, 255 - ON * 255)
    assert np.array_equal(read(tmp_path, 255 - ON * 255, choice={"lesion": [0]}).lesion, LESION)


def test_one_choice_holds_across_a_folder(tmp_path):
    for name in ("Healthy", "Rust"):
        photo, levels = draw_leaf(name)
        save(tmp_path / f"{name}.png", photo)
        save(tmp_path / f"{name}_mask.png", levels)
    with pytest.raises(LabelChoiceNeeded):
        load_leaves(tmp_path)
    with pytest.raises(InputError, match="no mask has the label 7"):
        load_leaves(tmp_path, lesion=[7])
    leaves = load_leaves(tmp_path, lesion=[2])
    assert [leaves.mask(item).lesion.any() for item in leaves.items] == [False, True]


def test_resizing_never_blends_labels(tmp_path):
    # Smoothing between 0 and 2 would invent a rim of 1s.
    small = np.zeros((40, 56), np.uint8)
    small[10:20, 10:20], small[30:35, 30:35] = 2, 1
    lesion = read(tmp_path, small, choice={"lesion": [1]}).lesion
    assert np.array_equal(lesion, np.kron(small == 1, np.ones((4, 4), bool)))


@pytest.mark.parametrize("mask_is", ["upright", "as stored", "as stored, with the tag"])
def test_a_rotated_photo_meets_its_mask(tmp_path, mask_is):
    exif = Image.Exif()
    exif[274] = 6
    photo = save(tmp_path / "phone.jpg", np.rot90(PHOTO), exif=exif)
    stored = ON * 255 if mask_is == "upright" else np.rot90(ON * 255)
    options = {"exif": exif} if "tag" in mask_is else {}
    assert np.array_equal(read(tmp_path, stored, photo=photo, **options).lesion, LESION)


def test_wrong_masks_are_explained(tmp_path):
    with pytest.raises(InputError, match=r"mask\.png: the mask is 100 x 160 .* aspect ratio"):
        read(tmp_path, ON[:, :100])
    for name in ("leaf.png", "leaf.jpg"):
        with pytest.raises(InputError, match=r"looks like a photo.* swapped"):
            read(tmp_path, PHOTO, name, photo=save(tmp_path / "mask.png", ON * 255))
    with pytest.raises(InputError, match="Save it as PNG"):
        read(tmp_path, LEVELS * 3, "mask.jpg")
