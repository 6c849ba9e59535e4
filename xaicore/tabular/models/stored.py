"""xaicore's own model file: arrays in safetensors, with the table they were trained for."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from xaicore.cache import Arrays
from xaicore.errors import InputError
from xaicore.tabular.dataset import Schema, TableData
from xaicore.tabular.models.base import TableModel
from xaicore.tabular.models.crossfitted import ROUTES, CrossFitted
from xaicore.tabular.models.recoding import Recoding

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
    levels = {name: tuple(words) for name, words in header["categories"].items()}
    trained, table = Schema(tuple(header["columns"]), levels), data.schema
    for what, theirs, ours in (
        ("columns", sorted(trained.names), sorted(table.names)),
        ("text columns", sorted(trained.categories), sorted(table.categories)),
        ("classes", tuple(header["classes"]), data.classes),
    ):
        if theirs != ours:
            raise InputError(
                f"{source}: the model was trained on other {what} than {data.name} has. "
                "Use it with the table it was trained on, or train it again."
            )
    recode = None if trained == table else Recoding.between(trained, table)
    return _model(Path(source).stem, arrays, data, recode)


def _model(name: str, arrays: Arrays, data: TableData, recode: Recoding | None) -> TableModel:
    if "seen" in arrays:
        members: dict[int, Arrays] = {}
        for path, array in arrays.items():
            number, nested, key = path.partition("/")
            if nested:
                members.setdefault(int(number), {})[key] = array
        final, *folds = (_model(name, members[n], data, recode) for n in range(len(members)))
        routes = (arrays[key] for key in ROUTES)
        return CrossFitted(name, final, tuple(folds), *routes).recognising(data, recode)
    if "roots" in arrays:
        from xaicore.tabular.models.trees import Forest

        forest = Forest.from_arrays(name, arrays, data)
        return recode.forest(forest) if recode else forest
    from xaicore.tabular.models.network import Network

    network = Network.from_arrays(name, arrays, data)
    return recode.network(network) if recode else network
