"""Prints the benchmarks as Markdown tables: `python -m benchmarks [MODULE...]`."""

import os
import platform
import sys
from importlib import import_module

from benchmarks.harness import Budget, Row

MODULES = ("tabular", "cams", "overlap", "budgets", "large")


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:,.1f} s"


def cells(row: Row | Budget) -> dict[str, str]:
    if isinstance(row, Budget):
        limit = "" if row.limit is None else f"{row.limit:g} {row.unit}"
        missed = ", **missed**" if row.limit is not None and row.value > row.limit else ""
        measured = f"{row.value:.2f} {row.unit}"
        return {"Work": row.work, "Measured": measured, "Budget": limit + missed, "Note": row.note}
    ratio = row.peer_s / row.ours_s
    target = (
        "" if row.target is None else f"{row.target:g}×" + ", **missed**" * (ratio < row.target)
    )
    return {
        "Work": row.work,
        "Case": row.case,
        "Ours": seconds(row.ours_s),
        "Peer": f"{row.peer} {seconds(row.peer_s)}",
        "Speed-up": f"{ratio:,.{0 if ratio >= 20 else 1}f}×",
        "Target": target,
        "Accuracy and notes": "; ".join(filter(None, [row.accuracy, row.note])),
    }


print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for name in sys.argv[1:] or MODULES:
    for number, line in enumerate(map(cells, import_module(f"benchmarks.{name}").rows())):
        if number == 0:
            print(f"\n| {' | '.join(line)} |\n{'|---' * len(line)}|")
        print(f"| {' | '.join(line.values())} |", flush=True)
