from scored import AWKWARD, scored

import xaicore


def test_the_report_opens_offline_and_shows_names_as_text(page, tmp_path):
    audit = scored()
    (tmp_path / "report.html").write_text(xaicore.report_html(audit), encoding="utf-8")
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "report.html").as_uri())
    assert requests == [(tmp_path / "report.html").as_uri()]
    assert errors == []
    assert page.locator(".js-plotly-plot").count() == len(xaicore.figures(audit)) + 3
    assert page.locator("img").count() == 0
    assert set(AWKWARD) <= set(page.locator(".ytick text").all_text_contents())
    assert audit.findings[0].text in page.locator("body").inner_text()
    assert audit.manifest["digests"]["data"] in page.locator("body").inner_text()


def test_a_notebook_shows_findings_and_scores_as_tables():
    audit = scored()
    assert audit._repr_html_().count("<table") == 2
    assert "Cosine distance: given" in xaicore.figures(audit)
