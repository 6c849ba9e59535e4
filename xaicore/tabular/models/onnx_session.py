"""Feeding an ONNX session, and finding its probabilities and their labels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from xaicore.errors import InputError
from xaicore.tabular.dataset import Matrix, TableData
from xaicore.tabular.models.matching import decoder, match_columns

_LABEL_PROBES = 1000


def onnx_predictor(
    session: Any, data: TableData, name: str
) -> tuple[Callable[[Matrix], Any], list[Any] | None]:
    """The function from coded rows to probabilities, and their labels if the model shows them."""
    inputs, outputs, schema = session.get_inputs(), session.get_outputs(), data.schema
    width = inputs[0].shape[-1] if len(inputs[0].shape) > 1 else 1
    one_matrix = len(inputs) == 1 and (width != 1 or len(schema.names) == 1)
    if one_matrix and schema.categories:
        raise InputError(
            f"{name} takes one matrix, but {data.name} has text columns. Export the whole "
            "pipeline, with one named input for each column."
        )
    wanted = (width if isinstance(width, int) else None) if one_matrix else [i.name for i in inputs]
    columns, decode = match_columns(wanted, data, name), decoder(data)
    real = [o.name for o in outputs if "float" in o.type or "double" in o.type]
    scores = next((o for o in real if "prob" in o.lower()), (real or [outputs[0].name])[0])

    def run(x: Matrix, output: str = scores) -> Any:
        if inputs[0].shape[:1] == [1] and len(x) > 1:  # exported for one row at a time
            return np.concatenate([run(row[None], output) for row in x])
        given = [x] if one_matrix else [c for _, c in decode(x).iloc[:, columns].items()]
        feed = {spec.name: _tensor(part, spec) for spec, part in zip(inputs, given, strict=True)}
        (found,) = session.run([output], feed)
        return pd.DataFrame(found) if isinstance(found, list) else found

    sample = data.train_x[:: max(len(data.train_x) // _LABEL_PROBES, 1)]
    first = run(sample)
    if isinstance(first, pd.DataFrame):
        return run, list(first.columns)
    label = next((o.name for o in outputs if o.name not in real), None)
    if label is None or first.shape[1:] != (len(data.classes),):
        return run, None
    seen = dict(zip(first.argmax(1), run(sample, label).ravel(), strict=True))
    if len(seen) == len(data.classes):
        return run, [seen[column] for column in sorted(seen)]
    # A class that is never predicted shows no label, but exporters keep text labels sorted.
    return run, sorted(data.classes) if set(seen.values()) <= set(data.classes) else None


def _tensor(values: Any, spec: Any) -> Any:
    kind = spec.type.removeprefix("tensor(").removesuffix(")")
    if kind == "string":
        values = values.fillna("")  # ONNX has no missing text
    array = np.asarray(values, {"float": "float32", "string": "object"}.get(kind, kind))
    return array[:, None] if array.ndim < len(spec.shape) else array
