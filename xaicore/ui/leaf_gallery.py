"""The Leaf audit's photo by photo views, from which any photo opens in the viewer."""

from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from xaicore.charts.leaves import worst_cases
from xaicore.spreadsheets import csv_bytes
from xaicore.ui.leaf_source import Shown, available_models, loaded
from xaicore.ui.leaf_widgets import PER_ROW
from xaicore.ui.selection import choose
from xaicore.ui.widgets import plain
from xaicore.vision import pictures
from xaicore.vision.analyses import WRONG_ON_LESION, WRONG_REASON, photo_table
from xaicore.vision.cases import stored_map
from xaicore.vision.explainers import upsample
from xaicore.vision.heatmaps import framed_mask
from xaicore.vision.metrics import METRICS
from xaicore.vision.photos import png_bytes

_PAGE = 2 * PER_ROW
_GALLERIES = {"wrong-reason": WRONG_REASON, "on-lesion": WRONG_ON_LESION, "all": "All photos"}
_MEANINGS = {
    "wrong-reason": "The diagnosis is right, but the peak and the highlight miss the lesion.",
    "on-lesion": "The diagnosis is wrong, though the heatmap finds the lesion.",
    "all": "Every audited photo.",
}
_ORDERS = {
    "large": ("Largest lesion", "lesion_share", False),
    "low": ("Lowest IoU", "iou", True),
    "high": ("Highest IoU", "iou", False),
    "sure": ("Most confident", "confidence", False),
    "unsure": ("Least confident", "confidence", True),
    "background": ("Most heat on background", "heat-background", False),
}


def viewer_query(shown: Shown, model: str, explainer: str, item: str) -> dict[str, str]:
    """The viewer's URL parameters that reproduce a photo's figures in this audit."""
    threshold = shown.audit.manifest["settings"]["threshold"]
    rule = (
        {"rule": threshold}
        if isinstance(threshold, str)
        else {"rule": "level", "threshold": str(threshold)}
    )
    defaults = {"target": "predicted", "layer": "default"}
    return {"photo": item, "head": shown.model_ids[model], "heatmaps": explainer} | rule | defaults


def open_in_viewer(shown: Shown, model: str, explainer: str, item: str) -> None:
    st.switch_page("pages/leaf_viewer.py", query_params=viewer_query(shown, model, explainer, item))


def show_gallery(shown: Shown, model: str, explainer: str) -> None:
    if shown.leaves is None:
        if cases := worst_cases(shown.audit):
            st.caption("A saved audit holds no photos beyond its worst cases.")
        else:
            st.info("This audit holds no pictures. Each item's scores are under Every photo.")
        for caption, picture in cases:
            st.image(picture, plain(caption))
        return
    table = photo_table(shown.audit, model, explainer)
    members = {key: table[table["gallery"] == name] for key, name in _GALLERIES.items()} | {
        "all": table
    }
    first, second, third = st.columns([2, 1.5, 0.8])
    with first:
        filled = next(key for key, rows in members.items() if len(rows))
        gallery = choose(
            "Gallery",
            list(_GALLERIES),
            "gallery",
            default=filled,
            names=lambda k: f"{_GALLERIES[k]} ({len(members[k]):,})",
        )
    with second:
        order = choose("Sort by", list(_ORDERS), "order", names=lambda key: _ORDERS[key][0])
    rows = members[gallery].sort_values(_ORDERS[order][1], ascending=_ORDERS[order][2])
    with third:
        pages = [str(page + 1) for page in range(max(1, -(-len(rows) // _PAGE)))]
        start = (int(choose("Page", pages, "gallery_page")) - 1) * _PAGE
    st.caption(
        f"{_MEANINGS[gallery]} "
        + ("Lesions are outlined in cyan." if len(rows) else "There are none.")
    )
    _show_tiles(shown, model, explainer, rows.iloc[start : start + _PAGE])


def _show_tiles(shown: Shown, model: str, explainer: str, rows: pd.DataFrame) -> None:
    leaves = shown.leaves
    assert leaves is not None
    if not (
        network := loaded(available_models(synthetic=leaves.synthetic)[shown.model_ids[model]])
    ):
        return
    items = {item.id: item for item in leaves.items}
    for place, row in enumerate(rows.itertuples()):
        if place % PER_ROW == 0:
            columns = st.columns(PER_ROW)
        item = items[row.Index]
        frame, mask = network.frame(leaves.photo(item)), framed_mask(network, leaves.mask(item))
        heat = upsample(stored_map(shown.audit, model, explainer, item.id), frame.shape)
        tile = pictures.heat_overlay(frame, heat, opacity=0.45)
        score = row.status.capitalize() if pd.isna(row.iou) else f"IoU {row.iou:.3f}"
        truth = f", not {row.label}" if row.correct == 0 else ""
        with columns[place % PER_ROW].container(gap="xsmall"):
            st.image(
                png_bytes(pictures.outlined(tile, mask.lesion) if mask else tile),
                width="stretch",
                output_format="PNG",
            )
            st.page_link(
                "pages/leaf_viewer.py",
                label=f"{score}: open",
                icon=":material/open_in_full:",
                query_params=viewer_query(shown, model, explainer, item.id),
            )
            seen = " Seen in training." if row.seen else ""
            st.caption(plain(f"{row.prediction} ({row.confidence:.0%}){truth}.{seen}"))


def show_photo_table(shown: Shown, model: str, explainer: str) -> None:
    table = photo_table(shown.audit, model, explainer).reset_index().drop(columns="gallery")
    first = ["item", "label", "prediction", "confidence", "iou", "status"]
    table = table[[*first, *table.columns.drop(first)]].dropna(axis="columns", how="all")
    number = st.column_config.NumberColumn
    headers: dict[str, Any] = {
        name: number(m.label, format="%.3f", help=m.description) for name, m in METRICS.items()
    }
    event = st.dataframe(
        table.astype({"correct": "boolean"}) if "correct" in table else table,
        hide_index=True,
        placeholder="–",
        on_select="rerun",
        selection_mode="single-row",
        column_config=headers
        | {name: name.capitalize() for name in ("label", "prediction", "status", "correct")}
        | {
            "item": "File",
            "seen": "Seen in training",
            "confidence": number("Confidence", format="%.3f"),
            "lesion_share": number("Lesion area", format="percent"),
        },
    )
    if shown.leaves:
        st.caption("Tick a row to open it in the viewer. Click a header to sort.")
        for row in event.selection.rows:
            open_in_viewer(shown, model, explainer, table["item"][row])
    st.download_button(
        "Download the table",
        partial(csv_bytes, table),
        "photos.csv",
        icon=":material/download:",
        on_click="ignore",
    )
