"""Does the model lean on what experts say doesn't matter?"""

import numpy as np
import pandas as pd
import streamlit as st

from xaicore.audit.result import select
from xaicore.audit.statistics import Estimate
from xaicore.charts import table_features as charts
from xaicore.tabular.analyses import NEAR_ZERO, near_zero
from xaicore.tabular.scoring import attributions_of, schema_of
from xaicore.ui.selection import choose, slide
from xaicore.ui.shell import enter_through_shell
from xaicore.ui.table_rows import choose_pair, show_rows
from xaicore.ui.table_source import open_table_page
from xaicore.ui.widgets import answer, panels, show_chart

enter_through_shell()
audit = open_table_page().audit
schema, zero = schema_of(audit), audit.tables.get("rated_zero")
opening = st.container()
left, right = st.columns(2, gap="large")
with left:
    feature = choose("Feature", schema.names if zero is None else list(zero["feature"]), "suspect")
with right:
    tolerance = slide(
        "Counts as no weight below", 0.001, 0.1, "tolerance", default=NEAR_ZERO, step=0.001
    )
column = schema.names.index(feature)
shares = near_zero(attributions_of(audit), {feature: column}, audit.groups, audit.noise, tolerance)

rated = np.nan if zero is None else select(zero, feature=feature)["share"].iloc[0]
sentences = [
    (
        f"{feature} isn't rated yet."
        if np.isnan(rated)
        else f"The {audit.manifest['reference']} put {feature} at 0 on {rated:.1%} of rows."
    ),
    (
        f"Explanations give it almost no weight on {shares['share'].min():.0%} to"
        f" {shares['share'].max():.0%} of rows."
    ),
]
for row in (
    select(audit.tables["permutation"], feature=feature).itertuples()
    if "permutation" in audit.tables
    else ()
):
    changed = Estimate(row.changed, row.ci_low, row.ci_high, row.n)
    sentences.append(f"Shuffling it changes {changed.text('.1%')} of {row.model}'s decisions.")
with opening:
    answer(" ".join(sentences))

places = panels("zero")
if zero is not None:
    with next(places):
        show_chart(charts.rated_zero_bars(audit, feature), "rated-zero")
with next(places):
    show_chart(charts.near_zero_bars(audit, shares, tolerance), "near-zero")

st.subheader("Where the model leans on it most", anchor=False)
pair = choose_pair(audit)
attribution = pd.Series(audit.arrays["/".join(pair)][:, column])
top = attribution.abs().nlargest(10).index
rows = pd.DataFrame(
    {"Attribution": attribution[top], "Rating": audit.arrays["ratings"][top, column]}
)
if "rows" in audit.arrays:
    rows["Value"] = schema.decode(audit.arrays["rows"][top])[feature].to_numpy()
show_rows(audit, rows, pair, "leaning_rows")
if "permutation" in audit.tables:
    show_chart(charts.permutation_bars(audit, pair[0], feature), "shuffled")
