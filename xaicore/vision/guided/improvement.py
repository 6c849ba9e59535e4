"""Before and after: a plain head and a mask-guided one, on photos that neither has seen."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from xaicore.audit.assemble import extended
from xaicore.audit.comparison import compare, with_accuracy
from xaicore.audit.result import Audit, Finding, Floats, Severity, select
from xaicore.audit.statistics import FEWEST_FOR_VERDICT, Estimate
from xaicore.audit.summaries import paired_gain, with_verdicts
from xaicore.progress import Progress, part, silent
from xaicore.vision.analyses import predictions_of, series_of
from xaicore.vision.dataset import LeafSet, load_leaves
from xaicore.vision.models import HEAD_SUFFIX
from xaicore.vision.models.cards import GUIDED, model_name
from xaicore.vision.overlap import DEFAULT_THRESHOLD, Threshold, parse_threshold
from xaicore.vision.run import ModelSource, audit_images

EXPLAINERS = ("gradcam", "hirescam")
IOU, ACCURACY = "IoU", "Accuracy"
_EVIDENCE: dict[str, Any] = {"table": "improvement", "page": "improve", "query": {"half": "leaves"}}


def improve_images(
    leaves: LeafSet | str | Path,
    *,
    swap_backgrounds: bool = True,
    steps: int | None = None,
    threshold: Threshold = DEFAULT_THRESHOLD,
    name: str | None = None,
    seed: int = 0,
    device: str = "auto",
    download: bool = False,
    progress: Progress = silent,
) -> Audit:
    """Train a plain and a mask-guided head on the same photos, and audit both on the held-out ones.

    The models are `name` (by default the set's) and "<name>-guided", and their files are the
    attachments "<model>.safetensors". The rest is as `compare_heads` and `train_guided_head` say.
    """
    from xaicore.vision.guided.training import train_guided_head
    from xaicore.vision.models.heads import load_head
    from xaicore.vision.training import train_head

    threshold = parse_threshold(threshold)
    leaves = leaves if isinstance(leaves, LeafSet) else load_leaves(leaves)
    name = model_name(name or leaves.name)
    guided = train_guided_head(
        leaves,
        swap_backgrounds=swap_backgrounds,
        steps=steps,
        seed=seed,
        device=device,
        download=download,
        progress=part(progress, 0, 0.65),
    )
    plain = train_head(leaves, device=device, progress=part(progress, 0.65, 0.75))
    files = {name: plain, name + GUIDED: guided}
    before, after = (load_head(content, name=key, device=device) for key, content in files.items())
    audit = compare_heads(
        leaves, before, after, threshold=threshold, seed=seed, progress=part(progress, 0.75, 1)
    )
    return extended(
        audit,
        attachments={key + HEAD_SUFFIX: content for key, content in files.items()},
        settings={"swap_backgrounds": swap_backgrounds, "training": after.provenance},
    )


def compare_heads(
    leaves: LeafSet,
    before: ModelSource,
    after: ModelSource,
    *,
    threshold: Threshold = DEFAULT_THRESHOLD,
    seed: int = 0,
    progress: Progress = silent,
) -> Audit:
    """Audit two models together, with paired differences in which a positive gain is better.

    The table "improvement" has the headline measures, and "changes" every score.
    """
    audit = audit_images(
        leaves,
        models=[before, after],
        explainers=EXPLAINERS,
        threshold=threshold,
        seed=seed,
        progress=progress,
    )
    rows: list[dict[str, object]] = []
    for (measure, sign, old), (_, _, new) in zip(
        *(_measures(audit, model) for model in audit.models), strict=True
    ):
        if (both := ~np.isnan(new - old)).any():
            means = {"measure": measure, "before": old[both].mean(), "after": new[both].mean()}
            gains = sign * (new - old)[both]
            rows.append(means | {"photos": len(gains)} | paired_gain(gains, audit.groups[both]))
    table = with_verdicts(rows, ["measure", "photos", "before", "after"], ["measure"])
    changes = compare(audit, audit, models={audit.models[1]: audit.models[0]})
    return extended(
        audit,
        tables={"improvement": table, "changes": changes},
        findings=[_finding(table, audit.models)],
    )


def _measures(audit: Audit, model: str) -> Iterator[tuple[str, int, Floats]]:
    """Each headline measure of each photo, with 1 if more of it is better and -1 if less."""
    for metric in ("iou", "pointing", "heat-background"):
        definition = audit.metrics[metric]
        yield definition.label, definition.sign, series_of(audit, model, EXPLAINERS[0], metric)
    yield ACCURACY, 1, predictions_of(audit, model)["correct"].to_numpy(float)
    if "hiding_trials" not in audit.tables:
        return
    trials = select(audit.tables["hiding_trials"], model=model)

    def under(condition: str, column: str) -> Floats:
        values = select(trials, condition=condition).set_index("item")[column].astype(float)
        return np.asarray(values.reindex(audit.items.index))

    lost = under("none", "correct") - under("background", "correct")
    yield "Accuracy lost: no background", -1, lost
    yield "Changed by hiding lesions", 1, under("lesions", "changed")
    yield "Changed by hiding elsewhere", -1, under("lesions-control", "changed")


def _finding(table: pd.DataFrame, models: Sequence[str]) -> Finding:
    rows = {row.measure: row for row in table.itertuples()}
    if IOU not in rows:
        text = "No held-out photo has a lesion in its mask, so agreement can't be compared."
        return Finding("improvement", "unknown", text, **_EVIDENCE)
    iou = rows[IOU]
    gain = Estimate(iou.gain, iou.ci_low, iou.ci_high, iou.photos)
    text = (
        f"On {iou.photos:,} held-out leaves with lesions, mean IoU goes from {iou.before:.3f} "
        f"({models[0]}) to {iou.after:.3f} ({models[1]}), a change of {gain.text('+.3f')}."
    )
    severities: dict[str, Severity] = {"better": "good", "worse": "alarm"}
    severity = severities.get(iou.verdict, "unknown")
    if iou.photos < FEWEST_FOR_VERDICT:
        severity, text = "unknown", f"{text} That is too few for a verdict."
    if right := rows.get(ACCURACY):
        text, severity = with_accuracy(text, severity, right, right.photos)
    return Finding("improvement", severity, text, *gain.figures, **_EVIDENCE)
