"""Do the image findings catch planted faults, and stay quiet without them?

Run `python -m benchmarks.planted_images [SEEDS]`. Each seed draws new synthetic leaves and trains
new heads: one on clean photos, and one on photos whose corner is stamped with their class.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from xaicore.audit.result import Audit
from xaicore.vision.dataset import LeafSet, Mask, leaves_from_arrays
from xaicore.vision.demo import DEMO_CLASSES, draw_leaf
from xaicore.vision.explainers import Predict, custom_explainer
from xaicore.vision.models import HEAD_SUFFIX, ImageModel, load_image_model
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


def trained(leaves: LeafSet, seed: int) -> ImageModel:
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
    honest = trained(clean, seed)
    cases = {
        "clean control": (clean, honest, "gradcam"),
        "corner watermark": (stamped, trained(stamped, seed), "gradcam"),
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
