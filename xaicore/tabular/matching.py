"""Matches the tables that users bring: columns by name, and rows by id."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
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
from xaicore.tables import ROW_NUMBER, ROW_POSITION, from_memory, read_table
from xaicore.tabular.analyses import mean_rating
from xaicore.tabular.dataset import Indices, Matrix, Schema

VALUE_SUFFIX = " (value)"
"""Marks the columns of a rating template that show a row's values, and aren't ratings."""


@dataclass(frozen=True, eq=False)
class Sheet:
    """A user's table, and the name by which messages call it."""

    name: str
    frame: pd.DataFrame

    @classmethod
    def of(cls, source: Any, role: str) -> "Sheet":
        """From a file, a DataFrame or an array."""
        if isinstance(source, str | Path):
            return cls(Path(source).name, read_table(source))
        return source if isinstance(source, Sheet) else cls(role, from_memory(source, role))

    @property
    def positional(self) -> bool:
        """An array has no names or ids, so its order is all there is to go by."""
        return bool(self.frame.attrs.get("positional"))

    def find(self, name: str | None) -> str | None:
        """The table's own spelling of a column's name."""
        found = (own for own in self.frame.columns if name and name_key(own) == name_key(name))
        return next(found, None)

    def column(self, name: str, purpose: str) -> pd.Series:
        if (own := self.find(name)) is None:
            raise InputError(
                f"{self.name} has no column {name!r}, which is needed as {purpose}. "
                f"Its columns are {quoted(self.frame.columns, 12)}."
            )
        return self.frame[own]

    def id_column(self, chosen: str | None) -> str | None:
        names = [chosen] if chosen else ["id", ROW_POSITION, ROW_NUMBER]
        return next(filter(None, map(self.find, names)), None)

    def ids(self, chosen: str | None) -> pd.Index | None:
        """The rows' ids, or None if the table has none."""
        if (name := self.id_column(chosen)) is None:
            return None
        ids = as_words(self.frame[name])
        if (bad := ids.isna() | ids.duplicated()).any():
            at = bad.idxmax()
            fault = "has no id" if pd.isna(ids[at]) else f"repeats the id {ids[at]!r}"
            raise InputError(
                f"{self.name}, {place(ids, at)} {fault} in the column {name!r}. Give each row its "
                "own id; if several people rated, name the rater column."
            )
        return pd.Index(ids)

    def remarks(self, id: str | None, known: Container[str]) -> list[str]:
        """The columns of words whose key isn't `known`. Without an id, one may be the id."""
        if not self.id_column(id):
            return []
        others = (c.dropna() for name, c in self.frame.items() if name_key(name) not in known)
        return [
            cells.name
            for cells in others
            if len(cells) and not meant_as_numbers(cells) and not words_among_numbers(cells)
        ]

    def by_rater(self, column: str | None) -> list["Sheet"]:
        if (own := self.find(column)) is None:
            return [self]
        if (blank := self.frame[own].isna()).any():
            raise InputError(
                f"{self.name}, {place(blank, blank.idxmax())} has no {own!r}. Name the rater on "
                "every row."
            )
        raters = as_words(self.frame[own]).map(name_key)
        without = self.frame.drop(columns=own)
        return [replace(self, frame=rows) for _, rows in without.groupby(raters, sort=False)]


def numbered(count: int) -> pd.Index:
    """The ids of rows that have none of their own."""
    return pd.RangeIndex(count).astype(str)


@dataclass(frozen=True, eq=False)
class Layout:
    """The rows and features that another table has to be matched to."""

    name: str
    features: Sequence[str]
    ids: pd.Index
    id: str | None
    id_column: str | None
    other_columns: Sequence[str] = ()
    values: tuple[Schema, Matrix] | None = None

    def positions(self, sheet: Sheet) -> Indices:
        """Where each row of the sheet belongs."""
        ids = sheet.ids(self.id)
        if ids is None:
            if self.id_column and not sheet.positional:
                raise InputError(
                    f"{self.name} identifies its rows by {self.id_column!r}, and {sheet.name} has "
                    "no such column. Add it, so that rows can't be mismatched."
                )
            if len(sheet.frame) != len(self.ids):
                raise InputError(
                    f"{sheet.name} has {len(sheet.frame):,} rows and {self.name} {len(self.ids):,},"
                    " with no ids to match them by. Add an id column to both."
                )
            return np.arange(len(self.ids))
        self._require_same_kind_of_ids(sheet, ids)
        positions = self.ids.get_indexer(ids)
        if (positions < 0).any():
            raise InputError(
                f"{sheet.name} has ids that {self.name} doesn't: {quoted(ids[positions < 0])}. "
                "Correct or remove those rows."
            )
        return positions

    def _require_same_kind_of_ids(self, sheet: Sheet, ids: pd.Index) -> None:
        """Row labels and ids can be the same numbers and yet mean other rows."""
        own, theirs = name_key(self.id_column or ""), name_key(sheet.id_column(self.id))
        if own == theirs or (not own and theirs == ROW_POSITION):
            return
        if not own and theirs == ROW_NUMBER:
            from_text_or_excel = sheet.frame.index.name == "line"
            if from_text_or_excel and "0" not in ids:
                raise InputError(
                    f"{self.name} has no ids, and the row numbers in {sheet.name} may count from 0"
                    f" or from 1. Add an id column to both, or name it {ROW_POSITION!r}."
                )
        elif not own or ids.str.isdigit().all():
            known_by = repr(self.id_column) if own else "their order alone"
            raise InputError(
                f"{sheet.name} identifies its rows by {sheet.id_column(self.id)!r}, and {self.name}"
                f" by {known_by}. Give both the same id column."
            )

    def _require_same_values(self, sheet: Sheet, positions: Indices) -> None:
        """A template shows each row's values, which tell if it was made for other rows."""
        if self.values is None:
            return
        schema, rows = self.values
        for at, feature in enumerate(schema.names):
            if (name := sheet.find(feature + VALUE_SUFFIX)) is None:
                continue
            shown = sheet.frame[name]
            if levels := schema.categories.get(feature):
                codes = {name_key(level): code for code, level in enumerate(levels)}
                shown = as_words(shown).map(name_key).map(codes)
            shown = pd.to_numeric(shown, errors="coerce").astype(float)
            actual = rows[positions, at]
            # A spreadsheet may save a number as it displays it, rounded.
            tolerance = 0 if levels else 0.0051 + 0.001 * np.abs(actual)
            if (differs := (shown - actual).abs() > tolerance).any():
                raise InputError(
                    f"{sheet.name}, {place(differs, differs.idxmax())} shows another {feature!r} "
                    f"than that row has in {self.name}. Use the table that the template was made "
                    f"from, or delete the column {name!r} if the value was corrected since."
                )

    def _other_columns(self, sheet: Sheet) -> tuple[list[str], list[str]]:
        """The columns with no known purpose: those that may be misspelt features, and remarks."""
        known = (*self.features, *self.other_columns, ROW_NUMBER, sheet.id_column(self.id))
        keys = {name_key(name) for name in known}
        unknown = [
            name
            for name in sheet.frame
            if name_key(name) not in keys and not name_key(name).endswith(VALUE_SUFFIX)
        ]
        remarks = [name for name in sheet.remarks(self.id, keys) if name in unknown]
        if sheet.id_column(self.id):
            unknown = [n for n in unknown if n not in remarks and sheet.frame[n].notna().any()]
        return unknown, remarks

    def _columns(self, sheet: Sheet) -> dict[int, str]:
        """The sheet's column for each feature that it has."""
        if sheet.positional:
            if sheet.frame.shape[1] != len(self.features):
                raise InputError(
                    f"{sheet.name} has {sheet.frame.shape[1]} unnamed columns, and {self.name} has "
                    f"{len(self.features)} features. Supply one column a feature, in their order."
                )
            return dict(enumerate(sheet.frame.columns))
        own = {name_key(name): name for name in sheet.frame.columns}
        found = {
            at: own.pop(name_key(n)) for at, n in enumerate(self.features) if name_key(n) in own
        }
        unknown, _ = self._other_columns(sheet)
        if unknown or not found:
            raise InputError(
                f"{sheet.name} has columns that aren't features of {self.name}: "
                f"{quoted(unknown or own.values())}. Correct their names, choose one as the id, or "
                f"ignore them. The features are {quoted(self.features, 12)}."
            )
        return found

    def ratings(self, sheet: Sheet) -> Matrix:
        """The sheet's numbers as (rows, features) of this layout; NaN where it has none."""
        columns, positions = self._columns(sheet), self.positions(sheet)
        self._require_same_values(sheet, positions)
        ratings = np.full((len(self.ids), len(self.features)), np.nan, order="F")
        for at, name in columns.items():
            values = require_numbers(sheet.frame[name], sheet.name)
            if looks_like_ids(values):
                raise InputError(
                    f"{sheet.name}: the column {name!r} looks like ids, not ratings. "
                    "Choose it as the id column, or ignore it."
                )
            ratings[positions, at] = values
        return np.ascontiguousarray(ratings)

    def rated_by(self, sheets: Sequence[Sheet]) -> tuple[Matrix, Matrix | None]:
        """The mean rating, and each rater's own if there are several."""
        each = [self.ratings(sheet) for sheet in sheets]
        return (each[0], None) if len(each) == 1 else (mean_rating(np.stack(each)), np.stack(each))

    def notes(self, sheets: Sequence[Sheet]) -> list[str]:
        notes = []
        for sheet in sheets:
            if sheet.positional and self.id_column:
                notes.append(
                    f"{sheet.name} has no ids, so its rows were matched to {self.name} by their"
                    " order."
                )
            elif not sheet.positional and (remarks := self._other_columns(sheet)[1]):
                notes.append(remarks_note(sheet, remarks))
        return list(dict.fromkeys(notes))


def remarks_note(sheet: Sheet, remarks: Sequence[str]) -> str:
    return f"In {sheet.name}, the text under {quoted(remarks)} was taken as remarks."


def looks_like_ids(values: pd.Series) -> bool:
    """Whether numbers are distinct, whole and too many for a rating scale."""
    start = values[:1000]
    return len(start) > 11 and start.is_unique and bool(((start % 1 == 0) & (start >= 0)).all())


def rating_scale(ratings: Matrix, signed: bool | None, source: str) -> tuple[bool, list[str]]:
    """Whether the ratings have a sign, and a note if that had to be inferred."""
    has_negatives = bool((ratings < 0).any())
    if signed is False and has_negatives:
        raise InputError(
            f"{source} has negative ratings, so they can't be importances without a sign."
        )
    if signed is not None or has_negatives or np.isnan(ratings).all():
        return signed is not False, []
    if not (ratings == 0).any():
        raise InputError(
            f"{source}: every rating is above 0, so the scale is unclear. If its middle means “no"
            " matter”, subtract that value. If it gives importance only, say that it is unsigned."
        )
    return False, [
        "No rating is negative, so the ratings were read as importance only, and compared with the"
        " size of each attribution."
    ]
