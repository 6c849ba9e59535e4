"""The tabular explainers against the stock libraries, on the same cores.

Our side is `explain` with nothing cached, which explains duplicate rows once. The peers get the
plain scikit-learn forest and torch module.
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import shap
import torch
from captum.attr import DeepLiftShap, GradientShap, IntegratedGradients
from lime.lime_tabular import LimeTabularExplainer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

from benchmarks import tabular_cases as cases
from benchmarks.harness import Row, best_time
from benchmarks.tabular_trees import tree_rows
from xaicore.tabular.dataset import Matrix, TableData
from xaicore.tabular.explainers import EXPLAINERS, default_explainers, explain
from xaicore.tabular.explainers.gradients import EG_DRAWS, IG_STEPS
from xaicore.tabular.loading import load_table_data
from xaicore.tabular.models import PAPER_SEED, TableModel, train_model, wrap_model

Predict = Callable[[Matrix], Matrix]
_FIRST_USE = """
import time
from xaicore.tabular.explainers import default_explainers, explain
from xaicore.tabular.loading import load_table_data
from xaicore.tabular.models import BUILT_IN, train_model
start, data = time.perf_counter(), load_table_data("demo-screening")
for model in (train_model(name, data) for name in BUILT_IN):
    for explainer in default_explainers(model):
        explain(model, explainer, data.x[:1], data, cache=False)
print(time.perf_counter() - start)
"""


def rows() -> Iterator[Row]:
    warnings.simplefilter("ignore")  # the peers warn about their own hooks and dependencies
    yield from _eleven_pairs(cases.screening())
    yield from tree_rows()
    for data in (cases.breast_cancer(), cases.synthetic(12, 100), cases.synthetic(8, 500)):
        yield from _network_rows(data)
        yield from _forest_rows(data, 100)
    yield from _opaque_rows()
    yield from _scaling_rows()


def _eleven_pairs(data: TableData) -> Iterator[Row]:
    pairs = [*_forest_rows(data, 300), *_network_rows(data)]
    yield from pairs
    forest = RandomForestClassifier(300, random_state=PAPER_SEED).fit(data.train_x, data.train_y)
    model, background = train_model("forest", data), data.background(0)
    ours_s, peer_s = sum(row.ours_s for row in pairs), sum(row.peer_s for row in pairs)
    for explainer, given in (("treeshap-cond", None), ("treeshap-int", background)):
        seconds, found = cases.ours(model, explainer, data)
        stock = partial(shap.TreeExplainer(forest, given).shap_values, check_additivity=False)
        ours_s, peer_s = ours_s + seconds, peer_s + cases.sampled(stock, data, 40)[0]
    truth = cases.brute_force(lambda x: forest.predict_proba(x)[:, 1], data.x[113], background)
    accuracy = f"TreeSHAP-Int within {np.abs(found.values[113] - truth).max():.0e} of brute force"
    note = f"slow peers scaled from a few rows; compiling takes {_compile_seconds():.0f} s once"
    yield Row("All 11 pairs", data.name, "shap, lime, captum", ours_s, peer_s, 100, accuracy, note)


def _compile_seconds() -> float:
    """How much longer a first process takes than a second, which finds the compiled kernels."""
    for name in ("forest", "mlp"):
        train_model(name, load_table_data("demo-screening"))
    with tempfile.TemporaryDirectory() as folder:
        command, settings = (
            [sys.executable, "-c", _FIRST_USE],
            os.environ | {"NUMBA_CACHE_DIR": folder},
        )
        first, second = (float(subprocess.check_output(command, env=settings)) for _ in range(2))
    return first - second


def _forest_rows(data: TableData, trees: int) -> Iterator[Row]:
    forest = RandomForestClassifier(trees, random_state=PAPER_SEED, n_jobs=-1)
    model = wrap_model(forest.fit(data.train_x, data.train_y), data, name="forest")
    for explainer in ("ks-zero", "ks-data"):
        exact = explain(model, explainer, data.x, data, cache=False).values
        yield _kernel_row(model, explainer, forest.predict_proba, data, exact.__getitem__, 300)
    yield _lime_row(model, forest.predict_proba, data)


def _network_rows(data: TableData) -> Iterator[Row]:
    network = train_model("mlp", data).network()
    module = torch.nn.Sequential(network.placed("cpu").body, torch.nn.Sigmoid())
    assert network.encoding
    centre, scale = (
        torch.tensor(v).float() for v in (network.encoding.centre, network.encoding.scale)
    )

    def inputs(x: Matrix) -> torch.Tensor:
        return (torch.tensor(x, dtype=torch.float32) - centre) / scale

    @torch.no_grad()
    def predict(x: Matrix) -> Matrix:
        second = module(inputs(x))
        return torch.cat([1 - second, second], 1).numpy()

    for explainer in ("ks-zero", "ks-data"):
        truth = partial(_settled, network, explainer, data)
        yield _kernel_row(network, explainer, predict, data, truth, 10)
    yield _lime_row(network, predict, data)
    x, training, background = inputs(data.x), inputs(data.train_x), inputs(data.background(0))
    zero = inputs(np.zeros((1, x.shape[1])))
    for explainer, peer in {
        "ig": partial(IntegratedGradients(module).attribute, x, zero, n_steps=IG_STEPS),
        "eg": partial(GradientShap(module).attribute, x, training, n_samples=EG_DRAWS),
        "deepshap": partial(DeepLiftShap(module).attribute, x, background),
    }.items():
        seconds, found = cases.ours(network, explainer, data)
        peer_s, values = best_time(peer, 2)
        accuracy = f"{_apart(found.values, values.detach().numpy()):.4%} from captum"
        if explainer == "eg":
            accuracy += f"; captum {_apart(peer().numpy(), values.numpy()):.4%} from itself"
        label = EXPLAINERS[explainer].label
        yield Row(label, f"{data.name}, mlp", "captum", seconds, peer_s, 1, accuracy)


def _settled(model: TableModel, explainer: str, data: TableData, rows: np.ndarray) -> Matrix:
    """Exact values where they can be enumerated, else the mean of 30 other unbiased draws."""
    reference = data.background(0) if explainer == "ks-data" else np.zeros((1, data.x.shape[1]))
    x = data.x[rows]
    if (x[:, None] != reference).sum(2).max() <= 17:
        return np.array(
            [cases.brute_force(lambda m: model.predict(m)[:, 1], r, reference) for r in x]
        )
    draws = (explain(model, explainer, x, data, draw=n, cache=False).values for n in range(1, 31))
    return np.mean(list(draws), axis=0)


def _kernel_row(
    model: TableModel, explainer: str, predict: Predict, data: TableData, truth: Any, target: float
) -> Row:
    zero = explainer == "ks-zero"
    reference = np.zeros((1, data.x.shape[1])) if zero else data.background(0)
    stock = shap.KernelExplainer(lambda x: predict(x)[:, data.target], reference)
    work = partial(stock.shap_values, l1_reg=False, silent=True)
    peer_s, values, rows = cases.sampled(work, data, 30 if zero else 5)
    seconds, found = cases.ours(model, explainer, data)
    exact = truth(rows)
    errors = [np.sqrt(np.mean((v - exact) ** 2)) for v in (found.values[rows], values)]
    accuracy = "error {:.1e}, shap's {:.1e}".format(*errors)
    label, case = EXPLAINERS[explainer].label, f"{data.name}, {model.name}"
    return Row(
        label, case, "shap", seconds, peer_s, target, accuracy, cases.scaled_note(rows, data)
    )


def _apart(values: Matrix, other: Matrix) -> float:
    return float(np.linalg.norm(values - other) / np.linalg.norm(other))


def _lime_row(model: TableModel, predict: Predict, data: TableData) -> Row:
    def stock(lime: LimeTabularExplainer, x: Matrix) -> Matrix:
        found = (lime.explain_instance(row, predict, num_features=len(row)) for row in x)
        return np.array([[weight for _, weight in sorted(e.local_exp[1])] for e in found])

    first, second = (LimeTabularExplainer(data.train_x, random_state=seed) for seed in (0, 1))
    peer_s, values, rows = cases.sampled(partial(stock, first), data, 15)
    seconds, found = cases.ours(model, "lime", data)
    itself = _apart(stock(second, data.x[rows]), values)
    accuracy = f"{_apart(found.values[rows], values):.1%} from lime; lime {itself:.1%} from itself"
    case = f"{data.name}, {model.name}"
    return Row("LIME", case, "lime", seconds, peer_s, 50, accuracy, cases.scaled_note(rows, data))


def _opaque_rows() -> Iterator[Row]:
    for data in (cases.screening(), cases.breast_cancer()):
        data = replace(data, x=data.x[:: len(data.x) // 20])
        booster = HistGradientBoostingClassifier(max_iter=20).fit(data.train_x, data.train_y)
        model = wrap_model(lambda f, b=booster: b.predict_proba(f.to_numpy()), data, name="opaque")
        for explainer in ("ks-zero", "ks-data"):
            truth = partial(_settled, model, explainer, data)
            yield _kernel_row(model, explainer, booster.predict_proba, data, truth, 2)


def _scaling_rows() -> Iterator[Row]:
    """Ten times the work against ten times our own time; a ratio near 1 or above is linear."""
    large = cases.tenfold(cases.screening())
    small = replace(large, x=large.x[: len(large.x) // 10])
    narrow, wide = (cases.synthetic(width, 100, missing=0.05) for width in (20, 200))
    for before, after in ((small, large), (narrow, wide)):
        for name in ("forest", "mlp"):
            seconds = [_every_explainer(name, data) for data in (before, after)]
            tracemalloc.start()
            _every_explainer(name, replace(after, x=after.x[: len(after.x) // 4]))
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            case = f"{after.name}, {len(after.x):,} rows, {name}"
            note = f"arrays peak at {peak / 1e6:.0f} MB on a quarter of the rows"
            yield Row(
                "Ten times the size",
                case,
                "10 × ours at 1×",
                seconds[1],
                10 * seconds[0],
                None,
                "",
                note,
            )


def _every_explainer(name: str, data: TableData) -> float:
    model = train_model(name, data)
    runs = (
        partial(explain, model, e, data.x, data, cache=False) for e in default_explainers(model)
    )
    return sum(best_time(run, 1)[0] for run in runs)
