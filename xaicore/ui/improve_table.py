"""The tabular half of the Improve page."""

import streamlit as st

from xaicore.audit.result import Audit
from xaicore.cache import digest
from xaicore.charts.agreement import paired_changes
from xaicore.charts.improve_table import trade_off
from xaicore.tabular.dataset import TableData
from xaicore.tabular.guided import REMEDIES, improve_table
from xaicore.tabular.guided.crossfit import FOLDS, rated_rows
from xaicore.ui.improvement import offer_downloads, outcome, show_improvement
from xaicore.ui.jobs import Job, find_job, start_job, watch
from xaicore.ui.selection import choose, choose_many
from xaicore.ui.table_source import current_table, keep_model
from xaicore.ui.widgets import answer, errors_shown, plain, show_chart, synthetic_notice

_REMEDY_HELP = {
    "mlp": "A loss pulls Integrated Gradients toward the ratings, and a penalty shuts off "
    "irrelevant inputs.",
    "forest": "The forest keeps to the directions that the ratings show, and drops irrelevant "
    "features.",
}


def render() -> None:
    if (data := current_table()) is None:
        return
    if data.synthetic:
        synthetic_notice(data.name)
    opening = st.container()
    with st.container(horizontal=True, gap="medium"):
        model = choose("Model", list(_REMEDY_HELP), "improved", style="buttons")
        remedy = choose(
            "Remedy",
            list(REMEDIES),
            "table_remedy",
            names=REMEDIES.__getitem__,
            style="buttons",
            help=_REMEDY_HELP[model],
        )
    irrelevant = []
    if remedy != "ratings":
        label = "Irrelevant features (if none is chosen: those nearly always rated 0)"
        irrelevant = choose_many(label, data.schema.names, "irrelevant", default=())

    def work(job: Job[Audit]) -> Audit:
        return improve_table(
            data, model=model, remedy=remedy, irrelevant=irrelevant, progress=job.progress
        )

    key = digest("improve-table", data.name, data.digest, model, remedy, sorted(irrelevant))
    audit = watch(start_job(key, work)) if find_job(key) or _asked() else None
    with opening:
        answer(outcome(audit) if audit else _invitation(data, model))
    if audit:
        with errors_shown():
            _show(audit, data)


def _invitation(data: TableData, model: str) -> str:
    return (
        f"Train a guided {model} and an unguided twin on {data.name}, and compare the two on its "
        f"{len(rated_rows(data)):,} rated rows, each judged by a model that never saw its rating."
    )


def _asked() -> bool:
    asked = st.button("Train and compare", type="primary", icon=":material/model_training:")
    st.caption("This takes a minute or two. It goes on while you use the other pages.")
    return asked


def _show(audit: Audit, data: TableData) -> None:
    _actions(audit, data)
    if "changes" in audit.tables:
        offered = [name for name, metric in audit.metrics.items() if metric.primary]
        metric = choose(
            "Distance", offered, "metric", names=lambda m: audit.metrics[m].label, style="buttons"
        )
        show_chart(paired_changes(audit, audit.tables["changes"], metric), "table-before-after")
    show_chart(trade_off(audit), "table-trade-off")
    if len(audit.tables["improvement"]):
        st.subheader("What else changed", anchor=False)
        show_improvement(audit, before="Twin")
    ignored = ", ".join(audit.manifest["settings"]["guidance"]["irrelevant"]) or "none"
    st.caption(
        f"A positive gain is an improvement. Ratings are cross-fitted in {FOLDS} folds, with "
        f"duplicates kept together. Features treated as irrelevant: {plain(ignored)}."
    )


def _actions(audit: Audit, data: TableData) -> None:
    ((file, content),) = audit.attachments.items()
    with st.container(horizontal=True, vertical_alignment="center"):
        offer_downloads(audit)
        if st.button("Audit it on the other pages", icon=":material/arrow_forward:"):
            keep_model(data, file, content)
            st.switch_page("pages/alignment.py")
