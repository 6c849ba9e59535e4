"""Pictures and score tables as the leaf pages show them."""

import html
from collections.abc import Mapping, Sequence

import pandas as pd
import streamlit as st

from xaicore.audit.findings import listed
from xaicore.ui.widgets import plain
from xaicore.vision import pictures
from xaicore.vision.metrics import METRICS
from xaicore.vision.photos import Pixels, png_bytes

PER_ROW = 4
HEAD_MEANING = "A head is a small classifier on top of a fixed, pretrained network, the backbone."
_LEGEND = {"hit": pictures.HIT, "missed lesion": pictures.MISSED, "false highlight": pictures.FALSE}


def show_pictures(captioned: Sequence[tuple[str, Pixels]]) -> None:
    for start in range(0, len(captioned), PER_ROW):
        row = captioned[start : start + PER_ROW]
        for column, (caption, picture) in zip(st.columns(PER_ROW), row, strict=False):
            column.image(png_bytes(picture), plain(caption), width="stretch", output_format="PNG")


def show_legend(top_classes: str, *, compared: bool) -> None:
    """The line under the panels: the likeliest classes, and the last panel's colours."""
    legend = _LEGEND if compared else {"highlighted": pictures.FALSE}
    keys = " &nbsp; ".join(
        f'<span style="color: rgb{colour}">■</span>&nbsp;{name}' for name, colour in legend.items()
    )
    style = "display: flex; flex-wrap: wrap; gap: 0 2rem; justify-content: space-between"
    st.html(
        f'<div style="{style}; font-size: 0.875rem">'
        f"<span><b>Top classes:</b> {html.escape(top_classes)}</span><span>{keys}</span></div>"
    )


def show_scores(table: pd.DataFrame) -> None:
    """`FramedLeaf.score_table` with a row for each score, beside its meaning."""
    scores = table.set_index("heatmap").T
    metrics = [METRICS[name] for name in scores.index]
    shown = scores.map(lambda value: "–" if pd.isna(value) else f"{value:.3f}").set_axis(
        [
            f"**{m.label}** {'↑' if m.higher_is_better else '↓'} :gray[{m.description}]"
            for m in metrics
        ]
    )
    # Unlike a data frame, a static table wraps its text on a narrow screen.
    st.table(shown.rename(columns=plain), border="horizontal")
    st.caption("↑ higher is better, ↓ lower is better.")


def show_own_ious(by_grid: Mapping[str, float]) -> None:
    """What the mask itself scores at the heatmaps' resolutions."""
    if by_grid:
        figures = listed(f"{iou:.3f} at {grid}" for grid, iou in by_grid.items())
        st.caption(
            "A coarse heatmap can't trace a small lesion. For scale, the mask itself, shrunk to "
            f"the heatmap's grid, has an IoU of {plain(figures)}."
        )
