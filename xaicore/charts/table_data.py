"""Charts of a table itself: its features, its ratings, and the models' mistakes."""

import numpy as np
import pandas as pd
from plotly.colors import sample_colorscale

from xaicore.audit.result import Audit, select
from xaicore.charts.agreement import category_axis, heatmap
from xaicore.charts.theme import BLUE, GREY, RED, Chart, chart, source_note
from xaicore.tabular.scoring import schema_of

MOST_BARS = 40
_PART_COLOURS = (GREY, BLUE)


def _by_part(rows: pd.DataFrame, horizontal: bool) -> list[dict[str, object]]:
    along, across = ("y", "x") if horizontal else ("x", "y")
    return [
        {
            "type": "bar",
            "name": str(name).capitalize(),
            along: np.arange(len(part)),
            across: part["share"].to_numpy(),
        }
        | {
            "orientation": "h" if horizontal else "v",
            "marker": {"color": shade},
            "hovertemplate": f"%{{{across}:.1%}}",
        }
        for (name, part), shade in zip(
            rows.groupby("part", sort=False), _PART_COLOURS, strict=False
        )
    ]


def binary_features(audit: Audit) -> Chart | None:
    rows = select(audit.tables["distributions"], kind="binary", value="1")
    names = list(rows["feature"].unique()[:MOST_BARS])
    if not names:
        return None
    return chart(
        "Yes-or-no features",
        _by_part(rows[rows["feature"].isin(names)], horizontal=True),
        rows,
        note=source_note(audit),
        height=max(400, 150 + 22 * len(names)),
        xaxis={"title": "Share of rows where it is 1", "tickformat": ".0%"},
        yaxis=category_axis(names, autorange="reversed"),
    )


def feature_values(audit: Audit, feature: str) -> Chart:
    rows = select(audit.tables["distributions"], feature=feature)
    return chart(
        f"Values of {feature}",
        _by_part(rows, horizontal=False),
        rows,
        note=source_note(audit),
        xaxis=category_axis(list(rows["value"][: len(rows) // 2])),
        yaxis={"title": "Share of rows", "tickformat": ".0%"},
    )


def rating_shares(audit: Audit) -> Chart:
    """For each feature, the share of each rating; a fine scale is rounded to seven steps."""
    ratings = pd.DataFrame(audit.arrays["ratings"], columns=list(schema_of(audit).names))
    top = float(ratings.abs().max().max()) or 1.0
    if len(np.unique(ratings[:5000])) > 12:
        ratings = np.sign(ratings) * np.ceil(ratings.abs() / top * 3) * top / 3
    shares = (
        ratings.apply(lambda column: column.value_counts(normalize=True)).fillna(0).sort_index()
    )
    shown = shares.iloc[:, :MOST_BARS]
    scale = [[0, RED], [0.5, "#d5d7db"], [1, BLUE]]
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": f"{level:+.3g}" if level else "0",
            "x": row.to_numpy(),
        }
        | {
            "marker": {"color": sample_colorscale(scale, 0.5 + level / top / 2)[0]},
            "hovertemplate": "%{x:.1%}",
        }
        for level, row in shown.iterrows()
    ]
    towards = audit.manifest["settings"].get("explained_class")
    meaning = (
        f" Positive speaks for {towards}."
        if towards and audit.manifest["settings"]["signed"]
        else ""
    )
    return chart(
        f"The {audit.manifest['reference']}",
        traces,
        shares.T.rename_axis("feature").reset_index(),
        note=f"{source_note(audit)}.{meaning}",
        height=150 + 22 * shown.shape[1],
        barmode="stack",
        legend={
            "orientation": "h",
            "traceorder": "normal",
            "y": 0,
            "yref": "container",
            "yanchor": "bottom",
        },
        xaxis={"title": "Share of rated rows", "tickformat": ".0%", "range": [0, 1]},
        yaxis=category_axis(list(shown.columns), autorange="reversed"),
    )


def confusion_matrix(audit: Audit, model: str, part: str) -> Chart:
    rows = select(audit.tables["confusion"], model=model, part=part)
    classes = list(rows["true"].unique())
    counts = rows["rows"].to_numpy().reshape(len(classes), -1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    right = np.eye(len(classes), dtype=bool)
    return chart(
        f"Decisions of {model}",
        [
            heatmap(
                np.where(right, shares, -np.sqrt(shares)),
                [[f"{n:,}" for n in line] for line in counts],
            )
        ],
        rows,
        note=f"{source_note(audit)}, {part}",
        height=170 + 45 * len(classes),
        xaxis=category_axis(classes, title="Predicted"),
        yaxis=category_axis(classes, title="True", autorange="reversed"),
    )
