import shutil

import numpy as np
import pytest
import shap
from leaf_samples import save

from xaicore.errors import InputError
from xaicore.vision.given import score_heatmaps
from xaicore.vision.regions import LabelChoiceNeeded

MASK = np.zeros((40, 60), np.uint8)
MASK[10:30, 10:30] = 255
HEAT = np.zeros((40, 60))
HEAT[10:30, 20:40] = 1  # 200 pixels shared, of 600


def ious(audit):
    return dict(zip(audit.items.index, audit.series["given", "given", "iou"], strict=True))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a.npy", HEAT * 7 - 2),
        ("a.npy", np.stack([HEAT] * 3)[None]),
        ("a.png", np.uint8(HEAT * 90)),
        ("a.png", np.dstack([np.uint8(HEAT * 255)] * 3)),
        ("a_heatmap.png", np.uint16(HEAT * 60000)),
        ("A.tiff", np.float32(HEAT)),
    ],
)
def test_heatmap_files_of_any_scale_give_the_same_iou(tmp_path, name, values):
    heatmap, mask = tmp_path / "maps" / name, save(tmp_path / "truth" / "a_mask.png", MASK)
    heatmap.parent.mkdir()
    np.save(heatmap, values) if name.endswith("npy") else save(heatmap, values)
    assert ious(score_heatmaps(heatmap, mask)) == {name: pytest.approx(1 / 3)}
    assert ious(score_heatmaps(heatmap.parent, mask.parent)) == {name: pytest.approx(1 / 3)}


def test_folders_pair_by_name_and_list_the_rest(tmp_path):
    for name, heat in {"a": HEAT * 255, "b": MASK, "extra": MASK, "empty": HEAT * 0}.items():
        save(tmp_path / "maps" / f"{name}.png", np.uint8(heat))
    for name in ("empty", "b", "a", "spare"):
        save(tmp_path / "masks" / f"{name}.png", MASK)
    found = score_heatmaps(
        shutil.make_archive(tmp_path / "z", "zip", tmp_path / "maps"), tmp_path / "masks"
    )
    assert ious(found) == pytest.approx({"a.png": 1 / 3, "b.png": 1, "empty.png": 0})
    assert set(found.tables["problems"]["file"]) == {"extra.png", "spare.png"}
    assert "empty-maps" in {finding.rule for finding in found.findings}


def test_arrays_with_several_labels_need_a_choice():
    levels = np.where(MASK, 2, 1)
    levels[:, 30:] = 0
    with pytest.raises(LabelChoiceNeeded):
        score_heatmaps(HEAT, levels)
    found = score_heatmaps(np.stack([HEAT, HEAT]), np.stack([levels, levels]), lesion=[2], leaf=[1])
    assert list(found.series["given", "given", "heat-background"]) == [0.5, 0.5]
    assert found.items["group"].nunique() == 1


@pytest.mark.parametrize(
    ("heat", "cause"),
    [
        (HEAT * np.nan, "finite numbers"),
        (HEAT[:, :20], "aspect ratio"),
        (np.uint8(np.dstack([HEAT * 255, HEAT, HEAT])), "coloured picture"),
    ],
)
def test_unusable_heatmaps_are_explained(heat, cause):
    with pytest.raises(InputError, match=cause):
        score_heatmaps({"a": heat}, {"a": MASK})


def test_a_pickled_array_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(InputError, match=r"a\.npy: not an array of numbers"):
        score_heatmaps(tmp_path / "a.npy", save(tmp_path / "a.png", MASK))


def test_a_shap_explanation_of_one_class():
    explanation = shap.Explanation(np.dstack([HEAT] * 3)[None, ..., None], base_values=np.zeros(1))
    assert ious(score_heatmaps(explanation, MASK[None])) == {"0": pytest.approx(1 / 3)}
