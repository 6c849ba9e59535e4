"""Reads SancScreen from its published NumPy files."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xaicore import sources
from xaicore.cache import file_digest
from xaicore.errors import InputError
from xaicore.tabular.dataset import Schema, TableData


def _array(folder: Path, part: str) -> NDArray[Any]:
    path = folder / f"sancscreen_{part}.npy"
    try:
        return np.load(path, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and fetch it again.") from error


def load_sancscreen() -> TableData:
    folder = sources.require("sancscreen")
    for name, sha256 in sources.SANCSCREEN_SHA256.items():
        if name.endswith(".npy") and file_digest(folder / name) != sha256:
            raise InputError(
                f"{folder / name} differs from the published file. "
                "Delete it and run `xaicore data fetch sancscreen`."
            )
    beside = folder if (folder / "sancscreen_c_test_x.npy").exists() else None
    test = sources.locate("sancscreen-test") or beside
    names = (folder / "feature_names.txt").read_text(encoding="utf-8-sig").strip().split(",")
    labels = _array(folder, "e_y")
    return TableData(
        name="sancscreen",
        schema=Schema(tuple(names)),
        classes=("STOP", "GO"),
        target=1,
        train_x=_array(folder, "c_train_x").astype(np.float64),
        train_y=_array(folder, "c_train_y"),
        x=_array(folder, "e_x").astype(np.float64),
        y=labels,
        ids=tuple(str(row) for row in range(len(labels))),
        ratings=_array(folder, "annot").astype(np.float64),
        ratings_name="experts' ratings",
        test_x=_array(test, "c_test_x") if test else None,
        test_y=_array(test, "c_test_y").astype(np.int64) if test else None,
    )
