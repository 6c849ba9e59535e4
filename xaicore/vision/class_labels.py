"""Classes and disease stages from a table of file names."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from xaicore.errors import InputError
from xaicore.vision.pairing import Key, Pair, Problem, folded, key_of, match

_FILE_COLUMNS = (
    "file",
    "filename",
    "file_name",
    "image",
    "image_id",
    "photo",
    "path",
    "name",
    "id",
)
_CLASS_COLUMNS = ("label", "class", "disease", "diagnosis", "category")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")


def labelled(
    pairs: Sequence[Pair], root: Path, table: Path | None
) -> tuple[list[Pair], list[Problem]]:
    """Apply `table`, or a `labels.csv` in or just below `root`, in place of folder names."""
    beside = (p for depth in ("*", "*/*") for p in sorted(root.glob(depth)))
    named = (p for p in beside if folded(p.stem) == "labels" and folded(p.suffix) in TABLE_SUFFIXES)
    table = table or next(named, None)
    if table is None:
        return list(pairs), []
    rows = _rows(table)
    matches = match([_key(pair.id) for pair in pairs], [[_key(row[0])] for row in rows])
    if not matches:
        raise InputError(
            f"{table.name}: none of its file names is a photo here, such as {pairs[0].id}."
        )
    result, problems = [], []
    for position, pair in enumerate(pairs):
        given = {rows[index][1:] for index in matches.get(position, [])}
        if len(given) > 1:
            raise InputError(f"{table.name}: {pair.id} has rows that disagree. Keep one of them.")
        label, stage = given.pop() if given else (None, None)
        if label is None:
            problems.append(Problem(pair.id, "photo without class", f"Not given in {table.name}."))
        result.append(replace(pair, label=label, stage=stage))
    used = {index for indices in matches.values() for index in indices}
    unused = [row[0] for index, row in enumerate(rows) if index not in used]
    problems += [
        Problem(name, "class without photo", f"Listed in {table.name}.") for name in unused
    ]
    return result, problems


def _key(name: str) -> Key:
    folders, stem = key_of(PurePosixPath(name.replace("\\", "/")))
    # Spreadsheets turn the name 000413 into the number 413.
    return Key(folders, stem.lstrip("0") if stem.isdecimal() else stem)


def _rows(table: Path) -> list[tuple[str, str | None, str | None]]:
    from xaicore.tables import read_table

    frame = read_table(table)
    columns = {folded(str(name)).replace(" ", "_"): name for name in frame.columns}
    file = next((columns[name] for name in _FILE_COLUMNS if name in columns), None)
    label = next((columns[name] for name in _CLASS_COLUMNS if name in columns), None)
    if file is None or label is None:
        raise InputError(
            f"{table.name}: it needs a column named file and one named label, "
            f"and has {', '.join(map(str, frame.columns))}."
        )
    text = frame.convert_dtypes().astype("string").fillna("")
    stages = text[columns["stage"]] if "stage" in columns else [""] * len(text)
    return [
        (name.strip(), kind.strip() or None, stage.strip() or None)
        for name, kind, stage in zip(text[file], text[label], stages, strict=True)
        if name.strip()
    ]
