"""Reads a table as people save it: CSV, TSV, Excel, Parquet or NumPy."""

import csv
import io
import re
import zipfile
from collections import Counter
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from xaicore import limits
from xaicore.cells import is_number, name_key, quoted, with_numbers
from xaicore.errors import InputError
from xaicore.spreadsheets import unescape

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet", ".npy")
ROW_NUMBER = "row number"
"""The name of a first column without a header, as pandas and R write their row labels."""
ROW_POSITION = "row (from 0)"
"""The name of the column by which xaicore's own files point into a table that has no ids."""
_LINES_SEARCHED = 60


def _require_size(rows: int, columns: int, source: str) -> None:
    limits.require_within(rows, limits.TABLE_ROWS, "rows", source)
    limits.require_within(columns, limits.TABLE_COLUMNS, "columns", source)
    limits.require_within(rows * columns, limits.TABLE_CELLS, "cells", source)


def _header_line(lines: list[list[str]], source: str) -> int:
    """The first line that names the columns in use; titles and notes may stand above it."""
    filled = [{at for at, cell in enumerate(line) if cell.strip()} for line in lines]
    if not any(filled):
        raise InputError(f"{source} is empty. It needs a header line and at least one row.")
    width = _usual_width(lines)
    full = (cells for cells, line in zip(filled, lines, strict=True) if len(line) >= width)
    used = set().union(*full) & set(range(width))
    # The header may lack the trailing delimiters that the rows have.
    usual = [at for at, line in enumerate(lines) if len(line) > max(used, default=0) and filled[at]]
    needed = used - {min(used)} if len(used) > 1 else used
    words = [at for at in usual if not any(is_number(cell.strip()) for cell in lines[at])]
    mostly_named = [at for at in words if len(filled[at]) > max(1, len(used) / 2)]
    complete = [at for at in usual if needed <= filled[at]]
    header = (complete or usual)[0]
    if header not in words and mostly_named and mostly_named[0] < header:
        header = mostly_named[0]
    if header not in words and header and len(filled[header - 1]) == width - 1 > 1:
        raise InputError(
            f"{source}, line {header}: there are {width - 1} column names, but the rows have"
            f" {width} values. Name every column."
        )
    names = [cell.strip() for cell in lines[header] if cell.strip()]
    if all(map(is_number, names)) and names != [str(number) for number in range(len(names))]:
        raise InputError(
            f"{source}, line {header + 1}: numbers stand where the column names should. Add a"
            " header line."
        )
    return header


def _usual_width(lines: list[list[str]]) -> int:
    widths = Counter(len(line) for line in lines if any(cell.strip() for cell in line))
    several = [width for width in widths if width > 1]
    return max(several, key=lambda width: (widths[width], width), default=1)


def _named(
    body: pd.DataFrame, header: list[str], source: str, *, expect_points: bool
) -> pd.DataFrame:
    """Text cells under their header, without empty rows and columns, and with numbers parsed."""
    body = body.apply(lambda cells: cells.str.strip())
    body = body.mask(body == "").dropna(how="all")
    columns: dict[str, pd.Series] = {}
    for position, name in enumerate(unescape(pd.Series(header, dtype=str)).str.strip()):
        cells = body.iloc[:, position]
        if not name and cells.isna().all():
            continue
        if not name and columns:
            raise InputError(
                f"{source}: column {position + 1} has values but no name. Name it, or delete it."
            )
        _refuse_repeats([*columns, name] if name in columns else [], source)
        columns[name or ROW_NUMBER] = unescape(cells) if cells.str.startswith("'").any() else cells
    return with_numbers(pd.DataFrame(columns), expect_points=expect_points)


def _refuse_repeats(names: list[Any], source: str) -> None:
    counts = Counter(map(name_key, names))
    if repeated := [name for name in names if counts[name_key(name)] > 1]:
        raise InputError(
            f"{source}: the columns {quoted(repeated)} have the same name. Rename one."
        )


def _split(text: str, delimiter: str) -> list[list[str]]:
    return list(islice(csv.reader(io.StringIO(text), delimiter=delimiter), _LINES_SEARCHED))


def _delimiter(start: str) -> str:
    def lines_agreeing(delimiter: str) -> int:
        lines = _split(start, delimiter)
        width = _usual_width(lines)
        return sum(len(line) == width for line in lines) if width > 1 else 0

    return max("\t;,|", key=lines_agreeing)  # on a tie a comma is more likely a decimal mark


def _read_text(path: Path) -> pd.DataFrame:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path.name} is not UTF-8 text. Save it as “CSV UTF-8” or as an Excel file."
        ) from error
    text = re.sub(r"\A\"?sep=.\"?", "", text)  # Excel's hint; the delimiter shows without it
    limits.require_within(text.count("\n") - _LINES_SEARCHED, limits.TABLE_ROWS, "rows", path.name)
    start = text[: 1 << 22]
    delimiter = _delimiter(start)
    lines = _split(start, delimiter)
    at = _header_line(lines, path.name)
    header = (lines[at] + [""] * (width := _usual_width(lines)))[:width]
    _require_size(text.count("\n") - at - 1, len(header), path.name)
    reader = csv.reader(io.StringIO(start), delimiter=delimiter)
    list(islice(reader, at + 1))
    ragged: list[Any] = []
    names = [str(position) for position in range(len(header))]
    body = pyarrow.csv.read_csv(
        pa.BufferReader((text + "\n").encode()),
        pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=reader.line_num, use_threads=False, block_size=1 << 24
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: _skip_if_blank(row, delimiter, ragged),
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    ).to_pandas()
    numbers = np.arange(len(body) + len(ragged)) + reader.line_num + 1
    body.index = pd.Index(numbers[~np.isin(numbers, ragged)], name="line")
    return _named(body, header, path.name, expect_points=delimiter != ";")


def _skip_if_blank(row: Any, delimiter: str, skipped: list[int]) -> str:
    skipped.append(row.number)
    return "error" if row.text.replace(delimiter, "").strip() else "skip"


def _cell_text(value: object) -> str:
    # A fourth decimal keeps a true number such as 1.234 from reading as thousands.
    if isinstance(value, float):
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value))
    return "" if value is None else str(value)


def _read_excel(path: Path) -> pd.DataFrame:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    limits.require_within(unpacked, limits.FILE_BYTES, "unpacked bytes", path.name)
    with path.open("rb") as file:
        sheet = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets[0]
        sheet.reset_dimensions()  # some writers state them wrongly, which would cut rows off
        lines = [[_cell_text(value) for value in row] for row in sheet.values]
    grid = pd.DataFrame(dict(enumerate(zip_longest(*lines, fillvalue=""))), dtype=str)
    _require_size(len(grid), grid.shape[1], path.name)
    grid.index = pd.RangeIndex(1, len(grid) + 1, name="line")
    at = _header_line(grid[:_LINES_SEARCHED].to_numpy().tolist(), path.name)
    return _named(grid.iloc[at + 1 :], list(grid.iloc[at]), path.name, expect_points=True)


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(path)
    _require_size(metadata.num_rows, metadata.num_columns, path.name)
    return from_memory(pd.read_parquet(path), path.name)


def _read_numpy(path: Path) -> pd.DataFrame:
    return from_memory(np.load(path, mmap_mode="r", allow_pickle=False), path.name)


def from_memory(values: Any, source: str) -> pd.DataFrame:
    """A DataFrame or array in the form that `read_table` gives.

    An index other than 0, 1, 2... becomes a column. An array's columns are named "0", "1" and so
    on, and `attrs["positional"]` says that they and its rows can only match by position.
    """
    if isinstance(values, pd.DataFrame):
        table = values
    else:
        values = np.asanyarray(values)
        if values.ndim != (1 if values.dtype.names else 2):
            raise InputError(
                f"{source} has the shape {values.shape}. A table needs rows and columns."
            )
        _require_size(len(values), len(values.dtype.names or ()) or values.shape[1], source)
        table = pd.DataFrame(np.array(values))
    _require_size(len(table), table.shape[1], source)
    labelled = table.index.name is not None or not table.index.equals(pd.RangeIndex(len(table)))
    keep_index = labelled and table.index.name not in table.columns
    table = table.rename_axis(table.index.name or ROW_NUMBER).reset_index(drop=not keep_index)
    table = table.rename(columns=str)
    table.attrs = {"positional": isinstance(values, np.ndarray) and not values.dtype.names}
    _refuse_repeats(list(table.columns), source)
    return table


def read_table(path: str | Path) -> pd.DataFrame:
    """The table in a file (a workbook's first sheet), indexed by line so that errors can point.

    Columns of numbers are floats and the others text; a blank cell is NaN.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise InputError(
            f"{path.name} isn't a table format. Save it as {', '.join(TABLE_SUFFIXES)}."
        )
    if not path.is_file():
        raise InputError(f"{path} doesn't exist. Check the name and the folder.")
    limits.require_within(path.stat().st_size, limits.FILE_BYTES, "bytes", path.name)
    readers = {
        ".xlsx": _read_excel,
        ".xlsm": _read_excel,
        ".parquet": _read_parquet,
        ".npy": _read_numpy,
    }
    try:
        table = readers.get(suffix, _read_text)(path)
    except InputError:
        raise
    except (ValueError, KeyError, EOFError, SyntaxError, csv.Error, zipfile.BadZipFile) as error:
        cause = re.sub(r"CSV parse error: Row #", "line ", str(error))[:200]
        raise InputError(
            f"{path.name} can't be read ({cause}). Correct it, or export it again."
        ) from error
    _refuse_repeats(list(table.columns), path.name)
    if table.empty:
        raise InputError(f"{path.name} has a header but no rows.")
    return table
