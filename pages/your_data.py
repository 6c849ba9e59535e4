"""How do I audit my own?"""

from xaicore.ui import your_images, your_tables, your_workspace
from xaicore.ui.selection import choose
from xaicore.ui.shell import enter_through_shell

enter_through_shell()
halves = {"tables": your_tables, "leaves": your_images, "workspace": your_workspace}
names = {"tables": "Tables", "leaves": "Photos", "workspace": "Saved audits and workspace"}
halves[choose("Work with", list(halves), "half", names=names.__getitem__, style="buttons")].render()
