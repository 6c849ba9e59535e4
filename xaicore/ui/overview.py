"""The parts of the Overview page: the findings with their downloads, and comparing two audits."""

import streamlit as st

from xaicore.audit.comparison import compare
from xaicore.audit.findings import verdict
from xaicore.audit.result import Audit
from xaicore.audit.storage import audit_zip
from xaicore.audit.summaries import headline_table
from xaicore.charts.agreement import paired_changes
from xaicore.charts.report import report_html
from xaicore.ui.evidence import labelled
from xaicore.ui.jobs import is_partial
from xaicore.ui.saved_audits import PREFIX, keep_audit, saved_audit, saved_audits
from xaicore.ui.selection import choose
from xaicore.ui.widgets import answer, show_chart, show_findings, show_table, synthetic_notice


def show_verdict(audit: Audit) -> None:
    """The findings so far. Only a complete audit gets a verdict, and can be taken away."""
    complete = not is_partial(audit)
    if audit.manifest["synthetic"]:
        synthetic_notice(audit.manifest["dataset"])
    answer(
        verdict(audit)
        if complete
        else "The audit is still running. These findings are provisional."
    )
    show_findings(audit.findings)
    if complete:
        with st.container(horizontal=True):
            st.download_button(
                "Download the report",
                lambda: report_html(audit),
                "report.html",
                on_click="ignore",
                type="primary",
                icon=":material/description:",
            )
            st.download_button(
                "Download the audit folder",
                lambda: audit_zip(audit),
                "audit.zip",
                on_click="ignore",
                icon=":material/folder_zip:",
            )
            if st.button("Keep for comparison", icon=":material/bookmark_add:"):
                keep_audit(audit, f"{audit.manifest['dataset']} {audit.manifest['created'][:10]}")
                st.toast("Kept in your workspace.")
    if len(table := headline_table(audit)):
        st.subheader("Scores", anchor=False)
        st.dataframe(table, hide_index=True, height="content", placeholder="–")
        st.caption(
            "Each figure has its 95% interval. Rows without a model are baselines that never look"
            " at one."
        )


def show_comparison(audit: Audit) -> None:
    if not (others := saved_audits(audit.manifest["kind"])) or not audit.series:
        return
    st.subheader("Compare with an earlier audit", anchor=False)
    earlier = choose(
        "Earlier audit",
        ["", *others],
        "earlier",
        names=lambda name: name.removeprefix(PREFIX) or "None",
    )
    if earlier:
        changes = compare(saved_audit(earlier), audit)
        metrics = list(changes["metric"].unique())
        metric = choose("Score", metrics, "metric", names=lambda name: audit.metrics[name].label)
        show_chart(paired_changes(audit, changes, metric), "comparison")
        show_table(
            labelled(
                audit,
                changes[changes["metric"] == metric].rename(columns={"against": "earlier model"}),
            )
        )
