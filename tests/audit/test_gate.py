import numpy as np
import pytest
from scored import scored

import xaicore
from xaicore.errors import InputError


@pytest.fixture(scope="module")
def good():
    return scored(0.5)


@pytest.fixture(scope="module")
def poor():
    return scored(50)


def passes(audit, rule):
    return all(outcome.passed for outcome in xaicore.check(audit, [rule]))


def test_thresholds_compare_the_unrounded_figure(good):
    median = np.median(good.series["given", "given", "cosine"])
    assert passes(good, f"given/given/cosine.median<={median}")
    assert not passes(good, f"given/given/cosine.median < {median}")
    assert passes(good, "given/given/cosine[GO].n>=40")
    assert not passes(good, "given/given/cosine[GO].n>40")


def test_a_wildcard_never_stands_for_a_baseline(good):
    assert len(xaicore.check(good, ["*/*/cosine.median<=0.1"])) == 1
    assert len(xaicore.check(good, ["*/baseline-*/cosine.median>=0.1"])) == 3


def test_beating_the_baselines_needs_evidence(good, poor):
    assert passes(good, "given/given/cosine beats baselines")
    assert passes(good, "no problems")
    for audit in (poor, scored(0.01, rows=4)):
        assert not passes(audit, "given/given/cosine beats baselines")
        assert not passes(audit, "no problems")
    assert not passes(scored(0.01, rows=4), "given/given/cosine.ci_high<=1")


def test_a_pass_says_what_it_rests_on(good):
    bound, problems = xaicore.check(good, ["given/given/cosine[GO].mean<=1", "no problems"])
    assert bound.detail.endswith("(n = 40)")
    assert problems.detail.endswith("no model was tested")
    assert [f.severity for f in good.findings if f.rule == "no-model"] == ["note"]


def test_no_worse_than_an_earlier_audit(good, poor, tmp_path):
    earlier = xaicore.save_audit(good, tmp_path / "last year's audit")
    rule = f"*/*/cosine no worse than {earlier}"
    assert passes(good, rule)
    assert passes(scored(0.5, seed=1), rule)
    assert not passes(poor, rule)
    assert passes(poor, f"{rule} by 0.9")


def test_paired_changes_are_the_mean_improvement(good, poor):
    key = ("given", "given", "cosine")
    change = xaicore.compare(poor, good).query("metric == 'cosine'").iloc[0]
    assert change["gain"] == pytest.approx(np.mean(poor.series[key] - good.series[key]))
    assert change["verdict"] == "better"


def test_audits_of_other_items_with_the_same_ids_are_not_paired(good):
    with pytest.raises(InputError, match="same items"):
        xaicore.compare(good, scored(ratings_seed=1))


@pytest.mark.parametrize(
    "rule",
    [
        "forest/given/cosine.median<=1",
        "*/*/iou beats baselines",
        "*/*/cosine[MAYBE].n>0",
        "cosine<1",
        "",
    ],
)
def test_a_rule_that_matches_nothing_is_an_error(good, rule):
    with pytest.raises(InputError, match=r"matches nothing|isn't understood"):
        xaicore.check(good, [rule])


def test_no_verdict_comes_from_fewer_than_twenty_items(tmp_path):
    earlier = xaicore.save_audit(scored(0.02, rows=19), tmp_path / "earlier")
    few = scored(0.01, rows=19)
    assert (
        few.tables["baselines"].query("metric == 'cosine' and stratum == 'all'")["p_holm"] < 0.01
    ).all()
    assert {f.severity for f in few.findings if f.rule != "no-model"} == {"unknown"}
    for rule in ("*/*/cosine beats baselines", f"*/*/cosine no worse than {earlier}"):
        [outcome] = xaicore.check(few, [rule])
        assert not outcome.passed and "20 distinct items" in outcome.detail
    assert passes(scored(0.01, rows=20), "*/*/cosine beats baselines")


def test_signed_and_unsigned_scores_are_not_paired():
    ratings = np.random.default_rng(0).integers(0, 4, (30, 5))
    one, other = (xaicore.score_attributions(-ratings, ratings, signed=s) for s in (True, False))
    with pytest.raises(InputError, match="differ in meaning"):
        xaicore.compare(one, other)
