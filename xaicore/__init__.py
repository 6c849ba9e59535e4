"""Audit a model's explanations against what human experts know.

>>> import xaicore
>>> audit = xaicore.audit_table("demo-screening", models=["forest"], explainers=["treeshap-int"])
>>> audit.findings[0].rule
'irrelevant'

Each name is imported when it is first used, so importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_PUBLIC = {
    "audit_table": "tabular.run:audit_table",
    "table_data": "tabular.building:table_data",
    "load_table_data": "tabular.loading:load_table_data",
    "wrap_model": "tabular.models:wrap_model",
    "load_model": "tabular.models:load_model",
    "table_explainer": "tabular.explainers:custom_explainer",
    "table_metric": "tabular.distances:custom_metric",
    "score_attributions": "tabular.given:score_attributions",
    "improve_table": "tabular.guided.improvement:improve_table",
    "audit_images": "vision.run:audit_images",
    "audit_leaf": "vision.single:audit_leaf",
    "load_leaves": "vision.dataset:load_leaves",
    "wrap_image_model": "vision.models:wrap_image_model",
    "image_explainer": "vision.explainers:custom_explainer",
    "image_metric": "vision.metrics:CustomMetric",
    "score_heatmaps": "vision.given:score_heatmaps",
    "improve_images": "vision.guided.improvement:improve_images",
    "Audit": "audit.result:Audit",
    "save_audit": "audit.storage:save_audit",
    "open_audit": "audit.storage:open_audit",
    "over_seeds": "audit.seeds:over_seeds",
    "compare": "audit.comparison:compare",
    "check": "audit.gate:check",
    "figures": "charts.report:figures",
    "report_html": "charts.report:report_html",
    "InputError": "errors:InputError",
    "XaicoreError": "errors:XaicoreError",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'xaicore' has no attribute {name!r}")
    module, _, attribute = _PUBLIC[name].partition(":")
    return getattr(import_module(f"xaicore.{module}"), attribute)


def __dir__() -> list[str]:
    return __all__
