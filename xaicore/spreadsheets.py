"""Writes tables so that a spreadsheet shows users' text as text, never as a formula."""

import io
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

# A leading apostrophe is escaped as well, which makes the escape reversible.
_NEEDS_ESCAPE = r"^([=+\-@\t\r'])"


def _map_text(column: pd.Series, pattern: str, replacement: str) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = pd.Index(_map_text(pd.Series(column.cat.categories), pattern, replacement))
        return (
            column if levels.equals(column.cat.categories) else column.cat.rename_categories(levels)
        )
    if pd.api.types.is_numeric_dtype(column):
        return column
    return column.astype(str).str.replace(pattern, replacement, regex=True)


def escape(column: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run."""
    return _map_text(column, _NEEDS_ESCAPE, r"'\1")


def unescape(column: pd.Series) -> pd.Series:
    return _map_text(column, r"^'([=+\-@\t\r'])", r"\1")


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """The frame as UTF-8 CSV, without its index."""
    header = pd.DataFrame(columns=escape(frame.columns.to_series().astype(str)))
    columns = [pa.array(escape(column), from_pandas=True) for _, column in frame.items()]
    table = pa.table(columns, names=[str(place) for place in range(len(columns))])

    def written(quoting: Any) -> bytes:
        out = io.BytesIO()
        out.write(header.to_csv(index=False, lineterminator="\n").encode())
        options = pyarrow.csv.WriteOptions(
            include_header=False, quoting_style=quoting, batch_size=65536
        )
        pyarrow.csv.write_csv(table, out, options)
        return out.getvalue()

    try:
        return written("none")
    except pa.ArrowInvalid:  # some text holds a comma, a quote or a line break
        return written("needed")


def excel_bytes(sheets: Mapping[str, pd.DataFrame]) -> bytes:
    """A workbook with one sheet a frame, without their indexes."""
    out = io.BytesIO()
    with pd.ExcelWriter(out, engine="openpyxl") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, freeze_panes=(1, 1))
            for column in writer.sheets[name].columns:
                width = max(len(str(cell.value or "")) for cell in column)
                writer.sheets[name].column_dimensions[column[0].column_letter].width = min(
                    width + 3, 100
                )
                for cell in column:
                    if cell.data_type == "f":
                        cell.data_type = "s"
    return out.getvalue()
