"""Adds ratings to a dataset's folder: typed one row at a time, or as a filled-in file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w
from filelock import FileLock

from xaicore.cache import digest
from xaicore.cells import as_words, name_key
from xaicore.errors import InputError
from xaicore.files import write_atomic
from xaicore.spreadsheets import csv_bytes
from xaicore.tables import read_table
from xaicore.tabular.dataset import Matrix, TableData
from xaicore.tabular.loading import SPEC_FILE, from_spec, read_spec

_FEWEST_TO_RECOGNISE = 30  # two people don't agree exactly on this many ratings


def _rater_file(folder: Path, rater: str) -> Path:
    return folder / f"rater-{digest(name_key(rater))[:12]}.csv"


def _spec_without(folder: Path, file: Path) -> dict[str, Any]:
    spec = read_spec(folder / SPEC_FILE)
    return spec | {"ratings": [name for name in spec.get("ratings", []) if name != file.name]}


def _rated_rows(data: TableData, ratings: Matrix) -> pd.DataFrame:
    index = pd.Index(data.ids, name=data.id_column)
    return pd.DataFrame(ratings, index, list(data.schema.names)).dropna(how="all")


def _each_rater(data: TableData) -> list[Matrix]:
    if data.raters is not None:
        return list(data.raters)
    return [] if data.ratings is None else [data.ratings]


def own_ratings(folder: Path, data: TableData, rater: str) -> pd.DataFrame:
    """What was stored under one rater's name, indexed by row id, with a column a feature."""
    if not (file := _rater_file(folder, rater)).exists():
        return pd.DataFrame(
            index=pd.Index([], dtype=str), columns=list(data.schema.names), dtype=float
        )
    table = read_table(file)
    return table.iloc[:, 1:].set_axis(pd.Index(as_words(table.iloc[:, 0]))).astype(float)


def _store(folder: Path, data: TableData, rater: str, rows: pd.DataFrame) -> None:
    """Add rows to a rater's, in place of any of the same id. Two tabs at once both keep theirs."""
    file = _rater_file(folder, rater)
    with FileLock(folder / ".lock"):
        earlier = own_ratings(folder, data, rater).drop(rows.index, errors="ignore")
        table = pd.concat([earlier, rows]).rename_axis(data.id_column)
        write_atomic(file, csv_bytes(table.reset_index()))
        spec = _spec_without(folder, file)
        spec["ratings"] = sorted([*spec["ratings"], file.name])
        write_atomic(folder / SPEC_FILE, tomli_w.dumps(spec).encode())


def save_rating(
    folder: Path, data: TableData, rater: str, item: str, ratings: Mapping[str, float | None]
) -> None:
    """Store one rater's ratings of one row."""
    row = pd.DataFrame([ratings], [item], list(data.schema.names), dtype=float)
    _store(folder, data, rater, row)


def add_ratings_file(folder: Path, data: TableData, rater: str, source: Path) -> None:
    """Store a file's rows as one rater's, if the table still loads with them."""
    spec = _spec_without(folder, _rater_file(folder, rater))
    spec["signed"] = data.signed
    known = len(_each_rater(from_spec(spec, folder, data.name)))
    together = from_spec(spec | {"ratings": [*spec["ratings"], source]}, folder, data.name)
    *others, new = _each_rater(together)
    if len(others) != known or np.isnan(new).all():
        raise InputError(f"{source.name} must hold the ratings of exactly one rater.")
    for other in others:
        both = ~np.isnan(other - new)
        if both.sum() >= _FEWEST_TO_RECOGNISE and (other == new)[both].all():
            raise InputError(
                f"{source.name} repeats another rater's ratings, which would count them twice. "
                "Add it under that rater's name, or leave out the rows that they have rated."
            )
    _store(folder, data, rater, _rated_rows(together, new))


def delete_ratings(folder: Path, rater: str) -> None:
    """Remove everything stored under one rater's name."""
    file = _rater_file(folder, rater)
    with FileLock(folder / ".lock"):
        write_atomic(folder / SPEC_FILE, tomli_w.dumps(_spec_without(folder, file)).encode())
        file.unlink(missing_ok=True)


def all_ratings(data: TableData) -> pd.DataFrame:
    """Every rated row of every rater, in a form that is read back with `rater="rater"`."""
    tables = {n: _rated_rows(data, ratings) for n, ratings in enumerate(_each_rater(data), 1)}
    if not tables:
        return pd.DataFrame()
    stacked = pd.concat(tables, names=["rater"]).reset_index()
    return stacked if len(tables) > 1 else stacked.drop(columns="rater")
