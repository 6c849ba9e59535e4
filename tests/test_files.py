import io
import zipfile

import openpyxl
import pandas as pd
import pytest

from xaicore import limits
from xaicore.errors import InputError
from xaicore.files import extract_zip, new_folder, safe_relative
from xaicore.spreadsheets import csv_bytes, excel_bytes


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as opened:
        for name, content in files.items():
            opened.writestr(name, content)
    return archive


@pytest.mark.parametrize(
    "name", ["../a", "a/../../b", "/etc/a", "C:\\a", "..\\a", "\\\\host\\a", "."]
)
def test_names_cannot_leave_their_folder(name, tmp_path):
    with pytest.raises(InputError, match="outside its folder"):
        safe_relative(name)
    with pytest.raises(InputError):
        extract_zip(zipped({"fine.txt": "x", name: "x"}), tmp_path / "inner")
    assert list(tmp_path.iterdir()) == []


def test_a_zip_from_windows_or_macos_unpacks_cleanly(tmp_path):
    extract_zip(zipped({"rust\\a.jpg": "a", "__MACOSX/._a.jpg": "clutter"}), tmp_path)
    assert [p.relative_to(tmp_path).as_posix() for p in tmp_path.rglob("*.jpg")] == ["rust/a.jpg"]


def test_an_archive_past_the_limit_is_refused_before_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit of 1,000"):
        extract_zip(zipped({"a": bytes(1001)}), tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_failed_folder_leaves_the_old_one_alone(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "mine").write_text("kept")
    with pytest.raises(OSError), new_folder(tmp_path / "out") as folder:
        (folder / "half").write_text("written")
        raise OSError
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["mine", "out"]


def test_exports_keep_formulas_as_text_and_numbers_as_numbers():
    frame = pd.DataFrame({"=name": ["=1+1", "@x", "-a", "plain"], "number": [-1.5, 2, 3, 4]})
    assert csv_bytes(frame).decode().split() == [
        "'=name,number",
        "'=1+1,-1.5",
        "'@x,2",
        "'-a,3",
        "plain,4",
    ]
    sheet = openpyxl.load_workbook(io.BytesIO(excel_bytes({"s": frame})))["s"]
    assert [(cell.value, cell.data_type) for cell in sheet["A"][:2]] == [
        ("=name", "s"),
        ("=1+1", "s"),
    ]
