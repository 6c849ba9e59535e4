import cv2
import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from xaicore.errors import InputError
from xaicore.vision.demo import draw_leaf
from xaicore.vision.overlap import Overlap, overlap_scores


def case(seed, levels=None):
    mask = draw_leaf("Blight", seed=seed, size=64)[1]
    noise = np.random.default_rng(seed).random((7, 7), np.float32)
    heat = cv2.resize(noise, (64, 64), interpolation=cv2.INTER_CUBIC) + (mask == 2) * np.float32(
        0.2
    )
    heat = (heat - heat.min()) / np.ptp(heat)
    return (np.round(heat * levels) / levels if levels else heat), mask == 2, mask > 0


def test_a_case_worked_by_hand():
    heat = np.array([[1.0, 0.8, 0.6, 0.5], [0.1, 0.0, 0.0, 0.0]])
    lesion = np.array([[0, 1, 0, 1], [0, 0, 0, 0]], bool)
    leaf = np.array([[0, 1, 1, 1], [1, 0, 0, 0]], bool)
    expected = {
        **{"iou": 1 / 4, "dice": 2 / 5, "precision": 1 / 3, "recall": 1 / 2, "highlighted": 3 / 8},
        **{"iou-otsu": 2 / 4, "iou-top": 0, "iou-area": 1 / 3},
        **{"pointing": 0, "ap": 1 / 2, "rank": 1 / 2, "auc": 9 / 12},
        **{"mass": 1.3 / 3, "heat-leaf": 0.7 / 3, "heat-background": 1 / 3},
    }
    assert overlap_scores(heat, lesion, leaf) == pytest.approx(expected)


@pytest.mark.parametrize("levels", [None, 5])
@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_their_definitions_with_and_without_ties(seed, levels):
    heat, lesion, _ = case(seed, levels)
    scores, lit = overlap_scores(heat, lesion, threshold=0.4), heat > 0.4
    assert scores["iou"] == (lit & lesion).sum() / (lit | lesion).sum()
    assert scores["ap"] == pytest.approx(average_precision_score(lesion.ravel(), heat.ravel()))
    assert scores["auc"] == pytest.approx(roc_auc_score(lesion.ravel(), heat.ravel()))


@pytest.mark.parametrize("seed", range(5))
def test_adaptive_thresholds(seed):
    heat, lesion, _ = case(seed)
    overlap = Overlap.of(heat, lesion)
    stock, _ = cv2.threshold(np.uint8(heat * 255), 0, 255, cv2.THRESH_OTSU)
    assert overlap.level("otsu") == pytest.approx(stock / 255, abs=0.01)
    assert (heat > overlap.level("area")).sum() == lesion.sum()
    assert (heat > overlap.level("25%")).mean() == 0.25


def test_scores_equal_quantus():
    quantus = pytest.importorskip("quantus", reason="Quantus is in the benchmark extra")
    heats, lesions, _ = (np.stack(part) for part in zip(*map(case, range(12)), strict=True))
    ours = [overlap_scores(heat, lesion) for heat, lesion in zip(heats, lesions, strict=True)]
    for name, metric in {
        "pointing": quantus.PointingGame,
        "mass": quantus.RelevanceMassAccuracy,
        "rank": quantus.RelevanceRankAccuracy,
        "auc": quantus.AUC,
    }.items():
        theirs = metric(disable_warnings=True).evaluate_batch(a_batch=heats, s_batch=lesions)
        assert [scores[name] for scores in ours] == pytest.approx(np.float64(theirs), abs=1e-6)


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_a_flat_map_scores_chance_not_a_hit(value):
    _, lesion, leaf = case(0)
    scores = overlap_scores(np.full(lesion.shape, value), lesion, leaf)
    assert np.isfinite(list(scores.values())).all()
    assert scores["pointing"] == scores["rank"] == pytest.approx(lesion.mean())
    assert scores["iou"] == pytest.approx(value * lesion.mean())
    assert ("heat-background" in scores) == bool(value)


def test_an_empty_mask_has_no_iou():
    heat, lesion, _ = case(0)
    assert overlap_scores(heat, lesion & False) == {"highlighted": (heat > 0.5).mean()}


@pytest.mark.parametrize("threshold", [1, -0.1, 50, "nan", "100%", "high"])
def test_a_bad_threshold_is_refused(threshold):
    with pytest.raises(InputError, match="is not a threshold"):
        overlap_scores(*case(0), threshold=threshold)
