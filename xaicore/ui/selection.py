"""Selections that live in the URL and survive page changes.

Streamlit's own binding drops a value that isn't among the options yet, and options here grow as
results arrive. So the URL holds ids, and a value is kept until it becomes available.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import streamlit as st


def _stored(key: str) -> list[str] | None:
    kept: dict[str, list[str]] = st.session_state.setdefault("selections", {})
    if key in st.query_params:
        kept[key] = st.query_params.get_all(key)
    elif key in kept:
        st.query_params[key] = kept[key]
    return kept.get(key)


def recall(key: str) -> str | None:
    """The selection stored under a key, if any."""
    stored = _stored(key)
    return stored[0] if stored else None


def remember(key: str, value: object) -> None:
    """Set a selection from code. Call it before its widget is drawn, or rerun afterwards."""
    values = [str(v) for v in value] if isinstance(value, list) else [str(value)]
    st.session_state.setdefault("selections", {})[key] = values or [""]
    st.query_params[key] = values or [""]


def _bound(key: str, value: object, options: Sequence[str] = ()) -> dict[str, Any]:
    """A widget's key and callback.

    Streamlit also reports a change when the browser sends the value of a widget that has just gone
    or got other options. So each set of options is a widget of its own, and only a value other
    than the one shown counts as a choice.
    """
    widget = f"selection-{key}-{hash(tuple(options))}"
    shown = st.session_state.setdefault("selections_shown", {})
    st.session_state[widget] = shown[widget] = value

    def chosen() -> None:
        if (value := st.session_state.get(widget, shown[widget])) != shown[widget]:
            shown[widget] = value
            remember(key, value)

    return {"key": widget, "on_change": chosen}


def choose(
    label: str,
    options: Sequence[str],
    key: str,
    *,
    default: str | None = None,
    names: Callable[[str], str] = str,
    style: Literal["menu", "buttons"] = "menu",
    help: str | None = None,
) -> str:
    """One of the options. Buttons render Markdown, so users' names need `plain` there."""
    stored = recall(key)
    value = next(choice for choice in (stored, default, options[0]) if choice in options)
    if style == "buttons":
        st.segmented_control(
            label,
            options,
            format_func=names,
            required=True,
            help=help,
            **_bound(key, value, options),
        )
    else:
        st.selectbox(label, options, format_func=names, help=help, **_bound(key, value, options))
    return str(value)


def choose_many(
    label: str,
    options: Sequence[str],
    key: str,
    *,
    default: Sequence[str],
    names: Callable[[str], str] = str,
    help: str | None = None,
) -> list[str]:
    stored = _stored(key)
    values = [value for value in stored or () if value in options]
    if not values and stored != [""]:
        values = list(default)
    st.multiselect(label, options, format_func=names, help=help, **_bound(key, values, options))
    return values


def slide(
    label: str,
    low: float,
    high: float,
    key: str,
    *,
    default: float,
    step: float,
    help: str | None = None,
) -> float:
    try:
        value = float(recall(key) or default)
    except ValueError:
        value = default
    value = value if low <= value <= high else default
    decimals = len(f"{step:g}".partition(".")[2])
    st.slider(label, low, high, step=step, format=f"%.{decimals}f", help=help, **_bound(key, value))
    return value
