import numpy as np
import pandas as pd
import pytest

from xaicore import limits
from xaicore.cells import require_numbers
from xaicore.errors import InputError
from xaicore.spreadsheets import csv_bytes
from xaicore.tables import read_table

CLEAN = "id,amount,count,country\n007,1234.5,1,NA\n008,-0.25,,Côte d'Ivoire\n"
SAVED_OTHERWISE = {
    "semicolons and decimal commas": (
        "id;amount;count;country\n007;1.234,5;1;NA\n008;-0,25;;Côte d'Ivoire\n"
    ),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "title rows": "Alerts, March\n\n" + CLEAN,
    "padded title rows": "Alerts,,,\nExported,2026,,\n,,,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n008", "\n\n,,,\n  \n008") + "\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "trailing commas on the rows alone": CLEAN.replace("NA\n", "NA,\n").replace("re\n", "re,\n"),
    "no last line break": CLEAN.strip(),
    "formatted numbers": (
        CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "−25%").replace(",,", ",n/a,")
    ),
}


def read(tmp_path, text, name="table.csv"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return read_table(tmp_path / name)


def assert_is_clean(table):
    assert list(table.columns) == ["id", "amount", "count", "country"]
    assert table["id"].tolist() == ["007", "008"]
    assert table["country"].tolist() == ["NA", "Côte d'Ivoire"]
    np.testing.assert_array_equal(table[["amount", "count"]], [[1234.5, 1], [-0.25, np.nan]])


@pytest.mark.parametrize(
    "text", [CLEAN, *SAVED_OTHERWISE.values()], ids=["clean", *SAVED_OTHERWISE]
)
def test_text_as_people_save_it_reads_like_the_clean_file(tmp_path, text):
    assert_is_clean(read(tmp_path, text))


def test_excel_parquet_and_numpy_read_like_the_clean_file(tmp_path):
    table = read(tmp_path, CLEAN).reset_index(drop=True)
    table.to_excel(tmp_path / "t.XLSX", startrow=2, startcol=1, index=False, engine="openpyxl")
    table.to_parquet(tmp_path / "t.parquet")
    np.save(tmp_path / "t.npy", table[["amount", "count"]].to_numpy())
    assert_is_clean(read_table(tmp_path / "t.XLSX"))
    assert_is_clean(read_table(tmp_path / "t.parquet"))
    np.testing.assert_array_equal(read_table(tmp_path / "t.npy"), [[1234.5, 1], [-0.25, np.nan]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n1,234;0,5\n", 1.234),
        ("a;b\n1.234;0,5\n", 1234),
        ('a,b\n"1,234",0.5\n', 1234),
        ("a,b\n1.234,5\n", 1.234),
        ("a;b\n1,234;5\n12,5;6\n", 1.234),
    ],
)
def test_the_rest_of_the_file_settles_an_unclear_mark(tmp_path, text, expected):
    assert read(tmp_path, text)["a"].iloc[0] == expected


@pytest.mark.parametrize("text", ["a;b\n1,234;5\n", "a;b\n1.234;5\n", 'a,b\n"1,234",5\n'])
def test_a_mark_that_stays_unclear_is_never_guessed(tmp_path, text):
    with pytest.raises(InputError, match=r"column 'a', line 2: can't tell whether the mark"):
        require_numbers(read(tmp_path, text)["a"], "table.csv")


def test_a_typing_error_is_named_by_its_line(tmp_path):
    with pytest.raises(InputError, match=r"line 6: '3O' is not a number"):
        require_numbers(read(tmp_path, "Title\na,b\n1,2\n\n \n3O,4\n")["a"], "table.csv")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("1.5,2\n3,4\n", "Add a header"),
        ("a,A\n1,2\n", "same name"),
        ("a,b,,d\n1,2,3,4\n", "column 3 has values but no name"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4"),
        ("a,b\nx,1,2\ny,3,4\n", "2 column names, but the rows have 3"),
        ("a,b\n1,Côte\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_broken_file_gets_a_message_that_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.npy", "t.doc"])
def test_other_content_under_a_table_name_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read(tmp_path, "not a table", name)


@pytest.mark.parametrize("limit", ["TABLE_ROWS", "TABLE_COLUMNS", "TABLE_CELLS", "FILE_BYTES"])
def test_limits_refuse(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path, CLEAN)


def test_what_is_exported_reads_back_unchanged(tmp_path):
    frame = pd.DataFrame({"=a": ["-x", "'q", 'say "hi",\nthen go'], "b": [0.1, 1e-300, 1 / 3]})
    pd.testing.assert_frame_equal(read(tmp_path, csv_bytes(frame)).reset_index(drop=True), frame)


def test_a_thousands_mark_far_down_is_not_read_as_decimals(tmp_path):
    table = read(tmp_path, "a;b\n" + "7;0,5\n" * 6000 + "1.234;0,5\n")
    assert table["a"].iloc[-1] == 1234
