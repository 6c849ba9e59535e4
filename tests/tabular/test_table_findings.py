from dataclasses import replace

import numpy as np
import pytest

import xaicore
from benchmarks.planted_tables import EXPECTED_RULE, alarms, planted
from xaicore.audit.result import select
from xaicore.tabular.demo import demo_screening

QUICK = {"models": ["forest"], "explainers": ["treeshap-int"]}


@pytest.mark.parametrize("fault", EXPECTED_RULE)
def test_a_planted_fault_is_found(fault):
    assert EXPECTED_RULE[fault] in alarms(planted(fault, seed=1))


@pytest.mark.parametrize("seed", [1, 2])
def test_a_clean_table_raises_no_alarm(seed):
    assert alarms(planted(None, seed)) == set()


def test_too_few_ratings_give_cannot_tell():
    data = demo_screening(seed=1, audited=150, leak=0.5)
    ratings = np.where(np.arange(150)[:, None] < 6, -data.ratings, np.nan)
    audit = xaicore.audit_table(replace(data, ratings=ratings), **QUICK, seed=1)
    assert [finding.severity for finding in audit.findings] == ["unknown"]


def test_an_explainer_that_ignores_the_model_fails_the_sanity_check():
    data = demo_screening(seed=1, audited=150, leak=0.5)
    inputs = xaicore.table_explainer(
        lambda _, rows, background: background.mean() - rows, name="inputs"
    )
    assert "randomised" in alarms(
        xaicore.audit_table(data, models=["forest"], explainers=[inputs], seed=1)
    )


def test_faithfulness_and_permutation_on_a_model_that_uses_one_feature():
    data = demo_screening()
    column = data.schema.names.index("Known_payee")

    def truthful(predict, rows, background):
        return np.outer(predict(rows) - 0.5, np.arange(10) == column)

    model = xaicore.wrap_model(lambda rows: rows["Known_payee"].to_numpy(), data, name="rule")
    audit = xaicore.audit_table(
        data, models=[model], explainers=[xaicore.table_explainer(truthful)]
    )
    changed = audit.tables["permutation"].set_index("feature")["changed"]
    share = data.x[:, column].mean()
    assert changed["Known_payee"] == pytest.approx(2 * share * (1 - share), abs=0.05)
    assert (changed.drop("Known_payee") == 0).all()
    # Removing the feature moves the answer by 1/2; first of ten is 0.45 sooner than at random.
    gain = select(audit.tables["checks"], check="faithfulness")["mean"].item()
    assert gain == pytest.approx(0.5 * 0.45, abs=0.04)


def test_a_metric_plugs_in_as_a_function():
    ratings = np.array([[1, -2, np.nan], [0, 3, -1]])
    largest_gap = xaicore.table_metric(
        lambda e, a: np.abs(e - a).max(), higher_is_better=False, name="gap"
    )
    audit = xaicore.score_attributions(
        np.array([[1, 0, 9], [0, 3, 0]]), ratings, metrics=[largest_gap]
    )
    assert audit.series["given", "given", "gap"].tolist() == [2, 1]
    assert audit.series["given", "baseline-zero", "gap"].tolist() == [2, 3]


@pytest.mark.parametrize(("flip", "words"), [(False, "holds over 2"), (True, "doesn't hold")])
def test_seeds_say_whether_the_ranking_holds(flip, words):
    data = demo_screening(audited=30)

    def run(seed, progress):
        sign = -1 if flip and seed else 1
        explainers = [
            xaicore.table_explainer(lambda p, rows, b, s=s: s * (b.mean() - rows), name=name)
            for name, s in (("one", sign), ("other", -sign))
        ]
        return xaicore.audit_table(
            data,
            models=[lambda rows: rows["Known_payee"].to_numpy()],
            explainers=explainers,
            seed=seed,
        )

    audit = xaicore.over_seeds(run, repeats=2)
    assert audit.manifest["seeds"] == [0, 1]
    assert words in next(finding.text for finding in audit.findings if finding.rule == "seeds")
