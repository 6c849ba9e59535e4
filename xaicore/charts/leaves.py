"""Charts of an image audit."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from xaicore.audit.result import ALL_ITEMS, Audit, is_baseline, select, stratum_label
from xaicore.charts.agreement import category_axis, error_bars
from xaicore.charts.theme import (
    BLUE,
    GREEN,
    GREY,
    RED,
    Chart,
    as_text,
    as_texts,
    chart,
    colour,
    source_note,
)
from xaicore.vision.analyses import HIDING_CONDITIONS, photo_table
from xaicore.vision.overlap import CURVE_LEVELS

_BASELINE_DASHES = {"baseline-random": "dot", "baseline-centre": "dash", "baseline-leaf": "dashdot"}
_PLACE_COLOURS = {"lesion": BLUE, "healthy leaf": GREEN, "background": RED}


def _titled(audit: Audit, title: str, model: str) -> str:
    """The model comes first, where a narrow chart can't cut it off."""
    return f"{model}: {title}" if len(audit.models) > 1 else title


def _curve(label: str, explainer: str, levels: Any, ious: Any) -> dict[str, Any]:
    return {
        "type": "scatter",
        "mode": "lines",
        "name": as_text(label),
        "x": np.asarray(levels),
        "y": np.asarray(ious),
        "line": {"color": colour(explainer), "dash": _BASELINE_DASHES.get(explainer, "solid")},
        "hovertemplate": "%{y:.3f} at %{x:.2f}",
    }


def _curves(title: str, traces: list[Any], data: pd.DataFrame, note: str, height: int) -> Chart:
    return chart(
        title,
        traces,
        data,
        note=note,
        height=height,
        xaxis={"title": "Threshold", "range": [0, 1]},
        yaxis={"title": "IoU", "rangemode": "tozero"},
        showlegend=True,
    )


def threshold_curves(audit: Audit, model: str) -> Chart:
    table = select(audit.tables["thresholds"], model=model)
    # Under a linear head HiResCAM equals Grad-CAM, and one line would hide the other.
    alike = defaultdict(list)
    for name, rows in table.groupby("explainer", sort=False):
        alike[tuple(rows["mean"].round(4))].append(str(name))
    traces = [
        _curve(" = ".join(map(audit.label, names)), names[0], CURVE_LEVELS, means)
        for means, names in alike.items()
    ]
    note = f"{source_note(audit)}. Higher is better. Grey: baselines."
    return _curves(_titled(audit, "Mean IoU by threshold", model), traces, table, note, 424)


def leaf_curves(curves: dict[tuple[str, str], Any], photo: str) -> Chart:
    """One photo's IoU at `CURVE_LEVELS`, keyed by (explainer, label)."""
    traces = [_curve(label, name, CURVE_LEVELS, ious) for (name, label), ious in curves.items()]
    columns = {label: ious for (_, label), ious in curves.items()}
    data = pd.DataFrame({"threshold": CURVE_LEVELS, **columns})
    return _curves("IoU against the threshold", traces, data, f"{photo}. Higher is better.", 340)


def heat_places(audit: Audit, model: str) -> Chart:
    """The mean share of heat on lesion, healthy leaf and background."""
    table = select(audit.tables["heat"], model=model)
    counts = table.groupby("explainer", sort=False)["n"].max()
    names = list(counts.index)
    empty = [f" ({counts.max() - n:,} empty)" if n < counts.max() else "" for n in counts]
    labels = [audit.label(name) + note for name, note in zip(names, empty, strict=True)]
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": str(place).capitalize(),
            "x": rows["mean"].to_numpy(),
            "y": [names.index(name) for name in rows["explainer"]],
            "marker": {
                "color": _PLACE_COLOURS[str(place)],
                "opacity": [0.55 if is_baseline(name) else 1 for name in rows["explainer"]],
            },
            "text": [f"{share:.0%}" if share >= 0.04 else "" for share in rows["mean"]],
            "textposition": "inside",
            "textangle": 0,
            "insidetextfont": {"color": "white"},
            "hovertemplate": "%{x:.1%}",
        }
        for place, rows in table.groupby("place", sort=False)
    ]
    return chart(
        _titled(audit, "Where the heat falls", model),
        traces,
        table,
        note=f"{source_note(audit)}, leaves with lesions. Pale: baselines.",
        height=150 + 34 * len(names),
        barmode="stack",
        uniformtext={"mode": "hide", "minsize": 10},
        xaxis={"tickformat": ".0%", "range": [0, 1]},
        yaxis=category_axis(labels, autorange="reversed"),
        legend={"orientation": "h", "y": 0, "yref": "container", "traceorder": "normal"},
    )


def iou_levels(audit: Audit, model: str, factor: str) -> pd.DataFrame:
    """Mean IoU at each level of "class" or of a factor of the table "breakdown"."""
    if factor != "class":
        return select(audit.tables["breakdown"], model=model, factor=factor)
    table = select(audit.tables["by_class"], model=model, metric="iou")
    table = table[table["stratum"] != ALL_ITEMS]
    return table.assign(level=table["stratum"].map(stratum_label)).drop(columns="stratum")


def iou_by(audit: Audit, model: str, explainer: str, factor: str) -> Chart:
    """Mean IoU with its interval at each level of a factor, beside the best baseline there."""
    table = iou_levels(audit, model, factor)
    rows = select(table, explainer=explainer)
    floors = table[table["explainer"].map(is_baseline).astype(bool)].groupby("level")["mean"].max()
    places = {"type": "scatter", "mode": "markers", "y": np.arange(len(rows)), "cliponaxis": False}
    traces = [
        places
        | {
            "name": "Best baseline",
            "x": floors.reindex(rows["level"]).to_numpy(),
            "marker": {"symbol": "line-ns-open", "color": GREY, "size": 18, "line": {"width": 2}},
            "hovertemplate": "%{x:.3f}",
        },
        places
        | {
            "name": as_text(audit.label(explainer)),
            "x": rows["mean"].to_numpy(),
            "error_x": error_bars(
                rows["mean"], rows["ci_low"], rows["ci_high"], color=colour(explainer)
            ),
            "marker": {"color": colour(explainer), "size": 10},
            "hovertemplate": "%{x:.3f}",
        },
    ]
    names = [f"{row.level} ({row.n:,})" for row in rows.itertuples()]
    return chart(
        _titled(audit, f"Mean IoU by {factor}", model),
        traces,
        table,
        note=f"{source_note(audit)}. Higher is better. In brackets: photos.",
        height=150 + 36 * max(len(rows), 4),
        xaxis={"rangemode": "tozero", "showgrid": True},
        yaxis=category_axis(names, range=[len(rows) - 0.5, -0.5]),
    )


def confidence_scatter(audit: Audit, model: str, explainer: str) -> Chart:
    """Each photo's IoU against the model's confidence. A point's `customdata` is its position."""
    table = photo_table(audit, model, explainer).reset_index().dropna(subset="iou")
    kinds = {
        ("Right", BLUE, "circle"): table["correct"] == 1,
        ("Wrong", RED, "x"): table["correct"] == 0,
        ("Class unknown", GREY, "circle"): table["correct"].isna(),
    }
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "x": table["confidence"][member].to_numpy(),
            "y": table["iou"][member].to_numpy(),
            "customdata": table.index[member].tolist(),
            "text": as_texts(table["item"][member]),
            "marker": {"color": tint, "symbol": symbol, "size": 7, "opacity": 0.65},
            "hovertemplate": "%{text}<br>IoU %{y:.3f}, confidence %{x:.0%}<extra></extra>",
        }
        for (name, tint, symbol), member in kinds.items()
        if member.any()
    ]
    spread = table[["iou", "confidence"]].nunique().min() > 2
    rho = table["iou"].rank().corr(table["confidence"].rank()) if spread else np.nan
    return chart(
        _titled(audit, "IoU against confidence", model),
        traces,
        table[["item", "label", "prediction", "confidence", "correct", "iou"]],
        note=f"{source_note(audit)}, {audit.label(explainer)}."
        + (f" Rank correlation {rho:.2f}." if spread else ""),
        height=380,
        xaxis={"title": "Confidence in the diagnosis", "tickformat": ".0%"},
        yaxis={"title": "IoU"},
        legend={},
        showlegend=True,
    )


def hiding_bars(audit: Audit, model: str, measure: str) -> Chart:
    """With each region hidden: "accuracy", or the share of diagnoses that "changed"."""
    table = select(audit.tables["hiding"], model=model, measure=measure)
    table = table if measure == "accuracy" else table[table["condition"] != "none"]
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": table["mean"].to_numpy(),
        "y": np.arange(len(table)),
        "error_x": error_bars(
            table["mean"], table["ci_low"], table["ci_high"], color=GREY, thickness=2
        ),
        "marker": {
            "color": [GREY if "-" in name else BLUE for name in table["condition"]],
            "opacity": 0.4,  # pale enough for the intervals to show
        },
        "hovertemplate": "%{x:.1%}<extra></extra>",
    }
    names = [f"{HIDING_CONDITIONS[row.condition]}: {row.mean:.0%}" for row in table.itertuples()]
    title = "Accuracy" if measure == "accuracy" else "Changed diagnoses"
    return chart(
        _titled(audit, f"{title} by hidden region", model),
        [trace],
        table,
        note=f"{source_note(audit)}, up to {table['n'].max()} photos. Grey: controls.",
        height=150 + 34 * len(table),
        xaxis={"tickformat": ".0%", "range": [0, 1.02]},
        yaxis=category_axis(names, autorange="reversed"),
    )


def hiding_measure(audit: Audit, model: str) -> str | None:
    """The more telling measure that the hiding test has for a model, if it was run."""
    if "hiding" not in audit.tables:
        return None
    present = set(
        select(audit.tables["hiding"], model=model).query("condition != 'none'")["measure"]
    )
    return next((measure for measure in ("accuracy", "changed") if measure in present), None)


def report_charts(audit: Audit) -> list[Chart]:
    """The charts particular to images that an audit's results allow."""
    charts = []
    for model in audit.models:
        if len(select(audit.tables["heat"], model=model)):
            charts.append(heat_places(audit, model))
        if measure := hiding_measure(audit, model):
            charts.append(hiding_bars(audit, model, measure))
        if len(select(audit.tables["thresholds"], model=model)):
            charts.append(threshold_curves(audit, model))
            charts += [
                iou_by(audit, model, audit.explainers(model)[0], factor)
                for factor in ("class", "lesion size", "stage")
                if iou_levels(audit, model, factor)["level"].nunique() > 1
            ]
    return charts


def worst_cases(audit: Audit) -> list[tuple[str, bytes]]:
    """Captions and PNG pictures of the photos whose lesions the models miss most."""
    cases = audit.tables["cases"].itertuples() if "cases" in audit.tables else ()
    return [(case.caption, audit.attachments[case.file]) for case in cases]
