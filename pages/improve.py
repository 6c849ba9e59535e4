"""Does training on the human reference fix it, and at what cost?"""

from xaicore.ui.selection import choose
from xaicore.ui.shell import enter_through_shell

enter_through_shell()
if (
    choose(
        "Improve a model of", ["tables", "leaves"], "half", names=str.capitalize, style="buttons"
    )
    == "tables"
):
    from xaicore.ui.improve_table import render
else:
    from xaicore.ui.improve_leaves import render
render()
