"""The report: one HTML file that opens offline and prints well."""

import base64
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from xaicore.audit import statistics
from xaicore.audit.findings import verdict
from xaicore.audit.result import SEVERITY_LABELS, Audit, select
from xaicore.audit.summaries import best_pair, headline_table
from xaicore.charts import agreement, leaves, table_features
from xaicore.charts.improve_table import trade_off
from xaicore.charts.theme import Chart
from xaicore.tabular.analyses import NEAR_ZERO
from xaicore.tabular.scoring import schema_of

WORST_ROWS = 3
MOST_EVIDENCE_ROWS = 60
_WIDTH = 700  # fits both A4 and Letter, so that charts print as they are drawn


def _table_charts(audit: Audit) -> list[Chart]:
    shuffled = audit.models if "permutation" in audit.tables else []
    charts = [table_features.permutation_bars(audit, model) for model in shuffled]
    if not audit.series:
        return charts
    suspects = audit.tables["near_zero"]
    most_irrelevant = select(suspects, feature=suspects["feature"].iloc[0])
    clashing = audit.tables["correlations"].groupby("feature")["r"].median().sort_values().index
    features = [name for name in schema_of(audit).names if name in clashing[:20]]
    return [
        table_features.correlation_heatmap(audit, features),
        table_features.near_zero_bars(audit, most_irrelevant, NEAR_ZERO),
        *charts,
    ]


def _worst_rows(audit: Audit) -> list[Chart]:
    """Where even the best explanation is furthest from the ratings."""
    if (pair := best_pair(audit)) is None:
        return []
    worst = pd.Series(audit.series[*pair, audit.main_metric]).dropna().nlargest(WORST_ROWS).index
    values = audit.arrays["/".join(pair)]
    return [table_features.row_comparison(audit, at, {pair: values[at]}) for at in worst]


def _charts(audit: Audit) -> list[Chart]:
    scored = audit.summary.query("n > 1")[["metric", "model"]].drop_duplicates()
    charts = [
        agreement.violins(audit, model, name)
        for name, metric in audit.metrics.items()
        for model in select(scored, metric=name)["model"]
        if metric.primary
    ]
    if "diagnosis" in audit.tables and audit.series:
        charts.append(agreement.faithfulness_plot(audit))
    if "changes" in audit.tables:
        charts.insert(
            0, agreement.paired_changes(audit, audit.tables["changes"], audit.main_metric)
        )
    if "trade_off" in audit.tables:
        charts.append(trade_off(audit))
    is_table = audit.manifest["kind"] == "tabular"
    return charts + (_table_charts(audit) if is_table else leaves.report_charts(audit))


def figures(audit: Audit) -> dict[str, go.Figure]:
    """The report's charts as Plotly figures, by title."""
    return {chart.title: chart.on_paper() for chart in _charts(audit)}


def _drawn(chart: Chart, name: str) -> str:
    figure = chart.on_paper().update_layout(width=_WIDTH, font_size=11)
    return str(
        figure.to_html(
            full_html=False, include_plotlyjs=False, div_id=name, config={"displayModeBar": False}
        )
    )


def _html_table(table: pd.DataFrame) -> str:
    def number(value: float) -> str:
        return (
            f"{value:.3f}"
            if abs(value) >= 0.001 or np.isclose(value, 0, atol=0)
            else f"{value:.1e}"
        )

    with pd.option_context("display.max_colwidth", None):
        return str(table.to_html(index=False, na_rep="–", border=0, float_format=number))


def _evidence(audit: Audit) -> dict[str, tuple[str, int]]:
    """The tables that findings point to, cut short, with how many rows are left out."""
    tables = {}
    for name in dict.fromkeys([*(f.table for f in audit.findings), "quality", "methods"]):
        if len(table := audit.tables.get(name, pd.DataFrame())):
            rows = table
            if "metric" in rows and (rows["metric"] == audit.main_metric).any():
                rows = rows[rows["metric"] == audit.main_metric].drop(columns="metric")
            for column, ascending in (("stratum", True), ("r", True), ("changed", False)):
                if column in rows and rows[column].dtype != bool:
                    rows = rows.sort_values(column, ascending=ascending, kind="stable")
            rows = rows[:MOST_EVIDENCE_ROWS]
            tables[name] = (_html_table(rows), len(table) - len(rows))
    return tables


def report_html(audit: Audit) -> str:
    """Findings, charts, worst cases, method and provenance, with no outside resource."""
    is_table = audit.manifest["kind"] == "tabular"
    worst_charts, pictures = (
        (_worst_rows(audit), []) if is_table else ([], leaves.worst_cases(audit))
    )
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True
    )
    return environment.get_template("report.html").render(
        audit=audit,
        manifest=audit.manifest,
        verdict=verdict(audit),
        severities=SEVERITY_LABELS,
        statistics=statistics,
        scores=_html_table(headline_table(audit)) if audit.series else "",
        charts=[_drawn(chart, f"chart-{n}") for n, chart in enumerate(_charts(audit))],
        worst_charts=[_drawn(chart, f"case-{n}") for n, chart in enumerate(worst_charts)],
        pictures=[(caption, base64.b64encode(png).decode()) for caption, png in pictures],
        evidence=_evidence(audit),
        plotly=get_plotlyjs(),
    )
