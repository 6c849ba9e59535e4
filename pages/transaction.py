"""For this row, what does each explainer say beside the expert?"""

import numpy as np
import pandas as pd
import streamlit as st

from xaicore.charts.table_features import row_comparison
from xaicore.ui import transaction
from xaicore.ui.shell import enter_through_shell
from xaicore.ui.table_source import open_table_page
from xaicore.ui.widgets import answer, plain, show_chart, show_table

enter_through_shell()
shown = open_table_page()
audit = shown.audit
opening, row_controls = st.container(), st.container()
pairs = transaction.choose_pairs(audit)
with row_controls:
    position = transaction.choose_row(audit, pairs[0])

wide, narrow = st.columns([3, 1], gap="large")
predictions = narrow.container()
with narrow:
    changed = transaction.changed_values(shown, position)
with wide:
    answers, attributions = transaction.row_results(shown, position, pairs, changed)
    show_chart(row_comparison(audit, position, attributions, changed), "transaction")
for model, (predicted, probability) in answers.items():
    target = audit.manifest["settings"]["explained_class"]
    predictions.metric(
        f"{plain(model)} says",
        plain(predicted),
        plain(f"P({target}) = {probability:.3f}"),
        delta_color="off",
        delta_arrow="off",
        border=True,
    )

label = audit.items["label"].iloc[position]
sentence = f"Row {audit.items.index[position]}" + (
    "" if pd.isna(label) else f" (true class {label})"
)
if np.isnan(audit.arrays["ratings"][position]).all():
    sentence += " isn't rated, so the chart shows its explanations alone."
else:
    table = transaction.agreement_table(audit, position, attributions)
    closest = table[:-1].sort_values("Cosine distance").iloc[0]
    sentence += (
        f"{'' if changed is None else ', with your changes'}: {closest['Explanation']} is"
        f" {'closest to' if len(pairs) > 1 else 'compared with'} the {audit.manifest['reference']},"
        f" at a cosine distance of {closest['Cosine distance']:.3f}. Lower is closer; the typical"
        f" rating scores {table['Cosine distance'].iloc[-1]:.3f}."
    )
    show_table(table)
    if changed is not None:
        st.caption("The rating is that of the original row. Nobody rated the changed one.")
with opening:
    answer(sentence)
