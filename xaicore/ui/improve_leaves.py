"""The leaves half of the Improve page."""

import streamlit as st

from xaicore.audit.result import Audit
from xaicore.cache import digest
from xaicore.charts.agreement import paired_changes
from xaicore.files import write_atomic
from xaicore.ui.improvement import offer_downloads, outcome, show_improvement
from xaicore.ui.jobs import Job, find_job, start_job, watch
from xaicore.ui.leaf_models import trainable
from xaicore.ui.leaf_source import backbone_ready, current_leaves
from xaicore.ui.leaf_store import MODELS, reserved_name
from xaicore.ui.leaf_widgets import HEAD_MEANING, show_pictures
from xaicore.ui.selection import choose
from xaicore.ui.widgets import answer, errors_shown, plain, show_chart, synthetic_notice
from xaicore.ui.workspace import OWN, workspace
from xaicore.vision.analyses import photo_table
from xaicore.vision.cases import stored_map
from xaicore.vision.dataset import LeafSet, training_items
from xaicore.vision.explainers import upsample
from xaicore.vision.guided import compare_heads, improve_images
from xaicore.vision.models import HEAD_SUFFIX, SHIPPED, describe
from xaicore.vision.models.model import frame_mask, resize_and_crop
from xaicore.vision.pictures import heat_overlay, outlined

REMEDIES = {
    "shipped": "The shipped heads",
    "backgrounds": "Masks and new backgrounds",
    "masks": "Masks only",
}
_EXAMPLES = (0, 1 / 3, 2 / 3, 1)  # quantiles of the guided IoU
_SIDE = 224


def render() -> None:
    if (leaves := current_leaves()) is None or not trainable(leaves):
        return
    if leaves.synthetic:
        synthetic_notice(leaves.name)
    opening = st.container()
    offered = [name for name in REMEDIES if name != "shipped" or leaves.name == SHIPPED[0]]
    remedy = choose(
        "Remedy",
        offered,
        "leaf_remedy",
        names=REMEDIES.__getitem__,
        style="buttons",
        help=(
            "A guided head learns to put its heat on the masked lesions, and decides by that heat"
            " alone. New backgrounds need masks that outline the leaf. The shipped heads were"
            " trained on ATLDSD with both, so comparing them needs no training."
        ),
    )
    key = digest("improve-leaves", leaves.name, leaves.digest, remedy)
    audit = watch(_start(key, leaves, remedy)) if find_job(key) or _asked(leaves, remedy) else None
    with opening:
        answer(outcome(audit) if audit else _invitation(leaves, remedy))
    if audit:
        with errors_shown():
            _show(audit, leaves)


def _invitation(leaves: LeafSet, remedy: str) -> str:
    items, held_out = training_items(leaves), sum(item.held_out for item in leaves.items)
    if remedy == "shipped":
        return (
            "Compare the plain head and the mask-guided one that come with xaicore, on "
            f"{held_out:,} held-out photos. Nothing needs training."
        )
    return (
        f"Train a plain head and a mask-guided one on {len(items):,} photos of {leaves.name}, "
        f"{sum(item.has_mask for item in items):,} of them with masks, and compare the two on "
        f"{held_out:,} held-out photos."
    )


def _asked(leaves: LeafSet, remedy: str) -> bool:
    if not leaves.synthetic and not backbone_ready([describe(SHIPPED[0])]):
        return False
    label = "Compare" if remedy == "shipped" else "Train and compare"
    asked = st.button(label, type="primary", icon=":material/model_training:")
    st.caption(
        f"{HEAD_MEANING} This takes minutes for real photos, and goes on while you use the other"
        " pages."
    )
    return asked


def _start(key: str, leaves: LeafSet, remedy: str) -> Job[Audit]:
    folder = workspace() / MODELS

    def work(job: Job[Audit]) -> Audit:
        if remedy == "shipped":
            return compare_heads(leaves, *SHIPPED[:2], progress=job.progress)
        with reserved_name(folder, f"my-{leaves.name}", with_twin=True) as name:
            audit = improve_images(
                leaves, swap_backgrounds=remedy == "backgrounds", name=name, progress=job.progress
            )
            for file in _head_files(audit):
                write_atomic(folder / file, audit.attachments[file])
        return audit

    return start_job(key, work)


def _head_files(audit: Audit) -> list[str]:
    return [name for name in audit.attachments if name.endswith(HEAD_SUFFIX)]


def _show(audit: Audit, leaves: LeafSet) -> None:
    show_improvement(audit, before="Plain")
    st.caption(
        "Held-out photos only, paired. A positive gain is an improvement. Heat is Grad-CAM's; "
        "the hiding tests take a sample, and Changed is the share of diagnoses that change."
    )
    _actions(audit)
    if "iou" in set(audit.tables["changes"]["metric"]):
        _examples(audit, leaves)
        show_chart(paired_changes(audit, audit.tables["changes"], "iou"), "leaves-before-after")


def _actions(audit: Audit) -> None:
    files = _head_files(audit)
    with st.container(horizontal=True, vertical_alignment="center"):
        offer_downloads(audit)
        st.page_link(
            "pages/leaf_audit.py",
            label="Audit both heads",
            icon=":material/arrow_forward:",
            query_params={"leaf_models": [OWN + file for file in files] or audit.models},
        )
    if files:
        st.caption(f"The other pages now offer {plain(' and '.join(audit.models))}.")


def _examples(audit: Audit, leaves: LeafSet) -> None:
    """The same leaves under both heads, across the guided head's range rather than its best."""
    st.subheader("Where each head looks")
    st.caption("Leaves from the guided head's worst to its best. The mask is outlined in cyan.")
    tables = {model: photo_table(audit, model, "gradcam") for model in audit.models}
    ranked = tables[audit.models[1]]["iou"].dropna().sort_values().index
    ids = dict.fromkeys(ranked[round(share * (len(ranked) - 1))] for share in _EXAMPLES)
    items, framing = {item.id: item for item in leaves.items}, resize_and_crop((_SIDE, _SIDE))
    for kind, (model, table) in zip(("Plain", "Guided"), tables.items(), strict=True):
        row = []
        for name in ids:
            photo, mask = leaves.photo(items[name]), leaves.mask(items[name])
            assert mask is not None
            heat = upsample(stored_map(audit, model, "gradcam", name), (_SIDE, _SIDE))
            picture = heat_overlay(framing(photo, True), heat)
            caption = f"{kind}: {table.at[name, 'prediction']}, IoU {table.at[name, 'iou']:.2f}"
            row.append((caption, outlined(picture, frame_mask(framing, mask.lesion))))
        show_pictures(row)
