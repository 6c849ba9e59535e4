"""Installs the built wheel in a new environment outside the checkout, and uses it.

The new environment borrows the dependencies of this one, so that only xaicore is installed anew.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

USE_IT = """
import sys
from pathlib import Path
from streamlit.testing.v1 import AppTest
import xaicore
from xaicore.locations import app_dir
from xaicore.vision.models import shipped_heads

assert Path(xaicore.__file__).is_relative_to(sys.prefix), xaicore.__file__
assert app_dir().is_relative_to(sys.prefix), app_dir()
assert (app_dir() / ".streamlit" / "config.toml").is_file()
assert len(shipped_heads()) == 3
app = AppTest.from_file(app_dir() / "app.py", default_timeout=120).run()
assert not app.exception and not app.error, (app.exception, app.error)
assert app.title[0].value == "Overview"
"""


def run(*command: object, folder: Path) -> None:
    settings = {f"XAICORE_{name}": str(folder / name) for name in ("DATA", "CACHE", "WORKSPACE")}
    subprocess.run([*map(str, command)], cwd=folder, env=os.environ | settings, check=True)


with tempfile.TemporaryDirectory() as scratch:
    folder, checkout = Path(scratch).resolve(), Path(__file__).resolve().parent.parent
    run(sys.executable, "-m", "build", "--quiet", "--outdir", folder, checkout, folder=folder)
    venv.create(folder / "env", with_pip=True)
    places = sysconfig.get_paths("venv", {"base": folder / "env", "platbase": folder / "env"})
    python, command = (Path(places["scripts"]) / name for name in ("python", "xaicore"))
    run(
        python, "-m", "pip", "install", "--quiet", "--no-deps", *folder.glob("*.whl"), folder=folder
    )
    Path(places["purelib"], "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    run(
        command,
        "tabular",
        "demo-screening",
        "--model",
        "forest",
        "--explainer",
        "lime",
        "--out",
        "audit",
        folder=folder,
    )
    run(command, "report", "audit", folder=folder)
    run(python, "-c", USE_IT + "import os; os._exit(0)", folder=folder)
    print("The wheel installs and runs.")
