from itertools import product

import numpy as np
import pytest
from scipy import stats

from xaicore.audit import statistics
from xaicore.audit.statistics import estimate, holm, paired_test, shuffle_test


@pytest.mark.parametrize(("count", "decimals"), [(12, 9), (40, 9), (300, 9), (300, 0)])
def test_signed_rank_test_equals_scipy(count, decimals):
    differences = np.random.default_rng(count).normal(0.3, 1, count).round(decimals)
    found = paired_test(differences)
    assert found.p == pytest.approx(stats.wilcoxon(differences).pvalue)
    moved = np.count_nonzero(differences)
    above = stats.wilcoxon(differences, alternative="greater").statistic
    assert found.effect == pytest.approx(4 * above / (moved * (moved + 1)) - 1)


def test_small_samples_with_ties_equal_brute_force():
    differences = np.array([1, 1, 2, -1, 2, 3, 3, -2, 3, 1, 0])
    ranks = stats.rankdata(np.abs(differences[:-1]))
    sums = np.abs(np.array(list(product([-1, 1], repeat=10))) @ ranks)
    expected = np.mean(sums >= abs(np.sign(differences[:-1]) @ ranks))
    assert paired_test(differences).p == pytest.approx(expected)


def test_identical_and_tiny_samples_are_labelled_not_tested():
    assert paired_test(np.full(100, 1e-13)).status == "identical"
    assert paired_test([1, 2, 3]).status == "too few"
    assert paired_test(np.ones(100), np.arange(100) % 3).status == "too few"
    assert np.isnan(estimate([1.0, 2.0]).low)


def test_holm_on_a_worked_case():
    np.testing.assert_allclose(
        holm([0.01, 0.04, np.nan, 0.03, 0.005]), [0.03, 0.06, np.nan, 0.06, 0.02]
    )


@pytest.mark.parametrize("centre", ["mean", "median"])
def test_intervals_agree_with_scipy_bootstrap(centre):
    values = np.random.default_rng(0).gamma(2, size=400)
    stock = stats.bootstrap(
        (values,), getattr(np, centre), method="percentile", rng=0
    ).confidence_interval
    found = estimate(values, centre=centre)
    assert (found.low, found.high) == pytest.approx(stock, abs=0.1 * (stock.high - stock.low))


@pytest.mark.parametrize("centre", ["mean", "median"])
@pytest.mark.parametrize(("count", "resampled"), [(15, True), (80, True), (400, False)])
def test_intervals_cover_the_truth_although_rows_repeat(centre, count, resampled, monkeypatch):
    monkeypatch.setattr(statistics, "MOST_TO_RESAMPLE", 10**6 if resampled else 0)
    rng, covered = np.random.default_rng(1), []
    for _ in range(300):
        groups = np.repeat(np.arange(count), rng.integers(1, 5, count))
        found = estimate(rng.normal(size=count)[groups], groups, centre=centre)
        covered.append(found.low <= 0 <= found.high)
    assert 0.915 <= np.mean(covered) <= 0.985


def test_noise_that_rows_share_widens_intervals_and_raises_no_false_alarms():
    rng, sets = np.random.default_rng(4), np.arange(400) % 8
    samples = rng.normal(size=(300, 400)) + rng.normal(0, 0.5, (300, 8))[:, sets]
    intervals = [estimate(sample, noise=sets) for sample in samples]
    assert np.mean([found.low <= 0 <= found.high for found in intervals]) >= 0.9
    assert np.mean([paired_test(sample, noise=sets).p < 0.01 for sample in samples]) <= 0.03
    assert np.mean([paired_test(sample).p < 0.01 for sample in samples]) > 0.3


def test_a_share_of_zero_is_not_called_certain():
    wilson = stats.binomtest(0, 30).proportion_ci(method="wilson")
    assert estimate(np.zeros(30, bool)).high == pytest.approx(wilson.high)


def test_duplicates_raise_no_false_alarms():
    rng = np.random.default_rng(2)
    groups = np.repeat(np.arange(60), 10)
    alarms = [paired_test(rng.normal(size=60)[groups], groups).p < 0.01 for _ in range(1000)]
    assert np.mean(alarms) <= 0.02


def test_shuffling_tells_an_own_match_from_an_average_one():
    rng = np.random.default_rng(3)

    def tested(own_share):
        references = rng.normal(size=30)
        explanations = own_share * references + rng.normal(size=30)
        return shuffle_test(np.abs(explanations[:, None] - references), higher_is_better=False)

    unrelated = [tested(0) for _ in range(200)]
    assert np.mean([test.p < 0.05 for test in unrelated]) <= 0.09
    assert np.mean([test.ci_low <= 0 <= test.ci_high for test in unrelated]) >= 0.9
    assert tested(1.5).p < 0.01
    assert shuffle_test(np.tile(rng.normal(size=30), (30, 1)), higher_is_better=True).p == 1


@pytest.mark.parametrize(("gained", "lost"), [(0.02, 0.02), (0.005, 0.03), (0.1, 0.01)])
def test_the_interval_of_a_change_in_accuracy_covers_the_truth(gained, lost):
    samples = np.random.default_rng(5).choice(
        [1, -1, 0], (400, 80), p=[gained, lost, 1 - gained - lost]
    )
    found = [estimate(sample, paired=True) for sample in samples]
    assert np.mean([change.low <= gained - lost <= change.high for change in found]) >= 0.94
    assert estimate(np.arange(80) == 0, paired=True).low < 0
