"""The Leaf audit: where a model looks over a whole set."""

import streamlit as st

from xaicore.audit.findings import baseline_finding
from xaicore.audit.result import Audit, select
from xaicore.charts import leaves as charts
from xaicore.charts.agreement import violins
from xaicore.ui import leaf_gallery
from xaicore.ui.evidence import labelled, show_evidence
from xaicore.ui.leaf_source import Shown, current_view
from xaicore.ui.leaf_widgets import show_own_ious
from xaicore.ui.selection import choose, remember
from xaicore.ui.widgets import (
    answer,
    panels,
    plain,
    show_chart,
    show_findings,
    show_table,
    synthetic_notice,
)
from xaicore.vision.analyses import explainers_run

_VIEWS = {
    "explainers": "Explainers",
    "breakdown": "Disease, size, confidence",
    "background": "Background",
    "gallery": "Galleries",
    "photos": "Every photo",
    "data": "Data problems",
}
_CAVEATS = ("seen", "unknown-classes", "weak-classes")  # these colour every figure on the page


def render() -> None:
    if (shown := current_view()) is None:
        return
    audit = shown.audit
    if audit.manifest["synthetic"]:
        synthetic_notice(audit.manifest["dataset"])
    finding = baseline_finding(audit, "iou")
    lead = finding.text if finding else "No mask marks a lesion, so there are heatmaps but no IoU."
    # Beating a baseline is a low bar, so good news never opens the page without the bad.
    problems = sum(f.severity == "alarm" for f in audit.findings)
    if problems and finding and finding.severity == "good":
        lead += f" But the audit found {problems} problem{'s' * (problems > 1)}: see the Overview."
    answer(lead)
    notes = [f.text for f in audit.findings if f.rule in ("accuracy", "coverage")]
    if notes := notes + audit.manifest["settings"].get("not_applicable", []):
        st.caption(plain(" ".join(notes)))
    show_findings([f for f in audit.findings if f.rule in _CAVEATS], links=False)
    if "evidence" in st.query_params and "view" not in st.query_params:
        remember("view", "explainers")  # a link from a finding that all audits share

    default = "explainers" if finding else "gallery"
    view = choose(
        "Show", list(_VIEWS), "view", default=default, names=_VIEWS.__getitem__, style="buttons"
    )
    if view == "data":
        _data(audit)
        return
    model, explainer = audit.models[0], ""
    if len(audit.models) > 1 or view not in ("explainers", "background"):
        first, second, _ = st.columns([1, 1, 1])
        with first:
            model = choose("Model", audit.models, "leaf_model")
        if view not in ("explainers", "background"):
            with second:
                explainer = choose(
                    "Explainer", explainers_run(audit, model), "leaf_explainer", names=audit.label
                )
    if view == "gallery":
        leaf_gallery.show_gallery(shown, model, explainer)
    elif view == "photos":
        leaf_gallery.show_photo_table(shown, model, explainer)
    elif view == "background":
        _background(audit, model)
    elif not len(select(audit.tables["thresholds"], model=model)):
        st.info("This view needs masks that mark lesions. Add them on the Your data page.")
    elif view == "explainers":
        _explainers(audit, model)
    else:
        _breakdown(shown, model, explainer)


def _explainers(audit: Audit, model: str) -> None:
    scored = {name for owner, _, name in audit.series if owner == model}
    first, second = st.columns([1, 2], vertical_alignment="bottom")
    with first:
        names = [name for name in audit.metrics if name in scored]
        metric = choose(
            "Score", names, "metric", default="iou", names=lambda m: audit.metrics[m].label
        )
    second.caption(plain(audit.metrics[metric].description))
    places = panels("explainers")
    with next(places):
        show_chart(violins(audit, model, metric), "leaf-scores")
    with next(places):
        show_chart(charts.threshold_curves(audit, model), "leaf-thresholds")
    references = select(audit.tables["resolution"], model=model).dropna(subset="mean")
    show_own_ious(dict(references.drop_duplicates("grid")[["grid", "mean"]].to_numpy()))
    show_evidence(audit, metric)


def _breakdown(shown: Shown, model: str, explainer: str) -> None:
    audit = shown.audit
    factors = ("class", "lesion size", "stage", "diagnosis", "confidence")
    present = [factor for factor in factors if len(charts.iou_levels(audit, model, factor))]
    places = panels("factors")
    for factor in present:
        with next(places):
            show_chart(charts.iou_by(audit, model, explainer, factor), f"iou-by-{factor}")
    if "predictions" in audit.tables:
        scatter = charts.confidence_scatter(audit, model, explainer)
        points = show_chart(scatter, "iou-confidence", selectable=shown.leaves is not None)
        if shown.leaves:
            st.caption("Click a point to open its photo in the viewer.")
        for point in points[:1]:
            leaf_gallery.open_in_viewer(
                shown, model, explainer, audit.items.index[point["customdata"]]
            )


def _background(audit: Audit, model: str) -> None:
    rules = ("shortcut", "background-heat", "lesion-use")
    own = [f for f in audit.findings if f.rule in rules and f.query["leaf_model"] == model]
    show_findings(own, links=False)
    places = panels("background")
    with next(places):
        if len(select(audit.tables["heat"], model=model)):
            show_chart(charts.heat_places(audit, model), "leaf-heat")
        else:
            st.info("Telling leaf from background needs masks that outline the leaf as well.")
    with next(places):
        if measure := charts.hiding_measure(audit, model):
            show_chart(charts.hiding_bars(audit, model, measure), "leaf-hiding")
            st.caption(
                "Hiding anything can hurt, so each grey bar is a control for the bar above it: "
                "the same shape, hidden somewhere else."
            )
        elif "predictions" in audit.tables and not audit.manifest["settings"]["checks"]:
            st.info("The hiding test has not run.")
    if measure:
        with st.expander("The hiding test in figures"):
            show_table(labelled(audit, select(audit.tables["hiding"], model=model)))


def _data(audit: Audit) -> None:
    show_findings([f for f in audit.findings if f.table == "problems"], links=False)
    listings = {
        "Files that need a look": audit.tables["problems"],
        "Audited, but without an IoU": audit.items[["label", "status"]]
        .query("status != 'scored'")
        .reset_index(),
        "Not audited": audit.tables["left_out"],
    }
    for title, table in listings.items():
        st.markdown(f"**{title}: {len(table):,}**" if len(table) else f"**{title}:** none")
        if len(table):
            show_table(labelled(audit, table))
