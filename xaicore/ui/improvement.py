"""What both halves of the Improve page show of a finished comparison."""

import streamlit as st

from xaicore.audit.result import Audit
from xaicore.audit.statistics import ALPHA
from xaicore.audit.storage import audit_zip
from xaicore.ui.evidence import labelled
from xaicore.ui.widgets import show_table


def outcome(audit: Audit) -> str:
    return next(finding.text for finding in audit.findings if finding.rule == "improvement")


def show_improvement(audit: Audit, *, before: str) -> None:
    table = audit.tables["improvement"].drop(columns=["n", "p", "p_holm", "effect"])
    table = table.replace({"verdict": {"too few": "too few changed"}})
    show_table(labelled(audit, table.rename(columns={"before": before, "after": "guided"})))
    st.caption(f"Verdicts are tests at {ALPHA}, which is stricter than a 95% interval.")


def offer_downloads(audit: Audit) -> None:
    for file, content in audit.attachments.items():
        if file.endswith("-guided.safetensors"):
            st.download_button("Download the guided model", content, file, on_click="ignore")
    st.download_button(
        "Download the audit", lambda: audit_zip(audit), "improvement.zip", on_click="ignore"
    )
