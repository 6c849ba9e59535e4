"""Your data: rating rows in the browser or in a template. No explanation is shown meanwhile."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import streamlit as st

from xaicore.cache import digest
from xaicore.charts.table_features import shown_value
from xaicore.spreadsheets import csv_bytes
from xaicore.tabular import rating_files
from xaicore.tabular.dataset import TableData
from xaicore.tabular.template import rating_instructions, spread_sample, template_bytes
from xaicore.ui.selection import choose, recall, remember
from xaicore.ui.table_source import current_table
from xaicore.ui.table_upload import TYPES
from xaicore.ui.widgets import errors_shown, plain
from xaicore.ui.workspace import save_uploads, stored

SAMPLE_ROWS = 100


def _files(data: TableData, folder: Path, rater: str) -> None:
    with st.container(horizontal=True):
        for suffix, label in ((".xlsx", "Excel template"), (".csv", "CSV template")):
            st.download_button(
                label,
                partial(template_bytes, data, suffix),
                f"ratings{suffix}",
                on_click="ignore",
                icon=":material/download:",
            )
        if data.ratings is not None:
            st.download_button(
                "Export the ratings",
                lambda: csv_bytes(rating_files.all_ratings(data)),
                "ratings.csv",
                on_click="ignore",
            )
    filled = st.file_uploader(
        "A filled-in template",
        TYPES,
        help="Its rows are stored under your name, in place of your earlier ratings of them.",
    )
    if filled and st.button("Add these ratings", type="primary"):
        with errors_shown(), tempfile.TemporaryDirectory() as scratch:
            rating_files.add_ratings_file(
                folder, data, rater, save_uploads([filled], Path(scratch))[0]
            )
            st.switch_page("pages/overview.py")


def _queue(data: TableData) -> list[str]:
    """The rows to offer. It is fixed for the visit, so that it doesn't shift under the rater."""
    key = f"rating-queue-{digest(data.name, data.ids)}"
    if key not in st.session_state:
        st.session_state[key] = [data.ids[row] for row in spread_sample(data, SAMPLE_ROWS)]
    return list(st.session_state[key])


def _form(data: TableData, folder: Path, rater: str) -> None:
    done = rating_files.own_ratings(folder, data, rater)
    queue = list(dict.fromkeys([*_queue(data), *done.index]))
    waiting = [item for item in queue if item not in done.index]
    item = choose("Row to rate", queue, "rating", default=next(iter(waiting), None))
    st.caption(
        f"{len(done)} rated so far. About 20 rows allow a first verdict. "
        + plain(" ".join(rating_instructions(data)))
    )
    values = data.schema.decode(data.x[[data.ids.index(item)]])
    scale = [float(level) for level in range(-3 if data.signed else 0, 4)]
    with st.form(f"rate-{digest(data.name, rater, item)[:12]}"):
        given = {}
        for place, name in enumerate(data.schema.names):
            earlier = done[name].get(item)
            text, buttons = st.columns([2, 3], vertical_alignment="center")
            text.markdown(f"{plain(name)} = **{plain(shown_value(values[name].iloc[0]))}**")
            given[name] = buttons.segmented_control(
                plain(name),
                scale if pd.isna(earlier) else sorted({*scale, float(earlier)}),
                default=None if pd.isna(earlier) else float(earlier),
                format_func=lambda level: f"{level:+g}".replace("-", "−") if level else "0",
                key=f"rating-{digest(data.name, rater, item)[:12]}-{place}",
                label_visibility="collapsed",
            )
        if st.form_submit_button("Save and go on", type="primary"):
            if all(level is None for level in given.values()) and item not in done.index:
                st.warning("Rate at least one value, or choose another row.")
                return
            rating_files.save_rating(folder, data, rater, item, given)
            remember("rating", next((other for other in waiting if other != item), item))
            st.rerun()


def rate_rows() -> None:
    if (data := current_table()) is None:
        return
    if (folder := stored("tables").get(data.name)) is None:
        st.info("Ratings belong to a table of your own. Add one, or choose it in the sidebar.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        rater = st.text_input(
            "Your name", recall("rater") or "Rater 1", width=300, help="Each name is one rater."
        )
        remember("rater", rater)
        if count := len(rating_files.own_ratings(folder, data, rater)):
            st.popover("Delete my ratings").button(
                f"Delete all {count} for good",
                type="primary",
                on_click=rating_files.delete_ratings,
                args=(folder, rater),
            )
    browser, files = st.tabs(["Here in the browser", "In a spreadsheet"])
    with browser:
        _form(data, folder, rater)
    with files:
        _files(data, folder, rater)
