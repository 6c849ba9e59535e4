"""Users' models: every kind gives its own probabilities, explained on the original columns."""

import json
import pickle
from dataclasses import replace

import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import safetensors.numpy
import shap
import skops.io
import torch
import xgboost
from scipy.special import logit
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from table_cases import brute_force, mixed_table, numeric_table

from xaicore.errors import InputError, NotApplicable
from xaicore.tabular.building import table_data
from xaicore.tabular.explainers import default_explainers, explain
from xaicore.tabular.models import load_model, wrap_model

MIXED, PLAIN = mixed_table(), numeric_table()
NUMBERS = ["col 0", "col 2", "col 3"]


def frame(data, rows=None):
    return data.schema.decode(data.train_x if rows is None else rows)


def labels(data):
    return np.array(data.classes)[data.train_y]


def pipeline(last, **options):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["col 1"]), (numbers, NUMBERS), **options
    )
    return make_pipeline(encode, last)


def with_categories(data, rows=None):
    # Neither the table's order of levels nor of columns.
    kind = pd.CategoricalDtype(["Oslo", "Lima", "Rome", "Bern"])
    return frame(data, rows).astype({"col 1": kind}).iloc[:, ::-1]


def forest():
    return RandomForestClassifier(8, random_state=0)


def stretched(probability, data):
    """The first row's log-odds values against each background row, scaled to its probability."""
    row, background = data.x[:1], data.background(0)
    pairs = brute_force(lambda x: logit(probability(x)), background, row)
    change = probability(row) - probability(background)
    return np.nansum(pairs * (change / pairs.sum(1))[:, None], axis=0)[None] / len(background)


BOOSTERS = {
    "xgboost": lambda: xgboost.XGBClassifier(
        n_estimators=12, enable_categorical=True, max_cat_to_onehot=1, base_score=0.3, n_jobs=1
    ),
    "lightgbm": lambda: lightgbm.LGBMClassifier(
        n_estimators=12, max_cat_to_onehot=1, min_data_per_group=5, verbose=-1, n_jobs=1
    ),
}


@pytest.mark.parametrize("classes", [2, 3])
def test_pipeline_is_explained_exactly_on_its_original_columns(classes):
    data = mixed_table(classes)
    fitted = pipeline(forest()).fit(frame(data).iloc[:, ::-1], labels(data))
    truth = brute_force(
        lambda x: fitted.predict_proba(frame(data, x))[:, 1], data.x[:3], data.background(0)
    )
    for explainer in ("treeshap-int", "ks-data"):
        found = explain(wrap_model(fitted, data), explainer, data.x[:3], data)
        assert found.exact
        np.testing.assert_allclose(found.values, truth, atol=1e-9)


@pytest.mark.parametrize("kind", ["pipeline", *BOOSTERS])
def test_categories_reach_the_model_as_it_learned_them_not_as_reading_tidied_them(kind):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "city": rng.choice([" Rome", " Bern ", " Oslo"], 300),
            "branch": rng.choice([7, 12, 30], 300),
            "new": rng.random(300) < 0.5,
        }
    )
    late = (rows["city"] == " Rome") ^ (rows["branch"] == 12) | rows["new"]
    data = table_data(rows.assign(late=late), label="late", rows=rows, categories=["branch"])
    if kind == "pipeline":
        fitted = make_pipeline(OneHotEncoder(handle_unknown="ignore"), forest())
    else:
        fitted, rows = BOOSTERS[kind](), rows.astype({"city": "category", "branch": "category"})
    expected = fitted.fit(rows, late).predict_proba(rows)
    np.testing.assert_allclose(wrap_model(fitted, data).predict(data.x), expected, atol=1e-6)


def test_classes_match_by_name_whatever_their_order():
    fitted = forest().fit(PLAIN.train_x, np.array(["stop", "go"])[PLAIN.train_y])
    data = replace(PLAIN, classes=("STOP", "GO"))
    model = wrap_model(fitted, data)
    np.testing.assert_allclose(model.predict(data.x), fitted.predict_proba(data.x)[:, ::-1])


@pytest.mark.parametrize("kind", BOOSTERS)
@pytest.mark.parametrize("target", [0, 1])
def test_booster_with_category_columns_explains_probability(kind, target):
    data = mixed_table(target=target)
    fitted = BOOSTERS[kind]().fit(with_categories(data), data.train_y)
    model = wrap_model(fitted, data)

    def probability(x):
        return fitted.predict_proba(with_categories(data, x))[:, target]

    np.testing.assert_allclose(model.predict(data.x)[:, target], probability(data.x), atol=1e-6)
    found = explain(model, "treeshap-int", data.x, data)
    change = probability(data.x) - probability(data.background(0)).mean()
    np.testing.assert_allclose(found.values.sum(1), change, atol=1e-5)
    assert not found.exact
    np.testing.assert_allclose(found.values[:1], stretched(probability, data), atol=1e-5)
    truth = brute_force(probability, data.x[:4], data.background(0))
    np.testing.assert_allclose(explain(model, "ks-data", data.x[:4], data).values, truth, atol=1e-6)


@pytest.mark.parametrize("kind", BOOSTERS)
def test_booster_path_values_are_the_boosters_own_on_the_probability_scale(kind):
    fitted, given = BOOSTERS[kind](), with_categories(MIXED, MIXED.x)
    fitted.fit(with_categories(MIXED), MIXED.train_y)
    if kind == "xgboost":
        matrix = xgboost.DMatrix(given, enable_categorical=True)
        own = fitted.get_booster().predict(matrix, pred_contribs=True)
    else:
        own = fitted.predict(given, pred_contrib=True)
    log_odds, start = own[:, -2::-1], 1 / (1 + np.exp(-own[:, -1]))
    stretch = (fitted.predict_proba(given)[:, 1] - start) / log_odds.sum(1)
    found = explain(wrap_model(fitted, MIXED), "treeshap-cond", MIXED.x, MIXED)
    np.testing.assert_allclose(found.values, log_odds * stretch[:, None], atol=1e-4)


@pytest.mark.parametrize(
    "estimator",
    [
        GradientBoostingClassifier(n_estimators=10),
        HistGradientBoostingClassifier(max_iter=10),
        *(make() for make in BOOSTERS.values()),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_boosted_interventional_values_equal_brute_force_and_nearly_shaps(estimator):
    model = wrap_model(estimator.fit(PLAIN.train_x, PLAIN.train_y), PLAIN)
    fast, library = (
        explain(model, "treeshap-int", PLAIN.x, PLAIN, engine=engine).values
        for engine in ("fast", "library")
    )
    truth = stretched(lambda x: estimator.predict_proba(x)[:, 1], PLAIN)
    np.testing.assert_allclose(fast[:1], truth, atol=1e-5)
    np.testing.assert_allclose(fast, library, atol=2e-3)  # shap rounds thresholds to float32


def test_early_stopped_booster_uses_only_its_best_trees():
    fitted = xgboost.XGBClassifier(n_estimators=60, early_stopping_rounds=8, learning_rate=1)
    x, y = PLAIN.train_x, PLAIN.train_y
    fitted.fit(x[:200], y[:200], eval_set=[(x[200:], y[200:])], verbose=False)
    predicted = wrap_model(fitted, PLAIN).ensemble().predict(x)
    np.testing.assert_allclose(predicted, fitted.predict_proba(x), atol=1e-5)


@pytest.mark.parametrize("kind", BOOSTERS)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_booster_behind_a_sparse_encoder_keeps_its_trees(kind):
    fitted = pipeline(BOOSTERS[kind](), sparse_threshold=1).fit(frame(MIXED), MIXED.train_y)
    assert explain(wrap_model(fitted, MIXED), "treeshap-int", MIXED.x, MIXED).residual < 1e-5


@pytest.mark.parametrize(
    ("estimator", "data", "explainer", "why"),
    [
        (LogisticRegression(), PLAIN, "treeshap-int", "needs a tree ensemble"),
        (forest(), PLAIN, "ig", "needs gradients"),
        (make_pipeline(PCA(3), forest()), PLAIN, "treeshap-cond", "each come from one column"),
        (BOOSTERS["xgboost"](), numeric_table(classes=3), "treeshap-int", "multiclass booster"),
    ],
)
def test_explainer_that_does_not_apply_says_why(estimator, data, explainer, why):
    model = wrap_model(estimator.fit(data.train_x, data.train_y), data)
    with pytest.raises(NotApplicable, match=why):
        explain(model, explainer, data.x, data)
    assert explainer not in default_explainers(model)
    assert explain(model, "ks-zero", data.x, data).residual < 1e-9


def test_function_sees_the_original_columns():
    def rule(rows):
        return 0.2 + 0.5 * (rows["col 1"] == "Oslo")

    found = explain(wrap_model(rule, MIXED), "ks-data", MIXED.x, MIXED).values
    expected = np.zeros(MIXED.x.shape)
    expected[:, 1] = 0.5 * ((MIXED.x[:, 1] == 2) - np.mean(MIXED.background(0)[:, 1] == 2))
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_changed_function_is_not_served_from_the_cache():
    level = [0.5]

    def rule(rows):
        return np.where(rows["col 0"] == 0, level[0], 0.5)

    explain(wrap_model(rule, PLAIN), "ks-zero", PLAIN.x, PLAIN)
    level[0] = 0.1
    found = explain(wrap_model(rule, PLAIN), "ks-zero", PLAIN.x, PLAIN)
    np.testing.assert_allclose(found.values[:, 0], 0.4)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda rows: rows["col 0"], "aren't probabilities"),
        (lambda rows: np.full((len(rows), 3), 1 / 3), "shape"),
        (lambda rows: rows["age"], "KeyError"),
        (LogisticRegression(), "must be fitted"),
        (SVC().fit(PLAIN.train_x, PLAIN.train_y), "no probabilities"),
        (forest().fit(PLAIN.train_x[:, :3], PLAIN.train_y), "3 unnamed columns"),
        (forest().fit(frame(PLAIN).add_prefix("x"), PLAIN.train_y), "'xcol 0'"),
        (forest().fit(PLAIN.train_x, PLAIN.train_y + 7), "classes 7, 8"),
        (torch.nn.Linear(5, 4), "4 outputs"),
    ],
)
def test_unusable_model_is_refused_with_its_cause(model, cause):
    with pytest.raises(InputError, match=cause):
        wrap_model(model, PLAIN)


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("squashed", [False, True])
@pytest.mark.parametrize("classes", [["a", "b"], ["b", "a"]])
def test_torch_module_may_give_logits_or_probabilities(outputs, squashed, classes):
    torch.manual_seed(0)
    linear, squash = torch.nn.Linear(5, outputs), [torch.nn.Sigmoid(), torch.nn.Softmax(1)]
    whole = torch.nn.Sequential(linear, torch.nn.Dropout(), squash[outputs - 1])
    model = wrap_model(whole if squashed else linear, PLAIN, classes=classes)
    assert whole.training
    last = whole.eval()(torch.tensor(PLAIN.x).float())[:, -1].detach().numpy()
    np.testing.assert_allclose(
        model.predict(PLAIN.x)[:, PLAIN.classes.index(classes[1])], last, atol=1e-6
    )
    assert explain(model, "deepshap", PLAIN.x, PLAIN).residual < 1e-5


@pytest.mark.parametrize(
    "last",
    [
        forest(),
        ExtraTreesClassifier(4),
        GradientBoostingClassifier(n_estimators=4),
        HistGradientBoostingClassifier(max_iter=4),
        CalibratedClassifierCV(forest(), cv=2),
        MLPClassifier(4, max_iter=30, learning_rate_init=0.05),
        LogisticRegression(),
        *(make() for make in BOOSTERS.values()),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.filterwarnings("ignore")
def test_skops_file_gives_the_fitted_models_probabilities(last, tmp_path):
    fitted = pipeline(last).fit(frame(MIXED), MIXED.train_y)
    skops.io.dump(fitted, tmp_path / "Mine.SKOPS")
    model = load_model(tmp_path / "Mine.SKOPS", MIXED)
    assert model.name == "Mine"
    np.testing.assert_allclose(model.predict(MIXED.x), fitted.predict_proba(frame(MIXED, MIXED.x)))


def test_skops_file_with_code_is_refused(tmp_path):
    steps = make_pipeline(FunctionTransformer(json.dumps), forest())
    skops.io.dump(steps, tmp_path / "m.skops")
    with pytest.raises(InputError, match=r"json\.dumps"):
        load_model(tmp_path / "m.skops", PLAIN)


@pytest.mark.parametrize(
    ("field", "value"), [("left_child", 10**6), ("right_child", 0), ("feature", 5)]
)
def test_forest_with_bad_node_indices_is_refused(field, value, tmp_path):
    fitted = forest().fit(PLAIN.train_x, PLAIN.train_y)
    tree = fitted.estimators_[3].tree_
    state = tree.__getstate__()
    state["nodes"] = state["nodes"].copy()
    state["nodes"][field][0] = value
    tree.__setstate__(state)
    skops.io.dump(fitted, tmp_path / "m.skops")
    with pytest.raises(InputError, match="node indices"):
        load_model(tmp_path / "m.skops", PLAIN)


@pytest.mark.parametrize("name", ["m.json", "m.ubj", "m.txt", "windows.txt"])
def test_boosters_own_files_load_with_their_categories(name, tmp_path):
    path, kind = tmp_path / name, "lightgbm" if name.endswith("txt") else "xgboost"
    fitted = BOOSTERS[kind]().fit(with_categories(MIXED), MIXED.train_y)
    getattr(fitted, "booster_", fitted).save_model(path)
    if name == "windows.txt":
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    expected = fitted.predict_proba(with_categories(MIXED, MIXED.x))
    model = load_model(path, MIXED)
    np.testing.assert_allclose(model.predict(MIXED.x), expected, atol=1e-6)
    np.testing.assert_allclose(model.ensemble().predict(MIXED.x), expected, atol=1e-5)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=f"{name} can't be read"):
        load_model(path, MIXED)


@pytest.mark.parametrize("zipmap", [True, False])
def test_onnx_matrix_model(zipmap, tmp_path):
    fitted = LogisticRegression().fit(PLAIN.train_x, np.array(["stop", "go"])[PLAIN.train_y])
    graph = to_onnx(fitted, PLAIN.x.astype(np.float32), options={"zipmap": zipmap})
    onnx.save(graph, tmp_path / "m.onnx")
    model = load_model(tmp_path / "m.onnx", replace(PLAIN, classes=("stop", "go")))
    np.testing.assert_allclose(
        model.predict(PLAIN.x), fitted.predict_proba(PLAIN.x)[:, ::-1], atol=1e-6
    )


def test_onnx_pipeline_takes_its_columns_by_name(tmp_path):
    whole = ~np.isnan(MIXED.train_x).any(1)
    data = replace(MIXED, train_x=MIXED.train_x[whole], train_y=MIXED.train_y[whole])
    encode = make_column_transformer((OneHotEncoder(), ["col 1"]), (StandardScaler(), NUMBERS))
    given = frame(data).astype(dict.fromkeys(NUMBERS, "float32")).iloc[:, ::-1]
    fitted = make_pipeline(encode, LogisticRegression()).fit(given, labels(data))
    onnx.save(to_onnx(fitted, given[:1].astype({"col 1": object})), tmp_path / "m.onnx")
    predicted = load_model(tmp_path / "m.onnx", data).predict(data.train_x)
    np.testing.assert_allclose(predicted, fitted.predict_proba(given), atol=1e-4)


def test_onnx_model_cannot_read_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 17]> g (float[n, 5] x) => (float[n, 1] p)'
        "{ z = MatMul(x, w) \n p = Sigmoid(z) }"
    )
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((5, 1), "f4"), "w"))
    onnx.save(graph, "whole.onnx")
    onnx.save(graph, "split.onnx", save_as_external_data=True, size_threshold=0, location="w.bin")
    assert load_model("whole.onnx", PLAIN).predict(np.zeros((1, 5)))[0, 1] == 0.5
    with pytest.raises(InputError, match="can't be read"):
        load_model("split.onnx", PLAIN)


def test_pickle_loads_only_when_allowed(tmp_path):
    fitted = forest().fit(PLAIN.train_x, PLAIN.train_y)
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(fitted))
    with pytest.raises(InputError, match="--allow-pickle"):
        load_model(tmp_path / "m.pkl", PLAIN)
    model = load_model(tmp_path / "m.pkl", PLAIN, allow_pickle=True)
    np.testing.assert_allclose(model.predict(PLAIN.x), fitted.predict_proba(PLAIN.x))


@pytest.mark.parametrize("suffix", [".skops", ".onnx", ".json", ".ubj", ".txt", ".safetensors"])
@pytest.mark.parametrize("content", [b"", b"{}", pickle.dumps([1, 2])])
def test_wrong_content_gets_one_message(suffix, content, tmp_path):
    (tmp_path / f"m{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=f"m{suffix} can't be read"):
        load_model(tmp_path / f"m{suffix}", PLAIN)


def test_foreign_safetensors_are_refused(tmp_path):
    safetensors.numpy.save_file({"weight": np.ones(3)}, tmp_path / "m.safetensors")
    with pytest.raises(InputError, match="xaicore didn't save this file"):
        load_model(tmp_path / "m.safetensors", PLAIN)


def test_forest_gives_one_table_for_the_target_class_where_shap_gives_three():
    data = numeric_table(classes=3, target=2)
    fitted = forest().fit(data.train_x, data.train_y)
    expected = shap.TreeExplainer(fitted).shap_values(data.x)[:, :, 2]
    for engine in ("fast", "library"):
        found = explain(wrap_model(fitted, data), "treeshap-cond", data.x, data, engine=engine)
        np.testing.assert_allclose(found.values, expected, atol=1e-9)


@pytest.mark.parametrize(("count", "codes"), [(2, [1, 0]), (3, [1, 2, 0])])
def test_unnamed_outputs_in_another_order_are_refused_until_it_is_stated(count, codes):
    data = numeric_table(classes=count)
    fitted = forest().fit(data.train_x, np.array(codes)[data.train_y])
    order = [data.classes[codes.index(output)] for output in range(count)]
    with pytest.raises(InputError, match=", ".join(map(repr, order))):
        wrap_model(fitted, data)
    model = wrap_model(fitted, data, classes=order)
    np.testing.assert_allclose(model.predict(data.x), fitted.predict_proba(data.x)[:, codes])
