"""`xaicore serve` and `xaicore data`."""

import sys
from typing import Annotated

import typer

from xaicore.commands.common import working
from xaicore.locations import app_dir, data_dir


def serve(
    host: Annotated[str, typer.Option(help="Any other address lets others connect.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8501,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A name by which others reach this server; repeatable.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the dashboard in a browser.")] = True,
) -> None:
    """Open the dashboard."""
    from streamlit.web import cli

    everywhere = host in ("0.0.0.0", "::")
    names = ["localhost", "127.0.0.1", *([] if everywhere else [host]), *(allow_host or [])]
    flags = [f"--server.address={host}", f"--server.port={port}"]
    flags += [f"--server.allowedHosts={name}" for name in dict.fromkeys(names)]
    flags += [] if browser else ["--server.headless=true"]
    # Without a name to print, Streamlit asks an outside service for this machine's address.
    flags += [f"--browser.serverAddress={(allow_host or ['localhost'])[0]}"] if everywhere else []
    cli.main(["run", str(app_dir() / "app.py"), *flags], standalone_mode=False)


def list_data() -> None:
    """List the named datasets and say which are present."""
    from xaicore import sources
    from xaicore.vision import models

    for name, source in sources.SOURCES.items():
        print(f"{name:16} {'present' if sources.locate(name) else 'absent':9} {source.description}")
    state = "present" if models.backbone_present() else "absent"
    print(f"{'backbone':16} {state:9} ImageNet ResNet-50, under the leaf heads (102 MB)")
    print(f"{'demo-screening':16} {'built in':9} synthetic transactions with known importances")
    print(f"{'demo-leaves':16} {'built in':9} synthetic leaves with masks")
    print(f"Data folder: {data_dir()}", file=sys.stderr)


def fetch_data(
    name: Annotated[str, typer.Argument(help="A name from `xaicore data list`.")],
) -> None:
    """Download and verify a named dataset."""
    from xaicore import sources
    from xaicore.vision.models import fetch_backbone

    with working() as progress:
        if name == "backbone":
            fetch_backbone(progress)
        else:
            sources.fetch(name, progress=progress)
    print(f"{name} is ready.")
