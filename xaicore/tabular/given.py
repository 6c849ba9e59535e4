"""Scores attributions that were made elsewhere. No model is needed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from xaicore.audit.result import GIVEN, Audit
from xaicore.cache import digest
from xaicore.cells import as_words, name_key, place, quoted, require_numbers
from xaicore.errors import InputError
from xaicore.tables import ROW_NUMBER
from xaicore.tabular.analyses import Reference
from xaicore.tabular.dataset import row_keys
from xaicore.tabular.distances import TableMetric
from xaicore.tabular.matching import Layout, Sheet, numbered, rating_scale, remarks_note
from xaicore.tabular.scoring import scored_audit


def _from_shap(explanation: Any, positive: str | int | None) -> Sheet:
    values = np.asarray(explanation.values)
    if values.ndim == 3:
        names = [] if explanation.output_names is None else list(map(str, explanation.output_names))
        outputs = names or [str(number) for number in range(values.shape[2])]
        at = outputs.index(str(positive)) if str(positive) in outputs else positive
        if not isinstance(at, int) or not 0 <= at < len(outputs):
            raise InputError(
                f"The shap.Explanation explains {len(outputs)} classes. Say which one positive "
                f"ratings speak for: `positive` is one of {quoted(outputs)}."
            )
        values = values[..., at]
    names = list(explanation.feature_names or ())
    unnamed = not names or names == [f"Feature {number}" for number in range(len(names))]
    table = np.atleast_2d(values)
    return Sheet.of(
        table if unnamed else pd.DataFrame(table, columns=names), "the shap.Explanation"
    )


def _borrow_layout(given: Sheet, rated: Sheet, id: str | None, others: Sequence[str]) -> Sheet:
    """Attributions that can't carry names or ids take those of the ratings, in order."""
    skipped = {name_key(name) for name in (*others, rated.id_column(id))}
    features = [name for name in rated.frame.columns if name_key(name) not in skipped]
    wanted = (len(rated.frame), len(features) if given.positional else given.frame.shape[1])
    if given.frame.shape != wanted:
        raise InputError(
            f"{given.name} has the shape {given.frame.shape}, and {rated.name} {wanted}. "
            "Without ids or names to match by, the two must be equal."
        )
    frame = given.frame.set_axis(features, axis=1) if given.positional else given.frame
    if column := rated.id_column(id):
        frame = frame.assign(**{column: rated.frame[column].to_numpy()})
    return replace(given, frame=frame)


def score_attributions(
    attributions: Any,
    ratings: Any,
    *,
    id: str | None = None,
    label: str | None = None,
    signed: bool | None = None,
    rater: str | None = None,
    ignore: Sequence[str] = (),
    positive: str | int | None = None,
    metrics: Sequence[TableMetric] = (),
    seed: int = 0,
) -> Audit:
    """Score attributions (a file, DataFrame, array or shap.Explanation) against ratings.

    `ratings`, `id`, `signed`, `rater` and `ignore` are as in `table_data`. `label` names a column
    of true classes in either table. `positive` picks the output of a multi-class shap.Explanation.

    >>> values = np.array([[0.4, -0.1, 0.0], [0.2, 0.3, -0.5]])
    >>> audit = score_attributions(values, 2 * values)
    >>> float(audit.series["given", "given", "footrule"].max())
    0.0
    """
    from_shap = hasattr(attributions, "base_values") and not isinstance(attributions, pd.DataFrame)
    given = (
        _from_shap(attributions, positive) if from_shap else Sheet.of(attributions, "attributions")
    )
    sources = ratings if isinstance(ratings, list | tuple) else [ratings]
    rated = [own for source in sources for own in Sheet.of(source, "ratings").by_rater(rater)]
    others, notes = [*ignore, ROW_NUMBER, *([label] if label else [])], []
    if from_shap or given.positional:
        given = _borrow_layout(given, rated[0], id, others)
        if rated[0].id_column(id):
            notes.append(
                f"{given.name} has no ids, so its rows were matched to {rated[0].name} by their"
                " order."
            )
    elif id:
        given.column(id, "the id")
    skipped = {name_key(name) for name in (*others, given.id_column(id))}
    if remarks := [name for name in given.remarks(id, skipped) if not rated[0].find(name)]:
        skipped |= set(map(name_key, remarks))
        notes.append(remarks_note(given, remarks))
    features = [name for name in given.frame.columns if name_key(name) not in skipped]
    ids = given.ids(id)
    ids = numbered(len(given.frame)) if ids is None else ids
    layout = Layout(given.name, features, ids, id, given.id_column(id), others)
    mean, raters = layout.rated_by(rated)
    if np.isnan(mean).all():
        raise InputError(f"{rated[0].name} holds no ratings. Fill in at least one row.")
    signed, scale_notes = rating_scale(mean if raters is None else raters, signed, rated[0].name)
    values = np.empty(mean.shape)
    for at, name in enumerate(features):
        values[:, at] = column = require_numbers(given.frame[name], given.name)
        if column.isna().any():
            raise InputError(
                f"{given.name}, column {name!r}, {place(column, column.isna().idxmax())} is blank. "
                "Every feature needs an attribution; write 0 for none."
            )
    labels = pd.Series(np.nan, ids, dtype=str)
    if label:
        owner = given if given.find(label) else rated[0]
        labels.iloc[layout.positions(owner)] = as_words(owner.column(label, "the label")).to_numpy()
    # Without the rows' values, equal attributions are the only sign of duplicates; but a constant
    # explainer gives those too, so the ratings must be equal as well.
    groups = pd.factorize(row_keys(values) ^ (row_keys(mean) >> np.uint64(1)))[0]
    return scored_audit(
        {(GIVEN, GIVEN): values},
        Reference(tuple(features), mean, groups, signed, raters),
        pd.DataFrame({"label": labels}),
        metrics=metrics,
        dataset=rated[0].name,
        synthetic=False,
        data_digest=digest(features, mean),
        models={GIVEN: digest(values)},
        explainers={GIVEN: "Given"},
        settings={
            "attributions": given.name,
            "notes": [*notes, *scale_notes, *layout.notes(rated)],
        },
        seed=seed,
    )
