"""Which coalitions KernelSHAP evaluates, and the linear map from their values to Shapley values."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from math import comb

import numpy as np
from numpy.typing import NDArray

from xaicore.tabular.dataset import Indices, Matrix


@dataclass(frozen=True, eq=False)
class Design:
    """Coalitions `masks` (h, k), each to be evaluated together with its complement.

    `projection` (h, k) takes the contrasts v(S) - v(not S), less what an even split of the total
    explains, to each player's departure from that split. `leverage` (h,) turns the squared
    residuals of that fit into the summed sampling variance.
    """

    masks: NDArray[np.bool_]
    projection: Matrix
    leverage: Matrix

    def solve(self, contrast: Matrix, total: Matrix) -> tuple[Matrix, Matrix]:
        """Shapley values (games, k) and their summed variance (games,), from (games, h)."""
        signs, even = np.where(self.masks, 1.0, -1.0), total[:, None] / self.masks.shape[1]
        values = even + (contrast - even * signs.sum(1)) @ self.projection
        if not self.leverage.any():
            return values, np.zeros(len(total))
        residual = contrast - values @ signs.T
        return values, residual**2 @ self.leverage


@lru_cache(maxsize=128)
def design(players: int, budget: int) -> Design:
    """At most `budget` evaluations, or all of them if that is enough.

    Players must be assigned to its columns at random: the estimate is then unbiased, and the
    errors of different games are independent although they share one design.
    """
    if players == 1:
        return Design(np.zeros((0, 1), bool), np.zeros((0, 1)), np.zeros(0))
    sizes = np.arange(1, players // 2 + 1)
    available = [comb(players, size) // (1 + (2 * size == players)) for size in sizes.tolist()]
    possible = np.array([min(count, 2**62) for count in available], float)
    counts = _allocate(budget // 2, possible, sizes * (players - sizes))
    rng = np.random.default_rng(players)
    strata = zip(sizes.tolist(), counts.tolist(), available, strict=True)
    masks = np.vstack([_draw(players, *stratum, rng) for stratum in strata])
    stratum = np.repeat(np.arange(len(sizes)), counts)
    centred = masks - masks.mean(1, keepdims=True)
    # Least squares is unbiased when each size's leverages add up to its Shapley weight.
    wanted = np.where(2 * sizes == players, 1.0, 2.0)
    weights = wanted / (counts * sizes * (players - sizes) / players)
    for _ in range(50):
        weighted = centred * weights[stratum, None]
        projection = weighted @ np.linalg.inv(centred.T @ weighted + 1 / players)
        hat = (projection * centred).sum(1)
        excess = np.bincount(stratum, hat) / wanted
        if np.abs(excess - 1).max() < 1e-4:
            break
        weights /= excess
    unsampled = 1 - counts / possible
    leverage = (projection**2).sum(1) / 4 * unsampled[stratum] / np.maximum(1 - hat, 0.05)
    return Design(masks, projection / 2, leverage)


def _allocate(pairs: int, available: Matrix, spread: Indices) -> Indices:
    """How many coalitions to take of each size: more of the small ones, which weigh more."""
    if available.sum() <= pairs:
        return available.astype(np.int64)
    low, high, share = 0.0, float(pairs * spread.max()), spread**-0.5
    for _ in range(50):
        middle = (low + high) / 2
        fits = np.minimum(available, np.maximum(np.floor(middle * share), 3)).sum() <= pairs
        low, high = (middle, high) if fits else (low, middle)
    return np.minimum(available, np.maximum(np.floor(low * share), 3)).astype(np.int64)


def _draw(
    players: int, size: int, count: int, available: int, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """`count` distinct coalitions of one size, none the complement of another."""
    eligible = players - 1 if 2 * size == players else players
    if available <= 4 * count:
        members = rng.permutation(list(combinations(range(eligible), size)))[:count]
    else:
        drawn: dict[frozenset[int], None] = {}
        while len(drawn) < count:
            drawn[frozenset(rng.choice(eligible, size, replace=False).tolist())] = None
        members = np.array([list(coalition) for coalition in drawn])
    masks = np.zeros((count, players), bool)
    np.put_along_axis(masks, members, True, axis=1)
    return masks
