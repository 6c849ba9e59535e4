import numpy as np
import pytest
from net_samples import noise, random_cnn, red_square, redness, wrapped

from xaicore.vision.checks import SHARES, explainer_checks
from xaicore.vision.dataset import Mask, leaves_from_arrays
from xaicore.vision.demo import draw_leaf
from xaicore.vision.explainers import custom_explainer
from xaicore.vision.hiding import GREY, hidden, hiding_test


def means(checks):
    return checks.groupby(["explainer", "check"])["value"].mean()


def test_a_faithful_explainer_gains_a_contrary_one_loses_and_an_empty_one_does_neither():
    frames = np.stack([red_square(top, left)[0] for top in (4, 22, 40) for left in (4, 22, 40)])
    others = [
        custom_explainer(lambda p, frame, t: frame[..., 1] > 100, name="contrary"),
        custom_explainer(lambda p, frame, t: np.zeros((2, 2)), name="empty"),
    ]
    checks, curves = explainer_checks(redness(), frames, list("abcdefghi"), ["gradcam", *others])
    found = means(checks)
    for curve in ("deletion", "insertion"):
        assert found["gradcam", curve] > 0.2 and found["contrary", curve] < -0.1
        assert found["empty", curve] == 0
    assert set(found["empty"].index) == {"deletion", "insertion"}
    deletion = curves.query("curve == 'deletion'").groupby("explainer")["probability"]
    areas = deletion.agg(lambda values: np.trapezoid(values, SHARES))
    assert areas["baseline-random"] - areas["gradcam"] == pytest.approx(
        found["gradcam", "deletion"]
    )
    assert deletion.first()["gradcam"] == pytest.approx(redness().predict(frames)[:, 1].mean())


def test_randomisation_exposes_an_explainer_that_ignores_the_model_and_noise_an_unstable_one():
    rng = np.random.default_rng(0)
    planted = [
        custom_explainer(lambda p, frame, t: frame[..., 0], name="blind"),
        custom_explainer(lambda p, frame, t: rng.random((16, 16)), name="erratic"),
    ]
    model = wrapped(random_cnn())
    before = model.predict(noise(8))
    found = means(explainer_checks(model, noise(8), list("abcdefgh"), ["hirescam", *planted])[0])
    assert found["blind", "randomised"] == pytest.approx(1)
    assert abs(found["hirescam", "randomised"]) < 0.3
    assert found["hirescam", "perturbed"] > 0.95 and abs(found["erratic", "perturbed"]) < 0.2
    np.testing.assert_array_equal(model.predict(noise(8)), before)


def test_checks_take_a_sample_and_are_cached():
    model, passes = wrapped(random_cnn()), []
    model.network.module[0].register_forward_hook(lambda *_: passes.append(1))
    arguments = model, noise(6, seed=7), list("abcdef"), ["gradcam"]
    first, _ = explainer_checks(*arguments, most=3)
    passes.clear()
    assert first["item"].nunique() == 3
    assert explainer_checks(*arguments, most=3)[0].equals(first) and not passes


@pytest.mark.parametrize("seed", range(5))
def test_each_control_hides_an_equal_area_elsewhere(seed):
    photo, levels = draw_leaf("Rust", seed=seed)
    lesion, leaf = levels == 2, levels > 0
    versions = hidden(photo, lesion, leaf)
    for frame, region in versions.values():
        np.testing.assert_array_equal(frame[~region], photo[~region])
    for name in ("background", "leaf", "lesions"):
        assert versions[name][1].sum() == versions[f"{name}-control"][1].sum()
    assert (versions["background"][0][~leaf] == GREY).all()
    assert versions["lesions"][1][lesion].all()
    control = versions["lesions-control"][1]
    assert not control[lesion].any() and leaf[control].mean() > 0.5
    assert leaf[versions["leaf-control"][1]].mean() < 0.1


def test_hiding_tells_a_background_shortcut_from_a_lesion_reader():
    frame, square = red_square(22, 22)
    leaf, nothing = np.zeros_like(square), np.zeros_like(square)
    leaf[4:52, 4:52] = True
    on_paper = np.where(leaf[..., None], frame[0, 0], frame[22, 22])
    leaves = leaves_from_arrays(
        {"lesion": frame, "paper": on_paper, "other": frame[::-1], "bare": frame},
        {"lesion": Mask(square, leaf), "paper": Mask(nothing, leaf), "other": Mask(square)},
        {"lesion": "red", "paper": "Red", "other": "unknown to the model"},
    )
    trials = hiding_test(redness(), leaves, leaves.items)
    changed = trials[trials["changed"]].groupby("item")["condition"].agg(set)
    assert {"lesions", "leaf"} <= changed["lesion"]
    assert not {"lesions-control", "background"} & changed["lesion"]
    assert "background" in changed["paper"] and "leaf" not in changed["paper"]
    assert trials[trials["item"] == "paper"]["correct"].notna().all()  # "Red" is the class "red"
    other = trials[trials["item"] == "other"]
    assert list(other["condition"]) == ["none", "lesions", "lesions-control"]
    assert other["correct"].isna().all() and "bare" not in set(trials["item"])
