"""`xaicore report`, `check` and `compare`: what is done with a finished audit."""

from pathlib import Path
from typing import Annotated

import typer

Folder = Annotated[Path, typer.Argument(help="An audit folder, or a zip of one.", metavar="DIR")]


def report(
    folder: Folder,
    out: Annotated[
        Path | None, typer.Option(help="The file to write.  [default: DIR/report.html]")
    ] = None,
) -> None:
    """Write an audit's report as one HTML file that opens offline."""
    from xaicore.audit.storage import open_audit
    from xaicore.charts.report import report_html
    from xaicore.files import keep_previous, write_atomic

    content = report_html(open_audit(folder)).encode()
    out = out or (folder / "report.html" if folder.is_dir() else folder.with_suffix(".html"))
    if out.is_dir():
        out /= "report.html"
    if out.exists() and out.read_bytes() != content:
        typer.echo(f"The earlier file is kept as {keep_previous(out)}.", err=True)
    write_atomic(out, content)
    typer.echo(out)


def check(
    folder: Folder,
    more_rules: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    *,
    require: Annotated[
        list[str],
        typer.Option(
            metavar="RULE",
            help="Such as 'forest/ks-zero/cosine.median<=0.3', 'forest/*/cosine beats baselines', "
            "'forest/*/cosine no worse than DIR' or 'no problems'. Give as many as needed.",
        ),
    ],
) -> None:
    """Exit with 0 if an audit meets every rule, and 1 if not."""
    from xaicore.audit import gate
    from xaicore.audit.storage import open_audit

    outcomes = gate.check(open_audit(folder), [*require, *(more_rules or [])])
    for outcome in outcomes:
        typer.echo(f"{'PASS' if outcome.passed else 'FAIL'}  {outcome.rule}: {outcome.detail}")
    raise typer.Exit(0 if all(outcome.passed for outcome in outcomes) else 1)


def compare(before: Path, after: Path) -> None:
    """Print the paired changes between two audits of the same items, as CSV."""
    from xaicore.audit import comparison
    from xaicore.audit.storage import open_audit
    from xaicore.spreadsheets import csv_bytes

    typer.echo(csv_bytes(comparison.compare(open_audit(before), open_audit(after))), nl=False)
