"""What did the audit find, and where do I look next?"""

import streamlit as st

from xaicore.ui import leaf_source, overview, table_source
from xaicore.ui.selection import choose
from xaicore.ui.shell import enter_through_shell

enter_through_shell()
if (
    choose("Audit of", ["tables", "leaves"], "half", names=str.capitalize, style="buttons")
    == "tables"
):
    shown = table_source.current_view()
    audit = shown.audit if shown and shown.audit.models else None
else:
    audit = leaf_source.current_audit()
if audit is None:
    st.stop()
overview.show_verdict(audit)
overview.show_comparison(audit)
