import json
import re
import shutil
from contextlib import ExitStack

import numpy as np
import pytest
import safetensors.numpy
from browser_steps import settle
from leaf_samples import iou, palette_image, save, write_leaves
from PIL import Image
from playwright.sync_api import expect
from safetensors import safe_open

from xaicore.vision.demo import draw_leaf
from xaicore.vision.explainers import explain, upsample
from xaicore.vision.models import load_image_model
from xaicore.vision.models.cards import METADATA_KEY
from xaicore.vision.models.demo import demo_head

VIEWER = "/leaf_viewer?head=own:mine.safetensors"


@pytest.fixture(scope="module")
def site(tmp_path_factory, dashboard):
    """A dashboard with no backbone, and a head of the user's own that needs none."""
    folder = tmp_path_factory.mktemp("leaf-pages")
    head = folder / "workspace" / "local" / "image-models" / "mine.safetensors"
    head.parent.mkdir(parents=True)
    head.write_bytes(demo_head())
    with safe_open(head, "numpy") as file:
        description = json.loads(file.metadata()[METADATA_KEY]) | {"synthetic": False}
    weights = safetensors.numpy.load(demo_head())
    head.write_bytes(safetensors.numpy.save(weights, {METADATA_KEY: json.dumps(description)}))
    with dashboard(folder, XAICORE_BACKBONE="", HF_HUB_CACHE=str(folder / "no-hub")) as url:
        yield url


def true_iou(photo, lesion):
    grid = explain(load_image_model("demo-cnn"), photo[None]).maps["gradcam"][0]
    return iou(upsample(grid, lesion.shape) > 0.5, lesion)


def upload(page, *paths):
    expect(page.locator(".answer")).to_be_visible()
    for place, path in enumerate(paths):
        page.get_by_test_id("stFileUploader").nth(place).locator("input").set_input_files(path)


def test_a_labelled_mask_is_asked_about_and_then_gives_the_right_iou(site, page, tmp_path):
    photo, levels = draw_leaf("Blight", seed=900)
    page.goto(site + VIEWER)
    upload(page, save(tmp_path / "a.png", photo), save(tmp_path / "m.png", palette_image(levels)))
    choices = page.get_by_role("radiogroup", name="Label 2")
    expect(choices).to_be_visible()
    expect(page.locator(".answer")).to_have_count(0)
    choices.get_by_text("Lesion").click()
    expect(page.locator(".answer")).to_contain_text(f"IoU of {true_iou(photo, levels == 2):.3f} ")


def test_eight_tabs_each_get_their_own_iou(site, browser, tmp_path):
    with ExitStack() as stack:
        context = stack.enter_context(browser.new_context())
        context.set_default_timeout(120_000)
        tabs, expected = [context.new_page() for _ in range(8)], []
        for tab in tabs:
            tab.goto(site + VIEWER)
        for seed, tab in enumerate(tabs, start=910):
            photo, levels = draw_leaf("Blight", seed=seed)
            expected.append(f"IoU of {true_iou(photo, levels == 2):.3f} ")
            folder = tmp_path / str(seed)  # the same file names in every tab
            upload(tab, save(folder / "a.png", photo), save(folder / "m.png", levels == 2))
        assert len(set(expected)) == 8
        for tab, text in zip(tabs, expected, strict=True):
            expect(tab.locator(".answer")).to_contain_text(text)


def test_a_drawn_mask_is_scored_and_downloads(site, page, tmp_path):
    photo, _ = draw_leaf("Rust", seed=920)
    page.goto(site + VIEWER)
    upload(page, save(tmp_path / "a.png", photo))
    expect(page.locator(".answer")).to_contain_text("There is no IoU: no mask")
    canvas = page.get_by_label("Paint the lesions here")
    settle(page)
    canvas.hover()
    box = canvas.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + box["height"] / 2)
    page.mouse.up()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download this mask").click()
    drawn = np.asarray(Image.open(download.value.path())) > 0
    rows, columns = drawn.nonzero()
    assert (rows.mean(), columns.mean()) == pytest.approx((63.5, 79.5), abs=1.5)
    expect(page.locator(".answer")).to_contain_text(f"IoU of {true_iou(photo, drawn):.3f} ")


def test_a_first_upload_offers_the_backbone_not_the_synthetic_cnn(site, page, tmp_path):
    page.goto(f"{site}/leaf_viewer")
    expect(page.locator(".answer")).to_contain_text("demo-cnn says")
    upload(page, save(tmp_path / "a.png", draw_leaf("Rust", seed=930)[0]))
    expect(page.get_by_role("button", name="Download the backbone")).to_be_visible()
    expect(page.locator(".answer")).to_have_count(0)


def test_an_uploaded_zip_is_audited_and_its_gallery_opens_in_the_viewer(site, page, tmp_path):
    write_leaves(tmp_path / "set", count=4, first_seed=940)
    page.goto(f"{site}/your_data?half=leaves")
    archive = shutil.make_archive(tmp_path / "orchard", "zip", tmp_path / "set")
    page.get_by_test_id("stFileUploader").first.locator("input").set_input_files(archive)
    expect(page.get_by_text("4 photos, 4 with masks")).to_be_visible()
    page.get_by_role("button", name="Add and audit").click()
    expect(page.get_by_role("button", name="Download the backbone")).to_be_visible()

    settle(page)
    page.goto(f"{page.url}&leaf_models=own:mine.safetensors&view=gallery&gallery=all")
    link = page.get_by_role("link", name=re.compile("IoU .*open")).first
    shown = re.search(r"\d\.\d+", link.inner_text())[0]
    link.click()
    expect(page.locator(".answer")).to_contain_text(f"Grad-CAM has an IoU of {shown} ")
