from xaicore.ui import leaf_audit
from xaicore.ui.shell import enter_through_shell

enter_through_shell()
leaf_audit.render()
