"""Finds the table that a name or a TOML file stands for."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from xaicore.errors import InputError
from xaicore.tabular.building import table_data
from xaicore.tabular.dataset import TableData
from xaicore.tabular.demo import demo_screening
from xaicore.tabular.sancscreen import load_sancscreen

NAMED = {"sancscreen": load_sancscreen, "demo-screening": demo_screening}
SPEC_FILE = "dataset.toml"
_KEYS: dict[str, tuple[type, ...]] = {
    "train": (str,),
    "label": (str, int),
    "rows": (str,),
    "ratings": (str, list),
    "id": (str,),
    "positive": (str, int, float),
    "signed": (bool,),
    "rater": (str,),
    "ignore": (str, list),
    "categories": (str, list),
    "name": (str,),
}


def read_spec(path: Path) -> dict[str, Any]:
    """The checked choices in a dataset's TOML file."""
    try:
        spec = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(
            f"{path.name} is not valid UTF-8 TOML ({error}). Put text in straight quotes, and write"
            " paths with /."
        ) from error
    for key, value in spec.items():
        if key not in _KEYS:
            close = difflib.get_close_matches(key.lower(), _KEYS, 1) or list(_KEYS)
            raise InputError(f"{path.name}: there is no setting {key!r}. Use {', '.join(close)}.")
        if not isinstance(value, _KEYS[key]):
            kinds = "true or false" if _KEYS[key] == (bool,) else "text in quotes"
            raise InputError(f"{path.name}: {key} must be {kinds}, not {value!r}.")
    if missing := [key for key in ("train", "label") if key not in spec]:
        raise InputError(f'{path.name} needs a line such as {missing[0]} = "...".')
    return spec


def _listed(value: object) -> list[str]:
    return [str(entry) for entry in (value if isinstance(value, list) else [value])]


def from_spec(spec: Mapping[str, Any], folder: Path, name: str) -> TableData:
    """The table that a dataset's choices describe, with file names relative to `folder`."""
    options: dict[str, Any] = {"name": name, **spec} | {
        key: _listed(spec.get(key, [])) for key in ("ignore", "categories")
    }
    options |= {key: folder / spec[key] for key in ("train", "rows") if key in spec}
    options["ratings"] = [folder / file for file in _listed(spec.get("ratings", []))]
    if str(spec["label"]).lower().endswith(".npy"):
        options["label"] = _read_labels(folder / spec["label"])
    return table_data(**options)


def _read_labels(path: Path) -> np.ndarray:
    try:
        return np.load(path, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path.name} can't be read ({error}). Save the labels with numpy.save."
        ) from error


def spec_path(dataset: str | Path) -> Path | None:
    """The TOML file that a path names or holds."""
    path = Path(dataset) / SPEC_FILE if Path(dataset).is_dir() else Path(dataset)
    return path if path.suffix.lower() == ".toml" and path.is_file() else None


def load_table_data(dataset: str | Path) -> TableData:
    """`sancscreen`, `demo-screening`, a TOML file, or a folder with a dataset.toml."""
    if isinstance(dataset, str) and dataset in NAMED:
        return NAMED[dataset]()
    if (path := spec_path(dataset)) is None:
        raise InputError(
            f"{dataset} is not a table to audit. Name {' or '.join(NAMED)}, or a TOML file with"
            ' lines such as train = "train.csv", label = "Outcome" and ratings ='
            ' "ratings.csv".'
        )
    name = path.resolve().parent.name if path.name == SPEC_FILE else path.stem
    return from_spec(read_spec(path), path.parent, name)
