"""What is in the data and the ratings, and how good are the models?"""

import streamlit as st

from xaicore.audit.result import select
from xaicore.charts import table_data as charts
from xaicore.tabular.profile import summary_sentence
from xaicore.ui.evidence import labelled
from xaicore.ui.selection import choose
from xaicore.ui.shell import enter_through_shell
from xaicore.ui.table_source import open_table_page
from xaicore.ui.widgets import answer, panels, show_chart, show_table

enter_through_shell()
audit = open_table_page(needs_explanations=False).audit
tables = audit.tables
answer(summary_sentence(audit))

if len(tables.get("quality", ())):
    st.subheader("Model quality", anchor=False)
    show_table(labelled(audit, tables["quality"]))
    part = choose(
        "Decisions on",
        list(tables["quality"]["part"].unique()),
        "part",
        names=str.capitalize,
        style="buttons",
    )
    places = panels("confusion")
    for place, model in enumerate(select(tables["quality"], part=part)["model"]):
        with next(places):
            show_chart(charts.confusion_matrix(audit, model, part), f"confusion-{place}")

if "row_counts" in tables:
    st.subheader("Duplicates and overlap", anchor=False)
    show_table(labelled(audit, tables["row_counts"]))

st.subheader("Features and ratings", anchor=False)
if "rated_zero" in tables:
    show_chart(charts.rating_shares(audit), "ratings")
if "distributions" in tables:
    places = panels("values")
    with next(places):
        by_kind = tables["distributions"].sort_values("kind", ascending=False, kind="stable")
        feature = choose("Feature", list(by_kind["feature"].unique()), "values")
        show_chart(charts.feature_values(audit, feature), "feature-values")
    if binary := charts.binary_features(audit):
        with next(places):
            show_chart(binary, "binary-features")
