"""Options, progress and output that the commands share."""

import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from xaicore.progress import Progress

if TYPE_CHECKING:
    from xaicore.audit.result import Audit

Out = Annotated[Path, typer.Option(help="The audit folder to write.", metavar="DIR")]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Seeds training and sampling.")]
Repeats = Annotated[
    int, typer.Option(min=1, max=20, help="Run this many seeds and say whether the ranking holds.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")]
Explainers = Annotated[
    list[str] | None, typer.Option("--explainer", help="An explainer's id; repeat for several.")
]
Lesion = Annotated[
    list[str] | None,
    typer.Option(help="A mask value that means lesion, such as 2 or '#ff0000'; repeatable."),
]
Leaf = Annotated[
    list[str] | None, typer.Option(help="A mask value that means healthy leaf; repeatable.")
]


@contextmanager
def working(out: Path | None = None) -> Iterator[Progress]:
    """Check the destination, then show progress on standard error."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    if out is not None:
        from xaicore.audit.storage import check_destination

        check_destination(out)
    console = Console(stderr=True)
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=1)
        printed = -1

        def show(done: float, doing: str) -> None:
            nonlocal printed
            bar.update(task, completed=done, description=doing)
            if not console.is_terminal and int(done * 10) > printed:
                printed = int(done * 10)
                print(f"{done:4.0%} {doing}", file=sys.stderr)

        yield show


def print_audit(audit: "Audit") -> None:
    """The headline scores and the findings."""
    from xaicore.audit.result import SEVERITY_LABELS
    from xaicore.audit.summaries import headline_table

    synthetic = " (synthetic)" if audit.manifest["synthetic"] else ""
    print(
        f"{audit.manifest['dataset']}{synthetic}: {len(audit.items):,}"
        f" {audit.manifest['item']}(s)\n"
    )
    if len(table := headline_table(audit)):
        print(table.to_string(index=False), end="\n\n")
    for finding in audit.findings:
        label = f"{SEVERITY_LABELS[finding.severity]}:"
        evidence = f"[{finding.table}.csv]" if finding.table else ""
        text = " ".join(filter(None, [finding.text, finding.advice, evidence]))
        print(textwrap.fill(text, 100, initial_indent=label.ljust(12), subsequent_indent=" " * 12))


def finish(audit: "Audit", out: Path) -> None:
    """Save the audit and print what it found."""
    from xaicore.audit.storage import save_audit

    replaced = out.is_dir() and any(out.iterdir())
    save_audit(audit, out)
    print_audit(audit)
    kept = (
        f" The earlier audit is kept beside it, as {out.resolve().name}.previous-N."
        if replaced
        else ""
    )
    print(f"\nWrote {out}.{kept}", file=sys.stderr)
