"""The parts of the Transaction page: picking a row, and changing its values."""

import numpy as np
import pandas as pd
import streamlit as st

from xaicore.audit.result import ALL_ITEMS, Audit, Floats, Pair, stratum_label
from xaicore.audit.summaries import ranked
from xaicore.charts.table_features import clashes, shown_value
from xaicore.tabular.dataset import Matrix
from xaicore.tabular.distances import DISTANCES, distances
from xaicore.tabular.run import what_if
from xaicore.tabular.scoring import schema_of
from xaicore.ui.selection import choose, choose_many, recall, remember
from xaicore.ui.table_rows import pair_ids
from xaicore.ui.table_source import Shown
from xaicore.ui.widgets import plain

MOST_LISTED = 2000
_ORDERS = {"number": "In order", "worst": "Worst agreement first", "best": "Best agreement first"}


def choose_pairs(audit: Audit) -> list[Pair]:
    pairs = pair_ids(audit)
    best_first = ranked(audit, audit.main_metric).query("not baseline").drop_duplicates("model")
    default = (
        list(best_first["model"] + "/" + best_first["explainer"])
        if len(best_first)
        else list(pairs)[1:3] or list(pairs)
    )
    chosen = choose_many(
        "Explanations",
        list(pairs),
        "pairs",
        default=default,
        names=lambda p: audit.pair_label(*pairs[p]),
    )
    return [pairs[name] for name in chosen or default]


def _filters(audit: Audit) -> dict[str, tuple[str, np.ndarray]]:
    filters = {
        name: ("All rows" if name == ALL_ITEMS else f"True class {stratum_label(name)}", member)
        for name, member in audit.strata.items()
    }
    labels = audit.items["label"]
    for model in audit.models:
        wrong = (
            labels.notna() & (labels != audit.items.get(f"predicted:{model}", labels))
        ).to_numpy()
        if wrong.any():
            filters[f"wrong:{model}"] = (f"Misclassified by {model}", wrong)
    return filters


def choose_row(audit: Audit, pair: Pair) -> int:
    """The position of the chosen row. Agreement is that of `pair`."""
    filters, ids = _filters(audit), audit.items.index
    scores = audit.series.get((*pair, audit.main_metric))
    first, second, third = st.columns(3)
    with first:
        kept = choose("Show", list(filters), "filter", names=lambda name: filters[name][0])
    with second:
        orders = list(_ORDERS) if scores is not None else ["number"]
        order = choose(
            "Order",
            orders,
            "order",
            names=_ORDERS.__getitem__,
            help="By the first explanation's cosine distance.",
        )
    positions = np.flatnonzero(filters[kept][1])
    if scores is not None:
        keys = {"number": np.isnan(scores), "worst": -scores, "best": scores}[order]
        positions = positions[np.argsort(keys[positions], kind="stable")]
    listed = list(ids[positions[:MOST_LISTED]])
    before = st.session_state.get("row_list")
    if before and before != (kept, order):
        remember("row", listed[0])
    st.session_state["row_list"] = (kept, order)
    if len(positions) > MOST_LISTED:
        typed = second.text_input(
            "Or type a row",
            key="typed_row",
            on_change=lambda: remember("row", st.session_state["typed_row"].strip()),
        )
        if typed and typed.strip() not in ids:
            second.warning(f"There is no row {plain(typed)}.")
    if (wanted := recall("row")) in ids and wanted not in listed:
        listed.insert(0, str(wanted))
    with third:
        return int(ids.get_loc(choose("Row", listed, "row")))


def changed_values(shown: Shown, position: int) -> Matrix | None:
    """Controls for changing the row. Returns it, (1, d), if it differs from the original."""
    if shown.data is None:
        return None
    schema, original = shown.data.schema, shown.data.x[[position]]
    key = f"changes-{shown.data.digest[:12]}-{position}"
    row = st.session_state.setdefault(key, original.copy())
    st.subheader("Change a value", anchor=False)
    name = choose("Feature", schema.names, "change")
    column = schema.names.index(name)
    now = None if np.isnan(row[0, column]) else float(row[0, column])
    widget = f"{key}-{column}"

    def apply() -> None:
        value = st.session_state[widget]
        row[0, column] = np.nan if value is None else value

    if levels := schema.categories.get(name):
        st.session_state[widget] = None if now is None else int(now)
        st.selectbox(
            "Value",
            range(len(levels)),
            None,
            levels.__getitem__,
            widget,
            on_change=apply,
            placeholder="missing",
        )
    else:
        st.session_state[widget] = now
        st.number_input(
            "Value", -1e30, 1e30, None, 1.0, "%g", widget, on_change=apply, placeholder="missing"
        )
    differs = ~np.isclose(row, original, rtol=0, atol=0, equal_nan=True)[0]
    if not differs.any():
        return None
    old, new = schema.decode(original), schema.decode(row)
    for name in old.columns[differs]:
        st.caption(plain(f"{name}: {shown_value(old[name][0])} → {shown_value(new[name][0])}"))
    st.button("Undo the changes", on_click=st.session_state.pop, args=(key,))
    return row.copy()


def row_results(
    shown: Shown, position: int, pairs: list[Pair], changed: Matrix | None
) -> tuple[dict[str, tuple[str, float]], dict[Pair, Floats]]:
    """Each model's predicted class and target probability, and the row's attributions."""
    audit = shown.audit
    if changed is None or shown.data is None:
        item = audit.items.iloc[position]
        answers = {
            m: (item[f"predicted:{m}"], item[f"probability:{m}"])
            for m in audit.models
            if f"predicted:{m}" in item
        }
        return answers, {pair: audit.arrays["/".join(pair)][position] for pair in pairs}
    if (models := shown.models()) is None:
        st.stop()
    answers = {}
    attributions: dict[Pair, Floats] = {}
    for name in audit.models:
        wanted = [explainer for model, explainer in pairs if model == name]
        probabilities, values = what_if(
            models[name], shown.data, position, changed[0], explainers=wanted
        )
        answers[name] = (
            shown.data.classes[probabilities.argmax()],
            probabilities[shown.data.target],
        )
        attributions |= {(name, explainer): row for explainer, row in values.items()}
    return answers, {pair: attributions[pair] for pair in pairs}


def agreement_table(audit: Audit, position: int, attributions: dict[Pair, Floats]) -> pd.DataFrame:
    """The row's distances and sign clashes for each explanation, and the typical baseline's."""
    rating, signed = audit.arrays["ratings"][[position]], audit.manifest["settings"]["signed"]
    features = np.array(schema_of(audit).names)
    rows = []
    for pair, values in attributions.items():
        apart = distances(values[None], rating, signed=signed, metrics=DISTANCES)
        clashing = ", ".join(features[clashes(values, rating[0])]) if signed else ""
        rows.append(
            [audit.pair_label(*pair), *(float(v[0]) for v in apart.values()), clashing or None]
        )
    series = (audit.series.get((audit.models[0], "baseline-typical", name)) for name in DISTANCES)
    typical = [np.nan if values is None else values[position] for values in series]
    rows.append([f"{audit.label('baseline-typical')} (baseline)", *typical, None])
    return pd.DataFrame(
        rows, columns=["Explanation", *(m.metric.label for m in DISTANCES.values()), "Sign clashes"]
    )
