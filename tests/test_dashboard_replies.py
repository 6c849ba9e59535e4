import pytest
from browser_steps import settle
from playwright.sync_api import expect
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.runtime.forward_msg_queue import ForwardMsgQueue

from xaicore.ui.replies import keep_replies_across_reruns

# Lets a test hold the browser's messages and send them at once, as a busy server receives them.
HOLD_MESSAGES = """
const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (message) {
  window.held ? window.held.push([this, message.slice()]) : send.call(this, message);
};
window.release = () => {
  window.held.forEach(([socket, message]) => send.call(socket, message));
  window.held = null;
};
"""


def hold_a_rerun(page):
    page.evaluate("window.held = []")
    for _ in range(1200):
        page.keyboard.press("r")  # Streamlit's key for a rerun, which it ignores during one
        page.wait_for_timeout(100)
        if page.evaluate("held.length"):
            return
    pytest.fail("the page never asked for a rerun")


@pytest.mark.parametrize("kind", ["file_urls_response", "backend_operation_response"])
def test_a_rerun_drops_unsent_elements_but_not_replies(kind):
    element, reply = ForwardMsg(), ForwardMsg()
    element.delta.new_element.markdown.body = "stale"
    getattr(reply, kind).SetInParent()
    keep_replies_across_reruns()
    queue = ForwardMsgQueue()
    queue.enqueue(element)
    queue.enqueue(reply)
    queue.clear(retain_lifecycle_msgs=True)
    assert queue.flush() == [reply]


def test_an_upload_that_meets_a_rerun_arrives(server, page):
    page.add_init_script(HOLD_MESSAGES)
    page.goto(f"{server}/your_data?half=workspace")
    archive = page.get_by_test_id("stFileUploader").filter(has_text="Its zip")
    expect(archive).to_be_visible()
    for attempt in range(10):  # the race is lost only some of the time
        hold_a_rerun(page)
        name = f"audit-{attempt}.zip"
        archive.locator("input").set_input_files(
            {"name": name, "mimeType": "application/zip", "buffer": b"PK"}
        )
        page.wait_for_function("window.held.length > 1")
        page.evaluate("release()")
        expect(archive).to_contain_text(name)
        settle(page)
