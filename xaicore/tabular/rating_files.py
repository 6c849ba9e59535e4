"""Adds ratings to a dataset's folder: typed one row at a time, or as a filled-in file."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w
from filelock import FileLock

from xaicore.cache import digest
from xaicore.cells import as_words, name_key
from xaicore.files import write_atomic
from xaicore.spreadsheets import csv_bytes
from xaicore.tables import read_table
from xaicore.tabular.dataset import TableData
from xaicore.tabular.loading import SPEC_FILE, from_spec, read_spec


def _rater_file(folder: Path, rater: str) -> Path:
    return folder / f"typed-{digest(name_key(rater))[:12]}.csv"


def _spec_with(folder: Path, file: Path) -> dict[str, object]:
    spec = read_spec(folder / SPEC_FILE)
    return spec | {"ratings": list(dict.fromkeys([*spec.get("ratings", []), file.name]))}


def typed_ratings(folder: Path, data: TableData, rater: str) -> pd.DataFrame:
    """What one rater has typed, indexed by row id, with a column a feature."""
    if not (file := _rater_file(folder, rater)).exists():
        return pd.DataFrame(
            index=pd.Index([], dtype=str), columns=list(data.schema.names), dtype=float
        )
    table = read_table(file)
    return table.iloc[:, 1:].set_axis(pd.Index(as_words(table.iloc[:, 0]))).astype(float)


def save_rating(
    folder: Path, data: TableData, rater: str, item: str, ratings: Mapping[str, float | None]
) -> None:
    """Store one rater's ratings of one row. Two tabs saving at once both keep theirs."""
    file = _rater_file(folder, rater)
    with FileLock(folder / ".lock"):
        table = typed_ratings(folder, data, rater)
        table.loc[item] = np.array([ratings.get(name) for name in data.schema.names], dtype=float)
        write_atomic(file, csv_bytes(table.rename_axis(data.id_column).reset_index()))
        write_atomic(folder / SPEC_FILE, tomli_w.dumps(_spec_with(folder, file)).encode())


def add_ratings_file(folder: Path, source: Path) -> None:
    """Add a file as one more rater, if the table still loads with it."""
    content = source.read_bytes()
    file = folder / f"ratings-{digest(content)[:12]}{source.suffix.lower()}"
    with FileLock(folder / ".lock"):
        spec = read_spec(folder / SPEC_FILE)
        from_spec(spec | {"ratings": [*spec.get("ratings", []), source]}, folder, folder.name)
        write_atomic(file, content)
        write_atomic(folder / SPEC_FILE, tomli_w.dumps(_spec_with(folder, file)).encode())


def all_ratings(data: TableData) -> pd.DataFrame:
    """Every rated row of every rater, in a form that is read back with `rater="rater"`."""
    if data.ratings is None:
        return pd.DataFrame()
    each = [data.ratings] if data.raters is None else list(data.raters)
    index = pd.Index(data.ids, name=data.id_column)
    tables = {
        n: pd.DataFrame(r, index, list(data.schema.names)).dropna(how="all")
        for n, r in enumerate(each, 1)
    }
    stacked = pd.concat(tables, names=["rater"]).reset_index()
    return stacked if len(each) > 1 else stacked.drop(columns="rater")
