"""Ways from a summary to the rows behind it."""

import pandas as pd
import streamlit as st

from xaicore.audit.result import Audit, Pair
from xaicore.audit.summaries import best_pair
from xaicore.tabular.scoring import attributions_of
from xaicore.ui.selection import choose, remember


def pair_ids(audit: Audit) -> dict[str, Pair]:
    return {"/".join(pair): pair for pair in attributions_of(audit)}


def choose_pair(audit: Audit) -> Pair:
    pairs = pair_ids(audit)
    preset = "/".join(best_pair(audit) or ())
    return pairs[
        choose(
            "Explanation",
            list(pairs),
            "pair",
            default=preset,
            names=lambda p: audit.pair_label(*pairs[p]),
        )
    ]


def open_row(item: str, pair: Pair) -> None:
    """Go to the Transaction page."""
    for key, value in {"row": item, "filter": "all", "pairs": ["/".join(pair)]}.items():
        remember(key, value)
    st.switch_page("pages/transaction.py")


def show_rows(audit: Audit, rows: pd.DataFrame, pair: Pair, key: str) -> None:
    """Rows, indexed by position, that open in the Transaction page when clicked."""
    items = audit.items.iloc[rows.index]
    known = {"True class": items["label"], "Predicted": items.get(f"predicted:{pair[0]}")}
    columns = {
        name: values.to_numpy()
        for name, values in known.items()
        if values is not None and values.notna().any()
    }
    event = st.dataframe(
        pd.DataFrame({"Row": items.index, **columns}, rows.index).join(rows).round(4),
        hide_index=True,
        key=key,
        on_select="rerun",
        selection_mode="single-cell",
        placeholder="–",
    )
    st.caption("Click a row to open it.")
    for place, _ in event["selection"]["cells"]:
        open_row(items.index[place], pair)
