from itertools import permutations

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import distance

from xaicore.tabular.analyses import correlation
from xaicore.tabular.baselines import baseline_explanations
from xaicore.tabular.demo import demo_screening, log_odds, true_importances
from xaicore.tabular.distances import distances


def one(attribution, rating, **options):
    found = distances(np.array([attribution], float), np.array([rating], float), **options)
    return {name: values[0] for name, values in found.items()}


def test_worked_case():
    found = one([3, 0, 0, -1], [1, 2, 0, -1])  # ranks (4, 2.5, 2.5, 1) and (3, 4, 2, 1)
    assert found["footrule"] == (1 + 1.5 + 0.5) / 8
    assert found["cosine"] == pytest.approx((1 - 4 / np.sqrt(60)) / 2)
    assert found["hamming"] == pytest.approx((1 / 4 + 1 / 4) / 3)


def test_zero_vectors_and_unrated_rows():
    assert one([0, 0], [1, 2])["cosine"] == 0.5
    assert one([0, 0], [0, 0])["cosine"] == 0
    assert np.isnan(list(one([1, 2], [np.nan, np.nan]).values())).all()


def test_distances_equal_scipy_on_the_rated_features():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 9)).round(1)
    ratings = np.where(rng.random((200, 9)) < 0.2, np.nan, rng.integers(-3, 4, (200, 9)))
    found = distances(values, ratings)
    for row, (e, a) in enumerate(zip(values, ratings, strict=True)):
        e, a = e[~np.isnan(a)], a[~np.isnan(a)]
        moved = distance.cityblock(stats.rankdata(e), stats.rankdata(a))
        indicators = [
            distance.hamming(np.sign(e) == sign, np.sign(a) == sign) for sign in (-1, 0, 1)
        ]
        assert found["footrule"][row] == pytest.approx(moved / (len(e) ** 2 // 2))
        assert found["cosine"][row] == pytest.approx(distance.cosine(e, a) / 2)
        assert found["hamming"][row] == pytest.approx(np.mean(indicators))


@pytest.mark.parametrize("seed", range(6))
def test_top_k_is_the_average_over_all_ways_to_break_ties(seed):
    e, a = np.random.default_rng(seed).integers(-2, 3, (2, 7))
    k = min(5, np.count_nonzero(a))
    by_size = np.sort(np.abs(a))[::-1]
    tops = [
        np.array(order[:k])
        for order in permutations(range(7))
        if (np.diff(np.abs(e[list(order)])) <= 0).all()
    ]
    rated_top = np.abs(a) >= by_size[k - 1]
    found = one(e, a)
    assert found["top-features"] == pytest.approx(np.mean([rated_top[top] for top in tops]))
    assert found["top-ranks"] == pytest.approx(
        np.mean([np.abs(a[top]) == by_size[:k] for top in tops])
    )
    assert found["top-signs"] == pytest.approx(
        np.mean([(rated_top & (e * a > 0))[top] for top in tops])
    )


def test_unsigned_ratings_meet_magnitudes():
    found = one([-3, 1, 0], [3, 1, 0], signed=False)
    assert (found["cosine"], found["footrule"], found["hamming"]) == pytest.approx((0, 0, 0))
    assert "top-signs" not in found


@pytest.mark.parametrize(("rows", "levels"), [(1, 3), (2, 3), (9, 100), (40, 3), (41, 1000)])
def test_the_typical_baseline_never_sees_its_own_row_or_duplicates(rows, levels):
    rng = np.random.default_rng(rows)
    ratings = np.where(rng.random((rows, 30)) < 0.3, np.nan, rng.integers(levels, size=(rows, 30)))
    groups = np.unique(rng.integers(rows, size=rows), return_inverse=True)[1]
    typical = baseline_explanations(ratings, groups, seed=0)["baseline-typical"]
    for row, column in np.ndindex(ratings.shape):
        others = ratings[(groups != groups[row]) & ~np.isnan(ratings[:, column]), column]
        assert typical[row, column] == (np.median(others) if len(others) else 0)


def test_correlation_equals_scipy_and_a_constant_is_undefined():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    stock, found = stats.pearsonr(x, x + noise), correlation(x, x + noise, np.arange(500))
    assert found.value == pytest.approx(stock.statistic)
    assert (found.low, found.high) == pytest.approx(stock.confidence_interval(), abs=0.01)
    assert np.isnan(correlation(x, np.full(500, 0.1), np.arange(500)).value)


def test_the_synthetic_truth_is_the_shapley_value():
    data = demo_screening()
    row, reference = data.x[0], data.train_x[:20]
    order = np.arange(len(row))
    gains = np.zeros(len(row))
    for walk in (order, order[::-1]):  # with pairwise terms, an order and its reverse are exact
        mixed = reference.copy()
        for feature in walk:
            before = log_odds(mixed).mean()
            mixed[:, feature] = row[feature]
            gains[feature] += (log_odds(mixed).mean() - before) / 2
    np.testing.assert_allclose(true_importances(row[None], reference)[0], gains, atol=1e-12)
