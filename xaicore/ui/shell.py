"""What surrounds every page: navigation, sign-in, styles and the one error message."""

from pathlib import Path

import streamlit as st

from xaicore.locations import app_dir, assets_dir
from xaicore.ui.replies import keep_replies_across_reruns
from xaicore.ui.widgets import errors_shown
from xaicore.ui.workspace import require_sign_in

PAGES = {
    "": {"overview": ("Overview", "fact_check")},
    "Tables": {
        "data_and_models": ("Data and models", "table"),
        "alignment": ("Alignment", "compare_arrows"),
        "transaction": ("Transaction", "receipt_long"),
        "feature_correlation": ("Feature correlation", "grid_on"),
        "irrelevant_features": ("Irrelevant features", "block"),
    },
    "Leaves": {
        "leaf_viewer": ("Leaf viewer", "eco"),
        "leaf_audit": ("Leaf audit", "photo_library"),
    },
    "Next": {"improve": ("Improve", "trending_up"), "your_data": ("Your data", "upload_file")},
}
_STATIC = Path(__file__).parent / "static"


def _navigation() -> st.Page:
    # The icon comes first: otherwise the browser fetches the page's own from Google's font server.
    st.set_page_config(page_icon=str(assets_dir() / "icon.svg"), layout="wide")
    st.session_state["navigation_ready"] = True
    sections = {
        section: [
            st.Page(
                app_dir() / "pages" / f"{stem}.py",
                title=title,
                icon=f":material/{icon}:",
                default=stem == "overview",
            )
            for stem, (title, icon) in pages.items()
        ]
        for section, pages in PAGES.items()
    }
    return st.navigation(sections, expanded=True)


def run_dashboard() -> None:
    keep_replies_across_reruns()
    page = _navigation()
    st.set_page_config(f"{page.title} · xaicore")
    st.logo(str(assets_dir() / "logo.svg"), size="large")
    st.html(_STATIC / "style.css")
    script = (_STATIC / "page.js").read_text(encoding="utf-8")
    st.container(key="scripts").html(f"<script>{script}</script>", unsafe_allow_javascript=True)
    require_sign_in()
    st.title(page.title, anchor=False)
    with errors_shown():
        page.run()


def enter_through_shell() -> None:
    """Every page's first statement.

    Until `st.navigation` has run once in a process, Streamlit runs a deep link's file in pages/
    directly and skips app.py. Running it and starting over puts the page inside the shell.
    """
    if "navigation_ready" not in st.session_state:
        _navigation()
        st.rerun()
