import http.client
import io
import re
import tomllib
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from browser_steps import pick, settle, visit
from playwright.sync_api import expect

import xaicore
from xaicore.audit.storage import audit_zip

MARKUP = "![x](http://127.0.0.1:9/x) <b>:red[y]</b>"


def upload(page, label, name, content):
    uploader = page.get_by_test_id("stFileUploader").filter(has_text=label)
    uploader.locator("input").set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": content}
    )
    expect(uploader).to_contain_text(name)
    settle(page)


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_bytes()


def loans():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"Loan id": [f"L{n}" for n in range(120)], MARKUP: rng.normal(size=120).round(2)}
    )
    table["Region"] = rng.choice(["north", "south", None], 120)
    table["Outcome"] = np.where(table[MARKUP] > 0, "repaid", "default")
    return table.to_csv(index=False, sep=";", decimal=",").encode("utf-8-sig")


def test_the_tabular_pages_on_the_synthetic_table(server, page):
    outside = []
    page.on(
        "request", lambda r: r.url.startswith((server, "blob:", "data:")) or outside.append(r.url)
    )
    page.goto(server)
    expect(page.get_by_text("Decisions of forest and mlp depend on Batch_flag")).to_be_visible()
    assert b"Batch_flag" in downloaded(page, page.get_by_role("button", name="Download the report"))
    page.get_by_role("link", name="Evidence").first.click()
    expect(page.locator(".answer")).to_contain_text("put Batch_flag at 0 on 100.0% of rows")
    for title in (
        "Data and models",
        "Alignment",
        "Irrelevant features",
        "Feature correlation",
        "Transaction",
    ):
        visit(page, title)
        expect(page.locator(".js-plotly-plot").first).to_be_visible()
        expect(page.get_by_test_id("stMain").get_by_text("no expert has seen them")).to_be_visible()

    audit = xaicore.audit_table("demo-screening")
    page.goto(f"{server}/transaction?pairs=forest/treeshap-int")
    pick(page, "Row", "17")
    expect(page.locator(".answer")).to_contain_text(
        f"{audit.series['forest', 'treeshap-int', 'cosine'][17]:.3f}"
    )
    exports = {
        kind: downloaded(page, page.get_by_role("button", name=kind, exact=True))
        for kind in ("PNG", "SVG", "HTML", "CSV")
    }
    assert exports["PNG"].startswith(b"\x89PNG")
    assert b"Row 17" in exports["SVG"] and b"Row 17" in exports["HTML"]
    exported = pd.read_csv(io.BytesIO(exports["CSV"]))["forest/treeshap-int"]
    np.testing.assert_allclose(exported, audit.arrays["forest/treeshap-int"][17])

    before = page.get_by_test_id("stMetric").first.inner_text()
    page.get_by_role("spinbutton", name="Value").fill(
        "0" if audit.arrays["rows"][17, 0] > 2 else "4"
    )
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_contain_text("with your changes")
    expect(page.get_by_test_id("stMetric").first).not_to_have_text(before, use_inner_text=True)

    visit(page, "Feature correlation")
    cell = page.locator(".st-key-chart-correlations .scatterlayer .point").nth(12).bounding_box()
    page.mouse.move(cell["x"] + 10, cell["y"] + 10)
    page.wait_for_timeout(200)
    page.mouse.click(cell["x"] + 12, cell["y"] + 12)
    expect(page.locator(".st-key-chart-rating-scatter")).to_contain_text(
        "Earlier_alerts: KS-Zero on forest"
    )
    visit(page, "Transaction")
    expect(page).to_have_url(re.compile("row=17"))
    assert outside == []


def test_a_new_user_adds_a_table_rates_it_and_finds_it_after_a_restart(dashboard, page, tmp_path):
    with dashboard(tmp_path) as url:
        page.goto(f"{url}/your_data")  # a deep link to a cold server
        expect(page.locator("h1")).to_have_text("Your data")
        upload(page, "Training rows", "loans.csv", loans())
        pick(page, "Positive ratings speak for", "repaid")
        expect(page.get_by_text("training rows and 24 rows to audit")).to_be_visible()
        choices = tomllib.loads(
            downloaded(page, page.get_by_role("button", name="as TOML")).decode()
        )
        assert (choices["train"], choices["id"], choices["positive"]) == (
            "loans.csv",
            "Loan id",
            "repaid",
        )
        page.get_by_role("button", name="Audit this table").click()
        expect(page.get_by_text("No row is rated yet")).to_be_visible()
        settle(page)
        page.get_by_role("link", name="Evidence").first.click()
        form = page.get_by_test_id("stForm")
        expect(form).to_contain_text("<b>")
        assert form.locator("img, a, b").count() == 0
        form.get_by_text("+2").first.click()
        page.get_by_role("button", name="Save and go on").click()
        expect(page.get_by_text("1 rated so far")).to_be_visible()
    with dashboard(tmp_path) as url:
        page.goto(f"{url}/data_and_models?table=own:loans")
        expect(page.locator(".answer")).to_contain_text(
            "24 rows of 2 features are audited, 1 of them rated"
        )
        for title in (
            "Alignment",
            "Transaction",
            "Feature correlation",
            "Irrelevant features",
            "Overview",
        ):
            visit(page, title)
        expect(page.get_by_text("Too few rows (1) to tell")).to_be_visible()
        page.goto(f"{url}/your_data?half=workspace")
        settle(page)
        page.get_by_role("button", name="Delete").click()
        page.get_by_role("button", name="Delete it for good").click()
        expect(page.get_by_text("Nothing is stored yet")).to_be_visible()
    assert list((tmp_path / "workspace").rglob("*.csv")) == []


def test_on_a_shared_server_a_url_gives_no_access(dashboard, page, tmp_path):
    ratings = np.random.default_rng(0).integers(-3, 4, (30, 4))
    audit = xaicore.score_attributions(ratings + 0.1, ratings)
    with dashboard(tmp_path, "--allow-host", "xaicore.example") as url:
        page.goto(f"{url}/your_data?half=workspace")
        upload(page, "Its zip", "secret.zip", audit_zip(audit))
        page.get_by_role("button", name="Open the audit").click()
        expect(page.locator(".answer")).to_contain_text("given explanations on 30 rows")
        pick(page, "Earlier audit", "secret")
        expect(page.locator(".st-key-chart-comparison")).to_be_visible()
        for title in (
            "Data and models",
            "Alignment",
            "Transaction",
            "Feature correlation",
            "Irrelevant features",
        ):
            visit(page, title)
        expect(page).to_have_url(re.compile("secret"))
        stranger = page.context.new_page()
        stranger.goto(page.url)
        expect(stranger.get_by_role("combobox", name="Table")).to_have_value(
            "demo-screening (synthetic)"
        )
        stranger.goto(f"{url}/your_data?half=workspace")
        expect(stranger.get_by_text("Nothing is stored yet")).to_be_visible()


@pytest.mark.parametrize(("host", "status"), [("localhost", 101), ("rebound.example", 403)])
def test_only_known_host_names_may_connect(server, host, status):
    connection = http.client.HTTPConnection(urlsplit(server).netloc)
    handshake = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    handshake |= {"Sec-WebSocket-Key": "A" * 22 + "==", "Host": host, "Origin": f"http://{host}"}
    connection.request("GET", "/_stcore/stream", headers=handshake)
    assert connection.getresponse().status == status


def test_the_shipped_settings_are_private():
    settings = tomllib.loads(
        (xaicore.locations.app_dir() / ".streamlit" / "config.toml").read_text()
    )
    assert settings["server"]["address"] == "127.0.0.1"
    assert settings["browser"]["gatherUsageStats"] is False
    assert settings["client"]["showErrorDetails"] == "none"
