"""The result of an audit, for tables and images alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Pair = tuple[str, str]
"""A model and an explainer."""
Series = tuple[str, str, str]
"""Names one score of every item: (model, explainer, metric)."""
Severity = Literal["alarm", "note", "unknown", "good"]

SERIES_COLUMNS = ["model", "explainer", "metric"]
ALL_ITEMS = "all"
"""The stratum of every item. The others are "class:<label>"."""
GIVEN = "given"
"""The model and the explainer of explanations that were made elsewhere."""
SEVERITY_LABELS: dict[Severity, str] = {
    "alarm": "Problem",
    "note": "Note",
    "unknown": "Can't tell",
    "good": "Sound",
}


@dataclass(frozen=True)
class Metric:
    """How to read a score. `centre` is its headline summary; findings rest on `primary` ones."""

    label: str
    higher_is_better: bool
    centre: Literal["mean", "median"] = "mean"
    primary: bool = False
    description: str = ""

    @property
    def sign(self) -> int:
        """Multiplies a score so that more is better."""
        return 1 if self.higher_is_better else -1

    @property
    def direction(self) -> str:
        return "higher is better" if self.higher_is_better else "lower is better"


@dataclass(frozen=True)
class Finding:
    """One plain sentence with its figure and 95% interval (both also in `text`) and evidence.

    `table` names the audit's table behind it; `page` (a file stem in pages/) and `query` (its URL
    parameters) lead to it in the dashboard. `advice` says what to do about it.
    """

    rule: str
    severity: Severity
    text: str
    figure: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    table: str = ""
    page: str = ""
    query: Mapping[str, str] = field(default_factory=dict)
    advice: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Scores of models and explainers against a human reference, and what they mean.

    `items` is indexed by item id and has `label` (the true class, or missing), `group` (shared by
    duplicates) and `fingerprint` (of the item and its reference). `scores` has the columns item,
    model, explainer, metric and value; an undefined score has no row. `arrays` holds the
    attributions as "<model>/<explainer>", and `attachments` whole files such as a trained model.
    """

    manifest: Mapping[str, Any]
    items: pd.DataFrame
    scores: pd.DataFrame
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    attachments: Mapping[str, bytes] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()

    @property
    def summary(self) -> pd.DataFrame:
        """n, mean and median of each score, with the 95% interval of the metric's centre."""
        return self.tables["summary"]

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return {name: Metric(**fields) for name, fields in self.manifest["metrics"].items()}

    @property
    def main_metric(self) -> str:
        """The first primary metric, which single-figure views use."""
        return next(name for name, metric in self.metrics.items() if metric.primary)

    @cached_property
    def series(self) -> dict[Series, Floats]:
        """Each score as an array in the order of `items`, NaN where it is undefined."""
        return by_series(self.scores, self.items.index, SERIES_COLUMNS)

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        return pd.factorize(self.items["group"])[0]

    @cached_property
    def noise(self) -> dict[Pair, NDArray[np.int64]]:
        """For pairs whose items share sampling noise: which independent set each item is in."""
        pairs = ((model, name) for model in self.models for name in self.manifest["explainers"])
        keys = {pair: "/".join([*pair, "noise"]) for pair in pairs}
        return {pair: self.arrays[key] for pair, key in keys.items() if key in self.arrays}

    @cached_property
    def strata(self) -> dict[str, NDArray[np.bool_]]:
        """Which items belong to the whole and to each true class."""
        labels = self.items["label"]
        classes = {f"class:{name}": labels == name for name in sorted(labels.dropna().unique())}
        chosen = {name: member.to_numpy(bool, na_value=False) for name, member in classes.items()}
        return {ALL_ITEMS: np.ones(len(labels), dtype=bool)} | (chosen if len(chosen) > 1 else {})

    @property
    def models(self) -> list[str]:
        return list(self.manifest["digests"]["models"])

    @property
    def is_given(self) -> bool:
        """Whether the explanations were made elsewhere, so that there was no model to test."""
        return self.models == [GIVEN]

    def explainers(self, model: str, *, baselines: bool = False) -> list[str]:
        """The explainers that were scored for a model."""
        names = dict.fromkeys(name for owner, name, _ in self.series if owner == model)
        return [name for name in names if baselines or not is_baseline(name)]

    def label(self, explainer: str) -> str:
        return str(self.manifest["explainers"].get(explainer, explainer))

    def pair_label(self, model: str, explainer: str) -> str:
        alone = is_baseline(explainer) or len(self.models) == 1
        return self.label(explainer) if alone else f"{self.label(explainer)} on {model}"

    def __repr__(self) -> str:
        head = f"Audit of {self.manifest['dataset']}, {len(self.items):,} {self.manifest['item']}s"
        return "\n".join(
            [head, *(f"{SEVERITY_LABELS[f.severity]}: {f.text}" for f in self.findings)]
        )

    def _repr_html_(self) -> str:
        rows = [(SEVERITY_LABELS[finding.severity], finding.text) for finding in self.findings]
        with pd.option_context("display.max_colwidth", None):
            findings = pd.DataFrame(rows, columns=["", "Finding"]).to_html(index=False)
        return str(findings + self.summary.round(3).to_html(index=False))


def is_baseline(explainer: str) -> bool:
    return explainer.startswith("baseline-")


def stratum_label(stratum: str) -> str:
    return "All" if stratum == ALL_ITEMS else stratum.removeprefix("class:")


def long_scores(
    ids: Sequence[str], series: Mapping[Series, Floats], *, name: str = "metric"
) -> pd.DataFrame:
    """Arrays in the order of `ids` as a long frame, without their NaNs."""
    defined = [np.flatnonzero(~np.isnan(values)).astype(np.int32) for values in series.values()]
    sizes = [len(positions) for positions in defined]
    positions = np.concatenate([np.empty(0, np.int32), *defined])
    columns: dict[str, Any] = {
        "item": pd.Categorical.from_codes(positions, pd.Index(ids, dtype=str))
    }
    for place, column in enumerate(["model", "explainer", name]):
        columns[column] = pd.Categorical(
            pd.Index([key[place] for key in series], dtype=str)
        ).repeat(sizes)
    kept = (values[where] for values, where in zip(series.values(), defined, strict=True))
    return pd.DataFrame(columns | {"value": np.concatenate([np.empty(0), *kept])}, copy=False)


def by_series(long: pd.DataFrame, ids: pd.Index, keys: Iterable[str]) -> dict[Any, Floats]:
    """The inverse of `long_scores`."""
    items = pd.Categorical(long["item"])
    positions = ids.get_indexer(items.categories).astype(np.int32)[items.codes]
    if (positions < 0).any():
        raise ValueError("A score belongs to an item that the audit doesn't list")
    columns = [pd.Categorical(long[key]) for key in keys]
    sizes = [max(1, len(column.categories)) for column in columns]
    which, found = pd.factorize(np.ravel_multi_index([column.codes for column in columns], sizes))
    series = np.full((len(found), len(ids)), np.nan)
    series[which, positions] = long["value"].to_numpy(np.float64)
    names = (
        c.categories[at] for c, at in zip(columns, np.unravel_index(found, sizes), strict=True)
    )
    return dict(zip(zip(*names, strict=True), series, strict=True))


def select(table: pd.DataFrame, **equal_to: object) -> pd.DataFrame:
    """The rows of an analysis table whose named columns have the given values."""
    chosen = np.ones(len(table), dtype=bool)
    for column, value in equal_to.items():
        chosen &= (table[column] == value).to_numpy(bool, na_value=False)
    return table[chosen]
