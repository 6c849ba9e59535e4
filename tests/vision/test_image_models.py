import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch
from captum.attr import LayerGradCam
from net_samples import noise, random_cnn, save_tiny_resnet, save_tiny_vit, wrapped
from safetensors.torch import load_file, save_file
from torch import nn

from xaicore.errors import InputError
from xaicore.vision.explainers import explain
from xaicore.vision.models import (
    SHIPPED,
    backbone_present,
    describe,
    fetch_backbone,
    load_image_model,
    shipped_heads,
)
from xaicore.vision.models.demo import demo_head
from xaicore.vision.models.heads import resnet_backbone
from xaicore.vision.models.network import token_grid


def photo(height=90, width=120):
    return np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)


def processed(folder, image):
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    return AutoImageProcessor.from_pretrained(folder)(image, return_tensors="pt")["pixel_values"]


def test_the_folded_resnet_equals_transformers_with_and_without_gradients(tmp_path, monkeypatch):
    original = save_tiny_resnet(tmp_path)
    monkeypatch.setenv("XAICORE_BACKBONE", str(tmp_path))
    x = torch.randn(2, 3, 64, 64)
    expected = original(x, output_hidden_states=True).hidden_states[1:]
    for inputs in (x, x.clone().requires_grad_()):
        for ours, theirs in zip(resnet_backbone().stages(inputs), expected, strict=True):
            torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.hub
def test_the_shipped_head_gives_captums_gradcam_on_the_hubs_resnet(monkeypatch):
    from transformers import AutoModelForImageClassification

    from xaicore.vision.demo import draw_leaf

    fetch_backbone()
    with monkeypatch.context() as patch:
        patch.setattr(socket.socket, "connect", lambda *_: pytest.fail("reached the network"))
        model = load_image_model("atldsd", device="cpu")
    stock = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    stock.classifier[1] = nn.Linear(2048, 5)
    stock.classifier[1].load_state_dict(model.network.module["head"].state_dict())
    frames = model.frame(draw_leaf("Rust")[0])[None]
    # Below the last stage, rounding can flip a ReLU: captum differs from itself in float64 as much.
    for stage, tolerance in ((3, 1e-4), (2, 1e-2)):
        ours = explain(model, frames, layer=f"stage{stage + 1}")
        method = LayerGradCam(lambda x: stock(x).logits, stock.resnet.encoder.stages[stage])
        theirs = method.attribute(model.network.inputs(frames), int(ours.targets[0])).relu()
        np.testing.assert_allclose(
            ours.maps["gradcam"], (theirs / theirs.max())[0].detach(), atol=tolerance
        )


def test_a_hugging_face_folder_keeps_its_preprocessing_and_crops_masks_alike(tmp_path):
    original = save_tiny_resnet(tmp_path)
    model, image = load_image_model(tmp_path), photo(128, 192)
    expected = original(processed(tmp_path, image)).logits.softmax(1).detach()
    np.testing.assert_allclose(model.predict(model.frame(image)[None]), expected, atol=1e-5)
    assert model.default_layer == "resnet.encoder.stages.3"
    mask = image[..., 0] > 128
    np.testing.assert_array_equal(model.frame_mask(mask), mask[32:96, 64:128])


def test_a_vit_gets_its_token_grid_a_layer_with_gradients_and_rollout(tmp_path):
    original = save_tiny_vit(tmp_path)
    model, image = load_image_model(tmp_path), photo()
    maps = explain(model, model.frame(image)[None], ["hirescam", "rollout"]).maps
    assert model.default_layer.endswith("2.layernorm_before")
    assert maps["hirescam"].shape == (1, 6, 4) and maps["hirescam"].any()
    joint = torch.eye(25)
    for attention in original(processed(tmp_path, image), output_attentions=True).attentions:
        mixed = attention[0].mean(0) + torch.eye(25)
        joint = mixed / mixed.sum(1, keepdim=True) @ joint
    expected = joint[0, 1:].reshape(6, 4).detach()
    np.testing.assert_allclose(maps["rollout"][0], expected / expected.max(), atol=1e-4)


@pytest.mark.parametrize(
    ("tokens", "size", "grid"),
    [(197, 224, 14), (198, 224, 14), (50, 224, 7), (577, 384, 24), (261, 224, 16), (49, 224, 7)],
)
def test_token_grids(tokens, size, grid):
    assert token_grid(tokens, (size, size)) == (grid, grid)


def test_a_checkpoint_without_a_classifier_is_refused(tmp_path):
    save_tiny_resnet(tmp_path).resnet.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no trained weights for classifier"):
        load_image_model(tmp_path)


def test_a_pickled_checkpoint_is_never_loaded(tmp_path):
    torch.save(save_tiny_resnet(tmp_path).state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match="safetensors"):
        load_image_model(tmp_path)


def test_wrapping_finds_the_layers_and_leaves_the_users_module_alone():
    module = random_cnn().train()
    model = wrapped(module)
    assert (model.layers, model.default_layer) == (("1", "3"), "3")
    assert module.training and all(p.requires_grad for p in module.parameters())
    assert model.digest == wrapped(random_cnn()).digest != wrapped(random_cnn(seed=1)).digest


def test_a_cropping_module_crops_masks_alike_without_smoothing():
    model, image = wrapped(random_cnn(), shortest_side=48), photo(48, 64)
    np.testing.assert_array_equal(model.frame(image), image[8:40, 16:48])
    mask = image[..., 0] > 128
    doubled = np.kron(mask, np.ones((2, 2), bool))
    np.testing.assert_array_equal(model.frame_mask(doubled), mask[8:40, 16:48])


def test_probabilities_are_not_softmaxed_twice():
    module = random_cnn().append(nn.Softmax(1))
    with pytest.raises(InputError, match="returns_probabilities=True"):
        wrapped(module)
    found = wrapped(module, returns_probabilities=True).predict(noise(2))
    np.testing.assert_allclose(found, wrapped(random_cnn()).predict(noise(2)), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"), [({"classes": "ab"}, "3 scores for 2"), ({"size": 64}, "`size`")]
)
def test_a_module_that_does_not_fit_its_description_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        wrapped(random_cnn(), **options)


def test_the_demo_cnn_learns_and_says_it_is_synthetic():
    model = load_image_model("demo-cnn")
    assert model.accuracy > 0.9 and model.synthetic and not model.needs_backbone
    assert model.digest == describe("demo-cnn").digest
    assert model is load_image_model("demo-cnn")


def test_damaged_foreign_and_newer_head_files_are_refused_by_name(tmp_path):
    good = tmp_path / "good.safetensors"
    good.write_bytes(demo_head())
    weights, content = load_file(good), demo_head()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    (tmp_path / "cut.safetensors").write_bytes(content[:-100])
    (tmp_path / "empty.safetensors").write_bytes(b"")
    (tmp_path / "newer.safetensors").write_bytes(content.replace(b'format\\": 1', b'format\\": 2'))
    save_file(weights, tmp_path / "foreign.safetensors")
    del weights["stage2.0.weight"]
    save_file(weights, tmp_path / "partial.safetensors", header["__metadata__"])
    for name in ("cut", "empty", "foreign", "partial"):
        with pytest.raises(InputError, match=f"{name}.*isn't a head that xaicore saved"):
            load_image_model(tmp_path / f"{name}.safetensors")
    with pytest.raises(InputError, match="newer is in head format 2"):
        describe(tmp_path / "newer.safetensors")
    with pytest.raises(InputError, match="no such model or file"):
        describe("models/missing.safetensors")
    assert load_image_model(good).name == "good"


def test_a_backbone_folder_that_is_empty_or_holds_other_weights_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("XAICORE_BACKBONE", str(tmp_path))
    assert not backbone_present()
    with pytest.raises(InputError, match="holds no model"):
        load_image_model("plantvillage", download=True)
    save_tiny_resnet(tmp_path)
    with pytest.raises(InputError, match="other backbone weights"):
        load_image_model("plantvillage")


def test_a_failing_hub_gives_one_message_and_describing_needs_no_torch(tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

        do_HEAD = do_GET

    script = """
import sys
from xaicore.errors import DownloadError
from xaicore.vision import explainers, models
assert not models.backbone_present() and models.shipped_heads()
for attempt in (models.fetch_backbone, lambda: models.describe("someone/model")):
    try:
        attempt()
    except DownloadError as error:
        print(error)
assert "torch" not in sys.modules
"""
    with HTTPServer(("127.0.0.1", 0), Refusing) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "XAICORE_BACKBONE": ""}
        settings |= {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
        printed = subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | settings, text=True
        )
        hub.shutdown()
    backbone, other = printed.splitlines()
    assert "set XAICORE_BACKBONE" in backbone and "someone/model is no file or folder" in other


def test_shipped_heads_carry_accuracy_provenance_notice_and_what_they_saw():
    cards = {card.id: card for card in shipped_heads()}
    assert tuple(cards) == SHIPPED
    for card in cards.values():
        assert card.accuracy >= 0.92 and card.provenance and "CC BY" in card.notice
        assert card.seen_photos and bool(card.seen_masks) == card.id.endswith("-guided")
    assert [len(card.classes) for card in cards.values()] == [5, 5, 4]


def test_shipped_heads_never_saw_a_held_out_photo(real_data):
    from xaicore.vision.dataset import load_leaves

    held_out = [item for item in load_leaves(real_data("atldsd")).items if item.held_out]
    for card in map(describe, ("atldsd", "atldsd-guided")):
        assert card.held_out == len(held_out) == 340
        assert card.seen_photos.isdisjoint(item.pixel_digest for item in held_out)
