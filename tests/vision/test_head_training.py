from dataclasses import replace

import numpy as np
import pytest
import torch
from net_samples import drawn_leaves, save_tiny_resnet

from xaicore.commands.training import train
from xaicore.errors import InputError
from xaicore.vision.dataset import training_items
from xaicore.vision.demo import draw_leaf
from xaicore.vision.explainers import explain, upsample
from xaicore.vision.feature_store import feature_store
from xaicore.vision.guided import improve_images
from xaicore.vision.guided.training import class_without_lesions, train_guided_head
from xaicore.vision.guided.views import View, altered
from xaicore.vision.guided.worker import guided_loss
from xaicore.vision.models import describe
from xaicore.vision.models.heads import load_head, resnet_backbone
from xaicore.vision.models.map_head import MapHead
from xaicore.vision.training import train_head

STEPS = 120


def held_out(leaves, model):
    items = [item for item in leaves.items if item.held_out]
    return items, np.stack([model.frame(leaves.photo(item)) for item in items])


@pytest.mark.parametrize("classes", [("Healthy", "Rust"), ("Blight", "Healthy", "Scab")])
def test_a_head_reports_its_true_held_out_accuracy_and_what_it_saw(classes):
    leaves = drawn_leaves(classes, 20)
    model = load_head(train_head(leaves), name="head")
    items, frames = held_out(leaves, model)
    right = np.array(model.classes)[model.predict(frames).argmax(1)] == [i.label for i in items]
    assert model.accuracy == right.mean() > 0.8 and model.held_out == len(items)
    assert model.seen_photos == {item.pixel_digest for item in training_items(leaves)}


def test_held_out_labels_have_no_say_in_the_weights():
    leaves = drawn_leaves(("Healthy", "Rust"), 20)
    spoiled = [replace(i, label="Rust") if i.held_out else i for i in leaves.items]
    first, second = (
        load_head(train_head(variant), name="head")
        for variant in (leaves, replace(leaves, items=tuple(spoiled), digest="spoiled"))
    )
    _, frames = held_out(leaves, first)
    np.testing.assert_array_equal(first.predict(frames), second.predict(frames))
    assert first.accuracy > second.accuracy


def test_fine_tuning_changes_its_own_last_stage_and_not_the_shared_backbone(tmp_path, monkeypatch):
    save_tiny_resnet(tmp_path)
    monkeypatch.setenv("XAICORE_BACKBONE", str(tmp_path))
    shared = resnet_backbone()
    before = {name: values.clone() for name, values in shared.state_dict().items()}
    leaves = drawn_leaves(("Healthy", "Rust"), 6, synthetic=False)
    tuned = load_head(train_head(leaves, fine_tune=True), name="tuned").network.module.state_dict()
    changed = {name[:6] for name, values in before.items() if not values.equal(tuned[name])}
    assert changed == {"stage4"}
    torch.testing.assert_close(shared.state_dict(), before, atol=0, rtol=0)


def test_one_class_is_refused():
    with pytest.raises(InputError, match="only 'Rust'"):
        train_head(drawn_leaves(["Rust"], 5))


def test_the_command_writes_a_head_and_never_replaces_a_file(tmp_path, capsys):
    out = tmp_path / "mine.safetensors"
    train("demo-leaves", out, title="Mine")
    assert f"{describe(out).accuracy:.1%}" in capsys.readouterr().out
    with pytest.raises(InputError, match="must be a new file"):
        train("demo-leaves", out)


def test_the_feature_store_returns_what_it_was_given():
    fields = [torch.randn(5, 3, 4, 2).half(), torch.randint(256, (5, 1, 3, 3), dtype=torch.uint8)]
    with feature_store() as store:
        store.append([values[:2] for values in fields])
        store.read([0], torch.device("cpu"))
        store.append([values[2:] for values in fields])
        assert len(store) == 5
        for read, values in zip(store.read([4, 0, 4], torch.device("cpu")), fields, strict=True):
            assert read.equal(values[[4, 0, 4]].float())


def test_altered_views_keep_masks_on_their_lesions_and_lose_the_background():
    photo, levels = draw_leaf("Rust")
    photo[levels == 0], photo[levels == 2] = (0, 0, 255), (255, 0, 0)
    donor, outline = draw_leaf("Rust", seed=1)
    donor[outline > 0] = (255, 0, 0)  # would show if the donor's leaf came along
    rng = np.random.default_rng(0)
    for _ in range(10):
        view = altered(View(photo, levels == 2, levels > 0), View(donor, None, outline > 0), rng)
        red = view.frame[..., 0] > view.frame[..., 1].astype(int) + 110
        assert (red & view.lesion).sum() / (red | view.lesion).sum() > 0.8
        assert (view.frame[~view.leaf][:, :2] == 0).all(axis=1).mean() < 0.3


def test_an_empty_mask_on_a_diseased_leaf_stays_out_of_the_mask_loss():
    head = MapHead([4] * 4, [4] * 4, [True, False])
    where, which, empty = torch.randn(1, 1, 8, 8), torch.zeros(1, 1, 2, 2), torch.zeros(1, 1, 8, 8)
    diagnosis = -head.decide(where, which).log_softmax(1)[0] / 2
    diseased, healthy = (guided_loss(head, where, which, empty, torch.tensor([n])) for n in (0, 1))
    assert diseased.isclose(diagnosis[0]) and healthy > diagnosis[1] + 1


@pytest.mark.parametrize(
    ("classes", "masked", "healthy"),
    [
        (("Healthy", "Rust", "Scab"), ("Healthy", "Rust"), "Healthy"),
        (("Healthy", "Rust", "Scab"), ("Rust",), "Healthy"),
        (("Rust", "Scab"), ("Rust", "Scab"), None),
    ],
)
def test_the_class_without_lesions_is_recognised(classes, masked, healthy):
    leaves = drawn_leaves(classes, 5, masked=lambda name, _: name in masked, size=32)
    assert class_without_lesions(leaves) == healthy


@pytest.mark.parametrize(("masked", "message"), [((), "no class has"), (("Rust",), "Blight, Scab")])
def test_masks_that_cannot_guide_are_refused(masked, message):
    leaves = drawn_leaves(("Blight", "Rust", "Scab"), 5, masked=lambda name, _: name in masked)
    with pytest.raises(InputError, match=message):
        train_guided_head(leaves)


@pytest.fixture(scope="module")
def partly_masked():
    return drawn_leaves(("Healthy", "Rust", "Scab"), 20, masked=lambda _, seed: seed % 4 != 1)


@pytest.fixture(scope="module")
def guided(partly_masked):
    return load_head(train_guided_head(partly_masked, steps=STEPS), name="guided")


def test_a_guided_head_finds_held_out_lesions_and_records_whose_masks_it_saw(partly_masked, guided):
    items, frames = held_out(partly_masked, guided)
    overlaps = []
    for item, heatmap in zip(items, explain(guided, frames).maps["gradcam"], strict=True):
        if item.lesion_share:
            heat, lesion = upsample(heatmap, (128, 128)) >= 0.5, partly_masked.mask(item).lesion
            overlaps.append((heat & lesion).sum() / (heat | lesion).sum())
    assert np.mean(overlaps) > 0.65 and guided.accuracy > 0.9
    assert guided.seen_masks == {
        i.pixel_digest for i in training_items(partly_masked) if i.has_mask
    }


def test_the_guided_decision_flows_through_the_map_that_gradcam_shows(partly_masked, guided):
    _, frames = held_out(partly_masked, guided)
    layer, own = guided.network.module.get_submodule(guided.default_layer), []
    with layer.register_forward_hook(lambda _, x, maps: own.append(maps[:, 0].detach())):
        maps = explain(guided, frames, ["gradcam", "hirescam"], target=1).maps
    expected = torch.cat(own) / torch.cat(own).amax((1, 2), keepdim=True)
    for found in maps.values():
        np.testing.assert_allclose(found, expected, atol=1e-4)
    with layer.register_forward_hook(lambda _, x, maps: maps * 0):
        blind = guided.predict(frames)
    assert (blind == blind[0]).all() and guided.classes[blind[0].argmax()] == "Healthy"


def test_improving_compares_twins_on_held_out_photos_and_hands_over_the_head(partly_masked, guided):
    audit = improve_images(partly_masked, steps=STEPS)
    assert audit.models == ["drawn", "drawn-guided"]
    assert list(audit.items.index) == [item.id for item in partly_masked.items if item.held_out]
    assert (
        load_head(audit.attachments["drawn-guided.safetensors"], name="x").digest == guided.digest
    )
    table = audit.tables["improvement"].set_index("measure")
    means = audit.summary.query("explainer == 'gradcam' and metric == 'iou'").set_index("model")
    before, after = means.loc[audit.models, "mean"]
    assert list(table.loc["IoU", ["before", "after", "gain"]]) == pytest.approx(
        [before, after, after - before]
    )
    assert table.loc["Accuracy", "after"] == guided.accuracy
    background = table.loc["Heat on background"]
    assert background["gain"] == pytest.approx(background["before"] - background["after"])
    (finding,) = (finding for finding in audit.findings if finding.rule == "improvement")
    assert finding.severity == "unknown" and "too few" in finding.text
