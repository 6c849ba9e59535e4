"""xaicore's own model file: arrays in safetensors, with the table they were trained for."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from xaicore.cache import Arrays
from xaicore.errors import InputError
from xaicore.tabular.dataset import Schema, TableData
from xaicore.tabular.models.base import CrossFitted, TableModel

FORMAT = 1
_HEADER = "xaicore"


def _table(schema: Schema, classes: tuple[str, ...]) -> dict[str, Any]:
    categories = {name: list(levels) for name, levels in schema.categories.items()}
    return {"columns": list(schema.names), "categories": categories, "classes": list(classes)}


def to_bytes(model: TableModel, data: TableData) -> bytes:
    header = {"format": FORMAT, **_table(data.schema, data.classes)}
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    return safetensors.numpy.save({_HEADER: text, **model.arrays()})


def from_bytes(payload: bytes, data: TableData, source: str) -> TableModel:
    """The model is named after `source`, less any suffix."""
    arrays = safetensors.numpy.load(payload)
    if _HEADER not in arrays:
        raise InputError(
            f"{source}: xaicore didn't save this file, and weights alone don't give a model. "
            "Export the model as ONNX, or pass the module itself in Python."
        )
    header = json.loads(arrays[_HEADER].tobytes())
    if header["format"] > FORMAT:
        raise InputError(
            f"{source}: model format {header['format']} is newer than this xaicore reads "
            f"({FORMAT}). Upgrade xaicore."
        )
    for what, expected in _table(data.schema, data.classes).items():
        if header[what] != expected:
            raise InputError(
                f"{source}: the model was trained on other {what} than {data.name} has. "
                "Use it with the table it was trained on, or train it again."
            )
    return _model(Path(source).stem, arrays, data)


def _model(name: str, arrays: Arrays, data: TableData) -> TableModel:
    if "seen" in arrays:
        members: dict[int, Arrays] = {}
        for path, array in arrays.items():
            number, nested, key = path.partition("/")
            if nested:
                members.setdefault(int(number), {})[key] = array
        final, *folds = (_model(name, members[n], data) for n in range(len(members)))
        return CrossFitted(name, final, tuple(folds), arrays["seen"], arrays["fold_of"])
    if "roots" in arrays:
        from xaicore.tabular.models.trees import Forest

        return Forest.from_arrays(name, arrays, data)
    from xaicore.tabular.models.network import Network

    return Network.from_arrays(name, arrays, data)
