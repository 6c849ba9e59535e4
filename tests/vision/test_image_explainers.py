from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from captum.attr import LayerAttribution, LayerGradCam
from net_samples import UNSCALED, noise, random_cnn, red_square, redness, wrapped
from torch import nn

from xaicore.errors import InputError, NotApplicable
from xaicore.vision.explainers import (
    EXPLAINERS,
    custom_explainer,
    estimate_seconds,
    explain,
    upsample,
)
from xaicore.vision.explainers.superpixels import superpixels

CAMS = ["gradcam", "gradcam-pp", "hirescam", "layercam"]
WITHOUT_ATTENTION = [name for name in EXPLAINERS if name != "rollout"]


def scaled(maps):
    maps = np.maximum(np.asarray(maps), 0)
    return maps / np.maximum(maps.max(axis=(-2, -1), keepdims=True), 1e-30)


@pytest.mark.parametrize("layer", ["0", "1", "3"])
@pytest.mark.parametrize("target", [0, 2])
def test_gradcam_equals_captum(layer, target):
    module, frames = random_cnn(), noise(6)
    model = wrapped(module)
    theirs = LayerGradCam(module, module[int(layer)]).attribute(
        model.network.inputs(frames), target=target, relu_attributions=True
    )
    ours = explain(model, frames, target=target, layer=layer).maps["gradcam"]
    assert ours.any()
    np.testing.assert_allclose(ours, scaled(theirs[:, 0].detach()), atol=1e-4)


def test_upsampling_equals_torch_bilinear():
    heatmap = torch.rand(1, 1, 7, 5)
    theirs = LayerAttribution.interpolate(heatmap, (224, 160), "bilinear")[0, 0]
    np.testing.assert_allclose(upsample(heatmap[0, 0].numpy(), (224, 160)), theirs, atol=1e-5)


def test_cams_follow_their_papers_formulas():
    module, frames = random_cnn(), noise(1)
    model = wrapped(module)
    a = module[:4](model.network.inputs(frames))[0].detach().double().numpy()
    g = module[5].weight[1].view(a.shape).detach().double().numpy()  # the head is linear
    alpha = g**2 / (2 * g**2 + g**3 * a.sum(axis=(1, 2), keepdims=True))
    expected = {
        "gradcam-pp": np.einsum("kij,kxy->xy", alpha * g.clip(0), a),
        "hirescam": (g * a).sum(axis=0),
        "layercam": (g.clip(0) * a).sum(axis=0),
    }
    for name, maps in explain(model, frames, list(expected), target=1).maps.items():
        np.testing.assert_allclose(maps[0], scaled(expected[name]), atol=1e-4)


def test_scorecam_equals_a_pass_for_every_channel():
    module = random_cnn()
    module[2].bias.data[:2] = -100  # dead channels take the shortcut
    model, frames = wrapped(module), noise(1)
    x = model.network.inputs(frames)
    with torch.no_grad():
        channels = module[:4](x)[0]
        masks = [(c - c.min()) / (c.max() - c.min() + 1e-12) for c in channels]
        seen = [x * torch.tensor(upsample(mask.numpy(), (32, 32))) for mask in masks]
        weights = module(torch.cat(seen))[:, 1].softmax(0)
    ours = explain(model, frames, ["scorecam"], target=1).maps["scorecam"][0]
    np.testing.assert_allclose(
        ours, scaled(torch.einsum("k,kxy->xy", weights, channels)), atol=1e-4
    )


def test_a_linear_model_gets_its_exact_contributions():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 3))
    model = wrapped(module, **UNSCALED)
    frame = np.kron(noise(1, 4)[0], np.ones((8, 8, 1), np.uint8))
    weights = module[1].weight[2].view(3, 32, 32).permute(1, 2, 0).detach().numpy()
    pixelwise, segments = (weights * frame / 255).sum(axis=2), superpixels(frame)
    summed = np.bincount(segments.ravel(), pixelwise.ravel())[segments]
    maps = explain(model, frame[None], ["ig", "kernelshap", "lime"], target=2).maps
    np.testing.assert_allclose(maps["ig"][0], scaled(pixelwise), atol=1e-4)
    np.testing.assert_allclose(maps["kernelshap"][0], scaled(summed), atol=1e-2)
    np.testing.assert_allclose(maps["lime"][0], scaled(summed), atol=0.05)  # ridge shrinks
    with pytest.raises(NotApplicable, match="spatial layer"):
        explain(model, frame[None], ["gradcam"])


@pytest.mark.parametrize("name", WITHOUT_ATTENTION)
def test_every_explainer_finds_the_one_thing_the_model_reads(name):
    frame, square = red_square()
    done = []
    explained = explain(redness(), frame[None], [name], progress=lambda d, _: done.append(d))
    heat = upsample(explained.maps[name][0], square.shape) >= 0.5
    assert explained.targets == [1]
    assert (heat & square).sum() / (heat | square).sum() > 0.35
    assert done == sorted(done) and 0 <= done[0] <= done[-1] <= 1


def test_a_single_logit_flips_its_sign_for_class_0_and_the_map_is_empty_not_nan():
    frame, _ = red_square()
    explained = explain(redness(), frame[None], CAMS, target=0)
    assert all((maps == 0).all() for maps in explained.maps.values())
    logit = 400 * (190 / 255) * 144 / 56**2 - 4
    assert explained.probabilities[0, 0] == pytest.approx(1 / (1 + np.exp(logit)), rel=1e-3)


def test_gradient_cams_share_one_pass():
    model, passes = wrapped(random_cnn()), []
    model.network.module[0].register_forward_hook(lambda _, x, y: passes.append(len(y)))
    together = explain(model, noise(3), CAMS).maps
    assert sum(passes) == 3
    for name in CAMS:
        np.testing.assert_array_equal(together[name], explain(model, noise(3), [name]).maps[name])


@pytest.mark.parametrize("name", ["gradcam", "lime", "kernelshap"])
def test_a_map_depends_on_the_seed_alone_not_on_order_or_batch(name):
    model, frames = wrapped(random_cnn()), np.kron(noise(2, 4), np.ones((1, 8, 8, 1), np.uint8))
    both = explain(model, frames, [name]).maps[name]
    np.testing.assert_allclose(explain(model, frames[1:], [name]).maps[name], both[1:], atol=1e-4)
    reseeded = explain(model, frames[1:], [name], seed=1).maps[name]
    assert np.allclose(reseeded, both[1:], atol=1e-4) != EXPLAINERS[name].stochastic


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_frozen_parameters_and_disabled_gradients_change_nothing(mode):
    expected = explain(wrapped(random_cnn()), noise(1), ["gradcam", "ig"]).maps
    frozen = random_cnn().requires_grad_(False)
    with mode():
        found = explain(wrapped(frozen), noise(1), ["gradcam", "ig"]).maps
    for name, maps in expected.items():
        np.testing.assert_array_equal(found[name], maps)


def test_an_in_place_relu_does_not_overwrite_the_layer():
    plain, in_place = (
        explain(wrapped(random_cnn(inplace=flag)), noise(2), layer="2").maps["gradcam"]
        for flag in (False, True)
    )
    np.testing.assert_array_equal(plain, in_place)


def test_threads_sharing_a_model_get_their_own_maps():
    model = wrapped(random_cnn())

    def work(seed):
        return explain(model, noise(2, seed=seed), layer="13"[seed % 2]).maps["gradcam"]

    with ThreadPoolExecutor(8) as pool:
        for seed, maps in enumerate(pool.map(work, range(200))):
            np.testing.assert_allclose(maps, work(seed), atol=1e-6)
    assert not any(part._forward_hooks for part in model.network.module.modules())


def test_a_users_function_is_an_explainer():
    def red_less_green(predict, frame, target):
        assert predict(frame[None]).argmax() == target
        return frame[..., 0] - frame[..., 1].astype(float)

    frame, square = red_square()
    maps = explain(redness(), frame[None], [custom_explainer(red_less_green)]).maps
    np.testing.assert_array_equal(maps["red_less_green"][0], square)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"explainers": ["gradcm"]}, "Choose gradcam"),
        ({"target": 3}, "classes 0 to 2"),
        ({"layer": "nine"}, "no layer 'nine'"),
        ({"layer": "5"}, "no spatial output"),
        ({"explainers": ["rollout"]}, "vision transformer"),
        ({"explainers": [custom_explainer(lambda p, f, t: f)]}, "2-D maps"),
        ({"explainers": [custom_explainer(lambda p, f, t: [[np.nan]])]}, "NaN"),
        ({"frames": noise(1, 40)}, r"model\.frame"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises((InputError, NotApplicable), match=message):
        explain(wrapped(random_cnn()), **{"frames": noise(1), **options})


def test_the_estimate_counts_scorecams_channels(monkeypatch):
    model, ticks = wrapped(random_cnn()), iter(range(100))
    monkeypatch.setattr("xaicore.vision.explainers.time.perf_counter", lambda: next(ticks))
    assert [estimate_seconds(model, "scorecam", layer=layer) for layer in "13"] == [6, 8]
