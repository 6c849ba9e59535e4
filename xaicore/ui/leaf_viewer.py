"""The Leaf viewer: where a model looks on one photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import streamlit as st

from xaicore.cache import digest
from xaicore.charts.leaves import leaf_curves
from xaicore.progress import silent
from xaicore.spreadsheets import csv_bytes
from xaicore.ui import leaf_drawing, leaf_source
from xaicore.ui.jobs import Job, find_job, start_job, watch
from xaicore.ui.leaf_input import pick_photo, remembered, uploaded_leaf
from xaicore.ui.leaf_widgets import show_legend, show_own_ious, show_pictures, show_scores
from xaicore.ui.selection import choose, choose_many, slide
from xaicore.ui.widgets import answer, plain, show_chart, synthetic_notice
from xaicore.vision import pictures
from xaicore.vision.baselines import BASELINES
from xaicore.vision.dataset import LeafItem, LeafSet
from xaicore.vision.explainers import EXPLAINERS, estimate_seconds, why_not
from xaicore.vision.heatmaps import Heatmaps, heatmaps_of
from xaicore.vision.models import ImageModel, ModelCard
from xaicore.vision.models.cards import GUIDED
from xaicore.vision.overlap import DEFAULT_THRESHOLD, Threshold
from xaicore.vision.photos import Heat, Pixels, png_bytes
from xaicore.vision.regions import Mask, resize_region
from xaicore.vision.scoring import SCORED, Scored
from xaicore.vision.single import MASK_SEEN, FramedLeaf, diagnosis_of, panel_sheet, top_classes

_PREDICTED = "predicted"
_MOST_CLASSES_NAMED = 12


@dataclass(frozen=True)
class _Controls:
    explainers: list[str]
    target: str | None
    layer: str
    threshold: Threshold
    opacity: float


@dataclass(frozen=True)
class _Entry:
    """One heatmap among those shown side by side."""

    explainer: str
    label: str
    leaf: FramedLeaf
    grid: Heat
    remark: str = ""


def render() -> None:
    top = st.container()
    photo_column, mask_column, model_column = st.columns(3)
    photo = photo_column.file_uploader("Upload a photo", help="JPEG, PNG, WebP, TIFF or HEIC.")
    mask = mask_column.file_uploader(
        "And its mask, if you have one", help="A picture, or COCO, LabelMe or YOLO outlines."
    )
    leaves = None if photo else leaf_source.current_leaves()
    if not (photo or leaves):
        return
    cards = leaf_source.available_models(synthetic=bool(leaves and leaves.synthetic))
    with model_column:
        key = _choose_model(cards, leaf_source.suggested_model(leaves, cards) if leaves else None)
    if photo:
        leaves = uploaded_leaf(photo, mask)
    elif mask:
        st.info("Now upload the photo that this mask belongs to.")
        return
    if not leaf_source.backbone_ready([cards[key]]) or leaves is None:
        return
    with st.sidebar:
        item = leaves.items[0] if photo else pick_photo(leaves)
    if model := leaf_source.loaded(cards[key]):
        with top:
            if leaves.synthetic:
                synthetic_notice(leaves.name)
            headline = st.container()
        sentence = _show_leaf(leaves, item, model, _twin(cards, cards[key]))
        with headline:
            answer(sentence)


def _choose_model(cards: dict[str, ModelCard], default: str | None) -> str:
    key = choose("Model", list(cards), "head", default=default, names=lambda key: cards[key].name)
    card = cards[key]
    many = len(card.classes) > _MOST_CLASSES_NAMED
    known = f"its {len(card.classes):,} classes" if many else ", ".join(card.classes)
    accuracy = "" if card.accuracy is None else f" Held-out accuracy {card.accuracy:.1%}."
    about = plain(f"{card.title}. {card.provenance} {card.notice}")
    st.caption(plain(f"Knows only {known}.{accuracy}"), help=about)
    return key


def _twin(cards: dict[str, ModelCard], card: ModelCard) -> ModelCard | None:
    names = (card.name + GUIDED, card.name.removesuffix(GUIDED))
    return next(
        (other for other in cards.values() if other is not card and other.name in names), None
    )


def _controls(model: ImageModel) -> _Controls:
    usable = [name for name in EXPLAINERS if not why_not(model, name)]
    first, second, third = st.columns([2, 1, 1])
    with first:
        explainers = choose_many(
            "Explainers", usable, "heatmaps", default=usable[:1], names=leaf_source.explainer_name
        )
    with second:
        classes = [_PREDICTED, *map(str, range(len(model.classes)))]
        target = choose(
            "Class to explain",
            classes,
            "target",
            names=lambda n: "The predicted one" if n == _PREDICTED else model.classes[int(n)],
        )
    with third:
        help = "Later layers know more of the class; earlier ones give a finer map."
        layer = choose(
            "Layer", model.layers or [""], "layer", default=model.default_layer, help=help
        )
    first, second, third = st.columns([2, 1, 1])
    with first:
        rules = {"level": "Fixed"} | leaf_source.THRESHOLD_RULES
        help = leaf_source.THRESHOLD_HELP
        rule = choose(
            "Highlight by", list(rules), "rule", names=rules.__getitem__, style="buttons", help=help
        )
    threshold: Threshold = rule
    with second:
        if rule == "level":
            threshold = slide(
                "Threshold", 0.05, 0.95, "threshold", default=DEFAULT_THRESHOLD, step=0.05
            )
    with third:
        opacity = slide("Opacity", 0.0, 1.0, "opacity", default=pictures.DEFAULT_OPACITY, step=0.05)
    name = None if target == _PREDICTED else model.classes[int(target)]
    return _Controls(explainers or usable[:1], name, layer, threshold, opacity)


def _explained(
    leaf: FramedLeaf, names: Sequence[str], target: str | None, layer: str | None
) -> Heatmaps:
    """Fast explainers run at once. A slow one is offered with its estimate, and joins when done."""
    model = leaf.model
    index = model.classes.index(target) if target in model.classes else None

    def run(names: Sequence[str], job: Job[Heatmaps] | None = None) -> Heatmaps:
        chosen = [EXPLAINERS[name] for name in names]
        progress = job.progress if job else silent
        return heatmaps_of(
            model, [leaf.frame], chosen, target=index, layer=layer, progress=progress
        )[0]

    fast = [name for name in names if not EXPLAINERS[name].slow]
    found = run(fast) if fast else Heatmaps(model.predict(leaf.frame[None])[0], {})
    maps = dict(found.maps)
    for name in (name for name in names if name not in fast):
        key = digest("leaf", model.digest, leaf.item.pixel_digest, name, index, layer)
        if not find_job(key):
            wait = remembered((key,), partial(estimate_seconds, model, name, layer=layer))
            label = f"Run {EXPLAINERS[name].label} ({leaf_source.duration(wait)})"
            if not st.button(label, key=key, type="primary", icon=":material/play_arrow:"):
                continue
        if finished := watch(start_job(key, partial(run, [name]))):
            maps |= finished.maps
    return Heatmaps(found.probabilities, {name: maps[name] for name in names if name in maps})


def _framed(leaves: LeafSet, item: LeafItem, model: ImageModel) -> FramedLeaf:
    key = ("framed", leaves.digest, item.id, model.digest)
    leaf = remembered(key, lambda: FramedLeaf.of(leaves, item, model))
    if not item.has_mask and (drawn := leaf_drawing.drawn_lesions(item.pixel_digest)) is not None:
        return leaf.with_mask(Mask(drawn), float(drawn.mean()))
    return leaf


def _show_leaf(leaves: LeafSet, item: LeafItem, model: ImageModel, twin: ModelCard | None) -> str:
    """Draws everything below the uploaders, and returns the page's opening sentence."""
    panel_area = st.container()
    controls, leaf = _controls(model), _framed(leaves, item, model)
    with panel_area:
        found = _explained(leaf, controls.explainers, controls.target, controls.layer or None)
        top = top_classes(model, found.probabilities)
        truth = f" The label is {item.label}." if item.label else ""
        sentence = f"{model.name} says {diagnosis_of(top)}.{truth}"
        if not found.maps:
            show_pictures([(diagnosis_of(top), leaf.frame)])
            return sentence
        name, grid = next(iter(found.maps.items()))
        scored = leaf.score(grid, controls.threshold)
        panels = leaf.panels(scored, diagnosis_of(top), opacity=controls.opacity)
        show_pictures(panels)
        likeliest = "; ".join(f"{c} {p:.1%}" for c, p in top.itertuples(index=False))
        show_legend(likeliest, compared=leaf.mask is not None)
        _show_notes(leaves, leaf)
    if not item.has_mask:
        _show_drawing(leaves, item)

    entries = [_Entry(name, EXPLAINERS[name].label, leaf, g) for name, g in found.maps.items()]
    if twin and (entry := _twin_entry(leaves, entries[0], twin, controls)):
        entries.append(entry)
    if len(entries) > 1:
        st.subheader("Side by side", anchor=False)
        show_pictures([picture for entry in entries for picture in _compared(entry, controls)])
    entries = [entry for entry in entries if entry.leaf.status == leaf.status]
    table = leaf.score_table({entry.label: entry.grid for entry in entries}, controls.threshold)
    st.subheader("Scores", anchor=False)
    show_scores(table)
    show_own_ious(leaf.own_ious((entry.grid for entry in entries), controls.threshold))
    stem = Path(item.id).stem
    with st.container(horizontal=True):
        for label, file, content in (
            ("Panels", "panels.png", lambda: panel_sheet(panels)),
            ("Heatmap", "heatmap.png", lambda: png_bytes(pictures.heat_levels(scored.heat))),
            ("Scores", "scores.csv", lambda: csv_bytes(table)),
        ):
            st.download_button(
                label, content, f"{stem}-{file}", icon=":material/download:", on_click="ignore"
            )
    if leaf.status == SCORED:
        _show_curves(leaf, entries)
    explained = EXPLAINERS[name].label + (f" for {controls.target}" if controls.target else "")
    return f"{sentence} {explained} {_reading(leaf, scored, controls.threshold)}"


def _reading(leaf: FramedLeaf, scored: Scored, threshold: Threshold) -> str:
    if leaf.status != SCORED:
        share = scored.scores["highlighted"]
        return f"highlights {share:.0%} of the photo. There is no IoU: {leaf.status}."
    floor = max(leaf.score(grid, threshold).scores["iou"] for grid in leaf.baselines().values())
    return (
        f"has an IoU of {scored.scores['iou']:.3f} with the mask (1 is a perfect match); "
        f"the best baseline, which never looks at the model, has {floor:.3f}."
    )


def _show_notes(leaves: LeafSet, leaf: FramedLeaf) -> None:
    if leaf.status == MASK_SEEN:
        st.warning("The model was trained on this photo's mask, so it isn't scored against it.")
    elif leaf.seen:
        st.warning(
            "The model saw this photo in training, so it may do better here than on new ones."
        )
    for problem in (problem for problem in leaves.problems if problem.file == leaf.item.id):
        st.caption(plain(f"{problem.kind.capitalize()}: {problem.detail}"))


def _show_drawing(leaves: LeafSet, item: LeafItem) -> None:
    def shrink() -> tuple[Pixels, tuple[int, ...]]:
        photo = leaves.photo(item)
        return pictures.shrunk(photo, leaf_drawing.LONGEST_SIDE), photo.shape[:2]

    preview, shape = remembered(("preview", item.pixel_digest), shrink)
    st.subheader("No mask? Draw the lesions", anchor=False)
    canvas, notes = st.columns(2)
    with canvas:
        leaf_drawing.show_canvas(item.pixel_digest, preview)
    notes.markdown("Paint over each lesion. The panels and scores follow every stroke.")
    if (drawn := leaf_drawing.drawn_lesions(item.pixel_digest)) is not None:
        notes.download_button(
            "Download this mask",
            lambda: png_bytes(resize_region(drawn, shape).astype(np.uint8) * np.uint8(255)),
            f"{Path(item.id).stem}_mask.png",
            icon=":material/download:",
            on_click="ignore",
        )


def _twin_entry(
    leaves: LeafSet, first: _Entry, twin: ModelCard, controls: _Controls
) -> _Entry | None:
    """The first explainer on the model's plain or mask-guided counterpart."""
    if EXPLAINERS[first.explainer].slow or not (model := leaf_source.loaded(twin)):
        return None
    leaf = _framed(leaves, first.leaf.item, model)
    found = _explained(leaf, [first.explainer], controls.target, None)
    label = f"{first.label} on {model.name}"
    said = diagnosis_of(top_classes(model, found.probabilities))
    return _Entry(first.explainer, label, leaf, found.maps[first.explainer], f", says {said}")


def _compared(entry: _Entry, controls: _Controls) -> list[tuple[str, Pixels]]:
    scored = entry.leaf.score(entry.grid, controls.threshold)
    *_, (_, overlay), verdict = entry.leaf.panels(scored, "", opacity=controls.opacity)
    return [(entry.label + entry.remark, overlay), verdict]


def _show_curves(leaf: FramedLeaf, entries: Sequence[_Entry]) -> None:
    maps = {
        (entry.explainer if entry.leaf is leaf else entry.label, entry.label): entry.grid
        for entry in entries
    }
    maps |= {(name, BASELINES[name]): grid for name, grid in leaf.baselines().items()}
    curves = {key: leaf.score(grid, DEFAULT_THRESHOLD).curve for key, grid in maps.items()}
    show_chart(leaf_curves(curves, leaf.item.id), "leaf-thresholds")
