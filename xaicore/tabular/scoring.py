"""From attributions and ratings to an Audit, and back from a stored Audit to its arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from xaicore.audit.assemble import assemble
from xaicore.audit.result import Audit, Pair, long_scores
from xaicore.errors import InputError
from xaicore.tabular import analyses
from xaicore.tabular.analyses import Attributions, Noise, Reference
from xaicore.tabular.baselines import BASELINES, baseline_explanations
from xaicore.tabular.dataset import Matrix, Schema, row_keys
from xaicore.tabular.distances import METRICS, TableMetric, distances_of_many
from xaicore.tabular.findings import IRRELEVANT_SHARE, table_findings


def _metrics(extra: Iterable[TableMetric], signed: bool) -> dict[str, TableMetric]:
    chosen = {name: metric for name, metric in METRICS.items() if signed or not metric.needs_signs}
    for metric in extra:
        if metric.metric.label in METRICS | chosen:
            raise InputError(
                f"The metric name {metric.metric.label!r} is taken. Give another with name=."
            )
        chosen[metric.metric.label] = metric
    return chosen


def _rating_tables(
    attributions: Attributions, reference: Reference, noise: Noise, seed: int
) -> dict[str, pd.DataFrame]:
    zero = analyses.rated_zero(reference)
    suspects = zero["feature"][(zero["share"] >= IRRELEVANT_SHARE) | (zero.index == 0)]
    columns = {name: reference.features.index(name) for name in suspects}
    tables = {
        "rated_zero": zero,
        "correlations": analyses.correlations(attributions, reference, noise),
        "near_zero": analyses.near_zero(attributions, columns, reference.groups, noise),
    }
    if attributions:
        tables["specificity"] = analyses.specificity(attributions, reference, seed=seed)
    if reference.raters is not None:
        tables["raters"] = analyses.rater_agreement(reference.raters, reference)
    return tables


def scored_audit(
    attributions: Attributions,
    reference: Reference,
    items: pd.DataFrame,
    *,
    rows: Matrix | None = None,
    noise: Noise | None = None,
    metrics: Iterable[TableMetric] = (),
    tables: Mapping[str, pd.DataFrame] | None = None,
    explainers: Mapping[str, str],
    settings: Mapping[str, Any],
    seed: int,
    **provenance: Any,
) -> Audit:
    """Score attributions and the baselines, and analyse them. `provenance` goes to `assemble`."""
    chosen = _metrics(metrics, reference.signed)
    found = {"explainer_agreement": analyses.explainer_agreement(attributions, reference.groups)}
    series = {}
    is_rated = not np.isnan(reference.ratings).all()
    if is_rated:
        baselines = baseline_explanations(reference.ratings, reference.groups, seed=seed)
        everything = [*attributions.values(), *baselines.values()]
        scores = distances_of_many(
            everything, reference.ratings, signed=reference.signed, metrics=chosen
        )
        by_pair = dict(zip(attributions, scores, strict=False))
        for model in dict.fromkeys(model for model, _ in attributions):
            by_pair |= {
                (model, name): s
                for name, s in zip(baselines, scores[len(attributions) :], strict=True)
            }
        series = {
            (*pair, name): values for pair, s in by_pair.items() for name, values in s.items()
        }
        found |= _rating_tables(attributions, reference, noise or {}, seed)
    content = reference.ratings if is_rated or rows is None else rows
    fingerprints = row_keys(content[:, np.argsort(reference.features)]).view(np.int64)
    arrays: dict[str, Any] = {"/".join(pair): values for pair, values in attributions.items()}
    arrays |= {"/".join([*pair, "noise"]): sets for pair, sets in (noise or {}).items()}
    return assemble(
        items.assign(group=reference.groups, fingerprint=fingerprints),
        long_scores(items.index, series),
        kind="tabular",
        explainers={**explainers, **BASELINES},
        metrics={name: metric.metric for name, metric in chosen.items()},
        settings={**settings, "features": reference.features, "signed": reference.signed},
        seed=seed,
        reference=reference.name,
        tables={**found, **(tables or {})},
        arrays=arrays | {"ratings": reference.ratings} | ({} if rows is None else {"rows": rows}),
        rules=table_findings,
        **provenance,
    )


def attributions_of(audit: Audit) -> dict[Pair, Matrix]:
    """A tabular audit's attributions, by (model, explainer)."""
    pairs = ((model, name) for model in audit.models for name in audit.manifest["explainers"])
    return {pair: audit.arrays["/".join(pair)] for pair in pairs if "/".join(pair) in audit.arrays}


def schema_of(audit: Audit) -> Schema:
    settings = audit.manifest["settings"]
    categories = {name: tuple(levels) for name, levels in settings.get("categories", {}).items()}
    return Schema(tuple(settings["features"]), categories)
