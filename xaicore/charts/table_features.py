"""Charts of attributions beside ratings: for one row, and for one feature over all rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from xaicore.audit.result import Audit, Floats, Pair, select
from xaicore.charts.agreement import MODEL_SYMBOLS, category_axis, error_bars, heatmap
from xaicore.charts.theme import (
    BLUE,
    GREY,
    PURPLE,
    Chart,
    as_text,
    as_texts,
    chart,
    colour,
    source_note,
)
from xaicore.tabular.dataset import Matrix
from xaicore.tabular.distances import EPSILON
from xaicore.tabular.scoring import attributions_of, schema_of

MOST_FEATURES = 25
MOST_POINTS = 3000
CLASH_SIZE = 0.1
"""A sign clash is marked once the attribution reaches this share of the row's largest."""


def shown_value(value: object) -> str:
    return (
        "missing" if pd.isna(value) else f"{value:.6g}" if isinstance(value, float) else str(value)
    )


def _scaled(values: Floats) -> Floats:
    return values / (np.abs(np.nan_to_num(values)).max() or 1.0)


def clashes(attribution: Floats, rating: Floats) -> np.ndarray:
    return (attribution * np.sign(rating) < -EPSILON) & (np.abs(_scaled(attribution)) >= CLASH_SIZE)


def row_comparison(
    audit: Audit, position: int, attributions: Mapping[Pair, Floats], values: Matrix | None = None
) -> Chart:
    """One row's rating as bars and its attributions as dots, each scaled to a largest size of 1.

    `values` (1, d) stands in for the row's own after a change.
    """
    schema, settings = schema_of(audit), audit.manifest["settings"]
    rating = audit.arrays["ratings"][position]
    table = pd.DataFrame({"feature": schema.names, "rating": rating})
    names = list(schema.names)
    if "rows" in audit.arrays:
        own = audit.arrays["rows"][[position]] if values is None else values
        table["value"] = [shown_value(column.iloc[0]) for _, column in schema.decode(own).items()]
        names = [f"{name} = {value}" for name, value in zip(names, table["value"], strict=True)]
    sized = {pair: v if settings["signed"] else np.abs(v) for pair, v in attributions.items()}
    everything = np.nan_to_num([_scaled(v) for v in (rating, *sized.values())])
    kept = np.argsort(-np.abs(everything).max(axis=0), kind="stable")[:MOST_FEATURES]
    kept = kept[np.lexsort((-everything.sum(axis=0)[kept], -everything[0][kept]))]
    places = np.arange(len(kept))
    traces: list[dict[str, Any]] = [
        {
            "type": "bar",
            "orientation": "h",
            "name": "Rating",
            "x": _scaled(rating)[kept],
            "y": places,
        }
        | {
            "marker": {"color": GREY, "opacity": 0.4},
            "customdata": rating[kept],
            "hovertemplate": "%{customdata:+g}",
        }
    ]
    rings: list[tuple[float, float]] = []
    for number, (pair, attribution) in enumerate(sized.items()):
        table["/".join(pair)] = attributions[pair]
        x, y = _scaled(attribution)[kept], places + 0.55 * ((number + 0.5) / len(sized) - 0.5)
        marker = {
            "color": colour(pair[1]),
            "size": 9,
            "symbol": MODEL_SYMBOLS[audit.models.index(pair[0]) % len(MODEL_SYMBOLS)],
        }
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": as_text(audit.pair_label(*pair)),
                "x": x,
                "y": y,
            }
            | {
                "marker": marker,
                "customdata": attribution[kept],
                "hovertemplate": "%{customdata:+.4f}",
            }
        )
        clashing = clashes(attribution, rating)[kept]
        rings += zip(x[clashing], y[clashing], strict=True)
    if rings:
        ring = {"symbol": "circle-open", "size": 19, "color": GREY, "line": {"width": 2}}
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": "Sign clash",
                "marker": ring,
                "hoverinfo": "skip",
            }
            | dict(zip("xy", np.array(rings).T, strict=True))
        )
    target = as_text(settings.get("explained_class", "the class"))
    cut = f" The {len(kept)} weightiest of {len(names)} features." if len(kept) < len(names) else ""
    return chart(
        f"Row {audit.items.index[position]}{'' if values is None else ', changed'}",
        traces,
        table,
        note=f"{source_note(audit)}. Each series is scaled to a largest size of 1.{cut}",
        height=180 + 27 * len(kept),
        xaxis={
            "title": f"← against {target} · for {target} →" if settings["signed"] else "Importance"
        }
        | {
            "range": [-1.1 if settings["signed"] else -0.05, 1.1],
            "zeroline": True,
            "zerolinecolor": GREY,
        },
        yaxis=category_axis(
            [names[at] for at in kept], range=[len(kept) - 0.5, -0.5], showgrid=True
        ),
    )


def correlation_heatmap(
    audit: Audit, features: Sequence[str], chosen: tuple[Pair, str] | None = None
) -> Chart:
    """r of each pair (row) on each of these features. A click gives a cell's x and y."""
    table = audit.tables["correlations"]
    pairs = list(attributions_of(audit))
    r = (
        table.pivot(index=["model", "explainer"], columns="feature", values="r")
        .loc[pairs, list(features)]
        .to_numpy()
    )
    cells = [["–" if np.isnan(v) else f"{v:.2f}".replace("0.", ".") for v in line] for line in r]
    y, x = np.indices(r.shape).reshape(2, -1)
    labels = [audit.pair_label(*pair) for pair in pairs]
    # Heatmap cells report no clicks, so an invisible marker lies on each.
    targets = {
        "type": "scatter",
        "mode": "markers",
        "x": x.tolist(),
        "y": y.tolist(),
        "hoverinfo": "text",
    }
    targets |= {"marker": {"symbol": "square", "size": 28, "color": "rgba(0,0,0,0)"}}
    targets |= {
        "text": as_texts(
            f"{labels[i]}, {features[j]}: {'undefined' if np.isnan(r[i, j]) else cells[i][j]}"
            for i, j in zip(y, x, strict=True)
        )
    }
    outline = []
    if chosen and chosen[1] in features:
        j, i = features.index(chosen[1]), pairs.index(chosen[0])
        outline = [
            {
                "type": "rect",
                "x0": j - 0.5,
                "x1": j + 0.5,
                "y0": i - 0.5,
                "y1": i + 0.5,
                "line": {"width": 3, "color": PURPLE},
            }
        ]
    return chart(
        "Correlation between attribution and rating",
        [heatmap(np.nan_to_num(r), cells, text_size=11), targets],
        table,
        note=(
            f"{source_note(audit)}. Blue: agree. Orange: clash. A dash: undefined, as one side is"
            " constant."
        ),
        height=210 + 32 * len(pairs),
        xaxis=category_axis(list(features), tickangle=-40, range=[-0.5, len(features) - 0.5]),
        yaxis=category_axis(labels, range=[len(pairs) - 0.5, -0.5]),
        shapes=outline,
        showlegend=False,
    )


def rating_scatter(audit: Audit, pair: Pair, feature: str) -> Chart:
    """The rows behind one correlation. A point's `customdata` is its row's position."""
    column = schema_of(audit).names.index(feature)
    attribution = audit.arrays["/".join(pair)][:, column]
    rows = pd.DataFrame(
        {
            "item": audit.items.index,
            "rating": audit.arrays["ratings"][:, column],
            "attribution": attribution,
        }
    )
    rows = rows.dropna()
    shown = rows.sample(min(len(rows), MOST_POINTS), random_state=0)
    levels = np.unique(shown["rating"])
    step = np.diff(levels).min() if len(levels) > 1 else 1
    trace = {
        "type": "scatter",
        "mode": "markers",
        "x": (
            shown["rating"].to_numpy()
            + np.random.default_rng(0).uniform(-0.18, 0.18, len(shown)) * step
        ),
        "y": shown["attribution"].to_numpy(),
        "customdata": shown.index.tolist(),
        "text": as_texts(shown["item"]),
        "hovertemplate": "Row %{text}: %{y:+.4f}<extra></extra>",
        "marker": {"color": colour(pair[1]), "opacity": 0.5, "size": 7},
    }
    sampled = f" A sample of {len(shown):,} rows." if len(shown) < len(rows) else ""
    return chart(
        f"{feature}: {audit.pair_label(*pair)}",
        [trace],
        rows,
        note=f"{source_note(audit)}. Points are spread sideways to show them all.{sampled}",
        xaxis={"title": "Rating", "zeroline": False}
        | ({"tickvals": levels} if len(levels) < 12 else {}),
        yaxis={"title": "Attribution", "zeroline": True, "zerolinecolor": GREY},
    )


def _share_bars(
    title: str,
    rows: pd.DataFrame,
    names: list[str],
    colours: list[str],
    note: str,
    column: str = "share",
) -> Chart:
    shown = rows[: len(names)]
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": shown[column].to_numpy(),
        "error_x": error_bars(shown[column], shown["ci_low"], shown["ci_high"], color=GREY),
        "marker": {"color": colours},
        "hovertemplate": "%{x:.1%}<extra></extra>",
    }
    return chart(
        title,
        [trace],
        rows,
        note=note,
        height=140 + 26 * len(names),
        xaxis={"tickformat": ".0%", "title": "Share of rows"}
        | ({"range": [0, 1.02]} if column == "share" else {}),
        yaxis=category_axis(
            [f"{name}  {share:.1%}" for name, share in zip(names, shown[column], strict=True)],
            autorange="reversed",
        ),
    )


def _features_marked(rows: pd.DataFrame, feature: str | None) -> tuple[list[str], list[str]]:
    names = list(rows["feature"][:MOST_FEATURES])
    return names, [BLUE if feature in (name, None) else "#b4b8bf" for name in names]


def rated_zero_bars(audit: Audit, feature: str | None = None) -> Chart:
    rows = audit.tables["rated_zero"].dropna(subset="share")
    return _share_bars(
        "How often each feature is rated 0",
        rows,
        *_features_marked(rows, feature),
        source_note(audit),
    )


def permutation_bars(audit: Audit, model: str, feature: str | None = None) -> Chart:
    rows = select(audit.tables["permutation"], model=model).sort_values("changed", ascending=False)
    title = f"Decisions of {model} that change when a feature is shuffled"
    return _share_bars(title, rows, *_features_marked(rows, feature), source_note(audit), "changed")


def near_zero_bars(audit: Audit, shares: pd.DataFrame, tolerance: float) -> Chart:
    """`shares` is `analyses.near_zero` for one feature."""
    rows = shares.sort_values("share", ascending=False)
    return _share_bars(
        f"Rows where {rows['feature'].iloc[0]} gets almost no weight",
        rows,
        [audit.pair_label(row.model, row.explainer) for row in rows.itertuples()],
        [colour(name) for name in rows["explainer"]],
        f"{source_note(audit)}. Attribution within ±{tolerance:g}.",
    )
