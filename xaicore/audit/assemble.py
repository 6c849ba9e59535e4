"""Builds an Audit from scores: adds provenance, the shared statistics and the shared findings."""

import platform
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any, Literal

import pandas as pd
from numpy.typing import NDArray

import xaicore
from xaicore.audit import diagnosis, summaries
from xaicore.audit.findings import by_severity, shared_findings
from xaicore.audit.result import Audit, Finding, Metric

_LIBRARIES = [
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "numba",
    "torch",
    "shap",
    "lime",
    "captum",
    "transformers",
]


@cache
def library_versions() -> dict[str, str]:
    own = {"xaicore": xaicore.__version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}


def assemble(
    items: pd.DataFrame,
    scores: pd.DataFrame,
    *,
    kind: Literal["tabular", "images"],
    dataset: str,
    synthetic: bool,
    data_digest: str,
    models: Mapping[str, str],
    explainers: Mapping[str, str],
    metrics: Mapping[str, Metric],
    settings: Mapping[str, Any],
    seed: int,
    reference: str,
    checks: pd.DataFrame | None = None,
    tables: Mapping[str, pd.DataFrame] | None = None,
    arrays: Mapping[str, NDArray[Any]] | None = None,
    attachments: Mapping[str, bytes] | None = None,
    rules: Callable[[Audit], Iterable[Finding]] = lambda audit: (),
) -> Audit:
    """Complete an audit. `items` and `scores` are as `Audit` describes.

    `models` maps names to digests, and `explainers` ids (baselines too) to labels. `reference`
    names the human reference in sentences ("experts' ratings", "synthetic masks"). `checks` is
    long (item, model, explainer, check, value) over `diagnosis.CHECKS`. Two optional `tables` have
    a shared meaning: "specificity" (model, explainer, metric and the fields of `ShuffleTest`) and
    "curves" (model, explainer, curve, share, probability; the random order is "baseline-random").
    `rules` gets the audit with all its tables and gives the findings particular to its kind.
    """
    manifest = {
        "kind": kind,
        "dataset": dataset,
        "synthetic": synthetic,
        "item": "row" if kind == "tabular" else "photo",
        "reference": reference,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "digests": {"data": data_digest, "models": dict(models)},
        "settings": dict(settings),
        "seeds": [seed],
        "versions": library_versions(),
        "explainers": dict(explainers),
        "metrics": {name: asdict(metric) for name, metric in metrics.items()},
    }
    found = dict(tables or {})
    audit = Audit(
        manifest, items.rename_axis("item"), scores, found, arrays or {}, attachments or {}
    )
    found["by_class"] = summaries.summarise(audit)
    found["summary"] = summaries.overall(found["by_class"])
    found["pairwise"] = summaries.paired_tests(audit, against_baselines=False)
    found["baselines"] = summaries.paired_tests(audit, against_baselines=True)
    if checks is not None and len(checks):
        found["checks"] = diagnosis.summarise_checks(audit, checks)
        found["diagnosis"] = diagnosis.diagnose(audit)
    return extended(audit, findings=[*shared_findings(audit), *rules(audit)])


def extended(
    audit: Audit,
    *,
    tables: Mapping[str, pd.DataFrame] | None = None,
    attachments: Mapping[str, bytes] | None = None,
    findings: Iterable[Finding] = (),
    settings: Mapping[str, Any] | None = None,
) -> Audit:
    """The audit with more in it. New findings lead those of their severity."""
    return replace(
        audit,
        manifest={**audit.manifest, "settings": {**audit.manifest["settings"], **(settings or {})}},
        tables={**audit.tables, **(tables or {})},
        attachments={**audit.attachments, **(attachments or {})},
        findings=by_severity([*findings, *audit.findings]),
    )
