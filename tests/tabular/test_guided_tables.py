"""Guided training: it helps on held-out ratings, and no model is judged on a rating it saw."""

from dataclasses import replace

import numpy as np
import pytest
from table_cases import mixed_table

from xaicore.audit.result import select
from xaicore.charts.improve_table import trade_off
from xaicore.errors import InputError
from xaicore.progress import silent
from xaicore.tabular.dataset import Schema, row_keys
from xaicore.tabular.demo import PLANTED, demo_screening
from xaicore.tabular.explainers import explain
from xaicore.tabular.guided import improve_table
from xaicore.tabular.guided.crossfit import cross_fit
from xaicore.tabular.guided.lesson import Lesson
from xaicore.tabular.models import load_model

DEMO = demo_screening(audited=80)


@pytest.fixture(scope="module")
def improved():
    return improve_table(DEMO, weights=[1], steps=120)


@pytest.fixture
def small_forests(monkeypatch):
    monkeypatch.setattr("xaicore.tabular.models.forest.TREES", 10)


def test_guided_network_agrees_better_and_lets_go_of_the_planted_feature(improved):
    changes = select(improved.tables["changes"], metric="cosine").set_index("explainer")
    assert improved.models == ["mlp", "mlp-guided"]
    assert changes["verdict"][["ig", "ks-zero"]].tolist() == ["better", "better"]
    assert improved.manifest["settings"]["guidance"]["irrelevant"] == [PLANTED]
    table = improved.tables["improvement"].set_index("measure")
    assert table.at[f"{PLANTED} near zero, KS-Zero", "after"] > 0.95
    assert table.at[f"{PLANTED} near zero, KS-Zero", "before"] < 0.7
    assert table.at["Accuracy", "after"] == np.mean(
        improved.items["predicted:mlp-guided"] == improved.items["label"]
    )
    assert (gain := table.at["Accuracy", "gain"]) > 0
    assert f"a change of +{100 * gain:.1f} points (" in str(improved)
    curve = trade_off(improved).data
    assert curve["weight"].tolist() == [0, 1] and curve["cosine"][0] == changes.at["ig", "before"]


def test_model_file_keeps_its_folds(improved, tmp_path):
    ((name, content),) = improved.attachments.items()
    (tmp_path / name).write_bytes(content)
    model = load_model(tmp_path / name, DEMO)
    assert model.name == "mlp-guided" and len(model.parts(DEMO.x)) == 5
    found = explain(model, "ig", DEMO.x[::-1], DEMO, cache=False).values[::-1]
    np.testing.assert_allclose(found, improved.arrays["mlp-guided/ig"], atol=1e-5)
    ((_, for_new_rows),) = model.parts(DEMO.x + 0.5)
    assert for_new_rows is model.final


def test_rated_rows_stay_held_out_after_their_values_are_rounded(improved, tmp_path):
    (tmp_path / "m.safetensors").write_bytes(*improved.attachments.values())
    rounded = replace(DEMO, x=DEMO.x * (1 + 1e-6))
    folds = [
        [rows.tolist() for rows, _ in load_model(tmp_path / "m.safetensors", data).parts(data.x)]
        for data in (DEMO, rounded)
    ]
    assert folds[0] == folds[1] and len(folds[0]) == 5


@pytest.mark.parametrize(("kind", "explainer"), [("forest", "treeshap-int"), ("mlp", "deepshap")])
def test_a_stored_model_follows_columns_and_categories_by_name(
    kind, explainer, small_forests, tmp_path
):
    data = mixed_table(rows=120)
    data = replace(data, ratings=np.sign(np.nan_to_num(data.x) - [5e6, 1.5, 0, 0]))
    audit = improve_table(data, model=kind, weights=[0.5], steps=20)
    (tmp_path / "m.safetensors").write_bytes(*audit.attachments.values())
    schema = Schema(data.schema.names[::-1], {"col 1": ("Bern", "Kyiv", "Lima", "Oslo", "Rome")})
    train_x, x = (schema.encode(data.schema.decode(rows)) for rows in (data.train_x, data.x))
    later = replace(data, schema=schema, train_x=train_x, x=x, ratings=None)
    model = load_model(tmp_path / "m.safetensors", later)
    found = explain(model, explainer, x, later).values[:, ::-1]
    np.testing.assert_allclose(found, audit.arrays[f"{kind}-guided/{explainer}"], atol=1e-5)
    x[:, 2] = 1  # a city that it never saw
    np.testing.assert_allclose(model.predict(x).sum(1), 1)


def test_a_rows_rating_and_label_never_reach_the_model_that_answers_for_it():
    x = DEMO.x.copy()
    x[40:] = x[:40]
    data = replace(DEMO, x=x)

    def guided(table):
        lesson = Lesson(table, follow=True, ignore=True, chosen=(), seed=0, device="cpu", steps=20)
        return cross_fit("mlp", lesson, [0.3, 3], "ig", silent).guided

    before = guided(data)
    rows, answering = before.parts(x)[0]
    assert set(rows[rows < 40] + 40) == set(rows[rows >= 40])
    ratings, labels = data.ratings.copy(), data.y.copy()
    ratings[rows], labels[rows] = 3 - ratings[rows], 1 - labels[rows]
    after = guided(replace(data, ratings=ratings, y=labels))
    assert after.parts(x)[0][1].digest == answering.digest
    assert after.parts(x)[1][1].digest != before.parts(x)[1][1].digest


def test_guided_forest_is_monotonic_and_drops_the_feature(small_forests, tmp_path):
    data = replace(DEMO, target=0, ratings=-DEMO.ratings)
    audit = improve_table(data, model="forest", weights=[0.5], seed=3)
    assert not audit.arrays["forest-guided/treeshap-int"][:, -1].any()
    (tmp_path / "m.safetensors").write_bytes(audit.attachments["forest-guided.safetensors"])
    rising = np.repeat(DEMO.x[:20], 30, axis=0)
    rising[:, 0] = np.tile(np.linspace(0, 4, 30), 20)  # similar names speak for STOP
    go = load_model(tmp_path / "m.safetensors", data).final.predict(rising)[:, 1].reshape(20, 30)
    assert np.diff(go).max() <= 1e-12 < -np.diff(go).min()


@pytest.mark.parametrize(("model", "classes"), [("mlp", 3), ("forest", 2)])
def test_few_partial_ratings_of_a_table_with_text_and_gaps(model, classes, small_forests, tmp_path):
    data = mixed_table(classes, rows=120)
    ratings = np.sign(np.nan_to_num(data.x) - [5e6, 1.5, 0, 0]) * [1, 1, 1, 0]
    ratings[25:] = ratings[:3, 2] = np.nan
    data = replace(data, ratings=np.abs(ratings) if classes == 3 else ratings, signed=classes == 2)
    audit = improve_table(data, model=model, weights=[0.5], steps=20)
    (tmp_path / "m.safetensors").write_bytes(*audit.attachments.values())
    assert set(load_model(tmp_path / "m.safetensors", data).seen) == set(row_keys(data.x[:25]))
    assert audit.tables["trade_off"]["cosine"].between(0, 1).all()


def test_named_features_can_be_ignored_without_any_rating(small_forests):
    data = replace(DEMO, ratings=None)
    audit = improve_table(data, model="forest", remedy="irrelevant", irrelevant=[PLANTED], seed=3)
    assert not audit.arrays["forest-guided/ks-zero"][:, -1].any()
    assert "No row is rated" in next(f.text for f in audit.findings if f.rule == "improvement")


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"ratings": None}, {}, "0 distinct rated rows"),
        ({}, {"irrelevant": ["Age"]}, "no feature 'Age'"),
        ({}, {"model": "svm"}, "Only forest and mlp"),
        ({}, {"weights": [-1]}, "above 0"),
        ({"signed": False}, {"model": "forest", "remedy": "ratings"}, "signed ratings"),
        ({"ratings": DEMO.ratings + 9}, {"remedy": "irrelevant"}, "nearly always rated 0"),
    ],
)
def test_impossible_request_names_its_cause(changes, options, cause):
    with pytest.raises(InputError, match=cause):
        improve_table(replace(DEMO, **changes), **options)
