import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from leaf_samples import iou, save, write_leaves
from PIL import Image

from xaicore.audit.result import select
from xaicore.audit.storage import open_audit, save_audit
from xaicore.charts.leaves import report_charts, worst_cases
from xaicore.errors import InputError
from xaicore.vision import heatmaps
from xaicore.vision.dataset import Mask, leaves_from_arrays, load_leaves
from xaicore.vision.demo import DEMO_CLASSES, draw_leaf
from xaicore.vision.explainers import custom_explainer
from xaicore.vision.metrics import CustomMetric
from xaicore.vision.models import load_image_model, wrap_image_model
from xaicore.vision.run import audit_images
from xaicore.vision.single import audit_leaf


@pytest.fixture(scope="module")
def demo():
    return load_leaves("demo-leaves")


@pytest.fixture(scope="module")
def audit(demo):
    return audit_images(demo)


@pytest.fixture(scope="module")
def model():
    """The demo network, allowed to look at files."""
    return replace(load_image_model("demo-cnn"), synthetic=False)


def brown(predict, frame, target):
    return (frame[..., 0].astype(int) - frame[..., 1] > 25) & (frame[..., 2] < 90)


def test_iou_equals_a_recomputation_from_the_stored_maps(demo, audit):
    items = {item.id: item for item in demo.items}
    maps = torch.from_numpy(audit.arrays["demo-cnn/gradcam"])[:, None]
    heats = torch.nn.functional.interpolate(maps, size=128, mode="bilinear")[:, 0].numpy()
    lesions = [demo.mask(items[name]).lesion for name in audit.items.index]
    expected = [iou(h > 0.5, m) if m.any() else np.nan for h, m in zip(heats, lesions, strict=True)]
    np.testing.assert_allclose(audit.series["demo-cnn", "gradcam", "iou"], expected, atol=1e-3)
    summary = select(audit.summary, explainer="gradcam", metric="iou").iloc[0]
    assert (summary["n"], summary["mean"]) == (60, pytest.approx(np.nanmean(expected), abs=1e-4))


def test_figures_rest_on_held_out_photos_and_the_rest_are_listed(demo, audit):
    assert set(audit.items.index) == {item.id for item in demo.items if item.held_out}
    assert audit.tables["left_out"]["reason"].value_counts().to_dict() == {"seen in training": 320}
    everything = audit_images(demo, explainers=["gradcam"], include_seen=True, checks=False)
    assert everything.items["seen"].sum() == 320
    assert everything.findings[0].rule == "seen"


def test_photos_whose_masks_guided_any_model_are_always_left_out(demo):
    plain = load_image_model("demo-cnn")
    seen = {item.id: item.pixel_digest for item in demo.items[:390]}
    guided = replace(plain, name="guided", seen_masks=frozenset(seen.values()))
    found = audit_images(demo, models=[plain, guided], include_seen=True, checks=False)
    assert set(found.scores["item"]) == {item.id for item in demo.items[390:]}


def test_the_shuffle_test_uses_other_photos_masks(audit):
    test = select(audit.tables["specificity"], explainer="gradcam").iloc[0]
    assert test["observed"] == pytest.approx(
        np.nanmean(audit.series["demo-cnn", "gradcam", "iou"]), abs=5e-3
    )
    assert test["shuffled"] < test["observed"]
    same = select(audit.tables["explainer_agreement"], explainer="gradcam", against="hirescam")
    assert same["mean"].item() == pytest.approx(1)  # equal by construction under a pooled head


def test_a_saved_audit_gives_its_charts_and_cases_without_the_photos(audit, tmp_path):
    saved = open_audit(save_audit(audit, tmp_path / "audit"))
    pd.testing.assert_frame_equal(saved.summary, audit.summary)
    assert [chart.title for chart in report_charts(saved)][:2] == [
        "Where the heat falls",
        "Accuracy by hidden region",
    ]
    assert [png[:4] for _, png in worst_cases(saved)] == [b"\x89PNG"] * 4


def test_a_cached_audit_opens_without_torch(audit):
    script = (
        "import sys; from xaicore.vision.run import audit_images; "
        "print(len(audit_images('demo-leaves').items), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [
        "80",
        "False",
    ]


def test_a_killed_run_resumes(demo, monkeypatch):
    explained, explain = [], heatmaps.explain

    def dying(model, frames, *args, **options):
        if len(explained) == 2:
            explained.append(0)
            raise KeyboardInterrupt
        explained.append(len(frames))
        return explain(model, frames, *args, **options)

    monkeypatch.setattr(heatmaps, "explain", dying)
    options = {"explainers": ["gradcam"], "layer": "stage2", "checks": False}
    with pytest.raises(KeyboardInterrupt):
        audit_images(demo, **options)
    assert len(audit_images(demo, **options).items) == sum(explained) == 80


def test_users_own_explainer_and_metric(tmp_path, model):
    lesions = write_leaves(tmp_path)
    area = CustomMetric(lambda heat, lesion: lesion.sum(), higher_is_better=False)
    found = audit_images(
        tmp_path, models=[model], explainers=[custom_explainer(brown)], metrics={"area": area}
    )
    assert found.series["demo-cnn", "brown", "iou"].min() > 0.85
    assert list(found.series["demo-cnn", "brown", "area"]) == [m.sum() for m in lesions.values()]
    assert not found.metrics["area"].higher_is_better
    assert {finding.severity for finding in found.findings} <= {"unknown", "note"}


def test_a_mask_is_cropped_like_its_photo(model):
    photo, levels = draw_leaf("Blight", seed=2)
    wide = [np.pad(a, [(0, 0), (64, 64), (0, 0)][: a.ndim], "edge") for a in (photo, levels * 0)]
    wide[1][:, 64:-64] = levels
    wide[1][:, :20] = 2  # cut off by the crop, so it must not count as missed
    cropping = wrap_image_model(
        model.network.module, classes=DEMO_CLASSES, size=128, shortest_side=128
    )
    leaves = leaves_from_arrays({"a": wide[0]}, {"a": Mask(wide[1] == 2)}, {})
    found = audit_images(
        leaves, models=[cropping], explainers=[custom_explainer(brown)], checks=False
    )
    assert found.series[cropping.name, "brown", "iou"][0] == iou(brown(None, photo, 0), levels == 2)


def test_no_lesion_too_small_and_no_mask_are_told_apart(tmp_path, model):
    write_leaves(tmp_path, count=4)
    speck = np.zeros((1024, 1024), np.uint8)
    save(tmp_path / "masks" / "0.png", speck)
    speck[0, 0] = 255
    save(tmp_path / "masks" / "1.png", speck)
    (tmp_path / "masks" / "2.png").unlink()
    found = audit_images(tmp_path, models=[model], checks=False)
    assert list(found.items["status"]) == ["no lesion", "too small", "no mask", "scored"]
    assert set(select(found.summary, metric="iou")["n"]) == {1}


def test_a_set_without_masks_still_gets_heatmaps(tmp_path, model):
    for name in ("Rust", "Scab"):
        save(tmp_path / name.lower() / "a.png", draw_leaf(name, seed=500)[0])
    found = audit_images(tmp_path, models=[model])
    assert found.scores.empty
    assert found.tables["predictions"]["correct"].notna().all()
    assert len(found.arrays["demo-cnn/gradcam"]) == 2
    assert report_charts(found) == []


def test_the_synthetic_cnn_never_diagnoses_a_users_photo(tmp_path):
    write_leaves(tmp_path, count=1)
    with pytest.raises(InputError, match="trained on synthetic leaves"):
        audit_leaf(tmp_path / "images" / "0.png", models=["demo-cnn"])


def test_one_leaf_exports_the_heatmap_behind_its_iou(tmp_path, model):
    (lesion,) = write_leaves(tmp_path, count=1).values()
    found = audit_leaf(tmp_path / "images" / "0.png", tmp_path / "masks" / "0.png", models=[model])
    with Image.open(save_audit(found, tmp_path / "out") / "heatmap-demo-cnn-gradcam.png") as heat:
        expected = iou(np.asarray(heat) > 127, lesion)
    assert found.series["demo-cnn", "gradcam", "iou"][0] == pytest.approx(expected, abs=1e-3)
    assert len(found.tables["top_classes"]) == 3


@pytest.mark.hub
def test_atldsd_gives_the_measured_figures(real_data):
    real_data("atldsd")
    model = load_image_model("atldsd", download=True)
    found = audit_images("atldsd", models=[model], explainers=["gradcam"], checks=False)
    means = found.summary.set_index(["explainer", "metric"])["mean"]
    assert (len(found.items), (found.items["status"] == "scored").sum()) == (340, 257)
    assert means["gradcam", "iou"] == pytest.approx(0.096, abs=0.02)
    assert means["gradcam", "heat-background"] == pytest.approx(0.52, abs=0.06)
    assert means["baseline-centre", "iou"] == pytest.approx(0.059, abs=0.003)
    assert means["baseline-leaf", "iou"] == pytest.approx(0.056, abs=0.003)
    assert found.tables["resolution"]["mean"].item() == pytest.approx(0.267, abs=0.005)
    assert ("background-heat", "alarm") in {(f.rule, f.severity) for f in found.findings}
