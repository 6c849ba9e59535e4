"""How each library's models want their rows, and where their trees are."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from xaicore.errors import InputError, NotApplicable
from xaicore.tabular.dataset import Indices, Matrix, TableData
from xaicore.tabular.models import tree_formats
from xaicore.tabular.models.matching import decoder, match_columns, value_key
from xaicore.tabular.models.onnx_session import onnx_predictor
from xaicore.tabular.models.trees import Tree, as_float32

_OWNER_PROBES = 200


@dataclass(frozen=True)
class FoundTrees:
    """Trees over `encode(rows)`, whose column j comes from the original column `owner[j]`."""

    trees: list[Tree]
    encode: Callable[[Matrix], Matrix]
    owner: Indices
    boosted: bool


@dataclass(frozen=True)
class Adapter:
    """`predict` takes coded rows. `classes` labels its outputs, where the model does."""

    predict: Callable[[Matrix], Any]
    classes: Sequence[object] | None = None
    trees: Callable[[], FoundTrees] | None = None


def is_a(model: object, module: str, *kinds: str) -> bool:
    """isinstance, without importing a library that the model can't have come from."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(model, tuple(getattr(loaded, k) for k in kinds))


def parts_within(model: Any) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Every object below a fitted estimator, with the objects that hold it, outermost first."""
    pending: list[tuple[Any, tuple[Any, ...]]] = [(model, ())]
    visited = set()
    while pending:
        part, holders = pending.pop()
        yield part, holders
        if id(part) in visited:
            continue
        visited.add(id(part))
        if isinstance(part, dict | list | tuple):
            pending += [(m, holders) for m in (part.values() if isinstance(part, dict) else part)]
        elif isinstance(part, np.ndarray) and part.dtype == object:
            pending += [(member, holders) for member in part.flat]
        elif hasattr(part, "__dict__") and not isinstance(part, ModuleType | type):
            pending += [(member, (*holders, part)) for member in vars(part).values()]


def adapt(model: Any, data: TableData, name: str) -> Adapter:
    model = getattr(model, "best_estimator_", model)
    labels = list(model.classes_) if hasattr(model, "classes_") else None
    if booster := _booster(model):
        return _adapt_booster(booster, labels, data, name)
    if is_a(model, "onnxruntime", "InferenceSession"):
        return Adapter(*onnx_predictor(model, data, name))
    if hasattr(model, "predict_proba"):
        return _adapt_estimator(model, labels, data, name)
    if callable(model):
        decode = decoder(data)
        return Adapter(lambda x: _in_class_order(model(decode(x)), data))
    raise InputError(
        f"{name} gives no probabilities. Use a classifier with predict_proba, an XGBoost or "
        "LightGBM model, a torch module, an ONNX session, or a function of a DataFrame."
    )


def _in_class_order(output: Any, data: TableData) -> Any:
    if isinstance(output, pd.DataFrame) and set(map(str, output.columns)) == set(data.classes):
        return output.rename(columns=str)[list(data.classes)]
    return output


def _booster(model: Any) -> Any:
    """The booster of an XGBoost or LightGBM model, cut to the trees that the model uses."""
    if is_a(model, "lightgbm", "LGBMModel"):
        return model.booster_
    if is_a(model, "xgboost", "XGBModel") and pd.isna(model.missing):
        model = model.get_booster()
    if is_a(model, "xgboost", "Booster"):
        best = model.attr("best_iteration")
        return model if best is None else model[: int(best) + 1]
    return model if is_a(model, "lightgbm", "Booster") else None


def _adapt_booster(booster: Any, labels: list[Any] | None, data: TableData, name: str) -> Adapter:
    schema, xgboost = data.schema, is_a(booster, "xgboost", "Booster")
    names = booster.feature_names if xgboost else booster.feature_name()
    if not names or all(re.fullmatch(r"Column_\d+", column) for column in names):
        names = booster.num_features() if xgboost else booster.num_feature()
    columns = match_columns(names, data, name)
    text = np.flatnonzero(schema.categorical[columns])
    if xgboost:
        stored = booster.get_categories(export_to_arrow=True).to_arrow() or []
        known = {j: levels.to_pylist() for j, (_, levels) in enumerate(stored) if levels}
    else:
        known = _lightgbm_categories(booster, text)
    if unknown := [schema.names[columns[j]] for j in text if j not in known]:
        raise InputError(
            f"{name} doesn't know the categories of the text column {unknown[0]!r}. Train it on "
            "a DataFrame with category columns, or wrap it in a Pipeline with its encoder."
        )

    def encode(x: Matrix) -> Matrix:
        """Categories as the booster numbers them; one that it never saw is a missing value."""
        inputs = x[:, columns]
        for j, levels in known.items():
            own = schema.categories.get(schema.names[columns[j]])
            codes: dict[Any, float] = {value_key(level): at for at, level in enumerate(levels)}
            if own:
                codes = {at: codes.get(value_key(level), np.nan) for at, level in enumerate(own)}
            inputs[:, j] = pd.Series(inputs[:, j]).map(codes)
        return as_float32(inputs) if xgboost else inputs

    predict = booster.inplace_predict if xgboost else booster.predict
    return Adapter(
        lambda x: predict(encode(x)),
        labels,
        lambda: FoundTrees(booster_trees(booster), encode, columns, boosted=True),
    )


def _lightgbm_categories(booster: Any, text: Indices) -> dict[int, list[Any]]:
    """LightGBM keeps the levels of its category columns, and their places among its settings."""
    levels = booster.pandas_categorical or []
    listed = re.search(r"\[categorical_feature: ([\d,]+)\]", booster.model_to_string())
    places = sorted({*text.tolist(), *map(int, listed[1].split(",") if listed else ())})
    return dict(zip(places, levels, strict=True)) if levels else {}


def booster_trees(booster: Any) -> list[Tree]:
    if is_a(booster, "xgboost", "Booster"):
        return tree_formats.xgboost_trees(booster)
    return tree_formats.lightgbm_trees(booster)


def _adapt_estimator(model: Any, labels: list[Any] | None, data: TableData, name: str) -> Adapter:
    schema, names = data.schema, getattr(model, "feature_names_in_", None)
    width = getattr(model, "n_features_in_", None)
    columns = match_columns(width if names is None else list(names), data, name)
    steps = model[:-1] if is_a(model, "sklearn.pipeline", "Pipeline") and len(model) > 1 else None
    last = model[-1] if is_a(model, "sklearn.pipeline", "Pipeline") else model
    histogram = is_a(last, "sklearn.ensemble", "HistGradientBoostingClassifier")

    encoders = (part for part, _ in parts_within(model) if hasattr(part, "categories_"))
    decode = decoder(data, [levels for encoder in encoders for levels in encoder.categories_])

    def given(x: Matrix) -> Any:
        if names is None and width is not None:
            return decode(x).to_numpy() if schema.categories else x
        frame = decode(x)
        return frame if names is None else frame.iloc[:, columns].set_axis(list(names), axis=1)

    def encode(x: Matrix) -> Matrix:
        inputs = given(x) if steps is None else steps.transform(given(x))
        if sparse.issparse(inputs):
            inputs = inputs.toarray()
            if is_a(last, "xgboost", "XGBModel"):
                inputs = np.where(inputs == 0, np.nan, inputs)  # how it reads an absent entry
        try:
            inputs = np.asarray(inputs, np.float64)
        except ValueError:
            raise NotApplicable("its trees read text columns in a way xaicore can't") from None
        return inputs if histogram or is_a(last, "lightgbm", "LGBMModel") else as_float32(inputs)

    boosted = is_a(last, "sklearn.ensemble", "GradientBoostingClassifier")
    averaged = is_a(last, "sklearn.tree", "DecisionTreeClassifier") or is_a(
        last, "sklearn.ensemble", "RandomForestClassifier", "ExtraTreesClassifier"
    )
    booster = _booster(last)

    def trees() -> FoundTrees:
        if booster:
            found = booster_trees(booster)
        elif histogram:
            found = [tree_formats.histogram_tree(t) for stage in last._predictors for t in stage]
        else:
            found = tree_formats.sklearn_trees(last)
        owner = columns if steps is None else _owners(encode, found, data)
        encode(data.train_x[:1])
        return FoundTrees(found, encode, owner, boosted=not averaged)

    has_trees = booster or histogram or boosted or averaged
    return Adapter(lambda x: model.predict_proba(given(x)), labels, trees if has_trees else None)


def _owners(encode: Callable[[Matrix], Matrix], trees: list[Tree], data: TableData) -> Indices:
    """The original column behind each input of the trees, found by changing one at a time."""
    rows, rng, moves = data.train_x, np.random.default_rng(0), []
    for j, categorical in enumerate(data.schema.categorical):
        values = np.unique(rows[:, j])
        if not categorical and len(values) > _OWNER_PROBES:
            values = values[np.linspace(0, len(values) - 1, _OWNER_PROBES).astype(int)]
        before = rows[rng.integers(len(rows), size=max(len(values), _OWNER_PROBES))]
        after = before.copy()
        after[:, j] = np.resize(values, len(after))
        old, new = np.split(encode(np.vstack([before, after])), 2)
        moves.append(((old != new) & ~(np.isnan(old) & np.isnan(new))).any(0))
    used = np.concatenate([tree.feature[tree.left >= 0] for tree in trees]).astype(int)
    if (np.sum(moves, axis=0)[used] != 1).any():
        raise NotApplicable("its trees split on inputs that don't each come from one column")
    return np.argmax(moves, axis=0)
