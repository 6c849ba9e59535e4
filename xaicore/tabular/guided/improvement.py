"""Before and after: an unguided twin and a guided model, on ratings that neither has seen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from xaicore.audit.assemble import extended
from xaicore.audit.comparison import compare, with_accuracy
from xaicore.audit.result import Audit, Finding, Floats, Severity, select
from xaicore.audit.statistics import FEWEST_FOR_VERDICT, Estimate, estimate
from xaicore.audit.summaries import paired_gain, with_verdicts
from xaicore.errors import InputError
from xaicore.progress import Progress, part, silent
from xaicore.tabular.analyses import NEAR_ZERO
from xaicore.tabular.dataset import UNKNOWN_LABEL, TableData
from xaicore.tabular.distances import distances
from xaicore.tabular.explainers import explain
from xaicore.tabular.guided.crossfit import FOLDS, Fitted, cross_fit, rated_rows
from xaicore.tabular.guided.lesson import Lesson
from xaicore.tabular.loading import load_table_data
from xaicore.tabular.models import BUILT_IN, TableModel, model_bytes
from xaicore.tabular.run import audit_table

REMEDIES = {
    "both": "Both",
    "ratings": "Follow the ratings",
    "irrelevant": "Ignore irrelevant features",
}
WEIGHTS = {"mlp": (0.03, 0.3, 3.0, 30.0), "forest": (0.2, 0.4, 0.6, 0.8)}
# The first explainer chooses the weight; no part of training uses the others.
EXPLAINERS = {"mlp": ("ig", "ks-zero", "deepshap"), "forest": ("treeshap-int", "ks-zero", "lime")}
STEPS = 1000
FEWEST_RATED = 2 * FOLDS
ACCURACY = "Accuracy"
UNKNOWN: Severity = "unknown"


def improve_table(
    data: TableData | str | Path,
    *,
    model: str = "mlp",
    remedy: str = "both",
    irrelevant: Sequence[str] = (),
    weights: Sequence[float] = (),
    steps: int = STEPS,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Audit:
    """Train "<model>-guided" and its unguided twin "<model>", and audit both on held-out rows.

    `remedy` is "ratings" (a loss toward them for the mlp, monotonic directions for the forest),
    "irrelevant" (a penalty on those features, or dropping them) or "both". Without `irrelevant`,
    they are the features nearly always rated 0. Each fold chooses among the `weights` by itself.
    `steps` is the length of the mlp's training.

    The audit gains the tables "improvement", "changes" and "trade_off", and the guided model's
    file among its attachments.
    """
    table = data if isinstance(data, TableData) else load_table_data(data)
    lesson = _lesson(table, model, remedy, irrelevant, steps, seed, device)
    if any(not 0 < weight < (1 if model == "forest" else np.inf) for weight in weights):
        raise InputError("A weight must be above 0, and for the forest below 1.")
    # Dropping a column has no degrees.
    usual = WEIGHTS[model] if lesson.follow or model == "mlp" else (1.0,)
    judge = EXPLAINERS[model][0]
    fitted = cross_fit(model, lesson, sorted(set(weights)) or usual, judge, part(progress, 0, 0.8))
    audit = audit_table(
        table,
        models=[fitted.twin, fitted.guided],
        explainers=EXPLAINERS[model],
        seed=seed,
        device=device,
        progress=part(progress, 0.8, 1),
    )
    tables = {
        "improvement": _improvement(audit, table, fitted),
        "trade_off": _trade_off(lesson, fitted, judge),
    }
    if len(rated_rows(table)):
        tables["changes"] = compare(audit, audit, models={fitted.guided.name: model})
    recipe = {
        "remedy": remedy,
        "follows_ratings": lesson.follow,
        "irrelevant": [table.schema.names[column] for column in fitted.irrelevant],
        "weights": fitted.chosen,
        "steps": steps,
    }
    suffix, content = model_bytes(fitted.guided, table)
    return extended(
        audit,
        settings={"guidance": recipe},
        tables=tables,
        findings=[_finding(audit, tables)],
        attachments={fitted.guided.name + suffix: content},
    )


def _lesson(
    data: TableData,
    model: str,
    remedy: str,
    irrelevant: Sequence[str],
    steps: int,
    seed: int,
    device: str,
) -> Lesson:
    names, rated = data.schema.names, len(np.unique(data.groups[rated_rows(data)]))
    if model not in BUILT_IN:
        raise InputError(f"Only {' and '.join(BUILT_IN)} can be improved, not {model!r}.")
    if remedy not in REMEDIES:
        raise InputError(f"There is no remedy {remedy!r}. Choose {', '.join(REMEDIES)}.")
    if unknown := [name for name in irrelevant if name not in names]:
        raise InputError(f"{data.name} has no feature {unknown[0]!r}. Name one of its columns.")
    if set(irrelevant) == set(names) or (irrelevant and remedy == "ratings"):
        raise InputError(
            "Name only some features as irrelevant, with the remedy irrelevant or both."
        )
    if steps < 20:
        raise InputError(f"{steps} steps are too few to train on. Use at least 20.")
    if rated < FEWEST_RATED and not (remedy == "irrelevant" and irrelevant):
        raise InputError(
            f"{data.name} has {rated} distinct rated rows, and training on ratings needs "
            f"{FEWEST_RATED}. Rate more rows, or use the remedy irrelevant with named features."
        )
    monotonic = data.signed and len(data.classes) == 2
    if model == "forest" and remedy == "ratings" and not monotonic:
        raise InputError(
            "Monotonic directions need two classes and signed ratings. Improve the mlp instead, "
            "or use the remedy irrelevant."
        )
    ratings = np.full(data.x.shape, np.nan) if data.ratings is None else data.ratings
    follow = remedy != "irrelevant" and (model == "mlp" or monotonic)
    chosen = tuple(sorted({names.index(name) for name in irrelevant}))
    lesson = Lesson(
        replace(data, ratings=ratings), follow, remedy != "ratings", chosen, seed, device, steps
    )
    if not follow and not lesson.irrelevant:
        raise InputError(
            f"No feature of {data.name} is nearly always rated 0. Name the ones to ignore."
        )
    return lesson


def _wrong(model: TableModel, data: TableData) -> Floats:
    return np.where(data.y == UNKNOWN_LABEL, np.nan, model.predict(data.x).argmax(1) != data.y)


def _measures(
    audit: Audit, data: TableData, model: TableModel, irrelevant: Sequence[int]
) -> Iterator[tuple[str, int, Floats]]:
    """Each measure beside agreement, by row, with 1 if more of it is better and -1 if less."""
    wrong = _wrong(model, data)
    yield ACCURACY, 1, 1 - wrong
    for label, name in enumerate(data.classes):
        yield f"{name} rows missed", -1, np.where(data.y == label, wrong, np.nan)
    for column in irrelevant:
        for explainer in EXPLAINERS[audit.models[0]][:2]:
            small = np.abs(audit.arrays[f"{model.name}/{explainer}"][:, column]) < NEAR_ZERO
            yield f"{data.schema.names[column]} near zero, {audit.label(explainer)}", 1, small * 1.0


def _improvement(audit: Audit, data: TableData, fitted: Fitted) -> pd.DataFrame:
    rows: list[dict[str, object]] = []
    before, after = (
        _measures(audit, data, m, fitted.irrelevant) for m in (fitted.twin, fitted.guided)
    )
    for (measure, sign, old), (_, _, new) in zip(before, after, strict=True):
        if (known := ~np.isnan(old)).any():
            means = {"measure": measure, "before": old[known].mean(), "after": new[known].mean()}
            gains = sign * (new - old)[known]
            rows.append(means | {"rows": len(gains)} | paired_gain(gains, audit.groups[known]))
    return with_verdicts(rows, ["measure", "rows", "before", "after"], ["measure"])


def _trade_off(lesson: Lesson, fitted: Fitted, explainer: str) -> pd.DataFrame:
    """Held-out accuracy and agreement at each weight. The folds never saw this table."""
    data, rows = lesson.data, []
    rated = rated_rows(data)
    for weight, model in fitted.by_weight.items():
        found = explain(
            model, explainer, data.x[rated], data, seed=lesson.seed, device=lesson.device
        )
        apart = np.full(len(data.x), np.nan)
        if len(rated):
            apart[rated] = distances(found.values, lesson.ratings[rated], signed=data.signed)[
                "cosine"
            ]
        accuracy = estimate(1 - _wrong(model, data), data.groups)
        cosine = estimate(apart, data.groups, centre="median")
        rows.append(
            (weight, explainer, fitted.chosen.count(weight), *accuracy.figures, *cosine.figures)
        )
    figures = [name + end for name in ("accuracy", "cosine") for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=["weight", "explainer", "chosen_by_folds", *figures])


def _finding(audit: Audit, tables: dict[str, pd.DataFrame]) -> Finding:
    text, gain, severity = "No row is rated, so agreement can't be compared.", None, UNKNOWN
    if "changes" in tables:
        text, gain, severity = _agreement(audit, select(tables["changes"], metric="cosine"))
    for right in select(tables["improvement"], measure=ACCURACY).itertuples():
        text, severity = with_accuracy(text, severity, right, right.rows)
    figures = (gain or Estimate(np.nan, np.nan, np.nan, 0)).figures
    query = {"half": "tables"}
    return Finding("improvement", severity, text, *figures, "improvement", "improve", query)


def _agreement(audit: Audit, changes: pd.DataFrame) -> tuple[str, Estimate, Severity]:
    (twin, guided), (used, *unused) = audit.models, changes.itertuples()
    scored = ~np.isnan(audit.series[twin, used.explainer, "cosine"])
    gain = Estimate(used.gain, used.ci_low, used.ci_high, len(np.unique(audit.groups[scored])))
    others = (f"{audit.label(o.explainer)} from {o.before:.3f} to {o.after:.3f}" for o in unused)
    text = (
        f"On held-out ratings, the median cosine distance of {audit.label(used.explainer)} (lower "
        f"is better) goes from {used.before:.3f} ({twin}) to {used.after:.3f} ({guided}), a mean "
        f"improvement of {gain.text('+.3f')}. Explainers that training never used: "
        f"{', '.join(others)}."
    )
    if gain.n < FEWEST_FOR_VERDICT:
        return f"{text} The rated rows are too few for a verdict.", gain, UNKNOWN
    verdicts = set(changes["verdict"])
    if "better" in verdicts:
        return text, gain, "good" if verdicts == {"better"} else "note"
    return text, gain, "alarm" if "worse" in verdicts else UNKNOWN
