"""Is the model wrong, or the explainer? Reads the checks that need no human reference."""

import numpy as np
import pandas as pd

from xaicore.audit.result import Audit, by_series, select
from xaicore.audit.statistics import FEWEST_FOR_VERDICT, Estimate, estimate
from xaicore.audit.summaries import beats_baselines, may_beat_baselines

CHECKS = {
    "deletion": "Area by which removing the top parts first undercuts a random order",
    "insertion": "Area by which restoring the top parts first outruns a random order",
    "faithfulness": "Mean of the deletion and insertion gains; 0 is a random order",
    "reseeded": "Similarity to the same explanation under another seed; 1 is stable",
    "perturbed": "Similarity to the explanation of a slightly changed input; 1 is stable",
    "randomised": "Similarity to the explanation of a randomised model; 1 ignores the model",
}
NEGLIGIBLE_FAITHFULNESS = 0.02
UNFAITHFUL_SHARE_OF_BEST = 0.25
CHECK_COLUMNS = ["model", "explainer", "check", "n", "mean", "ci_low", "ci_high"]


def summarise_checks(audit: Audit, checks: pd.DataFrame) -> pd.DataFrame:
    """The mean of each check, from a long frame (item, model, explainer, check, value)."""
    series = by_series(checks, audit.items.index, ["model", "explainer", "check"])
    for (model, explainer, check), values in list(series.items()):
        if check == "deletion" and (model, explainer, "insertion") in series:
            inserted = series[model, explainer, "insertion"]
            series[model, explainer, "faithfulness"] = (values + inserted) / 2
    found = {key: estimate(values, audit.groups) for key, values in series.items()}
    rows = [(*key, mean.n, *mean.figures) for key, mean in found.items()]
    return pd.DataFrame(rows, columns=CHECK_COLUMNS)


def check_estimates(audit: Audit, check: str) -> dict[tuple[str, str], Estimate]:
    rows = select(audit.tables["checks"], check=check).itertuples()
    return {(r.model, r.explainer): Estimate(r.mean, r.ci_low, r.ci_high, r.n) for r in rows}


def diagnose(audit: Audit) -> pd.DataFrame:
    """For each pair, whom to suspect: "model", "explainer", "neither" or "can't tell"."""
    faithfulness = check_estimates(audit, "faithfulness")
    metric = audit.main_metric
    agreeing = beats_baselines(audit, metric)
    undecided = may_beat_baselines(audit, metric)
    rows = []
    for (model, explainer), gain in faithfulness.items():
        best = max(other.value for (owner, _), other in faithfulness.items() if owner == model)
        bar = max(NEGLIGIBLE_FAITHFULNESS, UNFAITHFUL_SHARE_OF_BEST * best)
        scores = audit.series.get((model, explainer, metric), np.full(len(audit.items), np.nan))
        agreement = estimate(scores, audit.groups, centre=audit.metrics[metric].centre)
        if gain.n < FEWEST_FOR_VERDICT or gain.low <= bar <= gain.high:
            suspect = "can't tell"
        elif gain.high < bar:
            suspect = "explainer"
        elif (model, explainer) in agreeing:
            suspect = "neither"
        elif agreement.n < FEWEST_FOR_VERDICT or (model, explainer) in undecided:
            suspect = "can't tell"
        else:
            suspect = "model"
        rows.append((model, explainer, *gain.figures, metric, agreement.value, suspect))
    columns = ["faithfulness", "ci_low", "ci_high", "metric", "agreement", "suspect"]
    return pd.DataFrame(rows, columns=["model", "explainer", *columns])
