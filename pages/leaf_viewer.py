from xaicore.ui import leaf_viewer
from xaicore.ui.shell import enter_through_shell

enter_through_shell()
leaf_viewer.render()
