"""Small pieces of every page: safe text, charts with their exports, findings and errors."""

import html
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from xaicore.audit.result import SEVERITY_LABELS, Finding
from xaicore.charts.theme import Chart
from xaicore.errors import XaicoreError, explain_failure
from xaicore.spreadsheets import csv_bytes

_BADGES: dict[str, Literal["red", "orange", "gray", "green"]] = {
    "alarm": "red",
    "note": "orange",
    "unknown": "gray",
    "good": "green",
}
_FINDING_WIDTHS: tuple[int | Literal["stretch"], ...] = (72, "stretch", 104)


def plain(text: object) -> str:
    """Users' text, safe wherever Streamlit renders Markdown (labels, alerts, captions, tabs)."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(str(text).split()))
    # Addresses and :emoji: are recognised after unescaping; a word joiner breaks them unseen.
    return re.sub(r"(\\:|\\@|www)(?=\S)", "\\1\u2060", escaped)


def answer(sentence: str) -> None:
    """The sentence that a page opens with. It is shown as typed, never as markup."""
    st.html(f'<p class="answer">{html.escape(sentence)}</p>')


def synthetic_notice(name: str) -> None:
    st.info(
        f"{plain(name)} is **synthetic**: its items and references are generated, and no expert "
        "has seen them.",
        icon=":material/science:",
    )


@contextmanager
def errors_shown() -> Iterator[None]:
    """Turn bad input, and a failing disk, into one message on the page."""
    try:
        yield
    except (XaicoreError, OSError) as error:
        st.error(plain(explain_failure(error)), icon=":material/error:")


def show_chart(chart: Chart, key: str, *, selectable: bool = False) -> list[dict[str, Any]]:
    """Draw a chart with its four exports; `key` names the files. Returns any clicked points."""
    name = re.sub(r"[^\w-]+", "-", key, flags=re.ASCII)
    with st.container(key=f"chart-{name}"):
        event: Any = st.plotly_chart(
            chart.figure,
            key=f"plot-{name}",
            on_select="rerun" if selectable else "ignore",
            selection_mode="points",
            config={"displayModeBar": False},
            alt=chart.title,
        )
        with st.container(
            key=f"exports-{name}",
            horizontal=True,
            horizontal_alignment="right",
            vertical_alignment="center",
        ):
            buttons = (
                f'<button data-image-format="{kind}" data-filename="{name}">{kind.upper()}</button>'
                for kind in ("png", "svg")
            )
            st.html("".join(buttons), width="content")
            for kind, content in (("html", chart.html), ("csv", lambda: csv_bytes(chart.data))):
                st.download_button(
                    kind.upper(),
                    content,
                    f"{name}.{kind}",
                    key=f"{kind}-{name}",
                    on_click="ignore",
                    type="tertiary",
                )
    return list(event.selection.points) if selectable else []


def panels(key: str) -> Iterator[DeltaGenerator]:
    """Places for charts: side by side where there is room, and one under the other where not."""
    row = st.container(horizontal=True)
    return (row.container(key=f"panel-{key}-{place}") for place in itertools.count())


def show_table(table: pd.DataFrame, **column_config: Any) -> None:
    """A table with three decimals, and p-values to two significant figures."""
    decimals = {
        str(name): st.column_config.NumberColumn(
            format="%.2g" if str(name).startswith("p_") or name == "p" else "%.3f"
        )
        for name in table.select_dtypes("float")
    }
    tiny_losses = {name: table[name].between(-0.0005, 0) for name in decimals if name in table}
    table = table.assign(**{name: table[name].mask(tiny, 0) for name, tiny in tiny_losses.items()})
    st.dataframe(table, hide_index=True, column_config=decimals | column_config, placeholder="–")


def show_findings(findings: Sequence[Finding], *, links: bool = True) -> None:
    for finding in findings:
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            badge, text, link = (st.container(width=width) for width in _FINDING_WIDTHS)
            badge.badge(
                SEVERITY_LABELS[finding.severity], color=_BADGES.get(finding.severity, "gray")
            )
            advice = f"  \n:gray[{plain(finding.advice)}]" if finding.advice else ""
            text.markdown(plain(finding.text) + advice)
            if links and finding.page:
                link.page_link(
                    f"pages/{finding.page}.py",
                    label="Evidence",
                    icon=":material/arrow_forward:",
                    icon_position="right",
                    query_params=dict(finding.query),
                )
