"""Turns the text of table cells into numbers as people write them, or says why it can't."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

import pandas as pd
import pyarrow as pa

from xaicore.errors import InputError

MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "-", "–", "—", ".")
_SAMPLE = 5000
_TOO_LITERAL = r"[+-]?0\d+|\d{16,}"  # ids such as 007 and card numbers aren't quantities
_EITHER_MARK = r"[+-]?[1-9]\d{0,2}[.,]\d{3}%?"


def _number_pattern(decimal: str) -> str:
    mark, grouping = re.escape(decimal), r"\." if decimal == "," else ","
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping} ']\d{{3}})+)"
    return rf"[+-]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?%?"


def name_key(name: object) -> str:
    """Names that differ only in case, spaces or underscores are the same name."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).replace("_", " ").split()).casefold()


def _tidy(cells: pd.Series) -> pd.Series:
    """Cells without currency signs and typographic characters, and with missing marks blank."""
    cells = cells.str.normalize("NFKC").str.replace("^[−–](?=.)", "-", regex=True)
    cells = cells.str.replace(" ?[$€£¥] ?| (%)", r"\1", regex=True).str.strip()
    cells = cells.str.replace(r"^\((.+)\)$|^(.*\d)-$", r"-\1\2", regex=True)  # as accounts write
    return cells.mask(cells.str.lower().isin(MISSING) | (cells == ""))


def is_number(text: str) -> bool:
    return any(re.fullmatch(_number_pattern(mark), text.replace("−", "-")) for mark in ".,")


def _readings(cells: pd.Series) -> set[str]:
    """The decimal marks under which every cell is a number."""
    cells = cells.dropna()
    return {mark for mark in ".," if cells.str.fullmatch(_number_pattern(mark)).all()}


def _converted(cells: pd.Series, decimal: str) -> pd.Series:
    digits = cells.str.replace("[,' %]" if decimal == "." else "[.' %]", "", regex=True)
    numbers = _cast(digits.str.replace(",", "."))
    return numbers.mask(cells.str.endswith("%"), numbers / 100)


def _cast(cells: pd.Series) -> pd.Series:
    numbers = pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return pd.Series(numbers, cells.index, name=cells.name)


def with_numbers(text: pd.DataFrame, *, expect_points: bool) -> pd.DataFrame:
    """The table with each column of numbers as floats. An ambiguous column stays text.

    "1,234" and "1.234" can each be read two ways. The rest of the column decides, then the other
    columns, and then `expect_points` (true unless semicolons hint at decimal commas).
    """
    table = text.copy()
    undecided, marks_seen = {}, set()
    for name, cells in text.items():
        sample = cells.dropna()[:_SAMPLE]
        if sample.str.fullmatch(_TOO_LITERAL).any() or not _readings(_tidy(sample)):
            continue
        has_points = _readings(sample) == {"."}
        if has_points or not cells.str.contains(".", regex=False).any():
            with suppress(pa.ArrowInvalid):  # the usual case needs no pattern match on every cell
                numbers = _cast(cells)
                if has_points or not (numbers.abs() >= 2**53).any():
                    table[name] = numbers
                    marks_seen |= {"."} if has_points else set()
                continue
        cells = _tidy(cells)
        marks = _readings(cells)
        if len(marks) == 1:
            marks_seen |= marks
            table[name] = _converted(cells, marks.pop())
        elif marks and cells.str.fullmatch(_EITHER_MARK).any():
            undecided[name] = cells
        elif marks:
            table[name] = _converted(cells, ".")
    for name, cells in undecided.items():
        if len(marks_seen) == 1:
            table[name] = _converted(cells, next(iter(marks_seen)))
        elif expect_points and not marks_seen and not cells.str.contains(",").any():
            table[name] = _converted(cells, ".")
    return table


def _numeric_cells(column: pd.Series) -> pd.Series:
    cells = _tidy(column.astype(str)).dropna()
    return cells.str.fullmatch(f"{_number_pattern('.')}|{_number_pattern(',')}")


def meant_as_numbers(column: pd.Series) -> bool:
    """Whether a column holds numbers, or would but for a few cells or an ambiguous mark."""
    if pd.api.types.is_numeric_dtype(column):
        return True
    sample = column.dropna()[:_SAMPLE].astype(str)
    if isinstance(column.dtype, pd.CategoricalDtype) or sample.str.fullmatch(_TOO_LITERAL).any():
        return False
    numeric = _numeric_cells(sample)
    # A few whole numbers beside a word, as in 0, 1, 2, "3+", are the levels of a category.
    numbers = sample[numeric.index[numeric]]
    quantities = (
        numbers.nunique() > 8
        or numbers.str.contains("[.,]").any()
        or sample.str.startswith("#").any()
    )
    return bool(numeric.all() or (numeric.mean() > 0.5 and quantities))


def words_among_numbers(column: pd.Series) -> list[str]:
    """The texts in a column that otherwise, and mostly, holds numbers."""
    numeric = _numeric_cells(column.dropna()[:_SAMPLE])
    words = column[numeric.index[~numeric]]
    return list(words.unique()) if len(numeric) and numeric.mean() >= 0.5 else []


def place(column: pd.Series | pd.DataFrame, index: object) -> str:
    """Where a row is, as its reader numbered it: "line 7"."""
    return f"{column.index.name or 'row'} {index}"


def require_numbers(column: pd.Series, source: str) -> pd.Series:
    """The column as finite floats or NaN, or an error that names the first cell in the way."""
    where = f"{source}, column {column.name!r}"
    if not pd.api.types.is_numeric_dtype(column):
        numeric = _numeric_cells(column.dropna())
        if not numeric.all():
            index = numeric.idxmin()
            raise InputError(
                f"{where}, {place(column, index)}: {column[index]!r} is not a number. "
                "Correct the cell, or leave it blank."
            )
        cells = _tidy(column.astype(str))
        marked = cells[cells.str.fullmatch(f"{_EITHER_MARK}|.*,.*")]
        if len(marked):
            raise InputError(
                f"{where}, {place(column, marked.index[0])}: can't tell whether the mark in "
                f"{marked.iloc[0]!r} is for decimals or thousands. Save the numbers with one "
                "decimal mark and no thousands separators, or as an Excel file."
            )
        column = _converted(cells, ".")
    numbers = column.astype("float64")
    if (infinite := numbers.abs() == float("inf")).any():
        raise InputError(
            f"{where}, {place(column, infinite.idxmax())}: the value is infinite. "
            "Correct the cell, or leave it blank."
        )
    return numbers


def as_words(column: pd.Series) -> pd.Series:
    """Ids, labels or categories as text, so that 7, 7.0 and "7" are the same."""
    if pd.api.types.is_float_dtype(column):
        if (column.dropna() % 1 == 0).all() and not (column.abs() >= 2**63).any():
            return column.astype("Int64").astype(str)
        return column.astype(str).str.removesuffix(".0")
    return column.astype(str).str.strip()


def quoted(names: Iterable[object], most: int = 5) -> str:
    """Names for a message: "'a', 'b' and 3 more"."""
    words = [repr(str(name)) for name in names]
    return ", ".join(words[:most]) + (
        f" and {len(words) - most:,} more" if len(words) > most else ""
    )
