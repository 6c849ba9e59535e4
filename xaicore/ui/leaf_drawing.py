"""Drawing lesions on a photo in the browser."""

import base64
import io
from pathlib import Path

import numpy as np
import streamlit as st
from PIL import Image

from xaicore.vision.photos import Pixels, Region, png_bytes

LONGEST_SIDE = 768
_DATA_URL = "data:image/png;base64,"
_HTML = """
<div class="tools">
  <label>Brush <input name="size" type="range" min="3" max="60" value="16"></label>
  <label><input name="erase" type="checkbox"> Erase</label>
  <button type="button">Clear</button>
</div>
<div class="sheet"><img alt=""><canvas aria-label="Paint the lesions here"></canvas></div>
"""
_CSS = """
.tools { display: flex; gap: 1.5rem; align-items: center; margin-bottom: .5rem;
  font-size: .875rem; }
label { display: flex; gap: .4rem; align-items: center; }
input { accent-color: var(--st-primary-color); }
button { font: inherit; color: inherit; background: none; cursor: pointer; padding: .2rem .7rem;
  border: 1px solid var(--st-border-color); border-radius: var(--st-button-radius); }
.sheet { position: relative; max-width: 520px; }
img { display: block; width: 100%; }
canvas { position: absolute; inset: 0; width: 100%; height: 100%; opacity: .55;
  cursor: crosshair; touch-action: none; }
"""


def _painted(photo_id: str) -> str:
    """The strokes outlive the canvas, which Streamlit forgets whenever it is not drawn."""
    kept_id, kept = st.session_state.get("drawing", ("", ""))
    fresh = st.session_state.get(f"canvas-{photo_id}", {}).get("painted")
    if fresh:
        st.session_state["drawing"] = (photo_id, fresh)
    return str(fresh or (kept if kept_id == photo_id else ""))


def drawn_lesions(photo_id: str) -> Region | None:
    """What the user has painted on this photo, at the canvas's size, if anything."""
    if not (painted := _painted(photo_id)):
        return None
    content = io.BytesIO(base64.b64decode(painted.removeprefix(_DATA_URL)))
    with Image.open(content, formats=["PNG"]) as layer:
        if max(layer.size) > LONGEST_SIDE:
            return None
        lesion = np.asarray(layer.convert("RGBA"))[..., 3] > 127
    return lesion if lesion.any() else None


def show_canvas(photo_id: str, preview: Pixels) -> None:
    """`preview` is the photo with no side over `LONGEST_SIDE`."""
    script = (Path(__file__).parent / "static" / "lesion_canvas.js").read_text("utf-8")
    canvas = st.components.v2.component("lesion_canvas", html=_HTML, css=_CSS, js=script)
    data = {
        "id": photo_id,
        "photo": _DATA_URL + base64.b64encode(png_bytes(preview)).decode(),
        "painted": _painted(photo_id),
        "height": preview.shape[0],
        "width": preview.shape[1],
    }
    canvas(key=f"canvas-{photo_id}", data=data, on_painted_change=lambda: None)
