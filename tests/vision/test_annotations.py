import base64
import json

import numpy as np
import pytest
from leaf_samples import save
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from xaicore.errors import InputError
from xaicore.vision.dataset import load_leaf, load_leaves
from xaicore.vision.demo import draw_leaf
from xaicore.vision.photos import png_bytes
from xaicore.vision.regions import LabelChoiceNeeded

BOX = np.zeros((64, 128), bool)
BOX[8:24, 32:96] = True
CORNERS = [32, 8, 96, 8, 96, 24, 32, 24]


@pytest.fixture
def root(tmp_path):
    save(tmp_path / "images" / "a.png", draw_leaf("Rust")[0][:64])
    return tmp_path


def write_coco(root, *segmentations):
    content = {
        "images": [{"id": 7, "file_name": "C:\\export\\a.png", "height": 64, "width": 128}],
        "categories": [{"id": 1, "name": "spot"}, {"id": 2, "name": "leaf"}],
        "annotations": [
            {"image_id": 7, "category_id": number + 1, "segmentation": segmentation}
            for number, segmentation in enumerate(segmentations)
        ],
    }
    (root / "export.json").write_text(json.dumps(content), encoding="utf-8-sig")


def only_mask(root, **choice):
    leaves = load_leaves(root, **choice)
    return leaves.mask(leaves.items[0])


COMPRESSED = coco_mask.encode(np.asfortranarray(BOX, np.uint8))["counts"].decode()
RUNS = [32 * 64 + 8, *[16, 48] * 63, 16, 40 + 32 * 64]


@pytest.mark.parametrize(
    "segmentation",
    [[CORNERS], {"size": [64, 128], "counts": COMPRESSED}, {"size": [64, 128], "counts": RUNS}],
)
def test_coco_polygons_and_run_lengths(root, segmentation):
    write_coco(root, segmentation)
    assert np.array_equal(only_mask(root).lesion, BOX)
    single = load_leaf(root / "images" / "a.png", root / "export.json")
    assert np.array_equal(single.mask(single.items[0]).lesion, BOX)


def test_a_leaf_outline_does_not_cover_the_lesion_inside_it(root):
    write_coco(root, [CORNERS], [[0, 0, 128, 0, 128, 32, 0, 32]])
    with pytest.raises(LabelChoiceNeeded, match="leaf, spot"):
        only_mask(root)
    mask = only_mask(root, lesion=["Spot"], leaf=["leaf"])
    assert np.array_equal(mask.lesion, BOX)
    assert mask.leaf.mean() == 0.5


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ([], "box but no outline"),
        ([[0, 0, 1e9, 0, 5, 5]], "far outside"),
        ({"size": [64, 128], "counts": [5, 5]}, "does not add up"),
    ],
)
def test_broken_coco_is_explained(root, segmentation, cause):
    write_coco(root, segmentation)
    with pytest.raises(InputError, match=rf"export\.json.*{cause}"):
        only_mask(root)


@pytest.mark.parametrize(
    "shape",
    [
        {"shape_type": "polygon", "points": np.reshape(CORNERS, (4, 2)).tolist()},
        {"shape_type": "rectangle", "points": [[96, 24], [32, 8]]},
        {
            "shape_type": "mask",
            "points": [[32, 8], [95, 23]],
            "mask": base64.b64encode(png_bytes(np.ones((16, 64), np.uint8))).decode(),
        },
    ],
)
def test_labelme(root, shape):
    content = {"imageHeight": 64, "imageWidth": 128, "shapes": [{"label": "spot", **shape}]}
    (root / "images" / "a.json").write_text(json.dumps(content))
    assert np.array_equal(only_mask(root).lesion, BOX)


def test_a_label_typed_with_other_spaces_or_case_still_counts(root):
    halves = {"spot": [[32, 8], [64, 24]], " Spot ": [[64, 8], [96, 24]]}
    shapes = [{"label": n, "shape_type": "rectangle", "points": p} for n, p in halves.items()]
    content = {"imageHeight": 64, "imageWidth": 128, "shapes": shapes}
    (root / "images" / "a.json").write_text(json.dumps(content))
    assert np.array_equal(only_mask(root, lesion=["spot"]).lesion, BOX)


def test_a_label_can_be_chosen_exactly_as_the_file_spells_it(root):
    shapes = [{"label": "leaf  spot", "shape_type": "rectangle", "points": [[32, 8], [96, 24]]}]
    content = {"imageHeight": 64, "imageWidth": 128, "shapes": shapes}
    (root / "images" / "a.json").write_text(json.dumps(content))
    assert np.array_equal(only_mask(root, lesion=["leaf  spot"]).lesion, BOX)


def test_yolo_uses_the_exports_class_names(root):
    (root / "labels").mkdir()
    lines = "1 .25 .125 .75 .125 .75 .375 .25 .375\r\n\r\n0 0 0 1 0 1 .5 0 .5\r\n"
    (root / "labels" / "a.txt").write_text(lines, encoding="utf-8-sig")
    (root / "data.yaml").write_text("names:\n  0: leaf\n  1: spot\n")
    assert np.array_equal(only_mask(root, lesion=["spot"]).lesion, BOX)
    (root / "labels" / "a.txt").write_text("1 .5 .5 .1 .1\n")
    with pytest.raises(InputError, match="boxes, not outlines"):
        only_mask(root)


def test_a_real_export_equals_cocos_own_masks(real_data):
    root = real_data("potato-coco")
    leaves, stock = load_leaves(root), COCO(root / "annotations" / "instances_default.json")
    ids = {f"images/{image['file_name']}": number for number, image in stock.imgs.items()}
    assert (len(leaves.items), leaves.classes, leaves.problems) == (50, ("Early_blight",), ())
    for item in leaves.items:
        expected = np.any([stock.annToMask(one) for one in stock.imgToAnns[ids[item.id]]], axis=0)
        assert np.array_equal(leaves.mask(item).lesion, expected)
