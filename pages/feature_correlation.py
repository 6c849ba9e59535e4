"""On which features do model and experts agree or clash?"""

import streamlit as st

from xaicore.audit.result import select
from xaicore.audit.statistics import Estimate
from xaicore.charts.table_features import MOST_FEATURES, correlation_heatmap, rating_scatter
from xaicore.tabular.scoring import attributions_of, schema_of
from xaicore.ui.selection import choose, remember
from xaicore.ui.shell import enter_through_shell
from xaicore.ui.table_rows import choose_pair, open_row
from xaicore.ui.table_source import open_table_page
from xaicore.ui.widgets import answer, show_chart

enter_through_shell()
audit = open_table_page(needs_ratings=True).audit
correlations, features = audit.tables["correlations"], list(schema_of(audit).names)
typical = correlations.groupby("feature")["r"].median().dropna().sort_values()
if typical.empty:
    answer("No correlation is defined yet: that takes three rated rows whose ratings differ.")
    st.stop()
answer(
    f"Explanations and {audit.manifest['reference']} agree most on {typical.index[-1]} "
    f"(r = {typical.iloc[-1]:.2f}) and {'clash most' if typical.iloc[0] < 0 else 'least'} on "
    f"{typical.index[0]} (r = {typical.iloc[0]:.2f}), taking the median over explanations. "
    "+1 is full agreement; click a cell to see its rows."
)

heatmap = st.container()
left, right = st.columns([1, 2], gap="medium")
with left:
    pair = choose_pair(audit)
    feature = choose("Feature", features, "feature", default=typical.index[0])
    cell = select(correlations, model=pair[0], explainer=pair[1], feature=feature).iloc[0]
    if cell.isna()["r"]:
        st.metric("Correlation", "undefined", help="The rating or the attribution is constant.")
    else:
        st.metric(
            "Correlation",
            f"{cell['r']:.2f}",
            Estimate.of(cell, "r").interval(".2f"),
            delta_color="off",
            delta_arrow="off",
            help="With its 95% interval.",
        )
    if not cell.isna()["opposite_sign"] and audit.manifest["settings"]["signed"]:
        st.metric(
            "Opposite signs", f"{cell['opposite_sign']:.0%}", help="Of the rows where neither is 0."
        )
    st.caption("Click a point to open its row.")
with right:
    for point in show_chart(
        rating_scatter(audit, pair, feature), "rating-scatter", selectable=True
    ):
        open_row(audit.items.index[point["customdata"]], pair)

with heatmap:
    start = features.index(feature) // MOST_FEATURES * MOST_FEATURES
    visible = features[start : start + MOST_FEATURES]
    if len(visible) < len(features):
        st.caption(
            f"Features {start + 1} to {start + len(visible)} of {len(features)}. Choose a feature"
            " below to see others."
        )
    for point in show_chart(
        correlation_heatmap(audit, visible, (pair, feature)), "correlations", selectable=True
    ):
        clicked = list(attributions_of(audit))[point["y"]], visible[point["x"]]
        if clicked != (pair, feature):
            remember("pair", "/".join(clicked[0]))
            remember("feature", clicked[1])
            st.rerun()
