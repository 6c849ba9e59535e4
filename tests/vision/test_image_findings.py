from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from leaf_samples import save

from benchmarks.planted_images import trial
from xaicore.vision.analyses import hiding_summary
from xaicore.vision.demo import draw_leaf
from xaicore.vision.given import score_heatmaps


def findings_for(heat_of, count):
    masks = np.stack([draw_leaf("Blight", seed=seed, size=64)[1] for seed in range(count)])
    audit = score_heatmaps(heat_of(masks).astype(float), masks, lesion=[2], leaf=[1])
    return {finding.rule: finding for finding in audit.findings}


@pytest.mark.parametrize(
    ("label", "count", "severity"), [(0, 30, "alarm"), (2, 30, "good"), (0, 6, "unknown")]
)
def test_background_heat_needs_enough_photos(label, count, severity):
    finding = findings_for(lambda masks: masks == label, count)["background-heat"]
    assert (finding.severity, finding.figure) == (severity, pytest.approx(float(label == 0)))
    assert finding.ci_low <= finding.figure <= finding.ci_high
    assert (finding.table, finding.page) == ("heat", "leaf_audit")


def test_the_average_lesion_is_not_taken_for_this_leafs():
    average = findings_for(lambda masks: np.broadcast_to((masks == 2).mean(0), masks.shape), 30)
    assert average["specific"].severity == "alarm"
    assert findings_for(lambda masks: masks == 2, 30)["specific"].severity == "good"


def test_planted_faults_are_found_and_the_control_is_quiet():
    alarms = trial(seed=100)
    assert "shortcut" in alarms["corner watermark"]
    assert {"specific", "baselines"} <= alarms["random explainer"]
    assert alarms["clean control"] == set()


@pytest.mark.parametrize(("empty", "severity"), [(1, "good"), (35, "unknown"), (60, "unknown")])
def test_empty_maps_are_counted_and_many_withhold_a_sound_background(empty, severity):
    def on_lesion_or_empty(masks):
        return (masks == 2) & (np.arange(len(masks)) >= empty)[:, None, None]

    finding = findings_for(on_lesion_or_empty, 60)["background-heat"]
    assert finding.severity == severity
    assert f"empty on {empty} of 60 leaves with lesions" in finding.text


def test_a_lead_that_one_class_carries_is_pointed_out(tmp_path):
    for seed in range(60):
        lesion = draw_leaf("Blight", seed=seed, size=64)[1] == 2
        name = f"{'Easy' if seed < 40 else 'Hard'}/{seed}.png"
        save(tmp_path / "masks" / name, lesion)
        save(tmp_path / "maps" / name, lesion if seed < 40 else ~lesion)
    audit = score_heatmaps(tmp_path / "maps", tmp_path / "masks")
    findings = {finding.rule: finding for finding in audit.findings}
    assert findings["baselines"].severity == "good"
    assert "on Hard (20 of 60 scored photos)" in findings["weak-classes"].text


def test_all_right_with_the_leaf_hidden_is_not_called_certain():
    items = pd.DataFrame({"label": ["a", "b"] * 10})
    trials = pd.DataFrame({"item": [*range(20)] * 2, "condition": np.repeat(["none", "leaf"], 20)})
    trials = trials.assign(model="m", correct=True, changed=False)
    audit = SimpleNamespace(items=items, groups=np.arange(20), tables={"hiding_trials": trials})
    beyond = hiding_summary(audit).set_index("measure").loc["beyond guessing"]
    wilson_low = 20 / (20 + 1.96**2)
    assert [beyond["mean"], beyond["ci_low"]] == pytest.approx([0.5, wilson_low - 0.5], abs=1e-4)
