"""Asks which labels of a mask mean lesion and which leaf, with a preview of each."""

from collections.abc import Sequence

import streamlit as st

from xaicore.ui.widgets import plain
from xaicore.vision.label_survey import LabelPreview
from xaicore.vision.regions import NO_LABEL, LabelChoice

_MEANINGS = LESION, LEAF, _ = "Lesion", "Healthy leaf", "Neither"


def pick_labels(previews: Sequence[LabelPreview], key: str) -> LabelChoice | None:
    """The user's choice, or None until one label has a meaning. Nothing is preselected."""
    st.markdown("**What does each label of the mask mean?** It is tinted magenta in its preview.")
    meanings = {}
    with st.container(horizontal=True):
        for preview in previews:
            with st.container(horizontal=True, border=True, width=300):
                st.image(preview.picture, width=120)
                meanings[preview.name] = st.radio(
                    f"Label {plain(preview.name)}",
                    _MEANINGS,
                    index=None,
                    key=f"{key}-{preview.name}",
                    help=f"In {preview.masks:,} masks" if preview.masks > 1 else None,
                )
    lesion, leaf = ([n for n, m in meanings.items() if m == kind] for kind in (LESION, LEAF))
    if lesion:
        return LabelChoice.of(lesion, leaf)
    # Healthy leaves only: that has to be said of every label, not follow from a first click.
    return LabelChoice.of([NO_LABEL], leaf) if leaf and all(meanings.values()) else None
