"""Charts of what every audit has: scores, paired tests, faithfulness and paired changes."""

from typing import Any

import numpy as np
import pandas as pd

from xaicore.audit.result import ALL_ITEMS, Audit, select, stratum_label
from xaicore.audit.statistics import ALPHA
from xaicore.audit.summaries import ranked
from xaicore.charts.theme import (
    BLUE,
    DIVERGING,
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

VIOLIN_POINTS = 1000
MODEL_SYMBOLS = ("circle", "diamond", "square", "triangle-up", "cross", "star")


def error_bars(centres: Any, lows: Any, highs: Any, **style: Any) -> dict[str, Any]:
    centres, lows, highs = (np.atleast_1d(np.asarray(v, float)) for v in (centres, lows, highs))
    return {"array": highs - centres, "arrayminus": centres - lows, "thickness": 1.5, **style}


def _among(audit: Audit, stratum: str) -> str:
    return f"{'all' if stratum == ALL_ITEMS else stratum_label(stratum)} {audit.manifest['item']}s"


def _upright(at: float, shade: str, dash: str, label: str = "") -> dict[str, Any]:
    line = {"type": "line", "x0": at, "x1": at, "yref": "paper", "y0": 0, "y1": 1}
    text = {"text": label, "textposition": "end", "xanchor": "left", "font": {"color": shade}}
    return line | {"line": {"color": shade, "dash": dash, "width": 1.5}, "label": text}


def violins(audit: Audit, model: str, metric: str, stratum: str = ALL_ITEMS) -> Chart:
    """The spread of one score for each explainer and baseline, best first."""
    definition = audit.metrics[metric]
    rows = select(ranked(audit, metric, stratum), model=model)
    traces: list[dict[str, Any]] = []
    for place, explainer in enumerate(rows["explainer"]):
        values = audit.series[model, explainer, metric][audit.strata[stratum]]
        values = np.sort(values[~np.isnan(values)])
        # Evenly spaced ranks keep the shape of a million scores in a page-sized figure.
        shown = values[np.linspace(0, len(values) - 1, min(len(values), VIOLIN_POINTS)).astype(int)]
        traces.append(
            {
                "type": "violin",
                "x": shown.astype(np.float32),
                "y0": place,
                "orientation": "h",
                "width": 0.85,
            }
            | {
                "line": {"color": colour(explainer), "width": 1},
                "points": False,
                "spanmode": "hard",
                "hoverinfo": "skip",
            }
        )
    traces.append(
        {
            "type": "scatter",
            "mode": "markers",
            "x": rows["centre"].to_numpy(),
            "y": np.arange(len(rows)),
            "error_x": error_bars(rows["centre"], rows["ci_low"], rows["ci_high"], color=GREY),
            "marker": {"color": "white", "size": 8, "line": {"color": "#222", "width": 2}},
            "customdata": rows[["ci_low", "ci_high", "n"]].to_numpy(float),
            "hovertemplate": (
                "%{x:.3f} (%{customdata[0]:.3f} to %{customdata[1]:.3f}), n ="
                " %{customdata[2]}<extra></extra>"
            ),
        }
    )
    best_baseline = [_upright(at, GREY, "dash") for at in rows[rows["baseline"]]["centre"][:1]]
    human = (
        select(audit.tables["raters"], metric=metric)["median"] if "raters" in audit.tables else []
    )
    lines = best_baseline + [
        _upright(at, GREEN, "dot", "raters") for at in human if stratum == ALL_ITEMS
    ]
    names = [
        f"{as_text(audit.label(r.explainer))}  <b>{r.centre:.3f}</b>" for r in rows.itertuples()
    ]
    return chart(
        f"{definition.label}: {model}",
        traces,
        rows.drop(columns=["centre", "baseline"]),
        note=(
            f"{source_note(audit)}, {_among(audit, stratum)}. Dot: {definition.centre}. Dashed:"
            " best baseline."
        ),
        height=130 + 42 * len(rows),
        xaxis={"title": f"{as_text(definition.label)} ({definition.direction})", "zeroline": False},
        yaxis={
            "tickvals": list(range(len(rows))),
            "ticktext": names,
            "range": [len(rows) - 0.5, -0.5],
            "zeroline": False,
            "showgrid": False,
        },
        shapes=lines,
        showlegend=False,
    )


def heatmap(values: Any, cells: Any, *, text_size: int = 13) -> dict[str, Any]:
    """A heatmap trace of values from −1 to 1, with text in its cells."""
    return {
        "type": "heatmap",
        "z": values,
        "text": cells,
        "texttemplate": "%{text}",
        "textfont": {"color": "#14181d", "size": text_size},
        "zmin": -1,
        "zmax": 1,
        "colorscale": DIVERGING,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
        "hoverinfo": "skip",
    }


def category_axis(names: list[str], **more: Any) -> dict[str, Any]:
    """An axis of names at 0, 1, 2 and so on, which keeps equal or number-like names apart."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": as_texts(names)}
    return ticks | {"showgrid": False, "zeroline": False, **more}


def significance_matrix(
    audit: Audit, model: str, metric: str, stratum: str = ALL_ITEMS, *, corrected: bool = True
) -> Chart:
    """Signed-rank tests of each explainer (row) against each other one and each baseline."""
    both = pd.concat([audit.tables["pairwise"], audit.tables["baselines"]])
    tests = select(both, model=model, metric=metric, stratum=stratum)
    order = select(ranked(audit, metric, stratum), model=model).sort_values(
        "baseline", kind="stable"
    )
    columns = list(order["explainer"])
    rows = columns[: int((~order["baseline"]).sum())]
    effects = np.full((len(columns), len(columns)), np.nan)
    cells = np.full(effects.shape, "", dtype=object)
    for test in tests.itertuples():
        i, j = columns.index(test.explainer), columns.index(test.against)
        p = test.p_holm if corrected else test.p
        clear = test.verdict in ("better", "worse") if corrected else p < ALPHA
        effects[i, j], effects[j, i] = (test.effect, -test.effect) if clear else (0, 0)
        cells[i, j] = cells[j, i] = (
            test.verdict if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
        )
    return chart(
        f"{'Holm-corrected' if corrected else 'Uncorrected'} p-values:"
        f" {audit.metrics[metric].label}, {model}",
        [heatmap(effects[: len(rows)], [as_texts(line) for line in cells[: len(rows)]])],
        tests,
        note=(
            f"{source_note(audit)}, {_among(audit, stratum)}. Blue: the row is better. Orange:"
            f" worse. Grey: no clear difference at {ALPHA}."
        ),
        height=150 + 38 * len(rows),
        xaxis=category_axis([audit.label(name) for name in columns]),
        yaxis=category_axis([audit.label(name) for name in rows], autorange="reversed"),
    )


def faithfulness_plot(audit: Audit) -> Chart:
    """Faithfulness to the model against agreement with people."""
    table = audit.tables["diagnosis"].dropna(subset="agreement")
    metric = audit.metrics[audit.main_metric]
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": as_text(audit.pair_label(row.model, row.explainer)),
            "x": [row.faithfulness],
            "y": [row.agreement],
            "error_x": error_bars(
                row.faithfulness, row.ci_low, row.ci_high, color=colour(row.explainer)
            ),
            "marker": {
                "color": colour(row.explainer),
                "size": 12,
                "symbol": MODEL_SYMBOLS[audit.models.index(row.model) % len(MODEL_SYMBOLS)],
            },
        }
        for row in table.itertuples()
    ]
    floors = ranked(audit, audit.main_metric).query("baseline")["centre"]
    drawn = chart(
        "Is it the model or the explainer?",
        traces,
        table,
        note=(
            f"{source_note(audit)}. Right and below the line: suspect the model. Near zero: suspect"
            " the explainer."
        ),
        height=460,
        xaxis={
            "title": "Faithfulness: probability gained over a random order",
            "rangemode": "tozero",
        },
        yaxis={
            "title": f"{as_text(metric.label)} (up is better)",
            "autorange": True if metric.higher_is_better else "reversed",
        },
        legend={},
    )
    for floor in floors[:1]:
        drawn.figure.add_hline(
            floor,
            line={"color": GREY, "dash": "dash"},
            annotation_text="best baseline",
            annotation_position="bottom left",
        )
    return drawn


def faithfulness_curves(audit: Audit, model: str, curve: str) -> Chart:
    """The model's answer as the top-ranked parts are removed ("deletion") or put back."""
    table = select(audit.tables["curves"], model=model, curve=curve)
    traces = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": (
                "Random order" if name == "baseline-random" else as_text(audit.label(str(name)))
            ),
            "x": rows["share"].to_numpy(),
            "y": rows["probability"].to_numpy(),
            "line": {
                "color": colour(str(name)),
                "dash": "dash" if name == "baseline-random" else "solid",
            },
        }
        for name, rows in table.groupby("explainer", sort=False)
    ]
    deleting = curve == "deletion"
    return chart(
        f"{curve.capitalize()}: {model}",
        traces,
        table,
        note=f"{source_note(audit)}. {'Lower' if deleting else 'Higher'} is more faithful.",
        xaxis={
            "title": f"Share {'removed' if deleting else 'put back'}, top-ranked first",
            "tickformat": ".0%",
        },
        yaxis={"title": "Probability"},
    )


def paired_changes(audit: Audit, changes: pd.DataFrame, metric: str) -> Chart:
    """Mean paired improvements with their intervals, from `audit.comparison.compare`."""
    rows = select(changes, metric=metric)
    names = [
        f"{audit.pair_label(row.model, row.explainer)}: {row.before:.3f} → {row.after:.3f}"
        for row in rows.itertuples()
    ]
    trace = {
        "type": "scatter",
        "mode": "markers",
        "x": rows["gain"].to_numpy(),
        "y": np.arange(len(rows)),
        "error_x": error_bars(rows["gain"], rows["ci_low"], rows["ci_high"], color=GREY),
        "marker": {
            "size": 11,
            "color": [{"better": BLUE, "worse": RED}.get(v, GREY) for v in rows["verdict"]],
        },
        "text": list(rows["verdict"]),
        "hovertemplate": "%{x:+.3f}, %{text}<extra></extra>",
    }
    return chart(
        f"Before and after: {audit.metrics[metric].label}",
        [trace],
        rows,
        note=f"{source_note(audit)}. Blue: better. Orange: worse. Grey: no clear difference.",
        height=150 + 34 * len(rows),
        xaxis={
            "title": "Mean paired improvement, with its 95% interval",
            "rangemode": "tozero",
            "zeroline": True,
            "zerolinecolor": GREY,
        },
        yaxis=category_axis(names, range=[len(rows) - 0.5, -0.5]),
    )
