"""One leaf in detail: the four panels, the top classes and the scores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from xaicore.audit.assemble import extended
from xaicore.audit.result import Audit, Finding
from xaicore.errors import InputError
from xaicore.progress import Progress, silent
from xaicore.vision import pictures
from xaicore.vision.baselines import BASELINES, baseline_maps
from xaicore.vision.dataset import LeafItem, LeafSet, load_leaf
from xaicore.vision.explainers import ImageExplainer, resolve, why_not
from xaicore.vision.heatmaps import framed_mask, heatmaps_of
from xaicore.vision.metrics import METRICS
from xaicore.vision.models import ImageModel, load_image_model
from xaicore.vision.overlap import DEFAULT_THRESHOLD, Threshold, parse_threshold
from xaicore.vision.photos import Heat, Pixels, png_bytes
from xaicore.vision.regions import Mask
from xaicore.vision.run import ModelSource, audit_images, default_model
from xaicore.vision.scoring import SCORED, Scored, mask_status, reference_iou, score_map
from xaicore.vision.selection import guided_groups, seen_groups

MASK_SEEN = "mask seen in training"


@dataclass(frozen=True)
class FramedLeaf:
    """A photo and its mask as one model sees them. `status` says whether IoU is defined."""

    item: LeafItem
    model: ImageModel
    frame: Pixels
    mask: Mask | None
    status: str
    seen: bool

    @classmethod
    def of(cls, leaves: LeafSet, item: LeafItem, model: ImageModel) -> "FramedLeaf":
        seen = item.group in seen_groups(leaves, [model])
        guided = item.group in guided_groups(leaves, [model])
        bare = cls(
            item, model, model.frame(leaves.photo(item)), None, MASK_SEEN if guided else "", seen
        )
        return bare.with_mask(leaves.mask(item), item.lesion_share)

    def with_mask(self, mask: Mask | None, lesion_share: float) -> "FramedLeaf":
        """The leaf with a mask of the photo's shape, such as one that the user has just drawn."""
        framed = framed_mask(self.model, mask)
        status = self.status if self.status == MASK_SEEN else mask_status(framed, lesion_share)
        return replace(self, mask=framed, status=status)

    def score(self, grid: Heat, threshold: Threshold) -> Scored:
        """Against the mask, or against an empty one where the mask may not be used."""
        if self.mask is None or self.status == MASK_SEEN:
            return score_map(grid, Mask(np.zeros(self.frame.shape[:2], bool)), threshold)
        return score_map(grid, self.mask, threshold)

    def baselines(self) -> dict[str, Heat]:
        """The same maps that an audit with the default seed gives this photo."""
        return (
            baseline_maps(self.mask, seed=0, identity=self.item.pixel_digest) if self.mask else {}
        )

    def verdict(self, scored: Scored) -> str:
        """Such as "IoU 0.308", or why there is none."""
        if self.status == SCORED:
            return f"IoU {scored.scores['iou']:.3f}"
        return f"{self.status.capitalize()}, {scored.scores['highlighted']:.0%} highlighted"

    def panels(
        self, scored: Scored, diagnosis: str, *, opacity: float = pictures.DEFAULT_OPACITY
    ) -> list[tuple[str, Pixels]]:
        """Photo, mask, heatmap overlay and thresholded heatmap, each with its caption."""
        mask = self.mask or Mask(np.zeros(self.frame.shape[:2], bool))
        hits = pictures.hit_map(self.frame, scored.heat > scored.level, mask.lesion)
        overlay = pictures.heat_overlay(self.frame, scored.heat, opacity=opacity)
        return [
            (diagnosis, self.frame),
            ("Mask" if self.mask else "No mask", pictures.mask_picture(mask)),
            ("Heatmap" if scored.heat.any() else "Empty heatmap: no evidence", overlay),
            (self.verdict(scored), hits),
        ]

    def own_ious(self, grids: Iterable[Heat], threshold: Threshold) -> dict[str, float]:
        """The IoU of the mask itself at each grid's resolution, such as "7 × 7"."""
        if self.mask is None or self.status != SCORED:
            return {}
        shapes = dict.fromkeys(grid.shape for grid in grids)
        return {f"{h} × {w}": reference_iou(self.mask.lesion, (h, w), threshold) for h, w in shapes}

    def score_table(self, maps: Mapping[str, Heat], threshold: Threshold) -> pd.DataFrame:
        """Every score of each named map and of each baseline."""
        rows = {name: self.score(grid, threshold).scores for name, grid in maps.items()}
        if self.mask and self.status == SCORED:
            for name, grid in self.baselines().items():
                rows[f"{BASELINES[name]} baseline"] = self.score(grid, threshold).scores
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("heatmap")
        return table[[name for name in METRICS if name in table]].reset_index()


def top_classes(model: ImageModel, probabilities: Sequence[float] | Heat) -> pd.DataFrame:
    """The three likeliest classes."""
    table = pd.DataFrame({"class": model.classes, "probability": np.asarray(probabilities, float)})
    return table.nlargest(3, "probability").reset_index(drop=True)


def diagnosis_of(top: pd.DataFrame) -> str:
    return f"{top['class'][0]} ({top['probability'][0]:.1%})"


def panel_sheet(panels: Sequence[tuple[str, Pixels]]) -> bytes:
    """Captioned panels in a row, as PNG."""
    return png_bytes(pictures.side_by_side([pictures.captioned(p, text) for text, p in panels]))


def audit_leaf(
    photo: str | Path,
    mask: str | Path | None = None,
    *,
    models: Sequence[ModelSource] = (),
    explainers: Sequence[str | ImageExplainer] = (),
    lesion: Iterable[str | int] = (),
    leaf: Iterable[str | int] = (),
    threshold: Threshold = DEFAULT_THRESHOLD,
    layer: str | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Audit:
    """Audit one photo, by default with Grad-CAM. Panels and heatmaps are in `attachments`."""
    leaves = load_leaf(photo, mask, lesion=lesion, leaf=leaf)
    loaded = [
        source if isinstance(source, ImageModel) else load_image_model(source, device=device)
        for source in models or [default_model(leaves)]
    ]
    if guided := [model.name for model in loaded if guided_groups(leaves, [model])]:
        raise InputError(
            f"{leaves.name}: {guided[0]} was trained on this photo's mask, so its score would mean "
            "nothing. Choose a held-out photo or another model."
        )
    chosen = [resolve(explainer) for explainer in explainers or ["gradcam"]]
    audit = audit_images(
        leaves,
        models=loaded,
        explainers=chosen,
        threshold=threshold,
        layer=layer,
        include_seen=True,
        checks=False,
        seed=seed,
        progress=progress,
    )
    attachments, tops, findings = {}, {}, []
    for model in loaded:
        framed = FramedLeaf.of(leaves, leaves.items[0], model)
        usable = [explainer for explainer in chosen if not why_not(model, explainer)]
        (found,) = heatmaps_of(model, [framed.frame], usable, layer=layer, seed=seed)
        top = tops[model.name] = top_classes(model, found.probabilities)
        verdicts = []
        for name, grid in found.maps.items():
            scored = framed.score(grid, parse_threshold(threshold))
            sheet = panel_sheet(framed.panels(scored, diagnosis_of(top)))
            attachments[f"panels-{model.name}-{name}.png"] = sheet
            attachments[f"heatmap-{model.name}-{name}.png"] = png_bytes(
                pictures.heat_levels(scored.heat)
            )
            verdicts.append(f" {audit.label(name)}: {framed.verdict(scored)}.")
        classes = ", ".join(f"{name} {share:.1%}" for name, share in top.itertuples(index=False))
        text = f"{model.name} says {classes}.{''.join(verdicts)}"
        findings.append(Finding("diagnosis", "note", text, table="top_classes"))
    table = pd.concat(tops, names=["model"]).reset_index(level=0)
    return extended(
        audit, tables={"top_classes": table}, attachments=attachments, findings=findings
    )
