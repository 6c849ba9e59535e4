"""What is in a table, and how well a model predicts it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from xaicore.audit.result import Audit, select
from xaicore.audit.statistics import estimate
from xaicore.tabular.dataset import UNKNOWN_LABEL, Indices, Matrix, TableData, row_keys

AUDITED, UNSEEN, TEST = "audited rows", "audited rows not in training", "test split"
_BINS = 20


def seen_in_training(data: TableData) -> np.ndarray:
    return np.isin(row_keys(data.x), row_keys(data.train_x))


def row_counts(data: TableData) -> pd.DataFrame:
    """Rows, distinct rows and rows shared with the other part, for training and audited rows."""
    train, audited = row_keys(data.train_x), row_keys(data.x)
    rows = [
        (
            name,
            len(keys),
            len(np.unique(keys)),
            int(np.isin(keys, other).sum()),
            int(np.isnan(x).sum()),
        )
        for name, keys, other, x in (
            ("training rows", train, audited, data.train_x),
            (AUDITED, audited, train, data.x),
        )
    ]
    return pd.DataFrame(
        rows, columns=["part", "rows", "distinct", "also_in_other_part", "missing_values"]
    )


def feature_distributions(data: TableData) -> pd.DataFrame:
    """The share of training and of audited rows at each value, or in each range, of a feature."""
    rows = []
    for column, feature in enumerate(data.schema.names):
        parts = {"training rows": data.train_x[:, column], AUDITED: data.x[:, column]}
        pooled = np.concatenate(list(parts.values()))
        pooled = pooled[~np.isnan(pooled)]
        edges = np.unique(pooled)
        if feature in data.schema.categories:
            kind, names = "category", [data.schema.categories[feature][int(code)] for code in edges]
        elif len(edges) <= _BINS:
            kind, names = (
                "binary" if set(edges) <= {0, 1} else "numeric",
                [f"{edge:g}" for edge in edges],
            )
        else:  # the last bin is open, so that an outlier doesn't squeeze the rest into one
            edges = np.unique(np.linspace(edges[0], np.quantile(pooled, 0.99), _BINS))
            kind, names = "numeric", [f"≥ {edge:.4g}" for edge in edges]
        for part, values in parts.items():
            bins = np.searchsorted(edges, values[~np.isnan(values)], side="right") - 1
            shares = [
                *np.bincount(bins, minlength=len(edges)) / len(values),
                np.isnan(values).mean(),
            ]
            has_gaps = len(pooled) < len(data.x) + len(data.train_x)
            labelled = zip([*names, "missing"] if has_gaps else names, shares, strict=False)
            rows += [(feature, kind, part, name, share) for name, share in labelled]
    return pd.DataFrame(rows, columns=["feature", "kind", "part", "value", "share"])


def _auc(labels: Indices, probabilities: Matrix) -> float:
    """The mean one-against-rest area under the ROC curve, over the classes present."""
    from sklearn.metrics import roc_auc_score

    present = np.unique(labels)
    if len(present) < 2:
        return np.nan
    return float(np.mean([roc_auc_score(labels == k, probabilities[:, k]) for k in present]))


def quality(
    model: str, data: TableData, probabilities: Matrix, test_probabilities: Matrix | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Accuracy and AUC on each labelled part, and the confusion counts."""

    def parts() -> Iterator[tuple[str, Indices, Matrix, Indices | None]]:
        known = data.y != UNKNOWN_LABEL
        unseen = known & ~seen_in_training(data)
        for name, chosen in ((AUDITED, known), (UNSEEN, unseen)):
            if chosen.any() and (name == AUDITED or unseen.sum() < known.sum()):
                yield name, data.y[chosen], probabilities[chosen], data.groups[chosen]
        if data.test_y is not None and test_probabilities is not None:
            yield TEST, data.test_y, test_probabilities, None

    scores, confusion = [], []
    for part, labels, answers, groups in parts():
        predicted = answers.argmax(axis=1)
        accuracy = estimate(predicted == labels, groups)
        scores.append((model, part, len(labels), *accuracy.figures, _auc(labels, answers)))
        confusion += [
            (model, part, true, guess, int(np.sum((labels == i) & (predicted == j))))
            for i, true in enumerate(data.classes)
            for j, guess in enumerate(data.classes)
        ]
    return (
        pd.DataFrame(
            scores, columns=["model", "part", "n", "accuracy", "ci_low", "ci_high", "auc"]
        ),
        pd.DataFrame(confusion, columns=["model", "part", "true", "predicted", "rows"]),
    )


def _mistakes(confusion: pd.DataFrame) -> str:
    """For two classes: how often the rarer one is missed, and how often it is a false alarm."""
    totals = confusion.groupby("true")["rows"].sum()
    if len(totals) != 2:
        return ""
    rare = totals.idxmin()
    wrong = confusion[confusion["true"] != confusion["predicted"]].set_index("true")["rows"]
    return (
        f", missing {wrong[rare]:,} of {totals[rare]:,} {rare} rows with {wrong.drop(rare).sum():,}"
        " false alarms"
    )


def summary_sentence(audit: Audit) -> str:
    rated = np.count_nonzero(~np.isnan(audit.arrays["ratings"]).all(axis=1))
    features = audit.arrays["ratings"].shape[1]
    sentences = [
        f"{len(audit.items):,} rows of {features} features are audited, {rated:,} of them rated."
    ]
    for row in (
        select(audit.tables["quality"], part=AUDITED).itertuples()
        if "quality" in audit.tables
        else ()
    ):
        mistakes = _mistakes(select(audit.tables["confusion"], model=row.model, part=AUDITED))
        sentences.append(f"{row.model} gets {row.accuracy:.1%} right{mistakes}.")
    return " ".join(sentences)
