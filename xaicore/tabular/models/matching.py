"""Matching a foreign model's column and class names to the table's."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from xaicore.errors import InputError
from xaicore.tabular.dataset import Indices, TableData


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


def _label(value: object) -> str | float:
    with suppress(ValueError):
        return float(str(value))
    return str(value).strip().casefold()


def match_classes(labels: Sequence[object] | None, data: TableData, model: str) -> Indices:
    """The model's output for each of the table's classes.

    Outputs without labels, or labelled 0, 1, ... where the classes aren't, are taken in order.
    """
    count = len(data.classes)
    theirs = [_label(label) for label in (range(count) if labels is None else labels)]
    ours = [_label(name) for name in data.classes]
    if len(theirs) == len(set(ours)) == count and set(theirs) == set(ours):
        return np.array([theirs.index(name) for name in ours])
    if theirs in (list(range(count)), ["false", "true"][: 2 * (count == 2)]):
        return np.arange(count)
    raise InputError(
        f"{model} predicts the classes {', '.join(map(str, labels or ()))}, but {data.name} has "
        f"{', '.join(data.classes)}. Use the labels that it was trained on."
    )
