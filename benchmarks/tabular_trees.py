"""Both kinds of TreeSHAP against shap, woodelf-explainer and shapiq."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import shap
import shapiq
from sklearn.ensemble import RandomForestClassifier
from woodelf import WoodelfExplainer
from woodelf.core.trees.parse_models import load_decision_tree_ensemble_model
from xgboost import XGBClassifier

from benchmarks import tabular_cases as cases
from benchmarks.harness import Row, best_time
from xaicore.tabular.dataset import Matrix, TableData
from xaicore.tabular.models import wrap_model

WORK = {"treeshap-int": "Interventional TreeSHAP", "treeshap-cond": "Path-dependent TreeSHAP"}
TARGETS = {"treeshap-int": 20, "treeshap-cond": 3}


def tree_rows() -> Iterator[Row]:
    forest = RandomForestClassifier
    for data, shape, estimator in (
        (cases.screening(), "300 trees", forest(300, random_state=123)),
        (cases.breast_cancer(), "100 trees", forest(100, random_state=0)),
        (cases.digits(), "30 trees", forest(30, random_state=0)),
        (cases.synthetic(200, 300), "20 trees", forest(20, random_state=0)),
        (
            cases.synthetic(20, 7500),
            "100 trees of depth 6",
            forest(100, max_depth=6, random_state=0),
        ),
        (cases.synthetic(20, 1000), "XGBoost, 100 trees", XGBClassifier()),
    ):
        estimator.fit(data.train_x, data.train_y)
        for explainer in WORK:
            yield from _compare(explainer, estimator, data, f"{data.name}, {shape}")


def _compare(explainer: str, estimator: Any, data: TableData, shape: str) -> Iterator[Row]:
    model, boosted = wrap_model(estimator, data), isinstance(estimator, XGBClassifier)
    seconds, found = cases.ours(model, explainer, data)
    background = data.background(0) if explainer == "treeshap-int" else None
    case = f"{shape}, {len(data.x):,} rows"

    def row(peer: str, peer_s: float, values: Matrix, rows: Any, note: str) -> Row:
        accuracy = f"within {np.abs(values - found.values[rows]).max():.0e} of {peer}"
        if boosted and (peer != "shap" or background is None):
            accuracy = "the peer explains log-odds"
        target = TARGETS[explainer] if peer == "shap" else 2
        return Row(WORK[explainer], case, peer, seconds, peer_s, target, accuracy, note)

    output = "probability" if boosted and background is not None else "raw"
    stock = shap.TreeExplainer(estimator, background, model_output=output)
    peer_s, values, rows = cases.sampled(
        lambda x: stock.shap_values(x, check_additivity=False),
        data,
        200 if background is None else 40,
    )
    yield row(
        "shap", peer_s, values if boosted else values[..., 1], rows, cases.scaled_note(rows, data)
    )

    frame = pd.DataFrame(data.x, columns=list(data.schema.names))
    given = None if background is None else pd.DataFrame(background, columns=frame.columns)

    def woodelf() -> Matrix:
        trees = load_decision_tree_ensemble_model(estimator, list(frame), class_index=data.target)
        return WoodelfExplainer(trees, given).shap_values(frame, verbose=False)

    peer_s, values = best_time(woodelf, 2)
    yield row("woodelf", peer_s, values, slice(None), "")

    if background is None and not boosted:  # shapiq has no interventional tree method
        peer = shapiq.TreeExplainer(estimator, max_order=1, index="SV", class_index=data.target)
        peer_s, values, rows = cases.sampled(
            lambda x: np.array([peer.explain(one).get_n_order_values(1) for one in x]), data, 2
        )
        yield row("shapiq", peer_s, values, rows, cases.scaled_note(rows, data))
