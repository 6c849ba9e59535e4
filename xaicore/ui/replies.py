"""Keeps a rerun from swallowing an upload or a download.

The browser asks the server where to send a file, or fetch one, and waits for the reply. A rerun
clears the messages that Streamlit has yet to send, those replies among them, so a mask chosen
just after its photo would vanish without a word. Streamlit has no setting for this.
"""

from streamlit.runtime import forward_msg_queue

_KEPT_TYPES = "_LIFECYCLE_MSG_TYPES"
_REPLIES = frozenset({"file_urls_response", "backend_operation_response"})


def keep_replies_across_reruns() -> None:
    # The name is private: a Streamlit without it must still serve pages.
    kept: frozenset[str] = getattr(forward_msg_queue, _KEPT_TYPES, frozenset())
    setattr(forward_msg_queue, _KEPT_TYPES, kept | _REPLIES)
