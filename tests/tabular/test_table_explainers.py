"""The explainers against brute force, hand-worked cases and the stock libraries."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from lime.lime_tabular import LimeTabularExplainer
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from table_cases import brute_force, coalitions, mixed_table, numeric_table, shapley, table
from torch import nn

from xaicore.errors import InputError, NotApplicable
from xaicore.tabular.explainers import EXPLAINERS, custom_explainer, default_explainers, explain
from xaicore.tabular.explainers.coalitions import design
from xaicore.tabular.models import train_model, wrap_model

PLAIN, MIXED = numeric_table(), mixed_table(3, rows=200, target=2)
PAIRS = [
    *(("forest", e) for e in ("lime", "ks-zero", "ks-data", "treeshap-cond", "treeshap-int")),
    *(("mlp", e) for e in ("lime", "ks-zero", "ks-data", "deepshap", "ig", "eg")),
]


def untrained(module):
    return wrap_model(module, PLAIN, classes=PLAIN.classes)


def values(model, explainer, data, rows=None, **options):
    return explain(
        model, explainer, data.x if rows is None else rows, data, cache=False, **options
    ).values


def apart(found, other):
    return np.linalg.norm(found - other) / np.linalg.norm(other)


def path_worth(tree, row, masks, target, node=0):
    """The path-dependent game, straight from its definition."""
    left, right, column = tree.children_left[node], tree.children_right[node], tree.feature[node]
    if left < 0:
        return np.full(len(masks), tree.value[node, 0, target])
    below = [path_worth(tree, row, masks, target, child) for child in (left, right)]
    cell = np.float32(row[column])
    goes_left = tree.missing_go_to_left[node] if np.isnan(cell) else cell <= tree.threshold[node]
    absent = np.average(below, axis=0, weights=tree.weighted_n_node_samples[[left, right]])
    return np.where(masks[:, column], below[0 if goes_left else 1], absent)


def test_the_built_in_models_make_the_eleven_pairs():
    models = [train_model(name, MIXED) for name in ("forest", "mlp")]
    assert [(m.name, e) for m in models for e in default_explainers(m)] == PAIRS


@pytest.mark.parametrize("seed", range(4))
def test_treeshap_equals_brute_force(seed):
    data = numeric_table(6, classes=2 + seed % 2, missing=0.1 * (seed // 2), audited=3, seed=seed)
    forest = RandomForestClassifier(4, random_state=seed).fit(data.train_x, data.train_y)
    model = wrap_model(forest, data)
    truth = brute_force(lambda x: forest.predict_proba(x)[:, 1], data.x, data.background(seed))
    np.testing.assert_allclose(values(model, "treeshap-int", data, seed=seed), truth, atol=1e-12)
    games = [[path_worth(t.tree_, row, coalitions(6), 1) for t in forest] for row in data.x]
    truth = shapley(np.mean(games, axis=1))
    np.testing.assert_allclose(values(model, "treeshap-cond", data), truth, atol=1e-12)


def test_treeshap_on_a_path_through_more_than_64_columns():
    # The tree has to test all 70 columns to say that none is set.
    x = np.vstack([np.eye(70), np.zeros((3, 70))])
    data = table(x, [0] * 70 + [1] * 3, [np.ones(70), np.zeros(70)])
    model = wrap_model(DecisionTreeClassifier().fit(x, data.train_y), data)
    assert model.ensemble().depth == 70
    np.testing.assert_allclose(values(model, "ks-zero", data)[0], -1 / 70, atol=1e-12)
    np.testing.assert_allclose(values(model, "treeshap-int", data)[1], 1 / 73, atol=1e-12)
    assert explain(model, "treeshap-cond", data.x, data).residual < 1e-12


@pytest.mark.parametrize("engine", ["fast", "library"])
@pytest.mark.parametrize("explainer", ["treeshap-int", "treeshap-cond"])
def test_missing_value_takes_the_branch_it_was_trained_into(explainer, engine):
    data = table([[1], [np.nan], [100]], [1, 0, 0])
    model = wrap_model(DecisionTreeClassifier().fit(data.train_x, data.train_y), data)
    found = values(model, explainer, data, engine=engine)
    np.testing.assert_allclose(found[:, 0], [2 / 3, -1 / 3, -1 / 3], atol=1e-7)


def test_value_on_a_threshold_is_rounded_as_the_forest_rounds_it():
    data = table([[0.1], [0.3]], [0, 1])
    tree = DecisionTreeClassifier().fit(data.train_x, data.train_y)
    rows = tree.tree_.threshold[0] + np.linspace(-3e-8, 3e-8, 25)[:, None]
    found = values(wrap_model(tree, data), "treeshap-int", data, rows)
    np.testing.assert_array_equal(found[:, 0], tree.predict_proba(rows)[:, 1] - 0.5)


def test_kernelshap_of_a_small_network_is_exact():
    model = train_model("mlp", MIXED)
    found = explain(model, "ks-data", MIXED.x[:3], MIXED)
    truth = brute_force(lambda x: model.predict(x)[:, 2], MIXED.x[:3], MIXED.background(0))
    assert found.exact and found.error is None
    np.testing.assert_allclose(found.values, truth, atol=1e-6)


def hooked_linear():
    layer = nn.Linear(7, 7)
    layer.register_forward_hook(lambda _layer, _inputs, output: 3 * output)
    return layer


@pytest.mark.parametrize(
    "middle",
    [
        lambda: [],
        lambda: [nn.SiLU(), nn.Linear(7, 7), nn.SiLU()],
        lambda: [nn.BatchNorm1d(7), nn.ReLU(), nn.Linear(7, 7, bias=False), nn.ReLU()],
        lambda: [nn.Tanh(), nn.Dropout(), nn.Sequential(nn.Linear(7, 7), nn.ReLU())],
        lambda: [nn.ReLU(), hooked_linear(), nn.ReLU()],
    ],
)
def test_kernelshap_of_any_stack_of_layers_equals_brute_force(middle):
    torch.manual_seed(0)
    model = untrained(nn.Sequential(nn.Linear(5, 7), *middle(), nn.Linear(7, 1)))
    found = explain(model, "ks-data", PLAIN.x[:3], PLAIN, cache=False)
    truth = brute_force(lambda x: model.predict(x)[:, 1], PLAIN.x[:3], PLAIN.background(0))
    np.testing.assert_allclose(found.values, truth, atol=1e-6)


@pytest.mark.parametrize(("width", "explainer", "rows"), [(30, "ks-zero", 25), (20, "ks-data", 4)])
def test_sampled_kernelshap_beats_shaps_error_and_states_its_own(width, explainer, rows):
    data = numeric_table(width, audited=rows)
    forest = RandomForestClassifier(3, max_depth=6, random_state=0).fit(data.train_x, data.train_y)
    opaque = wrap_model(lambda frame: forest.predict_proba(frame.to_numpy()), data)
    truth = values(wrap_model(forest, data), explainer, data)
    found = explain(opaque, explainer, data.x, data)
    error = np.sqrt(np.mean((found.values - truth) ** 2))
    assert not found.exact and found.residual < 1e-12
    assert found.error == pytest.approx(error, rel=0.3)
    assert apart(found.values, truth) < apart(
        values(opaque, explainer, data, engine="library"), truth
    )


@pytest.mark.parametrize(("players", "budget"), [(12, 640), (13, 2048), (40, 640), (300, 900)])
def test_sampling_design_is_unbiased_for_every_coalition_size(players, budget):
    plan = design(players, budget)
    sizes = plan.masks.sum(1)
    assert 2 * len(plan.masks) <= 1.05 * budget
    for size in range(1, players // 2 + 1):
        gained = (plan.projection * plan.masks)[sizes == size].sum()
        assert gained == pytest.approx(0.5 if 2 * size == players else 1, rel=2e-3)


@pytest.mark.parametrize("engine", ["fast", "library"])
def test_kernelshap_keeps_more_than_ten_features(engine):
    data, slopes = numeric_table(25, audited=2), np.linspace(0.001, 0.004, 25)
    model = wrap_model(lambda frame: 0.5 + frame.to_numpy() @ slopes, data)
    np.testing.assert_allclose(
        values(model, "ks-zero", data, engine=engine), data.x * slopes, atol=1e-9
    )


@pytest.mark.parametrize("engine", ["fast", "library"])
def test_background_of_more_than_100_rows_is_used_whole(engine, monkeypatch):
    monkeypatch.setattr("xaicore.tabular.dataset.BACKGROUND_ROWS", 150)
    tree = DecisionTreeClassifier(max_depth=4).fit(PLAIN.train_x, PLAIN.train_y)
    truth = brute_force(lambda x: tree.predict_proba(x)[:, 1], PLAIN.x, PLAIN.background(0))
    found = values(wrap_model(tree, PLAIN), "treeshap-int", PLAIN, engine=engine)
    np.testing.assert_allclose(found, truth, atol=1e-6)


def test_lime_is_as_close_to_lime_as_lime_is_to_itself():
    data = numeric_table(audited=12)
    data.train_x[:, 3], data.x[:, 3] = data.train_x[:, 3] > 1, data.x[:, 3] > 1
    data.train_x[:, 0], data.x[:, 0] = data.train_x[:, 0].clip(0) + 1, data.x[:, 0].clip(0) + 1
    model = train_model("mlp", data)

    def stock(seed):
        lime = LimeTabularExplainer(data.train_x, random_state=seed)
        found = (lime.explain_instance(row, model.predict) for row in data.x)
        return np.array([[weight for _, weight in sorted(e.local_exp[1])] for e in found])

    one = stock(0)
    noise = apart(stock(1), one)
    assert apart(values(model, "lime", data), one) < noise
    assert apart(values(model, "lime", data, engine="library"), one) < 1.5 * noise


@pytest.mark.parametrize("engine", ["fast", "library"])
def test_lime_gives_a_missing_value_its_own_bin(engine):
    data = mixed_table()
    model = wrap_model(lambda frame: 0.2 + 0.6 * frame["col 0"].isna(), data)
    found = values(model, "lime", data, data.x[:1], engine=engine)
    np.testing.assert_allclose(found, [[0.6, 0, 0, 0]], atol=0.01)


def test_lime_says_which_rows_share_their_noise():
    # Rows a hair apart fall in the same bins, so only their neighbourhood tells them apart.
    rows = PLAIN.x[0] + np.linspace(0, 1e-6, 40)[:, None]
    found = explain(train_model("mlp", PLAIN), "lime", rows, PLAIN)
    alike = np.abs(found.values[:, None] - found.values).max(2) < 1e-6
    np.testing.assert_array_equal(alike, found.noise_groups[:, None] == found.noise_groups)
    assert not alike.all()


def test_lime_gives_a_constant_column_exactly_nothing():
    data = numeric_table()
    data.train_x[:, 4] = data.x[:, 4] = 7
    assert not values(train_model("mlp", data), "lime", data)[:, 4].any()


@pytest.mark.parametrize(("name", "explainer"), PAIRS)
def test_engines_agree_on_categories_gaps_and_three_classes(name, explainer):
    model, rows = train_model(name, MIXED), MIXED.x[:3]
    fast, library = (values(model, explainer, MIXED, rows, engine=e) for e in ("fast", "library"))
    # Two of them sample, and shap rounds thresholds.
    tolerance = {"lime": 0.15, "eg": 0.4, "treeshap-int": 0.01}.get(explainer, 1e-4)
    assert apart(fast, library) < tolerance


@pytest.mark.parametrize("engine", ["fast", "library"])
@pytest.mark.parametrize("explainer", ["lime", "ks-zero", "eg"])
def test_row_is_explained_alike_in_any_order_and_batch(explainer, engine):
    data = numeric_table(14, 100, audited=3)
    model, state = train_model("mlp", data), np.random.get_state()[1].copy()
    together = values(model, explainer, data, engine=engine)
    mixed_up = values(model, explainer, data, data.x[[2, 0, 2]], engine=engine)
    np.testing.assert_allclose(mixed_up, together[[2, 0, 2]], atol=1e-6)
    assert apart(values(model, explainer, data, engine=engine, draw=1), together) > 1e-4
    np.testing.assert_array_equal(np.random.get_state()[1], state)


def test_threads_get_the_sequential_results():
    def run(pair):
        return values(train_model(pair[0], MIXED), pair[1], MIXED, MIXED.x[:4])

    with ThreadPoolExecutor(4) as pool:
        for found, pair in zip(list(pool.map(run, PAIRS)), PAIRS, strict=True):
            np.testing.assert_array_equal(found, run(pair))


def test_gradient_methods_on_a_linear_probability():
    linear = nn.Linear(5, 1)
    linear.weight.data, linear.bias.data = (
        torch.tensor([[0.04, -0.03, 0.02, 0, 0.01]]),
        torch.tensor([0.5]),
    )
    model, slopes = untrained(linear), linear.weight.detach().numpy()
    np.testing.assert_allclose(values(model, "ig", PLAIN), slopes * PLAIN.x, atol=1e-7)
    expected = slopes * (PLAIN.x - PLAIN.background(0).mean(0))
    np.testing.assert_allclose(values(model, "deepshap", PLAIN), expected, atol=1e-7)
    found = explain(model, "eg", PLAIN.x, PLAIN)
    error = np.sqrt(np.mean((found.values - slopes * (PLAIN.x - PLAIN.train_x.mean(0))) ** 2))
    assert found.error == pytest.approx(error, rel=0.5) and 0 < found.residual < 0.01


class Written(nn.Module):
    """Two hidden layers whose activation is whatever `step` does inside `forward`."""

    def __init__(self, step):
        super().__init__()
        torch.manual_seed(0)
        self.linears = nn.ModuleList([nn.Linear(5, 8), nn.Linear(8, 8), nn.Linear(8, 1)])
        self.step = step

    def forward(self, x):
        for linear in self.linears[:2]:
            x = self.step(3 * linear(x))
        return self.linears[2](x)


def relu_in_place(x):
    x.relu_()
    return x


@pytest.mark.parametrize(
    "step", [nn.ReLU(), nn.ReLU(inplace=True), lambda x: nn.ReLU()(x), torch.relu, relu_in_place]
)
def test_deepshap_follows_a_relu_however_it_is_written(step):
    module = Written(step)
    tripled = [nn.Linear(*reversed(linear.weight.shape)) for linear in module.linears]
    for copy, linear, factor in zip(tripled, module.linears, (3, 3, 1), strict=True):
        copy.load_state_dict({key: factor * v for key, v in linear.state_dict().items()})
    plain = nn.Sequential(tripled[0], nn.ReLU(), tripled[1], nn.ReLU(), tripled[2])
    captums = values(untrained(plain), "deepshap", PLAIN, engine="library")
    np.testing.assert_allclose(values(untrained(module), "deepshap", PLAIN), captums, atol=1e-5)


@pytest.mark.parametrize(
    ("step", "engine"),
    [
        (nn.LayerNorm(8), "fast"),
        (nn.GELU(), "library"),
        (torch.relu, "library"),
        (nn.ReLU(), "library"),
    ],
)
def test_deepshap_refuses_rather_than_return_wrong_values(step, engine):
    model = untrained(Written(step))
    with pytest.raises(NotApplicable, match="DeepSHAP doesn't apply"):
        values(model, "deepshap", PLAIN, engine=engine)
    assert explain(model, "ig", PLAIN.x, PLAIN, engine=engine).residual < 0.01


def test_deepshap_adds_up_through_gelu():
    assert explain(untrained(Written(nn.GELU())), "deepshap", PLAIN.x, PLAIN).residual < 1e-5


def test_attributions_flip_with_the_target_class():
    model = train_model("mlp", PLAIN)
    for explainer in default_explainers(model):
        one, other = (
            explain(model, explainer, d.x, d).values for d in (PLAIN, replace(PLAIN, target=0))
        )
        np.testing.assert_allclose(one, -other, atol=1e-5)


def test_own_explainer_gets_frames_and_may_reorder_columns():
    def occlusion(predict, rows, background):
        assert set(background["col 1"].dropna()) == {"Rome", "Bern", "Oslo", "Lima"}
        drops = {
            c: predict(rows) - predict(rows.assign(**{c: background[c].iloc[0]})) for c in rows
        }
        return pd.DataFrame(drops).iloc[:, ::-1]

    model, changed = train_model("mlp", MIXED), MIXED.x.copy()
    changed[:, 1] = MIXED.background(0)[0, 1]
    expected = (model.predict(MIXED.x) - model.predict(changed))[:, 2]
    found = values(model, custom_explainer(occlusion), MIXED)
    np.testing.assert_allclose(found[:, 1], expected, atol=1e-6)
    with pytest.raises(InputError, match="returned the shape"):
        values(model, custom_explainer(lambda predict, rows, background: predict(rows)), MIXED)
    with pytest.raises(InputError, match="is taken"):
        custom_explainer(occlusion, name=next(iter(EXPLAINERS)))
