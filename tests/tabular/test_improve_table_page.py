from playwright.sync_api import expect

from xaicore.tabular.demo import PLANTED, demo_screening
from xaicore.tabular.models import load_model


def test_the_page_trains_compares_and_hands_over_the_guided_model(page, server, tmp_path):
    page.goto(f"{server}/improve?improved=forest&table_remedy=irrelevant&irrelevant={PLANTED}")
    expect(page.locator(".answer")).to_contain_text("300 rated rows")
    page.get_by_role("button", name="Train and compare").click()
    expect(page.locator(".answer")).to_contain_text("On held-out ratings", timeout=300_000)
    expect(page.get_by_text("Agreement and accuracy as the weight grows")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the guided model").click()
    download.value.save_as(tmp_path / "model.safetensors")
    data = demo_screening()
    predicted = load_model(tmp_path / "model.safetensors", data).predict(data.x).argmax(1)
    expect(page.locator(".answer")).to_contain_text(f"to {(predicted == data.y).mean():.1%}")
    page.get_by_role("button", name="Audit it on the other pages").click()
    page.wait_for_url("**/alignment*")
    page.get_by_text("Table audit settings").click()
    expect(page.get_by_test_id("stSidebar")).to_contain_text("forest-guided")
