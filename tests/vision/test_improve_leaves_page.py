from playwright.sync_api import expect

from xaicore.vision.models import describe


def test_the_page_trains_compares_and_hands_over_the_guided_head(page, server, tmp_path):
    page.goto(f"{server}/improve?half=leaves&leaves=demo-leaves")
    expect(page.locator(".answer")).to_contain_text("80 held-out photos")
    page.get_by_role("button", name="Train and compare").click()
    expect(page.locator(".answer")).to_contain_text("mean IoU goes from", timeout=600_000)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the guided model").click()
    download.value.save_as(tmp_path / "head.safetensors")
    card = describe(tmp_path / "head.safetensors")
    assert len(card.seen_masks) == 320
    expect(page.locator(".answer")).to_contain_text(f"to {card.accuracy:.1%}")
    page.get_by_role("link", name="Audit both heads").click()
    expect(page.get_by_test_id("stSidebar")).to_contain_text("my-demo-leaves-guided")
