"""Repeats an audit over seeds, and says whether its ranking holds."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from xaicore.audit.assemble import extended
from xaicore.audit.findings import EVIDENCE_PAGES, listed
from xaicore.audit.result import Audit, Finding
from xaicore.audit.statistics import ROUNDING_DECIMALS
from xaicore.audit.summaries import ranked
from xaicore.progress import Progress, part, silent


def _ranking(audit: Audit) -> pd.DataFrame:
    rows = ranked(audit, audit.main_metric).query("not baseline")
    ascending = not audit.metrics[audit.main_metric].higher_is_better
    ranks = rows["centre"].round(ROUNDING_DECIMALS).rank(method="min", ascending=ascending)
    ranking = rows[["model", "explainer", "metric", "centre"]].assign(rank=ranks.astype(int))
    return ranking.assign(seed=audit.manifest["seeds"][0])


def over_seeds(
    run: Callable[[int, Progress], Audit],
    *,
    first: int = 0,
    repeats: int,
    progress: Progress = silent,
) -> Audit:
    """The first seed's audit, with each seed's ranking on the main metric and a finding on it."""
    audit = run(first, part(progress, 0, 1 / repeats))
    if repeats == 1 or not audit.series:
        return audit
    later = (
        run(first + n, part(progress, n / repeats, (n + 1) / repeats)) for n in range(1, repeats)
    )
    table = pd.concat([_ranking(audit), *map(_ranking, later)], ignore_index=True)
    pairs = table.groupby(["model", "explainer"], sort=False)
    spread = float((pairs["centre"].max() - pairs["centre"].min()).max())
    metric = audit.metrics[audit.main_metric]
    wins = pairs["rank"].agg(lambda ranks: int((ranks == 1).sum())).sort_values(ascending=False)
    holds = bool((pairs["rank"].nunique() == 1).all())
    leaders = listed(
        f"{audit.pair_label(*pair)} in {count}" for pair, count in wins[wins > 0].items()
    )
    verdict = (
        "holds"
        if holds
        else "keeps its winner, but not its order,"
        if wins.iloc[0] == repeats
        else "doesn't hold"
    )
    finding = Finding(
        "seeds",
        "good" if holds else "note",
        f"The ranking on {metric.label} {verdict} over {repeats} seeds. First place: {leaders}. "
        f"A {metric.centre} moves by up to {spread:.3f} between seeds.",
        spread,
        table="seeds",
        page=EVIDENCE_PAGES[audit.manifest["kind"]],
        query={"evidence": "seeds"},
    )
    audit = extended(audit, tables={"seeds": table}, findings=[finding])
    return replace(audit, manifest={**audit.manifest, "seeds": list(range(first, first + repeats))})
