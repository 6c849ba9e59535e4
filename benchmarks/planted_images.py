"""Do the image findings catch planted faults, and stay quiet without them?

Run `python -m benchmarks.planted_images [SEEDS]`. Each seed draws new synthetic leaves and trains
new models: on clean photos, and on photos whose corner is stamped with their class.
"""

import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from xaicore.audit.result import Audit
from xaicore.vision.dataset import LeafSet, Mask, leaves_from_arrays, training_items
from xaicore.vision.demo import DEMO_CLASSES, DEMO_SIZE, draw_leaf
from xaicore.vision.explainers import Predict, custom_explainer
from xaicore.vision.models import HEAD_SUFFIX, ImageModel, load_image_model, wrap_image_model
from xaicore.vision.models.heads import Classifier, PlainHead, small_backbone
from xaicore.vision.models.learning import initialise, optimise
from xaicore.vision.models.network import as_pixels, normalised
from xaicore.vision.photos import Pixels, pixel_digest
from xaicore.vision.run import audit_images
from xaicore.vision.training import train_head

STAMPS = ((220, 30, 30), (30, 30, 220), (240, 240, 20), (10, 10, 10))
STAMP_SIDE = 24


def synthetic_set(seed: int, *, watermark: bool, each: int = 75) -> LeafSet:
    photos, masks, labels = {}, {}, {}
    for disease, stamp in zip(DEMO_CLASSES, STAMPS, strict=True):
        for number in range(each):
            photo, levels = draw_leaf(disease, seed=1000 * (seed + 1) + number)
            if watermark:
                photo[:STAMP_SIDE, :STAMP_SIDE], levels[:STAMP_SIDE, :STAMP_SIDE] = stamp, 0
            name = f"{disease}/{number:03}"
            photos[name], masks[name], labels[name] = photo, Mask(levels == 2, levels > 0), disease
    return leaves_from_arrays(photos, masks, labels, name="planted", synthetic=True)


def from_scratch(leaves: LeafSet, seed: int) -> ImageModel:
    """A small CNN that is free to learn whatever is easiest."""
    items = training_items(leaves)
    frames = np.stack([leaves.photo(item) for item in items])
    inputs = normalised(as_pixels(frames, torch.device("cpu")))
    labels = torch.tensor([DEMO_CLASSES.index(str(item.label)) for item in items])
    network = Classifier(small_backbone(), PlainHead(32, len(DEMO_CLASSES)))
    initialise(network.requires_grad_(True), seed=seed)

    def loss(batch: list[int]) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(network(inputs[batch]), labels[batch])

    optimise(network, loss, len(items), steps=240, batch=16, rate=0.01, seed=seed)
    model = wrap_image_model(network, classes=DEMO_CLASSES, size=DEMO_SIZE, layer="stage4")
    return replace(model, seen_photos=frozenset(item.pixel_digest for item in items))


def fine_tuned(leaves: LeafSet, seed: int) -> ImageModel:
    """The demo CNN already knows the lesions, so it leans on a watermark only a little."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "head").with_suffix(HEAD_SUFFIX)
        path.write_bytes(train_head(leaves, fine_tune=True, seed=seed))
        return load_image_model(path)


def noise(predict: Predict, frame: Pixels, target: int) -> np.ndarray:
    return np.random.default_rng(int(pixel_digest(frame)[:8], 16)).random((8, 8))


def alarms(audit: Audit) -> set[str]:
    return {finding.rule for finding in audit.findings if finding.severity == "alarm"}


def trial(seed: int) -> dict[str, set[str]]:
    """The alarms that each case raises."""
    clean, stamped = (synthetic_set(seed, watermark=planted) for planted in (False, True))
    honest = from_scratch(clean, seed)
    cases = {
        "clean control": (clean, honest, "gradcam"),
        "corner watermark": (stamped, from_scratch(stamped, seed), "gradcam"),
        "corner watermark, fine-tuning only": (stamped, fine_tuned(stamped, seed), "gradcam"),
        "random explainer": (clean, honest, custom_explainer(noise)),
    }
    return {
        case: alarms(audit_images(leaves, models=[model], explainers=[explainer], seed=seed))
        for case, (leaves, model, explainer) in cases.items()
    }


def main(seeds: int) -> None:
    trials = [trial(seed) for seed in range(seeds)]
    print("| Case | Any alarm | Alarms by rule |\n|---|---|---|")
    for case in trials[0]:
        raised = [found[case] for found in trials]
        rules = Counter(rule for found in raised for rule in found).most_common()
        listed = ", ".join(f"`{rule}` {count}" for rule, count in rules)
        print(f"| {case} | {sum(map(bool, raised))} of {seeds} | {listed or 'none'} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
