"""Which explainer is closest to the experts, and is the difference real?"""

import numpy as np
import pandas as pd
import streamlit as st

from xaicore.audit.findings import baseline_finding
from xaicore.audit.result import stratum_label
from xaicore.charts.agreement import violins
from xaicore.ui.evidence import show_evidence
from xaicore.ui.selection import choose
from xaicore.ui.shell import enter_through_shell
from xaicore.ui.table_rows import choose_pair, show_rows
from xaicore.ui.table_source import open_table_page
from xaicore.ui.widgets import answer, panels, plain, show_chart, show_table

enter_through_shell()
audit = open_table_page(needs_ratings=True).audit
opening = st.container()
left, right = st.columns(2)
with left:
    scored = [name for name in audit.metrics if name in set(audit.summary["metric"])]
    metric = choose("Score", scored, "metric", names=lambda name: audit.metrics[name].label)
with right:
    strata = list(audit.tables["by_class"].query("metric == @metric")["stratum"].unique())
    stratum = choose("True class", strata, "class", names=stratum_label)
st.caption(plain(audit.metrics[metric].description))
if finding := baseline_finding(audit, metric, stratum):
    with opening:
        answer(finding.text)

models = [model for model in audit.models if audit.explainers(model)]
places = panels("violins")
for place, model in enumerate(models):
    with next(places):
        show_chart(violins(audit, model, metric, stratum), f"{metric}-{model}-{place}")
if any({"ks-data", "treeshap-int"} <= set(audit.explainers(model)) for model in models):
    st.caption(
        "For a forest, exact KS-Data is TreeSHAP-Int: both are Shapley values against the same"
        " background."
    )

show_evidence(audit, metric, stratum)

st.subheader("Rows with the worst agreement", anchor=False)
pair = choose_pair(audit)
scores = pd.Series(np.where(audit.strata[stratum], audit.series[*pair, metric], np.nan)).dropna()
worst = scores[(audit.metrics[metric].sign * scores).nsmallest(10).index]
show_rows(audit, worst.to_frame(audit.metrics[metric].label), pair, "worst_rows")
if "methods" in audit.tables:
    with st.expander("How each explanation was computed"):
        show_table(audit.tables["methods"])
        for reason in audit.tables.get("not_applicable", {}).get("reason", ()):
            st.caption(plain(reason))
