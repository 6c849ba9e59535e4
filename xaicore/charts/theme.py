"""The one look of all charts: colours, text that stays text, and the exportable Chart."""

import html
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from xaicore.audit.result import Audit, is_baseline

# Okabe and Ito's palette and three of Paul Tol's colours; all show on light and dark pages.
PALETTE = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9",
    "#CC79A7", "#999933", "#AA4499", "#44AA99", "#CC6677",
)  # fmt: skip
BLUE, ORANGE, GREEN, RED = PALETTE[:4]
PURPLE = PALETTE[7]
GREY = "#8a8f98"
# Tints light enough for dark text, and a middle that doesn't glare on a dark page.
DIVERGING = [[0, "#ef8640"], [0.5, "#d8dbdf"], [1, "#4aa3dc"]]
_NOTE_STYLE = f"font-size:12px;font-weight:400;color:{GREY}"
_TABLE_ORDER = [
    "ks-zero",
    "lime",
    "treeshap-cond",
    "ig",
    "ks-data",
    "treeshap-int",
    "deepshap",
    "eg",
]
_IMAGE_ORDER = [
    "gradcam",
    "lime",
    "hirescam",
    "ig",
    "gradcam-pp",
    "layercam",
    "scorecam",
    "occlusion",
    "kernelshap",
    "rollout",
]
_PLACES = {
    name: place for order in (_TABLE_ORDER, _IMAGE_ORDER) for place, name in enumerate(order)
}


def colour(explainer: str) -> str:
    """An explainer's colour on every page. Baselines are grey."""
    if is_baseline(explainer):
        return GREY
    return PALETTE[_PLACES.get(explainer, zlib.crc32(explainer.encode())) % len(PALETTE)]


def as_text(value: object) -> str:
    """Users' text, safe from the HTML subset, templates and maths that Plotly renders."""
    return html.escape(str(value), quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def as_texts(values: Iterable[object]) -> list[str]:
    return [as_text(value) for value in values]


def source_note(audit: Audit) -> str:
    """Names the data under a title, so that an exported chart still says where it is from."""
    return f"{audit.manifest['dataset']}{' (synthetic)' if audit.manifest['synthetic'] else ''}"


@dataclass(frozen=True, eq=False)
class Chart:
    """A figure and the numbers behind it. Shows as the figure in a notebook."""

    title: str
    figure: go.Figure
    data: pd.DataFrame

    def on_paper(self) -> go.Figure:
        """The figure for use outside the dashboard, which otherwise lends it a theme."""
        return go.Figure(self.figure).update_layout(template="plotly_white")

    def html(self) -> str:
        """A page that opens offline."""
        return str(self.on_paper().to_html(include_plotlyjs=True))

    def _ipython_display_(self) -> None:
        self.on_paper().show()


def chart(
    title: str,
    traces: Iterable[Any],
    data: pd.DataFrame,
    *,
    note: str = "",
    height: int = 400,
    **layout: Any,
) -> Chart:
    """A Chart in the house style. `title` and `note` are plain text; `layout` goes to Plotly."""
    house = {
        "template": {},
        "title": {
            "text": f"{as_text(title)}<br><span style='{_NOTE_STYLE}'>{as_text(note)}</span>",
            "font": {"size": 15},
            "x": 0,
            "xref": "container",
            "xanchor": "left",
            "pad": {"l": 2},
            "y": 1 - 16 / height,
            "yanchor": "top",
        },
        "height": height,
        "margin": {"l": 10, "r": 10, "t": 66 if note else 46, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 0, "yref": "container", "yanchor": "bottom"},
        "colorway": PALETTE,
    }
    for axis in ("xaxis", "yaxis"):
        layout[axis] = {"automargin": True} | layout.get(axis, {})
    return Chart(title, go.Figure(list(traces), house | layout), data)
