"""Pictures and score tables as the leaf pages show them."""

import html
from collections.abc import Sequence

import pandas as pd
import streamlit as st

from xaicore.ui.widgets import plain
from xaicore.vision import pictures
from xaicore.vision.metrics import METRICS
from xaicore.vision.photos import Pixels, png_bytes

PER_ROW = 4
_LEGEND = {"hit": pictures.HIT, "missed lesion": pictures.MISSED, "false highlight": pictures.FALSE}


def show_pictures(captioned: Sequence[tuple[str, Pixels]]) -> None:
    for start in range(0, len(captioned), PER_ROW):
        row = captioned[start : start + PER_ROW]
        for column, (caption, picture) in zip(st.columns(PER_ROW), row, strict=False):
            column.image(png_bytes(picture), plain(caption), width="stretch", output_format="PNG")


def show_legend(top_classes: str) -> None:
    """The line under the panels: the likeliest classes, and the last panel's colours."""
    keys = " &nbsp; ".join(
        f'<span style="color: rgb{colour}">■</span>&nbsp;{name}' for name, colour in _LEGEND.items()
    )
    style = "display: flex; flex-wrap: wrap; gap: 0 2rem; justify-content: space-between"
    st.html(
        f'<div style="{style}; font-size: 0.875rem">'
        f"<span><b>Top classes:</b> {html.escape(top_classes)}</span><span>{keys}</span></div>"
    )


def show_scores(table: pd.DataFrame) -> None:
    """`FramedLeaf.score_table` with a row for each score, beside its meaning."""
    scores = table.set_index("heatmap").T.rename_axis(columns=None)
    metrics = [METRICS[name] for name in scores.index]
    scores.insert(0, "Score", [f"{m.label} {'↑' if m.higher_is_better else '↓'}" for m in metrics])
    numbers = {name: st.column_config.NumberColumn(format="%.3f") for name in table["heatmap"]}
    st.dataframe(
        scores.assign(Meaning=[metric.description for metric in metrics]),
        hide_index=True,
        height="content",
        row_height=30,
        placeholder="–",
        column_config=numbers,
    )
