"""Trains a plain head on the frozen backbone's features, and optionally its last stage too."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional

from xaicore import cache
from xaicore.device import pick_device
from xaicore.errors import InputError
from xaicore.progress import Progress, part, silent
from xaicore.vision.dataset import LeafItem, LeafSet, split_off, training_items
from xaicore.vision.feature_store import feature_store
from xaicore.vision.models import DEMO_MODEL, fetch_backbone, load_image_model
from xaicore.vision.models.heads import STAGES, Backbone, Classifier, PlainHead, resnet_backbone
from xaicore.vision.models.learning import optimise
from xaicore.vision.models.model import Frames
from xaicore.vision.models.record import classes_of, finished_head, framed

PENALTIES = (100.0, 10.0, 1.0, 0.1)
DEFAULT_PENALTY = 10.0
FINE_TUNING_EPOCHS = 3
_FINE_TUNING_BATCH = 16
_FEWEST_FINE_TUNING_STEPS = 30


def train_head(
    leaves: LeafSet,
    *,
    fine_tune: bool = False,
    title: str | None = None,
    notice: str | None = None,
    seed: int = 0,
    device: str = "auto",
    download: bool = False,
    progress: Progress = silent,
) -> bytes:
    """The bytes of a head file: logistic regression on the photos that aren't held out.

    The penalty is chosen on validation parts of those photos. With `fine_tune`, the head and the
    backbone's last stage are then trained together. `notice` is shown wherever the head is used.
    """
    items = labelled_training_items(leaves)
    backbone = backbone_for(leaves, device=device, download=download)

    def train() -> bytes:
        classes = classes_of(items)
        labels = np.array([classes.index(str(item.label)) for item in items])
        middle = 0.3 if fine_tune else 0.8
        features = pooled_features(backbone, leaves, items, progress=part(progress, 0, middle))
        penalty = _best_penalty(features, labels, items)
        head = _logistic_head(features, labels, penalty).to(backbone.device)
        classifier = Classifier(backbone, head)
        recipe = f"Logistic regression (penalty {penalty:g}) on pooled features"
        if fine_tune:
            _fine_tune(classifier, leaves, items, labels, seed, part(progress, middle, 0.9))
            recipe += f", then the last stage fine-tuned (seed {seed})"
        return finished_head(
            classifier,
            leaves,
            items,
            title=title or f"{'Fine-tuned' if fine_tune else 'Plain'} head for {leaves.name}",
            recipe=recipe,
            notice=notice,
            with_last_stage=fine_tune,
            progress=part(progress, 0.9, 1),
        )

    settings = leaves.name, title, notice, fine_tune and [seed]
    key = cache.digest("plain-head", 1, leaves.digest, backbone.digest, settings)
    return cache.cached_bytes(key, train)


def labelled_training_items(leaves: LeafSet) -> list[LeafItem]:
    items = [item for item in training_items(leaves) if item.label is not None]
    if len(classes := classes_of(items)) < 2:
        found = f"only {classes[0]!r}" if classes else "no class"
        raise InputError(
            f"{leaves.name}: a classifier needs two classes or more, and the photos that aren't "
            f"held out have {found}. Put each class in its own folder, or give a table of labels."
        )
    return items


def backbone_for(leaves: LeafSet, *, device: str, download: bool) -> Backbone:
    """ResNet-50; for synthetic leaves the stages of `demo-cnn`, which need no download."""
    if download and not leaves.synthetic:
        fetch_backbone()
    if leaves.synthetic:
        backbone = load_image_model(DEMO_MODEL, device="cpu").network.module
        assert isinstance(backbone, Backbone)
    else:
        backbone = resnet_backbone()
    where = pick_device(device)
    return backbone if where.type == "cpu" else copy.deepcopy(backbone).to(where)


def pooled_features(
    backbone: Backbone, leaves: LeafSet, items: Sequence[LeafItem], *, progress: Progress = silent
) -> NDArray[np.float32]:
    """The last stage's mean (n, channels). Cached as it goes, so a killed run resumes."""
    features: list[NDArray[np.float32]] = []
    for frames in framed(leaves, items, backbone.side):
        progress(len(features) / len(items), "Extracting features")

        def extract(frames: Frames = frames) -> cache.Arrays:
            pooled = [stages[-1].mean(dim=(2, 3)) for stages in backbone.run(frames)]
            return {"pooled": torch.cat(pooled).cpu().numpy()}

        key = cache.digest("pooled-features", 1, backbone.digest, frames)
        features.extend(cache.cached_arrays(key, extract)["pooled"])
    return np.stack(features)


def _logistic_head(
    features: NDArray[np.float32], labels: NDArray[np.int64], penalty: float
) -> PlainHead:
    centre, spread = features.mean(axis=0), features.std(axis=0)
    # Half-way to a common scale, or channels that seldom fire would be blown up into noise.
    spread = spread + spread.mean() + 1e-9
    fitted = LogisticRegression(C=1 / penalty, max_iter=1000).fit(
        (features - centre) / spread, labels
    )
    weight = fitted.coef_ / spread
    bias = fitted.intercept_ - weight @ centre
    if len(weight) == 1:  # scikit-learn gives two classes one logit
        weight, bias = np.vstack([-weight, weight]) / 2, np.hstack([-bias, bias]) / 2
    head = PlainHead(features.shape[1], len(weight))
    head.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return head.requires_grad_(False)


def _best_penalty(
    features: NDArray[np.float32], labels: NDArray[np.int64], items: Sequence[LeafItem]
) -> float:
    """The penalty with the lowest loss over the validation parts that leave every class to fit."""
    losses = np.zeros(len(PENALTIES))
    for phase in range(5):
        validation = set(split_off(items, phase=phase)[1])
        apart = np.array([item in validation for item in items])
        if not apart.any() or set(labels[~apart]) != set(labels):
            continue
        for place, penalty in enumerate(PENALTIES):
            head = _logistic_head(features[~apart], labels[~apart], penalty)
            scores = functional.linear(torch.tensor(features[apart]), head.weight, head.bias)
            losses[place] += float(functional.cross_entropy(scores, torch.tensor(labels[apart])))
    return PENALTIES[losses.argmin()] if losses.any() else DEFAULT_PENALTY


def _fine_tune(
    classifier: Classifier,
    leaves: LeafSet,
    items: Sequence[LeafItem],
    labels: NDArray[np.int64],
    seed: int,
    progress: Progress,
) -> None:
    last = classifier[STAGES[-1]] = copy.deepcopy(classifier[STAGES[-1]])  # the original is shared
    tuned = torch.nn.ModuleList([last, classifier["head"]]).requires_grad_(True)
    with feature_store() as store:
        for frames in framed(leaves, items, classifier.side):
            progress(0.3 * len(store) / len(items), "Extracting features")
            for stages in classifier.run(frames):
                store.append([stages[-2].half()])

        def loss(batch: list[int]) -> Tensor:
            (inputs,) = store.read(batch, classifier.device)
            scores = classifier["head"](inputs, [last(inputs)])
            return functional.cross_entropy(scores, torch.tensor(labels[batch]).to(scores.device))

        steps = FINE_TUNING_EPOCHS * len(items) // _FINE_TUNING_BATCH
        optimise(
            tuned,
            loss,
            len(items),
            steps=max(steps, _FEWEST_FINE_TUNING_STEPS),
            batch=_FINE_TUNING_BATCH,
            rate=2e-5,
            seed=seed,
            progress=part(progress, 0.3, 1),
        )
