"""Auditing a set of photos: where the models look, against the masks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from xaicore.audit.assemble import extended
from xaicore.audit.result import Audit
from xaicore.audit.storage import cached_audit
from xaicore.cache import digest
from xaicore.errors import InputError, NotApplicable
from xaicore.progress import Progress, part, silent
from xaicore.vision.cases import with_cases
from xaicore.vision.dataset import DEMO, LeafItem, LeafSet, load_leaves
from xaicore.vision.evaluation import fingerprint, image_audit, item_table
from xaicore.vision.explainers import ImageExplainer, resolve, why_not
from xaicore.vision.heatmaps import framed_mask, heatmaps_of
from xaicore.vision.metrics import CustomMetric, MetricFunction, custom_metrics
from xaicore.vision.models import DEMO_MODEL, SHIPPED, ImageModel, describe, load_image_model
from xaicore.vision.models.cards import ModelCard
from xaicore.vision.overlap import DEFAULT_THRESHOLD, Threshold, parse_threshold
from xaicore.vision.probes import probe
from xaicore.vision.scoring import SCORED, Scorecard, mask_status
from xaicore.vision.selection import class_index, reasons_to_leave_out, seen_groups

ModelSource = str | Path | ImageModel
DEFAULT_EXPLAINERS = ("gradcam", "gradcam-pp", "hirescam", "layercam")
_BATCH = 16


def default_model(leaves: LeafSet) -> str:
    return DEMO_MODEL if leaves.synthetic and leaves.name == DEMO else SHIPPED[0]


@dataclass(frozen=True)
class _Settings:
    explainers: tuple[ImageExplainer, ...]
    threshold: Threshold
    layer: str | None
    include_seen: bool
    most_photos: int | None
    checks: bool
    seed: int

    def recorded(self, leaves: LeafSet) -> dict[str, Any]:
        labels = {"lesion": list(leaves.choice.lesion), "leaf": list(leaves.choice.leaf)}
        return vars(self) | labels | {"explainers": [one.id for one in self.explainers]}


def audit_images(
    leaves: LeafSet | str | Path,
    *,
    models: Sequence[ModelSource] = (),
    explainers: Sequence[str | ImageExplainer] = (),
    threshold: Threshold = DEFAULT_THRESHOLD,
    layer: str | None = None,
    metrics: Mapping[str, MetricFunction | CustomMetric] | None = None,
    include_seen: bool = False,
    most_photos: int | None = None,
    checks: bool = True,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Audit:
    """Explain each photo's predicted class and score the heatmaps against the masks.

    The default model is the shipped `atldsd` head (`demo-cnn` for `demo-leaves`), and the default
    explainers are the four gradient CAMs, which share one pass. Photos that a model was trained on
    are left out unless `include_seen`; those whose masks it was trained on always are.
    `most_photos` audits a seeded sample. `checks` adds the hiding and faithfulness tests.
    """
    leaves = leaves if isinstance(leaves, LeafSet) else load_leaves(leaves)
    sources = list(models) or [default_model(leaves)]
    chosen = tuple(dict.fromkeys(map(resolve, explainers or DEFAULT_EXPLAINERS)))
    settings = _Settings(
        chosen, parse_threshold(threshold), layer, include_seen, most_photos, checks, seed
    )
    custom = custom_metrics(metrics or {})
    cards = [source if isinstance(source, ModelCard) else describe(source) for source in sources]
    if len({card.name for card in cards}) < len(cards):
        raise InputError("Two of the models have the same name. Rename one of them.")
    for card in cards:
        if card.synthetic and not leaves.synthetic:
            raise InputError(
                f"{card.name} was trained on synthetic leaves and can't diagnose {leaves.name}. "
                f"Choose another model, such as {SHIPPED[0]}."
            )

    def compute() -> Audit:
        progress(0, "Loading the model")
        loaded = [
            source if isinstance(source, ImageModel) else load_image_model(source, device=device)
            for source in sources
        ]
        return _audit(leaves, loaded, settings, custom, progress)

    if custom or any(explainer.function for explainer in chosen):
        return compute()  # a user's function has no digest to key the cache on
    described = [leaves.name, leaves.digest, [vars(problem) for problem in leaves.problems]]
    identities = [(card.name, card.digest) for card in cards]
    return cached_audit(digest(described, identities, settings.recorded(leaves)), compute)


def _audit(
    leaves: LeafSet,
    models: Sequence[ImageModel],
    settings: _Settings,
    custom: Mapping[str, CustomMetric],
    progress: Progress,
) -> Audit:
    reasons = reasons_to_leave_out(
        leaves,
        models,
        include_seen=settings.include_seen,
        most=settings.most_photos,
        seed=settings.seed,
    )
    items = [item for item in leaves.items if item.id not in reasons]
    explainers = {model.name: _applicable(model, settings.explainers) for model in models}
    scorecard = Scorecard(
        [item.id for item in items],
        [item.group for item in items],
        threshold=settings.threshold,
        seed=settings.seed,
        custom=custom,
    )
    end = 0.5 if settings.checks else 0.95
    photos = pd.DataFrame(
        _score(leaves, items, models, explainers, scorecard, settings, part(progress, 0, end))
    )
    tables = {"predictions": photos.drop(columns=["fingerprint", "status"])}
    if settings.checks:
        probing = part(progress, end, 0.95)
        tables |= probe(leaves, items, models, explainers, settings.layer, settings.seed, probing)

    progress(0.95, "Summarising")
    # Models may crop differently; a photo counts as scored if any of them kept its lesion.
    each = photos.sort_values("status", key=lambda status: status != SCORED, kind="stable")
    each = each.drop_duplicates("item").set_index("item").loc[[item.id for item in items]]
    seen = seen_groups(leaves, models)
    audit = image_audit(
        item_table(
            items,
            fingerprint=list(each["fingerprint"]),
            status=list(each["status"]),
            seen=[item.group in seen for item in items],
        ),
        scorecard,
        dataset=leaves.name,
        synthetic=leaves.synthetic,
        data_digest=leaves.digest,
        models={model.name: model.digest for model in models},
        explainers={explainer.id: explainer.label for explainer in settings.explainers},
        settings=settings.recorded(leaves),
        seed=settings.seed,
        problems=leaves.problems,
        left_out=[(i.id, i.label, reasons[i.id]) for i in leaves.items if i.id in reasons],
        checks=tables.pop("checks", None),
        tables=tables,
    )
    notices = {model.name: model.notice for model in models if model.notice}
    skipped = [reason for m in models for e in settings.explainers if (reason := why_not(m, e))]
    audit = extended(audit, settings={"model_notices": notices, "not_applicable": skipped})
    return with_cases(audit, leaves, models)


def _applicable(model: ImageModel, explainers: Sequence[ImageExplainer]) -> list[ImageExplainer]:
    if usable := [explainer for explainer in explainers if not why_not(model, explainer)]:
        return usable
    raise NotApplicable(f"{why_not(model, explainers[0])} Choose another explainer.")


def _score(
    leaves: LeafSet,
    items: Sequence[LeafItem],
    models: Sequence[ImageModel],
    explainers: Mapping[str, Sequence[ImageExplainer]],
    scorecard: Scorecard,
    settings: _Settings,
    progress: Progress,
) -> Iterator[dict[str, Any]]:
    """Fill the scorecard, and yield a row for each model and photo."""
    size = 1 if any(explainer.slow for explainer in settings.explainers) else _BATCH
    for start in range(0, len(items), size):
        progress(start / len(items), f"Explaining photos: {start:,} of {len(items):,}")
        batch = items[start : start + size]
        framed, prints = [], []
        for item in batch:  # only one photo is ever held at full size
            photo, mask = leaves.photo(item), leaves.mask(item)
            framed.append([(model.frame(photo), framed_mask(model, mask)) for model in models])
            prints.append(fingerprint(item.pixel_digest, mask))
        for model, views in zip(models, zip(*framed, strict=True), strict=True):
            frames, masks = zip(*views, strict=True)
            explained = heatmaps_of(
                model, frames, explainers[model.name], layer=settings.layer, seed=settings.seed
            )
            for n, (item, found) in enumerate(zip(batch, explained, strict=True)):
                scorecard.add(start + n, model.name, found.maps, masks[n], item.pixel_digest)
                predicted, truth = int(found.probabilities.argmax()), class_index(item.label, model)
                yield {
                    "item": item.id,
                    "model": model.name,
                    "prediction": model.classes[predicted],
                    "confidence": float(found.probabilities[predicted]),
                    "correct": np.nan if truth is None else float(truth == predicted),
                    "fingerprint": prints[n],
                    "status": mask_status(masks[n], item.lesion_share),
                }
