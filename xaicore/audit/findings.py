"""The rules that turn any audit's tables into sentences. docs/findings.md describes each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from xaicore.audit.diagnosis import check_estimates
from xaicore.audit.result import (
    ALL_ITEMS,
    SEVERITY_LABELS,
    Audit,
    Finding,
    Pair,
    select,
    stratum_label,
)
from xaicore.audit.statistics import ALPHA, FEWEST_FOR_VERDICT, ROUNDING_DECIMALS, Estimate
from xaicore.audit.summaries import beats_baselines, may_beat_baselines, ranked

UNSTABLE_BELOW = 0.7
IGNORES_MODEL_ABOVE = 0.9
EVIDENCE_PAGES = {"tabular": "alignment", "images": "leaf_audit"}


def listed(names: Iterable[str], *, most: int = 4) -> str:
    """Such as "a, b and c", or "a, b, c and 5 more"."""
    words = list(names)
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _pairs(audit: Audit, pairs: Iterable[Pair]) -> str:
    return listed(audit.pair_label(*pair) for pair in pairs)


def _evidence(audit: Audit, table: str, **query: str) -> dict[str, Any]:
    query["evidence"] = "tests" if table == "baselines" else table
    return {"table": table, "page": EVIDENCE_PAGES[audit.manifest["kind"]], "query": query}


def _unconfirmed_lead(audit: Audit, metric: str, best: float, floor: float) -> str:
    ahead = audit.metrics[metric].sign * (best - floor) > 10.0**-ROUNDING_DECIMALS
    return ", a lead that the paired tests don't confirm" if ahead else ""


def baseline_finding(audit: Audit, metric: str, stratum: str = ALL_ITEMS) -> Finding | None:
    """Does any explainer come closer to the reference than every model-free baseline?"""
    table = ranked(audit, metric, stratum)
    if table["baseline"].all() or not table["baseline"].any():
        return None
    definition, item = audit.metrics[metric], audit.manifest["item"]
    winners = beats_baselines(audit, metric, stratum)
    explainers = table[~table["baseline"]]
    won = [
        pair in winners for pair in zip(explainers["model"], explainers["explainer"], strict=True)
    ]
    best = (explainers[won] if winners else explainers).iloc[0]
    floor = table[table["baseline"]].iloc[0]
    caveat = "" if winners else _unconfirmed_lead(audit, metric, best["centre"], floor["centre"])
    figures = (
        f"{audit.pair_label(best['model'], best['explainer'])} has a {definition.centre} of"
        f" {Estimate.of(best, 'centre').text()} against {floor['centre']:.3f} for the best"
        f" baseline, {audit.label(floor['explainer'])} ({definition.direction}){caveat}."
    )
    shared: dict[str, Any] = _evidence(audit, "baselines", metric=metric)
    shared |= dict(
        zip(("figure", "ci_low", "ci_high"), Estimate.of(best, "centre").figures, strict=True)
    )
    independent = select(audit.tables["baselines"], metric=metric, stratum=stratum)["n"].max()
    if winners:
        count = f"{len(winners)} of {len(explainers)} explanations beat"
        lead = count if len(explainers) > 1 else "The explanation beats"
        return Finding(
            "baselines", "good", f"{lead} every baseline on {definition.label}. {figures}", **shared
        )
    if not independent >= FEWEST_FOR_VERDICT or may_beat_baselines(audit, metric, stratum):
        text = f"Too few {item}s ({best['n']}) to tell on {definition.label}. {figures}"
        advice = f"Supply a reference for more {item}s" + (
            "."
            if independent >= FEWEST_FOR_VERDICT
            else f"; a verdict takes at least {FEWEST_FOR_VERDICT} distinct ones."
        )
        return Finding("baselines", "unknown", text, advice=advice, **shared)
    text = f"On {definition.label}, no explanation beats a baseline that never looks at the model. "
    return Finding(
        "baselines",
        "alarm" if metric == audit.main_metric else "note",
        text + figures + (_class_exceptions(audit, metric) if stratum == ALL_ITEMS else ""),
        advice="Don't cite this score as evidence that the model reasons as people do.",
        **shared,
    )


def _class_exceptions(audit: Audit, metric: str) -> str:
    """Pooling classes can hide an explainer that does well on one of them."""
    sentences = []
    for stratum in list(audit.strata)[1:]:
        if winners := beats_baselines(audit, metric, stratum):
            table = ranked(audit, metric, stratum)
            best = next(r for _, r in table.iterrows() if (r["model"], r["explainer"]) in winners)
            sentences.append(
                f" On {stratum_label(stratum)} {audit.manifest['item']}s alone,"
                f" {audit.pair_label(best['model'], best['explainer'])} does:"
                f" {Estimate.of(best, 'centre').text()} against"
                f" {table[table['baseline']]['centre'].iloc[0]:.3f}."
            )
    return "".join(sentences[:2])


def _specificity(audit: Audit) -> Iterator[Finding]:
    if "specificity" not in audit.tables:
        return
    tests = select(audit.tables["specificity"], metric=audit.main_metric)
    tests = tests[tests["n"] >= FEWEST_FOR_VERDICT]
    if tests.empty:
        return
    item, label = audit.manifest["item"], audit.metrics[audit.main_metric].label
    # "Every one does" needs each test to pass, so there is nothing to correct for.
    generic = tests[~(tests["p"] < ALPHA)]
    row = (generic if len(generic) else tests).sort_values("gain").iloc[0]
    gain = Estimate.of(row, "gain")
    figure = (
        f"Against its own {item}'s reference, {audit.pair_label(row['model'], row['explainer'])} "
        f"does {gain.text()} better in mean {label} than against a shuffled one"
    )
    evidence = _evidence(audit, "specificity")
    if generic.empty:
        text = (
            f"Every explanation follows the individual {item}, not just the average one. {figure}"
        )
        text += ", and the others no less." if len(tests) > 1 else "."
        yield Finding("specific", "good", text, *gain.figures, **evidence)
    else:
        names = _pairs(audit, zip(generic["model"], generic["explainer"], strict=True))
        text = f"No sign that agreement is specific to the {item} for {names}. {figure}."
        advice = f"Don't use these explanations to justify a single {item}'s decision."
        yield Finding("specific", "alarm", text, *gain.figures, advice=advice, **evidence)


def _diagnosis(audit: Audit) -> Iterator[Finding]:
    gains, table = check_estimates(audit, "faithfulness"), audit.tables["diagnosis"]
    suspects = dict(
        zip(zip(table["model"], table["explainer"], strict=True), table["suspect"], strict=True)
    )
    reference = audit.manifest["reference"]

    def finding(rule: str, lead: str, pairs: list[Pair], advice: str) -> Finding:
        best = max(pairs, key=lambda pair: gains[pair].value)
        text = (
            f"{lead} Deleting and inserting in the order of {audit.pair_label(*best)} gains "
            f"{gains[best].text()} in probability over a random order."
        )
        evidence = _evidence(audit, "diagnosis")
        return Finding(rule, "alarm", text, *gains[best].figures, advice=advice, **evidence)

    if unfaithful := [pair for pair, suspect in suspects.items() if suspect == "explainer"]:
        lead = (
            f"Suspect the explainer: {_pairs(audit, unfaithful)} hardly found what the model"
            " relies on."
        )
        advice = "Use another explainer before drawing conclusions about the model."
        yield finding("unfaithful", lead, unfaithful, advice)
    # One explanation that agrees with people, or may do, clears its model.
    agreeing = beats_baselines(audit, audit.main_metric) + may_beat_baselines(
        audit, audit.main_metric
    )
    cleared = {model for model, _ in agreeing}
    if blamed := [
        p for p, suspect in suspects.items() if suspect == "model" and p[0] not in cleared
    ]:
        lead = (
            f"The gap to the {reference} lies in the model"
            f" ({listed(dict.fromkeys(m for m, _ in blamed))}): explanations that are faithful to"
            " it don't beat the baselines either."
        )
        advice = f"Another explainer is unlikely to help. Train on the {reference} (Improve)."
        yield finding("model-disagrees", lead, blamed, advice)


def _robustness(audit: Audit) -> Iterator[Finding]:
    causes = {"reseeded": "another seed", "perturbed": "a slight change of the input"}
    for check, cause in causes.items():
        found = {
            pair: similarity
            for pair, similarity in check_estimates(audit, check).items()
            if similarity.n >= FEWEST_FOR_VERDICT and similarity.high < UNSTABLE_BELOW
        }
        if found:
            worst = min(found.values(), key=lambda similarity: similarity.value)
            text = (
                f"Unstable under {cause}: {_pairs(audit, found)}. Similarity falls to"
                f" {worst.text('.2f')}."
            )
            advice = "Don't rely on a single one of these explanations."
            yield Finding(
                check, "note", text, *worst.figures, advice=advice, **_evidence(audit, "checks")
            )
    blind = {
        pair: similarity
        for pair, similarity in check_estimates(audit, "randomised").items()
        if similarity.n >= FEWEST_FOR_VERDICT and similarity.low > IGNORES_MODEL_ABOVE
    }
    if blind:
        worst = max(blind.values(), key=lambda similarity: similarity.value)
        text = (
            f"Randomising the model barely changes {_pairs(audit, blind)}: "
            f"similarity stays at {worst.text('.2f')}."
        )
        advice = "This explanation describes the input, not the model. Use another explainer."
        yield Finding(
            "randomised", "alarm", text, *worst.figures, advice=advice, **_evidence(audit, "checks")
        )


def _other_metrics(audit: Audit) -> Iterator[Finding]:
    """The other primary metrics in brief: one finding for those won, one for those lost."""
    outcomes: dict[str, list[tuple[Finding, str]]] = {"good": [], "note": []}
    for name, metric in audit.metrics.items():
        found = (
            baseline_finding(audit, name) if metric.primary and name != audit.main_metric else None
        )
        if found and found.severity in outcomes:
            best = Estimate(found.figure or 0.0, found.ci_low or 0.0, found.ci_high or 0.0, 0)
            floor = ranked(audit, name).query("baseline")["centre"].iloc[0]
            figures = f"{metric.label}, {best.text()} against {floor:.3f}"
            if found.severity != "good":
                figures += _unconfirmed_lead(audit, name, best.value, floor)
            outcomes[found.severity].append((found, figures))
    leads = {
        "good": "The best explanation beats the baselines on",
        "note": "No explanation beats the baselines on",
    }
    for severity, found_with_figures in outcomes.items():
        if found_with_figures:
            findings, texts = zip(*found_with_figures, strict=True)
            joined = ("; and on " if severity == "good" else "; or on ").join(texts)
            yield replace(findings[0], text=f"{leads[severity]} {joined}.", advice="")


def shared_findings(audit: Audit) -> list[Finding]:
    findings = [*filter(None, [baseline_finding(audit, audit.main_metric)]), *_other_metrics(audit)]
    findings += _specificity(audit)
    if "checks" in audit.tables:
        findings += [*_diagnosis(audit), *_robustness(audit)]
    elif audit.is_given:
        text = (
            "These explanations came without their model. Nothing here tests the model, or"
            " whether they are faithful to it."
        )
        advice = "Audit the model itself before concluding anything about it."
        findings.append(Finding("no-model", "note", text, advice=advice))
    return findings


def by_severity(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    return tuple(
        sorted(findings, key=lambda finding: list(SEVERITY_LABELS).index(finding.severity))
    )


def verdict(audit: Audit) -> str:
    """The findings in one sentence."""
    count = sum(finding.severity == "alarm" for finding in audit.findings)
    undecided = any(finding.severity == "unknown" for finding in audit.findings)
    outcome = f"found {count} problem{'s' * (count > 1)}" if count else "found no problem"
    items = f"{len(audit.items):,} {audit.manifest['item']}{'s' * (len(audit.items) != 1)}"
    caveat = ", and leaves some questions open" if undecided else ""
    models = f"the model{'s' * (len(audit.models) > 1)} {listed(audit.models)}"
    subject = "the given explanations" if audit.is_given else models
    return f"The audit of {subject} on {items} of {audit.manifest['dataset']} {outcome}{caveat}."
