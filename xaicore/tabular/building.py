"""Builds a TableData from the user's training rows, audited rows and ratings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from xaicore.cells import (
    as_words,
    meant_as_numbers,
    name_key,
    place,
    quoted,
    require_numbers,
    words_among_numbers,
)
from xaicore.errors import InputError
from xaicore.limits import require_within
from xaicore.tables import ROW_NUMBER, ROW_POSITION
from xaicore.tabular.dataset import UNKNOWN_LABEL, Indices, Matrix, Schema, TableData, row_keys
from xaicore.tabular.matching import Layout, Sheet, numbered, rating_scale

MOST_CLASSES = 50
MOST_CATEGORIES = 500
HELD_OUT_SHARE = 0.2
MOST_HELD_OUT = 500
_NO_LABEL = ("na", "n/a", "#n/a", "nan", "null", "?")
_TRUTH = {"true": 1.0, "false": 0.0}


def _coded(columns: Sequence[pd.Series]) -> tuple[tuple[str, ...], list[pd.Series]]:
    """The sorted levels of text columns, whatever their case, and each column's codes."""
    words = [as_words(column).replace("", np.nan) for column in columns]
    spellings: dict[str, str] = {}
    commonest_first = pd.concat(words).value_counts().index
    for word in commonest_first:
        spellings.setdefault(name_key(word), word)
    levels = sorted(
        spellings.values(), key=lambda word: (len(word) if word.isdigit() else np.inf, word)
    )
    places = {name_key(level): code for code, level in enumerate(levels)}
    codes = {word: places[name_key(word)] for word in commonest_first}
    return tuple(levels), [column.map(codes).astype(float) for column in words]


def unusable_as_feature(column: pd.Series) -> bool:
    """Whether a column holds ids, dates or free text rather than categories."""
    if meant_as_numbers(column):
        return False
    distinct = column.nunique()
    return distinct > MOST_CATEGORIES or (distinct > 20 and distinct > 0.9 * column.count())


def _feature(
    name: str, sheets: Sequence[Sheet], *, is_category: bool
) -> tuple[tuple[str, ...] | None, list[pd.Series]]:
    """A feature's levels if it is a category, and its coded values in each sheet."""
    columns = [sheet.column(name, "a feature") for sheet in sheets]
    if not is_category and meant_as_numbers(columns[0]):
        return None, [require_numbers(c, s.name) for c, s in zip(columns, sheets, strict=True)]
    if not is_category and unusable_as_feature(columns[0]):
        raise InputError(
            f"{sheets[0].name}: the column {name!r} has {columns[0].nunique():,} different texts, "
            "like ids, dates or notes. Choose it as the id column, or ignore it."
        )
    levels, codes = _coded(columns)
    require_within(len(levels), MOST_CATEGORIES, f"categories in {name!r}", sheets[0].name)
    if all(level.casefold() in _TRUTH for level in levels):
        return None, [as_words(column).str.casefold().map(_TRUTH) for column in columns]
    return levels, codes


def _labels(label: str, sheets: Sequence[Sheet]) -> tuple[tuple[str, ...], list[Indices]]:
    columns = [as_words(sheets[0].column(label, "the label"))]
    columns += [
        as_words(s.frame.get(s.find(label), pd.Series(np.nan, s.frame.index))) for s in sheets[1:]
    ]
    columns = [column.mask(column.str.casefold().isin(_NO_LABEL)) for column in columns]
    if columns[0].isna().any():
        raise InputError(
            f"{sheets[0].name}, {place(columns[0], columns[0].isna().idxmax())} has no {label!r}. "
            "Every training row needs a label: fill it in, or delete the row."
        )
    classes, codes = _coded(columns)
    if not 2 <= codes[0].nunique() <= MOST_CLASSES:
        raise InputError(
            f"{sheets[0].name}: the label column {label!r} has {codes[0].nunique():,} different "
            f"values. Choose a column with 2 to {MOST_CLASSES} classes."
        )
    if unseen := [name for code, name in enumerate(classes) if not (codes[0] == code).any()]:
        raise InputError(
            f"{sheets[-1].name} has labels that no training row has: {quoted(unseen)}."
        )
    return classes, [column.fillna(UNKNOWN_LABEL).to_numpy(np.int64) for column in codes]


def _target(positive: object, classes: Sequence[str]) -> int:
    keys = [name_key(name) for name in classes]
    if positive is None and keys in (["0", "1"], ["false", "true"]):
        return 1
    wanted = name_key(as_words(pd.Series([positive]))[0])
    if positive is None or wanted not in keys:
        raise InputError(
            "Say which class positive ratings speak for: `positive` must be one of"
            f" {quoted(classes, 12)}."
        )
    return keys.index(wanted)


def _split(x: Matrix, y: Indices, ratings: Matrix | None) -> tuple[Indices, Indices]:
    """Training and audited rows of a single table: a fixed sample is audited, and all rated rows.

    Audited rows and their duplicates leave training, unless that would take most of it.
    """
    size = min(MOST_HELD_OUT, max(1, round(HELD_OUT_SHARE * len(x))))
    sample = np.zeros(len(x), dtype=bool)
    sample[np.random.default_rng(0).choice(len(x), size, replace=False)] = True
    audited = sample if ratings is None else sample | ~np.isnan(ratings).all(axis=1)
    keys = row_keys(x)
    for held_out in (np.isin(keys, keys[audited]), audited, sample):
        if held_out.mean() <= 0.5 and np.array_equal(np.unique(y[~held_out]), np.unique(y)):
            return np.flatnonzero(~held_out), np.flatnonzero(audited)
    return np.arange(len(x)), np.flatnonzero(audited)


def _with_label_column(sheet: Sheet, labels: Any, name: str) -> Sheet:
    values = np.asarray(labels).reshape(-1)
    if len(values) != len(sheet.frame):
        raise InputError(
            f"{sheet.name} has {len(sheet.frame):,} rows, but {len(values):,} labels came with it."
        )
    if (
        isinstance(labels, pd.Series)
        and (ids := sheet.ids(labels.index.name or ROW_NUMBER)) is not None
    ):
        by_id = labels.set_axis(as_words(labels.index.to_series()))
        values = by_id.reindex(ids).to_numpy() if by_id.index.isin(ids).all() else values
    return replace(sheet, frame=sheet.frame.assign(**{name: values}))


def table_data(
    train: Any,
    *,
    label: Any,
    rows: Any = None,
    ratings: Any = None,
    id: str | None = None,
    positive: object = None,
    signed: bool | None = None,
    rater: str | None = None,
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    name: str = "table",
) -> TableData:
    """A table to audit, from files, DataFrames or arrays.

    `label` names a column of `train` (and of `rows`, if it has one), or holds the training labels.
    Without `rows`, a sample of `train` and all its rated rows are audited and kept from training.
    `ratings` is a table with a column a feature, or a list with one table a rater; or `rater`
    names a column that tells raters apart. `positive` is the class that positive ratings speak
    for. `signed=False` says that ratings give importance only. `ignore` lists non-features,
    and `categories` the columns whose numbers are codes rather than quantities.
    """
    sheets = [Sheet.of(train, "train"), *([] if rows is None else [Sheet.of(rows, "rows")])]
    if not isinstance(label, str | int):
        sheets[0], label = _with_label_column(sheets[0], label, "(label)"), "(label)"
    label = sheets[0].frame.columns[label] if isinstance(label, int) else label
    if id and not sheets[-1].positional:
        sheets[-1].column(id, "the id")
    others = [label, *ignore, ROW_NUMBER, ROW_POSITION, id or "id"]
    excluded = {name_key(other) for other in others}
    features = [column for column in sheets[0].frame.columns if name_key(column) not in excluded]
    if not features:
        raise InputError(f"{sheets[0].name} has no feature columns beside the label.")
    if sheets[-1].positional and not sheets[0].positional:
        if sheets[-1].frame.shape[1] != len(features):
            raise InputError(
                f"{sheets[-1].name} needs one column for each of the {len(features)} features."
            )
        sheets[-1] = replace(sheets[-1], frame=sheets[-1].frame.set_axis(features, axis=1))
    classes, labels = _labels(label, sheets)
    codes = {sheets[0].column(column, "a category").name for column in categories}
    coded = {
        feature: _feature(feature, sheets, is_category=feature in codes) for feature in features
    }
    matrices = [
        np.column_stack([v[at] for _, v in coded.values()]).astype(float)
        for at in range(len(sheets))
    ]

    ids = sheets[-1].ids(id)
    ids = numbered(len(matrices[-1])) if ids is None else ids
    schema = Schema(tuple(features), {f: levels for f, (levels, _) in coded.items() if levels})
    layout = Layout(
        sheets[-1].name, features, ids, id, sheets[-1].id_column(id), others, (schema, matrices[-1])
    )
    given = [] if ratings is None else ratings if isinstance(ratings, list | tuple) else [ratings]
    rated = [own for source in given for own in Sheet.of(source, "ratings").by_rater(rater)]
    mean, raters = layout.rated_by(rated) if rated else (None, None)
    signed, notes = (
        (signed is not False, [])
        if mean is None
        else rating_scale(mean if raters is None else raters, signed, rated[0].name)
    )
    notes += [
        f"{feature!r} is mostly numbers, but was read as categories because of {quoted(words, 3)}."
        for feature in schema.categories
        if feature not in codes and (words := words_among_numbers(sheets[0].frame[feature]))
    ]
    training, audited = (
        (slice(None),) * 2 if rows is not None else _split(matrices[0], labels[0], mean)
    )
    return TableData(
        name=name,
        schema=schema,
        classes=classes,
        target=_target(positive, classes),
        train_x=matrices[0][training],
        train_y=labels[0][training],
        x=matrices[-1][audited],
        y=labels[-1][audited],
        ids=tuple(ids[audited]),
        ratings=None if mean is None else mean[audited],
        signed=signed,
        raters=None if raters is None else raters[:, audited],
        notes=(*notes, *layout.notes(rated)),
        id_column=layout.id_column or ROW_POSITION,
    )
