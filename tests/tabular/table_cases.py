"""Synthetic tables, and Shapley values by their definition, for the model and explainer tests."""

from itertools import product
from math import factorial

import numpy as np

from xaicore.tabular.dataset import Schema, TableData


def table(train_x, train_y, x=None, *, categories=None, classes=None, target=1, ratings=None):
    train_x, train_y = np.array(train_x, float), np.array(train_y)
    x = train_x[:5] if x is None else np.array(x, float)
    return TableData(
        name="synthetic",
        schema=Schema(tuple(f"col {j}" for j in range(train_x.shape[1])), categories or {}),
        classes=classes or tuple("abcdef"[: train_y.max() + 1]),
        target=target,
        train_x=train_x,
        train_y=train_y,
        x=x,
        y=np.full(len(x), -1),
        ids=tuple(map(str, range(len(x)))),
        ratings=ratings,
    )


def numeric_table(width=5, rows=300, *, classes=2, missing=0.0, target=1, audited=5, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows + audited, width))
    score = x @ rng.normal(size=width) / width**0.5 + x[:, 0] * x[:, 1] + x[:, 2] ** 2 / 2
    y = np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))
    x[rng.random(x.shape) < missing] = np.nan
    return table(x[:rows], y[:rows], x[rows:], target=target)


def mixed_table(classes=2, rows=400, *, target=1):
    """A text column, a huge and a tiny scale, an unrelated column, and missing values."""
    rng = np.random.default_rng(1)
    city, z = rng.integers(4, size=rows + 60), rng.normal(size=(3, rows + 60))
    score = np.array([1.5, -1.5, 1.0, -1.0])[city] + z[0] + z[1] * (city < 2)
    y = np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))
    x = np.column_stack([5e6 + 1e6 * z[0], city, 1e-4 * z[1], z[2]])
    x[rng.random(x.shape) < 0.04] = np.nan
    x[rows, 0] = x[rows + 1, 1] = np.nan
    levels = {"col 1": ("Rome", "Bern", "Oslo", "Lima")}
    data = table(x[:rows], y[:rows], x[rows:], categories=levels, target=target)
    data.y[:] = y[rows:]
    return data


def coalitions(players):
    return np.array(list(product([False, True], repeat=players)))


def shapley(worth):
    """From the definition, for games (..., 2 ** players) valued in the order of `coalitions`."""
    players = worth.shape[-1].bit_length() - 1
    masks = coalitions(players)
    weights = np.array([factorial(s) * factorial(players - s - 1) for s in range(players)])
    gains = [(worth[..., has] - worth[..., ~has]) @ weights[masks[~has].sum(1)] for has in masks.T]
    return np.stack(gains, axis=-1) / factorial(players)


def brute_force(probability, rows, reference):
    """Interventional Shapley values (n, d)."""
    width = rows.shape[1]
    mixed = np.where(coalitions(width)[:, None], rows[:, None, None], reference)
    return shapley(probability(mixed.reshape(-1, width)).reshape(mixed.shape[:3]).mean(2))
