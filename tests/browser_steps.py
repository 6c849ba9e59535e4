"""Steps that the browser tests share."""

from playwright.sync_api import expect

# A skeleton stands in for a table or chart whose code is loading; the page moves when it goes.
BUSY = "[data-test-script-state=running], [data-testid=stProgress], [data-testid=stSkeleton]"
ERRORS = "[data-testid=stException], [data-testid=stAlertContentError]"


def settle(page):
    """Wait until the page has drawn all its results, and check that it shows no error."""
    expect(page.locator("h1")).to_be_visible()
    for _ in range(2):
        page.wait_for_timeout(250)
        expect(page.locator(BUSY)).to_have_count(0)
    assert page.locator(ERRORS).all_inner_texts() == []


def visit(page, title):
    page.get_by_test_id("stSidebarNav").get_by_role("link", name=title).click()
    expect(page.locator("h1")).to_have_text(title)
    settle(page)


def pick(page, label, option):
    box = page.get_by_role("combobox", name=label, exact=True)
    expect(box).to_be_visible()
    # Scrolling closes an open menu, and typing in a box that is partly out of view scrolls.
    settle(page)
    box.evaluate("box => box.scrollIntoView({block: 'center'})")
    box.click()
    box.fill(option)
    page.get_by_role("option", name=option, exact=True).click()
    settle(page)
