"""Setting training rows aside to judge a fit."""

import numpy as np

from xaicore.tabular.dataset import Indices

VALIDATION_SHARE = 0.2


def split_off(labels: Indices, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """Training and validation rows, with each class in its own proportion."""
    classes = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    validation = np.concatenate([rows[: int(len(rows) * VALIDATION_SHARE)] for rows in classes])
    training = np.setdiff1d(np.arange(len(labels)), validation)
    return training, validation if len(validation) else training
