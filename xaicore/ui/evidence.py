"""The statistics behind the findings, shown alike for tables and images."""

import pandas as pd
import streamlit as st

from xaicore.audit.diagnosis import CHECKS
from xaicore.audit.result import ALL_ITEMS, Audit, select
from xaicore.charts import agreement
from xaicore.ui.selection import choose
from xaicore.ui.widgets import panels, plain, show_chart, show_table

_VIEWS = {
    "tests": "Is the difference real?",
    "specificity": "This item, or the average one?",
    "diagnosis": "Model or explainer?",
    "checks": "Stability and sanity",
    "explainer_agreement": "Explainer against explainer",
    "seeds": "Other seeds",
}


def labelled(audit: Audit, table: pd.DataFrame) -> pd.DataFrame:
    """An analysis table with explainers' labels for their ids, and readable headers."""
    named = {c: table[c].map(audit.label) for c in ("explainer", "against") if c in table}
    headers = {
        "ci_low": "95% from",
        "ci_high": "to",
        "p": "p",
        "p_holm": "p_holm",
        "n": "n",
        "auc": "AUC",
    }
    return table.assign(**named).rename(
        columns=lambda c: headers.get(c, c.replace("_", " ").capitalize())
    )


def _tests(audit: Audit, metric: str, stratum: str) -> None:
    kinds = {"holm": "Holm-corrected", "raw": "Uncorrected"}
    corrected = (
        choose("p-values", list(kinds), "p", names=kinds.__getitem__, style="buttons") == "holm"
    )
    for model in audit.models:
        if any((model, explainer, metric) in audit.series for explainer in audit.explainers(model)):
            matrix = agreement.significance_matrix(
                audit, model, metric, stratum, corrected=corrected
            )
            show_chart(matrix, f"significance-{audit.models.index(model)}")
    st.caption(
        "Wilcoxon signed-rank tests on paired items, duplicates counted once. Colour depth is the "
        "effect size. Results that are equal up to rounding read “identical” and aren't tested."
    )


def _diagnosis(audit: Audit) -> None:
    if audit.tables["diagnosis"]["agreement"].notna().any():
        show_chart(agreement.faithfulness_plot(audit), "faithfulness")
    show_table(labelled(audit, audit.tables["diagnosis"].drop(columns="metric")))
    for place, model in enumerate(audit.models if "curves" in audit.tables else []):
        places = panels(f"curves-{place}")
        for curve in ("deletion", "insertion"):
            with next(places):
                show_chart(agreement.faithfulness_curves(audit, model, curve), f"{curve}-{place}")


def _checks(audit: Audit) -> None:
    names = ["reseeded", "perturbed", "randomised"]
    st.caption("  \n".join(f"**{name.capitalize()}.** {CHECKS[name]}." for name in names))
    checks = audit.tables["checks"]
    show_table(
        labelled(audit, checks[checks["check"].isin(names)].sort_values("check", kind="stable"))
    )


def show_evidence(audit: Audit, metric: str, stratum: str = ALL_ITEMS) -> None:
    """One view at a time, chosen by the URL parameter "evidence", which findings link to."""
    present = {name for name, table in audit.tables.items() if len(table)}
    present |= {"tests"} if "baselines" in present else set()
    if not (views := [view for view in _VIEWS if view in present]):
        return
    st.subheader("Evidence", anchor="evidence")
    item = plain(audit.manifest["item"])
    view = choose(
        "Question",
        views,
        "evidence",
        names=lambda v: _VIEWS[v].replace("item", item),
        style="buttons",
    )
    if view == "tests":
        _tests(audit, metric, stratum)
    elif view == "diagnosis":
        _diagnosis(audit)
    elif view == "checks":
        _checks(audit)
    elif view == "specificity":
        st.caption(
            f"Each explanation is scored against its own {item}'s reference (observed) and against"
            f" other {item}s' (shuffled). A gain near 0 means that it only matches the average"
            f" {item}."
        )
        table = audit.tables["specificity"]
        show_table(labelled(audit, rows if len(rows := select(table, metric=metric)) else table))
    else:
        show_table(labelled(audit, audit.tables[view]))
