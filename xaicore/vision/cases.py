"""Pictures of an audit's worst photos, kept in it so that its report needs no data."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from xaicore.audit.assemble import extended
from xaicore.audit.result import Audit
from xaicore.vision.analyses import explainers_run, photo_table
from xaicore.vision.dataset import LeafSet
from xaicore.vision.heatmaps import framed_mask
from xaicore.vision.models import ImageModel
from xaicore.vision.photos import Heat, png_bytes
from xaicore.vision.pictures import heat_overlay, hit_map, outlined, side_by_side
from xaicore.vision.scoring import score_map

_CASES = 4  # a model


def stored_map(audit: Audit, model: str, explainer: str, item: str) -> Heat:
    return audit.arrays[f"{model}/{explainer}"][audit.items.index.get_loc(item)].astype(np.float32)


def with_cases(audit: Audit, leaves: LeafSet, models: Sequence[ImageModel]) -> Audit:
    """Add the table "cases" and its pictures: the largest lesions that each model misses most."""
    items = {item.id: item for item in leaves.items}
    rows: list[tuple[str, ...]] = []
    pictures = {}
    for model in models:
        explainer = explainers_run(audit, model.name)[0]
        table = photo_table(audit, model.name, explainer).dropna(subset="iou")
        worst = table.sort_values(["iou", "lesion_share"], ascending=[True, False]).head(_CASES)
        for row in worst.itertuples():
            item = items[row.Index]
            frame, mask = model.frame(leaves.photo(item)), framed_mask(model, leaves.mask(item))
            assert mask is not None
            grid = stored_map(audit, model.name, explainer, item.id)
            scored = score_map(grid, mask, audit.manifest["settings"]["threshold"])
            overlay = outlined(heat_overlay(frame, scored.heat), mask.lesion)
            hits = hit_map(frame, scored.heat > scored.level, mask.lesion)
            file = f"cases/{len(rows) + 1}.png"
            pictures[file] = png_bytes(side_by_side([frame, overlay, hits]))
            caption = (
                f"{item.id}: {model.name} says {row.prediction} ({row.confidence:.0%}); "
                f"{audit.label(explainer)} has an IoU of {row.iou:.3f}."
            )
            rows.append((item.id, model.name, explainer, file, caption))
    cases = pd.DataFrame(rows, columns=["item", "model", "explainer", "file", "caption"])
    return extended(audit, tables={"cases": cases}, attachments=pictures)
