"""`demo-cnn`: a small CNN that learns the synthetic leaves in seconds."""

import numpy as np

from xaicore import cache
from xaicore.vision.demo import DEMO_CLASSES
from xaicore.vision.models.cards import ModelCard

DEMO_MODEL = "demo-cnn"
DEMO_CARD = ModelCard(
    id=DEMO_MODEL,
    name=DEMO_MODEL,
    title="Small CNN for synthetic leaves",
    classes=DEMO_CLASSES,
    digest=cache.digest(DEMO_MODEL, 2),
    notice="Trained on synthetic leaves. It knows nothing about real ones.",
    synthetic=True,
)
_STEPS = 400
_BATCH = 16


def demo_head() -> bytes:
    """The model as a head file, trained on first use."""
    return cache.cached_bytes(DEMO_CARD.digest, _train)


def _train() -> bytes:
    import torch

    from xaicore.vision.dataset import DEMO, load_leaves, training_items
    from xaicore.vision.guided.views import View, altered
    from xaicore.vision.models.heads import Classifier, PlainHead, small_backbone
    from xaicore.vision.models.learning import initialise, optimise
    from xaicore.vision.models.network import as_pixels, normalised
    from xaicore.vision.models.record import finished_head

    leaves = load_leaves(DEMO)
    items = training_items(leaves)
    views = [View(leaves.photo(i), None, m.leaf) for i in items if (m := leaves.mask(i))]
    rng = np.random.default_rng(0)
    # Other backgrounds too, or greying the background out would upset it and read as a shortcut.
    views += [altered(view, View(view.frame, None, None), rng) for view in views]
    pixels = as_pixels(np.stack([view.frame for view in views]), torch.device("cpu"))
    labels = torch.tensor([DEMO_CLASSES.index(str(item.label)) for item in items] * 2)
    classifier = Classifier(small_backbone(), PlainHead(32, len(DEMO_CLASSES)))
    initialise(classifier.requires_grad_(True), seed=0)

    def loss(batch: list[int]) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(
            classifier(normalised(pixels[batch])), labels[batch]
        )

    optimise(classifier, loss, len(views), steps=_STEPS, batch=_BATCH, rate=0.01, seed=0)
    return finished_head(
        classifier,
        leaves,
        items,
        title=DEMO_CARD.title,
        recipe="A four-layer CNN trained from scratch",
        notice=DEMO_CARD.notice,
    )
