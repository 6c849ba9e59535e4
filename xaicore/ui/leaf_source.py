"""Which photos and models the leaf pages show, and their audit, computed in the background."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import streamlit as st

from xaicore import sources
from xaicore.audit.result import Audit
from xaicore.cache import digest
from xaicore.errors import XaicoreError
from xaicore.progress import part
from xaicore.ui.jobs import Job, find_job, offer_download, start_job, watch
from xaicore.ui.leaf_store import MODELS, known_as
from xaicore.ui.saved_audits import PREFIX, saved_audit, saved_audits
from xaicore.ui.selection import choose, choose_many, recall
from xaicore.ui.widgets import plain
from xaicore.ui.workspace import OWN, stored
from xaicore.vision import models
from xaicore.vision.dataset import DEMO, LeafSet, load_leaves
from xaicore.vision.explainers import EXPLAINERS, estimate_seconds, why_not
from xaicore.vision.models import ImageModel, ModelCard
from xaicore.vision.run import DEFAULT_EXPLAINERS, audit_images, default_model
from xaicore.vision.selection import class_index

CHOICE_FILE = ".labels.json"
"""In a workspace set: the labels that mean lesion and leaf."""
THRESHOLD_RULES = {"otsu": "Otsu", "10%": "Top 10%", "area": "Mask area"}
THRESHOLD_HELP = (
    "Which pixels count as highlighted: those above a level of heat from 0 to 1, those above the"
    " level that best splits the heatmap in two (Otsu), the hottest tenth, or as many as the lesion"
    " has."
)
_SLOW_SAMPLE = 30


@dataclass(frozen=True)
class Shown:
    """An audit with its photos and its models' ids. A saved audit comes without them."""

    audit: Audit
    leaves: LeafSet | None
    model_ids: dict[str, str]


def _set_name(source: str) -> str:
    names = {"atldsd": "ATLDSD apple leaves", DEMO: "demo-leaves (synthetic)"}
    saved = f"{source.removeprefix(PREFIX)} (saved audit)" if source.startswith(PREFIX) else None
    return saved or names.get(source, source.removeprefix(OWN))


def _sets() -> list[str]:
    real = ["atldsd"] if sources.locate("atldsd") else []
    return [*real, DEMO, *(OWN + name for name in stored("images"))]


def set_for(card: ModelCard) -> str | None:
    """A set that the pages offer this model for: the chosen one if possible."""
    fitting = [source for source in _sets() if (source == DEMO) == card.synthetic]
    return next((source for source in (recall("leaves"), *fitting) if source in fitting), None)


def _choose_source(more: Sequence[str] = ()) -> str:
    options = [*_sets(), *more]
    real = "atldsd" in options
    default = options[0] if models.backbone_present() else DEMO
    with st.sidebar:
        source = choose("Photo set", options, "leaves", default=default, names=_set_name)
        if real and source == DEMO == default:
            st.caption("The real ATLDSD leaves are here too: choose them above.")
    if not real:
        with st.sidebar:
            offer_download(
                "Download ATLDSD (200 MB)",
                lambda progress: sources.fetch("atldsd", progress=progress),
            )
    return source


def backbone_ready(cards: Sequence[ModelCard]) -> bool:
    """Whether the models can run. If not, offers the download that they need."""
    if models.backbone_present() or not any(card.needs_backbone for card in cards):
        return True
    st.info(
        "This needs the backbone, a pretrained ResNet-50 that is downloaded once from Hugging"
        " Face.",
        icon=":material/cloud_download:",
    )
    offer_download("Download the backbone (102 MB)", models.fetch_backbone, primary=True)
    return False


def _load(source: str) -> LeafSet | None:
    if not source.startswith(OWN):
        return watch(
            start_job(f"leaves-{source}", lambda j: load_leaves(source, progress=j.progress))
        )
    folder = stored("images")[source.removeprefix(OWN)]
    choice = (
        json.loads((folder / CHOICE_FILE).read_bytes()) if (folder / CHOICE_FILE).exists() else {}
    )
    key = f"leaves-{source}-{folder.stat().st_mtime_ns}"
    return watch(start_job(key, lambda job: load_leaves(folder, **choice, progress=job.progress)))


def current_leaves() -> LeafSet | None:
    """The set chosen in the sidebar, or None while it is being read."""
    return _load(_choose_source())


def available_models(*, synthetic: bool) -> dict[str, ModelCard]:
    """Cards by the id that the URL holds. A model of synthetic leaves is offered only for those."""
    cards = {card.id: card for card in models.shipped_heads()}
    cards[models.DEMO_MODEL] = models.describe(models.DEMO_MODEL)
    for name, entry in stored(MODELS).items():
        try:
            with known_as(entry, name):
                cards[OWN + name] = models.describe(entry)
        except XaicoreError as error:
            st.sidebar.warning(plain(error))
    return {key: card for key, card in cards.items() if card.synthetic == synthetic}


def suggested_model(leaves: LeafSet, cards: dict[str, ModelCard]) -> str:
    """The first model that knows all of the set's classes, else the default one."""
    fitting = (
        key
        for key, card in cards.items()
        if all(class_index(label, card) is not None for label in leaves.classes)
    )
    return next(fitting, default_model(leaves))


def loaded(card: ModelCard) -> ImageModel | None:
    """The model, or None while it loads."""

    def work(job: Job[ImageModel]) -> ImageModel:
        job.progress(0.3, f"Loading {card.name}")
        with known_as(Path(card.id), card.name):
            return models.load_image_model(card.id)

    return watch(start_job(f"image-model-{card.id}-{card.digest}", work))


def explainer_name(explainer: str) -> str:
    return EXPLAINERS[explainer].label + (" (slow)" if EXPLAINERS[explainer].slow else "")


def duration(seconds: float) -> str:
    return f"about {seconds / 60:.0f} minutes" if seconds > 90 else f"about {max(seconds, 1):.0f} s"


def _audit_options(cards: dict[str, ModelCard], default: str) -> tuple[list[str], dict[str, Any]]:
    with st.sidebar:
        chosen = choose_many(
            "Image models",
            list(cards),
            "leaf_models",
            default=[default],
            names=lambda k: cards[k].name,
        )
        with st.expander("Image audit settings"):
            explainers = choose_many(
                "Explainers",
                list(EXPLAINERS),
                "leaf_explainers",
                default=DEFAULT_EXPLAINERS,
                names=explainer_name,
            )
            levels = [f"0.{tenth}" for tenth in range(1, 10)]
            threshold = choose(
                "Threshold",
                [*levels, *THRESHOLD_RULES],
                "audit_threshold",
                default="0.5",
                help=THRESHOLD_HELP,
                names=lambda rule: THRESHOLD_RULES.get(rule, rule),
            )
            scopes = {
                "unseen": "Not seen in training",
                "sample": f"{_SLOW_SAMPLE} of those",
                "all": "Training photos too",
            }
            scope = choose("Audited photos", list(scopes), "scope", names=scopes.__getitem__)
    return chosen or [default], {
        "explainers": explainers or list(DEFAULT_EXPLAINERS),
        "threshold": threshold,
        "include_seen": scope == "all",
        "most_photos": _SLOW_SAMPLE if scope == "sample" else None,
    }


def _slow_run_agreed(leaves: LeafSet, cards: Sequence[ModelCard], options: dict[str, Any]) -> bool:
    if not (slow := [name for name in options["explainers"] if EXPLAINERS[name].slow]):
        return True
    if (model := loaded(cards[0])) is None:
        return False
    unseen = [
        i
        for i in leaves.items
        if options["include_seen"] or i.pixel_digest not in model.seen_photos
    ]
    photos = min(len(unseen), options["most_photos"] or len(unseen))
    each = sum(estimate_seconds(model, name) for name in slow if not why_not(model, name))
    st.info(
        f"Slow explainers take {duration(each * photos * len(cards))} on {photos:,} photos. "
        "The sidebar's settings offer a sample instead. An interrupted run resumes.",
        icon=":material/schedule:",
    )
    return st.button("Run the slow explainers", type="primary")


def current_view() -> Shown | None:
    """The audit that the sidebar describes. The scores come first, and the checks follow."""
    source = _choose_source(saved_audits("images"))
    if source.startswith(PREFIX):
        return Shown(saved_audit(source), None, {})
    if (leaves := _load(source)) is None:
        return None
    cards = available_models(synthetic=leaves.synthetic)
    keys, options = _audit_options(cards, suggested_model(leaves, cards))
    chosen = [cards[key] for key in keys]
    key = digest(
        "image-audit", leaves.name, leaves.digest, [(c.id, c.digest) for c in chosen], options
    )
    if not find_job(key) and not (
        backbone_ready(chosen) and _slow_run_agreed(leaves, chosen, options)
    ):
        return None

    def work(job: Job[Audit]) -> Audit:
        shared: dict[str, Any] = options | {"models": [card.id for card in chosen]}
        job.publish(
            audit_images(leaves, checks=False, progress=part(job.progress, 0, 0.4), **shared)
        )
        return audit_images(leaves, progress=part(job.progress, 0.4, 1), **shared)

    audit = watch(start_job(key, work))
    return Shown(audit, leaves, {cards[key].name: key for key in keys}) if audit else None


def current_audit() -> Audit | None:
    shown = current_view()
    return shown.audit if shown else None
