"""The command line. Exit status: 0 done, 1 a check failed, 2 bad input."""

import io
import sys

import typer

from xaicore.commands import audits, images, improve, score, serve, tables, training
from xaicore.errors import XaicoreError, explain_failure

app = typer.Typer(
    help="Does this model's explanation agree with what human experts know?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
data = typer.Typer(help="List or download the named datasets.", no_args_is_help=True)
data.command("list")(serve.list_data)
data.command("fetch")(serve.fetch_data)
app.add_typer(data, name="data")
for command in (
    serve.serve,
    tables.tabular,
    images.images,
    images.leaf,
    score.score,
    improve.improve,
    training.train,
    tables.template,
    audits.report,
    audits.check,
    audits.compare,
):
    app.command()(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a legacy code page mustn't fail a finished run
    try:
        app(prog_name="xaicore")
    except (XaicoreError, OSError) as error:
        print(f"Error: {explain_failure(error)}", file=sys.stderr)
        sys.exit(2)
