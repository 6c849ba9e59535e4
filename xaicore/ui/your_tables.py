"""The tabular half of the Your data page."""

import tempfile
from pathlib import Path

import streamlit as st

from xaicore.tabular.given import score_attributions
from xaicore.tabular.models import MODEL_SUFFIXES, load_model
from xaicore.ui.saved_audits import keep_audit
from xaicore.ui.selection import choose, remember
from xaicore.ui.table_rating import rate_rows
from xaicore.ui.table_source import current_table, keep_model
from xaicore.ui.table_upload import (
    TYPES,
    add_table,
    pick_column,
    preview,
    rating_choices,
    read_upload,
)
from xaicore.ui.widgets import plain
from xaicore.ui.workspace import save_uploads


def _bring_model() -> None:
    if (data := current_table()) is None:
        return
    st.caption(
        f"A model trained on the columns of **{plain(data.name)}**: scikit-learn saved with skops,"
        " XGBoost's JSON or UBJ, LightGBM's text file, ONNX, or a file that xaicore saved. Pickles"
        " can run code, so only the command line loads them."
    )
    upload = st.file_uploader("Model file", [suffix.lstrip(".") for suffix in MODEL_SUFFIXES])
    classes = st.multiselect(
        "Order of its outputs",
        data.classes,
        placeholder=", ".join(data.classes),
        help="For a model trained on 0, 1, … in place of the class names: pick the class of each.",
    )
    if upload and st.button("Audit this model", type="primary"):
        with tempfile.TemporaryDirectory() as folder, st.spinner("Checking the model"):
            load_model(
                save_uploads([upload], Path(folder))[0], data, classes=classes or None
            ).predict(data.x[:2])
        keep_model(data, upload.name, upload.getvalue(), classes)
        st.switch_page("pages/overview.py")


def _score_given() -> None:
    left, right = st.columns(2)
    attributions = left.file_uploader(
        "Attributions", TYPES, help="One row a case and one column a feature."
    )
    ratings = right.file_uploader(
        "Ratings", TYPES, True, help="The same columns; one file a rater."
    )
    if not (attributions and ratings):
        st.caption(
            "No model is needed. Positive attributions and positive ratings must speak for the same"
            " class."
        )
        return
    given, rated = read_upload(attributions), [*map(read_upload, ratings)]
    preview([given, *rated])
    columns = list(dict.fromkeys([*given.frame, *rated[0].frame]))
    left, right = st.columns(2)
    with left:
        id = pick_column(
            "Id column", columns, given.id_column(None), "Matches ratings to attributions."
        )
    with right:
        label = pick_column("Label column", columns, None, "The true class, for scores by class.")
    signed, rater, _ = rating_choices(rated, [*given.frame, id or "", label or ""])
    ignore = st.multiselect("Columns to ignore", columns)
    if st.button("Score them", type="primary"):
        with st.spinner("Scoring"):
            audit = score_attributions(
                given, rated, id=id, label=label, signed=signed, rater=rater, ignore=ignore
            )
            remember("table", keep_audit(audit, Path(attributions.name).stem))
        st.switch_page("pages/overview.py")


def render() -> None:
    tasks = {
        "add": ("Add a table", add_table),
        "rate": ("Rate rows", rate_rows),
        "model": ("Bring a model", _bring_model),
        "score": ("Score attributions made elsewhere", _score_given),
    }
    task = choose(
        "What would you like to do?",
        list(tasks),
        "task",
        names=lambda k: tasks[k][0],
        style="buttons",
    )
    tasks[task][1]()
