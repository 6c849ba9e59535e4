"""The trade-off between accuracy and agreement as a guided model's weight varies."""

from xaicore.audit.result import Audit
from xaicore.charts.agreement import error_bars
from xaicore.charts.theme import GREY, Chart, chart, colour, source_note


def trade_off(audit: Audit) -> Chart:
    """From an audit that `improve_table` made. Every point is measured on held-out ratings."""
    rows = audit.tables["trade_off"]
    explainer = rows["explainer"].iloc[0]
    names = [f"{weight:g}" if weight else "twin" for weight in rows["weight"]]
    panels = {"cosine": ("y", colour(explainer)), "accuracy": ("y2", GREY)}
    traces = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "x": names,
            "y": rows[measure].to_numpy(),
            "yaxis": axis,
            "error_y": error_bars(*(rows[measure + end] for end in ("", "_low", "_high"))),
            "marker": {
                "size": 11,
                "symbol": ["circle" if n else "circle-open" for n in rows["chosen_by_folds"]],
            },
            "line": {"color": shade},
            "hovertemplate": "Weight %{x}: %{y:.3f}<extra></extra>",
        }
        for measure, (axis, shade) in panels.items()
    ]
    return chart(
        "Agreement and accuracy as the weight grows",
        traces,
        rows,
        note=f"{source_note(audit)}. Filled: chosen inside the folds. Bars: 95% intervals.",
        height=480,
        showlegend=False,
        xaxis={"title": "Weight of the remedy", "type": "category", "anchor": "y2"},
        yaxis={
            "title": f"{audit.label(explainer)} cosine distance<br>(lower is better)",
            "domain": [0.48, 1],
            "rangemode": "tozero",
        },
        yaxis2={"title": "Accuracy", "domain": [0, 0.4], "tickformat": ".1%", "automargin": True},
    )
