"""Rating templates: a well-spread sample of rows, with blanks for the ratings."""

import numpy as np
import pandas as pd

from xaicore.audit.statistics import one_of_each_group
from xaicore.errors import InputError
from xaicore.spreadsheets import csv_bytes, excel_bytes
from xaicore.tabular.dataset import Indices, TableData
from xaicore.tabular.matching import VALUE_SUFFIX

_CANDIDATES = 5000


def spread_sample(data: TableData, count: int) -> Indices:
    """Distinct audited rows that cover the table, in an order whose every start is well spread.

    Classes take turns, and within one each next row is drawn by its squared distance from those
    already chosen (as k-means++ does), which spreads rows without picking only outliers.
    """
    rng = np.random.default_rng(0)
    candidates = one_of_each_group(data.groups, _CANDIDATES)
    points = pd.DataFrame(data.x[candidates]).rank(pct=True).fillna(-0.25).to_numpy()
    labels, categorical = data.y[candidates], data.schema.categorical
    apart = np.full(len(candidates), float(points.shape[1]))
    chosen: list[int] = []
    while len(chosen) < min(count, len(candidates)) and apart.any():
        classes = np.unique(labels[apart > 0])
        weights = apart * (labels == classes[len(chosen) % len(classes)])
        chosen.append(rng.choice(len(weights), p=weights / weights.sum()))
        gaps = points - points[chosen[-1]]
        apart = np.minimum(apart, np.where(categorical, (gaps != 0) / 4, gaps**2).sum(axis=1))
    return candidates[chosen]


def rating_instructions(data: TableData) -> list[str]:
    target = data.classes[data.target]
    against = data.classes[1 - data.target] if len(data.classes) == 2 else "another class"
    scale = (
        f"+3: this value speaks strongly for {target}. −3: it speaks strongly for {against}."
        if data.signed
        else "3: this value matters a great deal for the decision."
    )
    return [scale, "0: it doesn't matter here.", "Blank: not rated. A blank is not a 0."]


def template_bytes(data: TableData, suffix: str, *, rows: int = 50) -> bytes:
    """An .xlsx or .csv file that, once filled in, is read back as ratings."""
    if suffix not in (".xlsx", ".csv"):
        raise InputError("A template's name must end in .xlsx or .csv.")
    sample = spread_sample(data, rows)
    columns = {data.id_column: pd.Series([data.ids[row] for row in sample])}
    for name, values in data.schema.decode(data.x[sample]).items():
        columns |= {f"{name}{VALUE_SUFFIX}": values, str(name): pd.Series(np.nan, values.index)}
    if suffix == ".csv":
        return csv_bytes(pd.DataFrame(columns))
    steps = ["Rate each value in the empty column to its right.", *rating_instructions(data)]
    return excel_bytes(
        {"Ratings": pd.DataFrame(columns), "How to rate": pd.DataFrame({"How to rate": steps})}
    )
