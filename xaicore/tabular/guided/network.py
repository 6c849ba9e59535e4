"""Remedies for the network: attributions pulled toward the ratings, irrelevant inputs penalised."""

from collections.abc import Callable

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesRegressor
from torch import Tensor
from torch.nn import functional

from xaicore.tabular.dataset import UNKNOWN_LABEL, Matrix
from xaicore.tabular.guided.lesson import Lesson
from xaicore.tabular.models.mlp import untrained
from xaicore.tabular.models.network import Network

LEARNING_RATE = 1e-2
WEIGHT_DECAY = 0.1
LABEL_SMOOTHING = 0.04  # keeps the sigmoid from saturating, where attributions vanish
LABELLED_ROWS, RATED_ROWS, PATH_STEPS = 128, 64, 8
PER_FEATURE = 0.3
PENALTY = 0.15
OWN_RATINGS = 0.3  # the share of a batch that was really rated; the rest has estimated ratings
MOST_ESTIMATED = 2000


def fit(lesson: Lesson, weight: float) -> Network:
    """Weight 0 is the unguided twin: the same initial weights, batches and optimiser."""
    data, rng = lesson.data, np.random.default_rng(lesson.seed)
    # Through ReLU, the gradient of an attribution misses where the kinks move, so it is smooth.
    network = untrained(data, standardise=True, smooth=True, seed=lesson.seed).placed(lesson.device)
    body, inputs = network.body, network.inputs(data.train_x)
    onehot = np.eye(len(data.classes))[data.train_y]
    targets = inputs.new_tensor(onehot * (1 - LABEL_SMOOTHING) + LABEL_SMOOTHING / onehot.shape[1])
    terms = _guidance(network, lesson) if weight else []
    optimiser = torch.optim.AdamW(body.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, total_steps=lesson.steps, pct_start=0.1, cycle_momentum=False
    )
    for batch in rng.integers(len(inputs), size=(lesson.steps, LABELLED_ROWS)):
        logits = body(inputs[batch])
        logits = functional.pad(logits, (onehot.shape[1] - logits.shape[1], 0))
        loss = functional.cross_entropy(logits, targets[batch])
        optimiser.zero_grad()
        (loss + weight * sum(term() for term in terms)).backward()
        torch.nn.utils.clip_grad_norm_(body.parameters(), 1)
        optimiser.step()
        schedule.step()
    return network


def _guidance(network: Network, lesson: Lesson) -> list[Callable[[], Tensor]]:
    assert network.encoding
    first_layer = next(network.body.parameters())
    irrelevant = np.flatnonzero(np.isin(network.encoding.owner, lesson.irrelevant))

    def penalty() -> Tensor:
        """Every path from an input starts with these weights, whichever explainer looks."""
        return PENALTY * first_layer[:, irrelevant].norm(dim=0).sum()

    has_direction = lesson.follow and np.nan_to_num(lesson.ratings).any()
    return [penalty, _disagreement(network, lesson)] if has_direction else [penalty]


def _disagreement(network: Network, lesson: Lesson) -> Callable[[], Tensor]:
    """Draws rated rows, and says how far their Integrated Gradients are from their ratings."""
    data, rng = lesson.data, np.random.default_rng([lesson.seed, 1])
    rows, ratings, chances = _examples(lesson, rng)
    start, probability = (
        network.inputs(np.zeros((1, rows.shape[1]))),
        network.probability(data),
    )
    steps = network.inputs(rows) - start
    known = start.new_tensor(~np.isnan(ratings))
    wanted = functional.normalize(start.new_tensor(np.nan_to_num(ratings)))
    batches = iter(rng.choice(len(rows), (lesson.steps, RATED_ROWS), p=chances))

    def loss() -> Tensor:
        batch = next(batches)
        places = (np.arange(PATH_STEPS) + rng.random((RATED_ROWS, 1))) / PATH_STEPS
        points = (start + start.new_tensor(places)[..., None] * steps[batch, None]).requires_grad_()
        total = probability(points.flatten(end_dim=1)).sum()
        (slopes,) = torch.autograd.grad(total, points, create_graph=True)
        values = network.by_column(slopes.mean(1) * steps[batch], rows.shape[1]) * known[batch]
        values = functional.normalize(values if data.signed else values.abs(), eps=1e-6)
        # The root keeps rows that can't be matched from dragging the others.
        angle = (1.001 - (values * wanted[batch]).sum(1)).sqrt()
        return (angle + PER_FEATURE * (values - wanted[batch]).abs().sum(1)).mean()

    return loss


def _examples(lesson: Lesson, rng: np.random.Generator) -> tuple[Matrix, Matrix, Matrix]:
    """Rows, their ratings, and each one's chance of being drawn.

    Ratings are few, so a small forest learns them from values and label, and estimates those of
    training rows. The network then meets the raters' reasoning all over the data.
    """
    data = lesson.data
    useful = np.nan_to_num(lesson.ratings).any(1)
    ratings = lesson.ratings[useful]
    labels = np.where(data.y == UNKNOWN_LABEL, np.nan, data.y)
    rated = np.column_stack([data.x, labels])[useful]
    known = ~np.isnan(ratings)
    usual = np.nansum(ratings, axis=0) / known.sum(0).clip(1)
    filled = np.where(known, ratings, usual)
    filled /= np.linalg.norm(filled, axis=1, keepdims=True)
    taught = rng.permutation(len(rated))[:MOST_ESTIMATED]
    teacher = ExtraTreesRegressor(
        50, min_samples_leaf=2, max_features=min(rated.shape[1], 30), random_state=lesson.seed
    ).fit(rated[taught], filled[taught].squeeze(1) if filled.shape[1] == 1 else filled[taught])
    sample = rng.permutation(len(data.train_x))[:MOST_ESTIMATED]
    training = np.unique(np.column_stack([data.train_x[sample], data.train_y[sample]]), axis=0)
    others = np.vstack([training, rated[taught]])
    estimated = np.where(known.any(0), teacher.predict(others).reshape(len(others), -1), np.nan)
    shares = [OWN_RATINGS / len(rated), (1 - OWN_RATINGS) / len(others)]
    chances = np.repeat(shares, [len(rated), len(others)])
    return np.vstack([rated, others])[:, :-1], np.vstack([ratings, estimated]), chances
