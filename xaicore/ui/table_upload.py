"""Your data: adding a table from uploaded files."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st
import tomli_w
from streamlit.runtime.uploaded_file_manager import UploadedFile

from xaicore.cells import as_words, name_key
from xaicore.files import new_folder, safe_relative
from xaicore.tables import ROW_NUMBER, ROW_POSITION, TABLE_SUFFIXES
from xaicore.tabular.building import MOST_CLASSES, table_data, unusable_as_feature
from xaicore.tabular.dataset import TableData
from xaicore.tabular.loading import NAMED, SPEC_FILE
from xaicore.tabular.matching import VALUE_SUFFIX, Sheet
from xaicore.ui.selection import remember
from xaicore.ui.widgets import plain
from xaicore.ui.workspace import OWN, save_uploads, unused_path

TYPES = [suffix.lstrip(".") for suffix in TABLE_SUFFIXES]
SCALES = {
    None: "Work it out from the ratings",
    True: "For or against, around 0",
    False: "Importance only, from 0 up",
}
_LABEL_NAMES = ("label", "target", "class", "outcome", "decision", "y")


@st.cache_resource(scope="session", max_entries=12, show_spinner="Reading the file")
def _read(file_id: str, _upload: UploadedFile) -> Sheet:
    with tempfile.TemporaryDirectory() as folder:
        return Sheet.of(save_uploads([_upload], Path(folder))[0], "")


def read_upload(upload: UploadedFile) -> Sheet:
    return _read(upload.file_id, upload)


def preview(sheets: Sequence[Sheet]) -> None:
    for tab, sheet in zip(st.tabs([plain(sheet.name) for sheet in sheets]), sheets, strict=True):
        tab.dataframe(sheet.frame[:5], hide_index=True, placeholder="")
        tab.caption(f"{len(sheet.frame):,} rows, {sheet.frame.shape[1]:,} columns")


def pick_column(label: str, columns: Sequence[str], guess: str | None, help: str) -> str | None:
    index = columns.index(guess) if guess in columns else None
    return st.selectbox(label, columns, index, help=help, placeholder="None")


def rating_choices(
    rated: Sequence[Sheet], known: Sequence[str]
) -> tuple[bool | None, str | None, list[str]]:
    """The scale, the rater column, and the ratings' other columns that aren't features."""
    keys = {name_key(name) for name in (*known, ROW_NUMBER, ROW_POSITION, "id")}
    columns = dict.fromkeys(name for sheet in rated if not sheet.positional for name in sheet.frame)
    extra = [
        name for name in columns if name_key(name) not in keys and not name.endswith(VALUE_SUFFIX)
    ]
    left, right = st.columns(2)
    signed = left.selectbox(
        "Rating scale",
        [None, True, False] if rated else [True, False],
        format_func=SCALES.__getitem__,
    )
    with right:
        guess = next(
            (name for name in extra if name_key(name) in ("rater", "expert", "reviewer")), None
        )
        rater = (
            pick_column("Rater column", extra, guess, "If one file holds several people's ratings.")
            if extra
            else None
        )
    return signed, rater, [name for name in extra if name != rater]


def _choices(train: Sheet, rows: Sheet | None, rated: list[Sheet]) -> dict[str, Any] | None:
    columns = [name for name in train.frame.columns if name != ROW_NUMBER]
    audited = rows or train
    first, second, third = st.columns(3)
    with first:
        guess = next((name for name in columns if name_key(name) in _LABEL_NAMES), columns[-1])
        label = pick_column("Label column", columns, guess, "The true class of each row.")
    if label is None:
        return None
    classes = sorted(as_words(train.frame[label]).dropna().unique())
    if len(classes) > MOST_CLASSES:
        st.info(
            f"{plain(label)} has {len(classes):,} different values. Choose the column with the"
            " classes."
        )
        return None
    unusable = [
        name for name in audited.frame if name != label and unusable_as_feature(audited.frame[name])
    ]
    with second:
        ids = (
            n
            for n in audited.frame
            if name_key(n).split()[-1] == "id" and audited.frame[n].is_unique
        )
        id = pick_column(
            "Id column", list(audited.frame), next(ids, None), "Matches ratings to rows."
        )
    with third:
        positive = st.selectbox(
            "Positive ratings speak for",
            classes,
            None,
            placeholder="Choose a class",
            help="Attributions explain the probability of this class.",
        )
    signed, rater, extra = rating_choices(rated, [*columns, id or ""])
    options = [name for name in (*columns, *extra) if name not in (label, id)]
    left, right = st.columns(2)
    ignore = left.multiselect(
        "Columns to ignore",
        options,
        [name for name in options if name in unusable],
        help="Names, dates, notes, and anything unknown when the decision is made.",
    )
    categories = right.multiselect(
        "Numbers that are categories",
        [name for name in columns if name in options],
        help="Codes such as a branch number. Text columns are categories anyway.",
    )
    chosen = {
        "categories": categories or None,
        "label": label,
        "id": id,
        "positive": positive,
        "signed": signed,
        "rater": rater,
        "ignore": ignore or None,
    }
    return (
        None
        if positive is None
        else {key: value for key, value in chosen.items() if value is not None}
    )


def _describe(data: TableData) -> str:
    rated = 0 if data.ratings is None else np.count_nonzero(~np.isnan(data.ratings).all(axis=1))
    return (
        f"Ready: {len(data.train_x):,} training rows and {len(data.x):,} rows to audit, {rated:,}"
        f" of them rated. {len(data.schema.names)} features, {len(data.schema.categories)} of them"
        f" categories; {int(pd.isna(data.train_x).sum()):,} missing training values."
        f" {' '.join(data.notes)}"
    )


def _store(name: str, spec: dict[str, Any], uploads: dict[str, list[UploadedFile]]) -> Path:
    """Files get names by their role, so that two uploads of one name can't replace each other."""
    path = unused_path("tables", name, reserved=NAMED)
    with new_folder(path) as folder:
        for role, files in uploads.items():
            names = [
                f"{role}-{n}{Path(file.name).suffix.lower()}" for n, file in enumerate(files, 1)
            ]
            for stored_name, file in zip(names, files, strict=True):
                (folder / stored_name).write_bytes(file.getvalue())
            spec = spec | ({role: names if role == "ratings" else names[0]} if names else {})
        (folder / SPEC_FILE).write_text(tomli_w.dumps(spec), encoding="utf-8")
    return path


def add_table() -> None:
    first, second, third = st.columns(3)
    train = first.file_uploader("Training rows", TYPES, help="One row a case, with its label.")
    rows = second.file_uploader(
        "Rows to audit (optional)",
        TYPES,
        help="Without them, a sample of the training rows is set aside.",
    )
    ratings = third.file_uploader(
        "Ratings (optional)",
        TYPES,
        True,
        help="One column a feature, one file a rater. Blank means not rated.",
    )
    if train is None:
        st.caption(
            "Start with the training rows. If you have no ratings yet, you can add them afterwards."
        )
        return
    training, audited, rated = (
        read_upload(train),
        read_upload(rows) if rows else None,
        [*map(read_upload, ratings)],
    )
    preview([training, *([audited] if audited else []), *rated])
    if (choices := _choices(training, audited, rated)) is None:
        return
    data = table_data(training, rows=audited, ratings=rated, **choices)
    st.success(plain(_describe(data)))
    uploads = {"train": [train], "rows": [rows] if rows else [], "ratings": list(ratings)}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Name", Path(train.name).stem, width=300)
        if st.button("Audit this table", type="primary"):
            remember("table", OWN + _store(name, choices, uploads).name)
            remember("half", "tables")
            st.switch_page("pages/overview.py")
        names = {
            role: [safe_relative(f.name).name for f in files]
            for role, files in uploads.items()
            if files
        }
        spec = {
            role: files if role == "ratings" else files[0] for role, files in names.items()
        } | choices
        st.download_button(
            "Download these choices as TOML",
            tomli_w.dumps(spec),
            SPEC_FILE,
            on_click="ignore",
            help="Put it beside your files and run: xaicore tabular dataset.toml --out DIR",
        )
