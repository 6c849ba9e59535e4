"""Completes an image audit from its scores, whether the heatmaps came from a model or files."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd

from xaicore.audit.assemble import assemble, extended
from xaicore.audit.result import Audit
from xaicore.cache import digest
from xaicore.vision import analyses
from xaicore.vision.baselines import BASELINES
from xaicore.vision.dataset import LeafItem
from xaicore.vision.findings import image_findings
from xaicore.vision.pairing import Problem
from xaicore.vision.regions import Mask
from xaicore.vision.scoring import Scorecard


def fingerprint(identity: str, mask: Mask | None) -> str:
    """Equal only for the same photo with the same lesions, which is what two audits can pair."""
    return digest(identity, mask and np.packbits(mask.lesion))[:16]


def item_table(items: Sequence[LeafItem], **columns: Sequence[Any]) -> pd.DataFrame:
    """An audit's `items`. `columns` adds each photo's `fingerprint`, `status` and `seen`."""
    index = pd.Index([item.id for item in items], name="item")
    names = ("label", "group", "stage", "lesion_share")
    table = pd.DataFrame({name: [getattr(item, name) for item in items] for name in names}, index)
    return table.assign(**columns).astype({"label": "str", "stage": "str"})


def image_audit(
    items: pd.DataFrame,
    scorecard: Scorecard,
    *,
    dataset: str,
    synthetic: bool,
    data_digest: str,
    models: Mapping[str, str],
    explainers: Mapping[str, str],
    settings: Mapping[str, Any],
    seed: int,
    problems: Sequence[Problem],
    left_out: Sequence[tuple[str, str | None, str]] = (),
    tables: Mapping[str, pd.DataFrame] | None = None,
    checks: pd.DataFrame | None = None,
) -> Audit:
    """Add the analyses and findings. `left_out` holds (item, label, reason)."""
    listings = {
        "problems": pd.DataFrame(map(astuple, problems), columns=["file", "kind", "detail"]),
        "left_out": pd.DataFrame(left_out, columns=["item", "label", "reason"]),
    }
    audit = assemble(
        items,
        scorecard.scores(),
        kind="images",
        dataset=dataset,
        synthetic=synthetic,
        data_digest=data_digest,
        models=models,
        explainers={**explainers, **BASELINES},
        metrics=scorecard.metrics(),
        settings=settings,
        seed=seed,
        reference="synthetic masks" if synthetic else "lesion masks",
        checks=checks,
        tables={**scorecard.tables(), **listings, **(tables or {})},
        arrays=scorecard.arrays,
    )
    more = {
        "photos": analyses.all_photos(audit),
        "breakdown": analyses.breakdown(audit),
        "heat": analyses.heat_shares(audit),
    }
    if "predictions" in audit.tables:
        more["accuracy"] = analyses.accuracy(audit)
    if "hiding_trials" in audit.tables:
        more["hiding"] = analyses.hiding_summary(audit)
    audit = extended(audit, tables=more)
    return extended(audit, findings=image_findings(audit))
