"""The same explainers as thin calls to shap, lime and captum."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import shap
from captum.attr import DeepLiftShap, GradientShap, IntegratedGradients
from lime.discretize import BaseDiscretizer
from lime.lime_tabular import LimeTabularExplainer

from xaicore.errors import NotApplicable
from xaicore.tabular.dataset import Matrix
from xaicore.tabular.explainers import gradients, surrogate, treeshap
from xaicore.tabular.explainers.base import Estimate, Task
from xaicore.tabular.explainers.kernelshap import ALWAYS_EXACT
from xaicore.tabular.models.network import BATCH_ROWS
from xaicore.tabular.models.trees import LEAF, NUMERIC, Ensemble

_GLOBAL_RANDOMNESS = threading.Lock()


def _each_row(task: Task, explain: Any) -> Matrix:
    """`explain(row)` for each row, with numpy's global state, which the libraries use, its own."""
    found = []
    for rows, rng in zip(task.batches(1), task.generators(), strict=True):
        with _seeded(int(rng.integers(2**32))):
            found.append(explain(task.rows[rows.start]))
    return np.vstack(found)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with _GLOBAL_RANDOMNESS:
        state = np.random.get_state()
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(state)


def kernel_shap(task: Task) -> Estimate:
    explainer = shap.KernelExplainer(task.probability, task.reference)
    # By default shap keeps ten columns and reports the rest as zero.
    values = _each_row(task, lambda row: explainer.shap_values(row, l1_reg=False, silent=True))
    return Estimate(values, task.rows.shape[1] <= ALWAYS_EXACT, base=task.base())


def lime(task: Task) -> Estimate:
    # lime can't take NaN, so a missing value travels as a number below the rest, in its own bin.
    training, categorical = task.data.train_x, np.flatnonzero(task.data.schema.categorical)
    lowest = np.nan_to_num(np.fmin.reduce(training))
    floor, gaps = np.nextafter(lowest, -np.inf), np.isnan(training).sum(0) > 0
    stand_in = lowest - np.abs(lowest) - 1

    class Quartiles(BaseDiscretizer):
        def bins(self, data: Matrix, labels: object) -> list[Matrix]:
            return [
                np.r_[
                    floor[[column]][: int(gaps[column])], surrogate.quartiles(training[:, column])
                ]
                for column in self.to_discretize
            ]

    filled, names = np.where(np.isnan(training), stand_in, training), task.data.schema.names
    explainer = LimeTabularExplainer(
        filled,
        mode="regression",
        categorical_features=categorical,
        feature_selection="none",
        discretizer=Quartiles(filled, categorical, names),
    )

    def explain(row: Matrix) -> Matrix:
        def predict(samples: Matrix) -> Matrix:
            return task.probability(
                np.vstack([row, np.where(gaps & (samples < lowest), np.nan, samples)[1:]])
            )

        given = np.where(np.isnan(row), stand_in, np.where(gaps, np.fmax(row, lowest), row))
        found = explainer.explain_instance(given, predict, num_samples=surrogate.LIME_SAMPLES)
        return np.array([weight for _, weight in sorted(found.local_exp[1])])

    return Estimate(_each_row(task, explain), exact=False)


def _shap_trees(task: Task) -> tuple[Ensemble, dict[str, Any]]:
    ensemble, target = task.model.ensemble(), task.data.target
    nodes = ensemble.nodes
    if (nodes.category_set != NUMERIC).any() or np.bincount(ensemble.owner).max() > 1:
        raise NotApplicable(
            "shap can't attribute category splits or encoded inputs to the original columns; "
            "use the fast engine"
        )
    trees = []
    for start, stop in zip(nodes.roots, [*nodes.roots[1:], len(nodes.left)], strict=True):
        own = slice(start, stop)
        left, right = (np.where(c[own] == LEAF, LEAF, c[own] - start) for c in nodes[1:3])
        trees.append(
            {
                "children_left": left,
                "children_right": right,
                "children_default": np.where(nodes.missing_left[own], left, right),
                "features": nodes.feature[own],
                "thresholds": nodes.threshold[own],
                "values": nodes.value[own, [target]],
                "node_sample_weight": nodes.cover[own],
            }
        )
    model: dict[str, Any] = {"trees": trees}
    if ensemble.margin is not None:
        model |= {"base_offset": ensemble.margin[target], "tree_output": "log_odds"}
    return ensemble, model


def _tree_shap(task: Task, ensemble: Ensemble, explainer: Any) -> Matrix:
    values = np.zeros(task.rows.shape)
    for rows in task.batches(50):
        encoded = ensemble.encode(task.rows[rows])
        values[rows, ensemble.owner] = explainer.shap_values(encoded, check_additivity=False)
    return values


def conditional(task: Task) -> Estimate:
    ensemble, model = _shap_trees(task)
    explainer = shap.TreeExplainer(model, feature_perturbation="tree_path_dependent")
    return treeshap.on_probability_scale(task, ensemble, _tree_shap(task, ensemble, explainer))


def interventional(task: Task) -> Estimate:
    ensemble, model = _shap_trees(task)
    reference, boosted = ensemble.encode(task.reference), ensemble.margin is not None
    explainer = shap.TreeExplainer(
        model,
        shap.maskers.Independent(reference, max_samples=len(reference)),
        model_output="probability" if boosted else "raw",
        feature_perturbation="interventional",
    )
    return Estimate(_tree_shap(task, ensemble, explainer), not boosted, base=task.base())


def integrated(task: Task) -> Estimate:
    network, probability = gradients.prepared(task)
    values = IntegratedGradients(probability).attribute(
        network.inputs(task.rows),
        network.inputs(task.reference),
        n_steps=gradients.IG_STEPS,
        internal_batch_size=max(BATCH_ROWS, len(task.rows)),
    )
    return Estimate(gradients.on_columns(task, network, values), exact=False, base=task.base())


def expected(task: Task) -> Estimate:
    network, probability = gradients.prepared(task)
    method, training = GradientShap(probability), network.inputs(task.data.train_x)

    def explain(row: Matrix) -> Matrix:
        found = method.attribute(network.inputs(row[None]), training, n_samples=gradients.EG_DRAWS)
        return gradients.on_columns(task, network, found)

    return Estimate(_each_row(task, explain), exact=False, base=gradients.training_mean(task))


def deep_shap(task: Task) -> Estimate:
    network, probability = gradients.prepared(task)
    method, starts, parts = DeepLiftShap(probability), network.inputs(task.reference), []
    for rows in task.batches(BATCH_ROWS // len(starts)):
        try:
            with warnings.catch_warnings(action="ignore"):  # captum announces each hook
                found = method.attribute(network.inputs(task.rows[rows]), starts)
        except RuntimeError as error:
            raise NotApplicable(
                "captum's DeepLIFT can't follow an activation module that is used twice; "
                "use the fast engine"
            ) from error
        parts.append(gradients.on_columns(task, network, found))
    return gradients.complete(task, np.vstack(parts))
