"""Matching a foreign model's columns, classes and categories to the table's."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from xaicore.cells import name_key, quoted
from xaicore.errors import InputError
from xaicore.tabular.dataset import Indices, Matrix, TableData

_ROWS_TO_JUDGE_ORDER = 2000
_CLEARLY_BETTER = 0.15


def _plain(name: object) -> str:
    """LightGBM and ONNX exporters replace the spaces and punctuation in a name."""
    return "".join(filter(str.isalnum, str(name))).casefold()


def match_columns(wanted: Sequence[object] | int | None, data: TableData, model: str) -> Indices:
    """The table's column for each input of a model that knows their names, number, or neither."""
    names = data.schema.names
    if wanted is None or isinstance(wanted, int):
        if wanted not in (None, len(names)):
            raise InputError(
                f"{model} takes {wanted} unnamed columns, but {data.name} has {len(names)}. "
                "Give it the columns it was trained on, or include its preprocessing in the model."
            )
        return np.arange(len(names))
    columns = []
    for name in wanted:
        found = [j for j, own in enumerate(names) if own == name]
        found = found or [j for j, own in enumerate(names) if _plain(own) == _plain(name)]
        if len(found) != 1:
            raise InputError(
                f"{model} needs the column {str(name)!r}, which isn't one of {data.name}'s. "
                "Give it the columns it was trained on, or include its preprocessing in the model."
            )
        columns += found
    return np.array(columns)


def value_key(value: object) -> str | float:
    """Equal for the spellings that reading a table treats as one class or category."""
    with suppress(ValueError):
        return float(str(value))
    return {"false": 0.0, "true": 1.0}.get(name_key(value), name_key(value))


def decoder(
    data: TableData, vocabularies: Sequence[Sequence[object]] = ()
) -> Callable[[Matrix], pd.DataFrame]:
    """Coded rows to a frame whose categories are spelled as a model expects them.

    Reading a table tidies its text, and an encoder would silently ignore "Rome" where it learned
    " Rome". So each column takes its spellings from the one of the model's `vocabularies` that
    knows most of its levels. Failing that, codes such as "7" become the numbers they were.
    """
    known = [{value_key(word): word for word in words} for words in vocabularies]
    spelled = {}
    for name, levels in data.schema.categories.items():
        keys = [value_key(level) for level in levels]
        best = max(
            known, key=lambda words: (len(words.keys() & set(keys)), -len(words)), default={}
        )
        plain = keys if all(isinstance(key, float) for key in keys) else levels
        spelled[name] = tuple(map(best.get, keys, plain))
    schema = replace(data.schema, categories=spelled)  # type: ignore[arg-type]
    numeric = [n for n, words in spelled.items() if not any(isinstance(w, str) for w in words)]
    return lambda x: schema.decode(x).astype(dict.fromkeys(numeric, float))


def names_classes(labels: Sequence[object] | None, data: TableData) -> bool:
    """Whether a model's own labels are the table's classes."""
    return labels is not None and set(map(value_key, labels)) == set(map(value_key, data.classes))


def match_classes(labels: Sequence[object] | None, data: TableData, model: str) -> Indices:
    """The model's output for each of the table's classes.

    Outputs without labels, or labelled 0, 1, ... where the classes aren't, are taken in order.
    """
    count = len(data.classes)
    theirs = [value_key(label) for label in (range(count) if labels is None else labels)]
    ours = [value_key(name) for name in data.classes]
    if len(theirs) == len(set(ours)) == count and set(theirs) == set(ours):
        return np.array([theirs.index(name) for name in ours])
    if theirs == list(range(count)):
        return np.arange(count)
    raise InputError(
        f"{model} predicts the classes {', '.join(map(str, labels or ()))}, but {data.name} has "
        f"{', '.join(data.classes)}. Use the labels that it was trained on."
    )


def require_plausible_order(
    predict: Callable[[Matrix], Matrix],
    labels: Sequence[object] | None,
    data: TableData,
    model: str,
) -> None:
    """Refuse outputs that were taken in order if the training labels clearly say otherwise."""
    from scipy.optimize import linear_sum_assignment

    if names_classes(labels, data):
        return
    rows = np.random.default_rng(0).permutation(len(data.train_y))[:_ROWS_TO_JUDGE_ORDER]
    ranks = pd.DataFrame(predict(data.train_x[rows])).rank(pct=True)
    # Between two classes, the gap in `fit` is the AUC less a half, however rare either class is.
    fit = ranks.groupby(data.train_y[rows]).mean().reindex(range(len(data.classes))).fillna(0.5)
    _, best = linear_sum_assignment(fit, maximize=True)
    gains = fit.to_numpy()[np.arange(len(best)), best] - np.diag(fit)
    if gains.any() and gains[gains != 0].mean() > _CLEARLY_BETTER:
        likely = [data.classes[at] for at in np.argsort(best)]
        raise InputError(
            f"{model} doesn't name its classes, and its outputs fit the training labels far better"
            f" in the order {quoted(likely, 12)} than in the table's. State their order: with"
            " --classes, `classes=`, or beside the upload."
        )
